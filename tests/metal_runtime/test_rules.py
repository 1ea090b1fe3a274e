"""The emulator's rules, broken one at a time by direct calls, each beside a call that keeps it."""

import contextlib
import ctypes
import mmap
import sys

import numpy as np
import pytest

from wootz.emulator import api
from wootz.emulator.api import Misuse, ValidationRule

SOURCE = """
#include <metal_stdlib>
using namespace metal;

kernel void increment(device int* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
    x[i] += 1;
}

kernel void move(device int* to [[buffer(0)]], constant int* from [[buffer(1)]]) {
    to[0] = from[0];
}

kernel void shared(device int* x [[buffer(0)]],
                   threadgroup int* dynamic [[threadgroup(0)]],
                   uint i [[thread_position_in_grid]]) {
    threadgroup int fixed[4096];
    fixed[i] = dynamic[i] = 1;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    x[i] = fixed[x[i]] + dynamic[x[i]];
}

kernel void greedy(device int* x [[buffer(0)]], uint i [[thread_position_in_grid]]) {
    threadgroup int fixed[8193];
    fixed[i] = 1;
    threadgroup_barrier(mem_flags::mem_threadgroup);
    x[i] = fixed[x[i]];
}
"""
SPECIAL = """
constant int amount [[function_constant(0)]];
kernel void special(device int* x [[buffer(0)]]) { x[0] = amount; }
"""
ONE = (1, 1, 1)
DISPATCH, BLIT = 1 << 27, 1 << 28
BOTH = DISPATCH | BLIT


@contextlib.contextmanager
def breaks(rule):
    with pytest.raises(Misuse) as caught:
        yield
    assert caught.value.rule is rule
    assert rule.value in str(caught.value)


class Session:
    """A device with a library, and a buffer `x` of 16 zeros."""

    def __init__(self):
        self.metal, self.objc, _ = api.modules()
        self.device = self.metal.MTLCreateSystemDefaultDevice()
        self.compile(SOURCE)
        self.event = self.device.newSharedEvent()
        self.x = self.buffer()
        self.pipelines = {}

    def compile(self, source):
        options = self.metal.MTLCompileOptions.alloc().init()
        options.setLanguageVersion_(3 << 16 | 1)
        self.library, _ = self.device.newLibraryWithSource_options_error_(source, options, None)

    def buffer(self):
        return self.device.newBufferWithLength_options_(64, 0)

    def build(self, function):
        return self.device.newComputePipelineStateWithFunction_error_(function, None)

    def pipeline(self, name):
        if name not in self.pipelines:
            self.pipelines[name], _ = self.build(self.library.newFunctionWithName_(name))
        return self.pipelines[name]

    def first(self):
        return np.frombuffer(self.x.contents().as_buffer(64), np.int32)[0]


class Metal3(Session):
    def __init__(self):
        super().__init__()
        self.queue = self.device.newCommandQueue()

    def begin(self):
        self.commands = self.queue.commandBuffer()

    def bind(self, encoder, buffer, offset, slot):
        encoder.setBuffer_offset_atIndex_(buffer, offset, slot)

    def blit_encoder(self):
        return self.commands.blitCommandEncoder()

    def commit(self):
        self.commands.commit()

    def wait(self):
        self.commands.waitUntilCompleted()


class Metal4(Session):
    def __init__(self):
        super().__init__()
        self.queue = self.device.newMTL4CommandQueue()
        self.commands = self.device.newCommandBuffer()
        self.allocator = self.device.newCommandAllocator()
        descriptor = self.metal.MTL4ArgumentTableDescriptor.alloc().init()
        descriptor.setMaxBufferBindCount_(31)
        self.table, _ = self.device.newArgumentTableWithDescriptor_error_(descriptor, None)
        descriptor = self.metal.MTLResidencySetDescriptor.alloc().init()
        self.residency, _ = self.device.newResidencySetWithDescriptor_error_(descriptor, None)
        self.queue.addResidencySet_(self.residency)
        self.admit(self.x)
        self.signals = 0

    def admit(self, buffer):
        self.residency.addAllocation_(buffer)
        self.residency.commit()
        return buffer

    def begin(self):
        self.commands.beginCommandBufferWithAllocator_(self.allocator)

    def bind(self, encoder, buffer, offset, slot):
        encoder.setArgumentTable_(self.table)
        self.table.setAddress_atIndex_(buffer.gpuAddress() + offset, slot)

    def blit_encoder(self):
        return self.commands.computeCommandEncoder()

    def submit(self):
        options = self.metal.MTL4CommitOptions.alloc().init()
        self.queue.commit_count_options_([self.commands], 1, options)

    def commit(self):
        self.commands.endCommandBuffer()
        self.submit()

    def wait(self):
        self.signals += 1
        self.queue.signalEvent_value_(self.event, self.signals)
        assert self.event.waitUntilSignaledValue_timeoutMS_(self.signals, 1000)


def session(kind):
    made = kind()
    with made.objc.autorelease_pool():
        made.begin()
        yield made


@pytest.fixture
def m3():
    yield from session(Metal3)


@pytest.fixture
def m4():
    yield from session(Metal4)


@pytest.fixture(params=[Metal3, Metal4])
def m(request):
    yield from session(request.param)


@contextlib.contextmanager
def ended(encoder):
    try:
        yield encoder
    finally:
        encoder.endEncoding()


@contextlib.contextmanager
def computing(m, name="increment"):
    with ended(m.commands.computeCommandEncoder()) as encoder:
        encoder.setComputePipelineState_(m.pipeline(name))
        m.bind(encoder, m.x, 0, 0)
        yield encoder


def once(encoder):
    encoder.dispatchThreadgroups_threadsPerThreadgroup_(ONE, ONE)


def test_work_runs_only_when_it_is_waited_for(m):
    with computing(m) as encoder:
        once(encoder)
    m.commit()
    assert m.first() == 0
    m.wait()
    assert m.first() == 1


def test_a_wait_runs_no_later_work_and_reports_completion_last(m3):
    buffers = []
    for value in (1, 2):
        with computing(m3) as encoder:
            once(encoder)
        m3.commands.encodeSignalEvent_value_(m3.event, value)
        m3.commit()
        buffers.append(m3.commands)
        m3.begin()
    assert m3.event.waitUntilSignaledValue_timeoutMS_(1, 1000)
    assert (m3.first(), buffers[0].status()) == (1, 2)
    buffers[0].waitUntilCompleted()
    assert (m3.first(), buffers[0].status()) == (1, 4)
    assert not m3.event.waitUntilSignaledValue_timeoutMS_(3, 1)


def test_a_group_is_within_the_limit_of_its_pipeline(m):
    with computing(m) as encoder:
        encoder.dispatchThreads_threadsPerThreadgroup_(ONE, (32, 32, 1))
        with breaks(ValidationRule.GROUP_SIZE):
            encoder.dispatchThreads_threadsPerThreadgroup_(ONE, (32, 32, 2))


@pytest.mark.parametrize(
    ("groups", "size"), [((0, 1, 1), ONE), (ONE, (1, 0, 1)), ((1, 2**31, 1), (1, 2, 1))]
)
def test_sizes_are_positive_and_fit_32_bits(m, groups, size):
    with computing(m) as encoder:
        encoder.dispatchThreadgroups_threadsPerThreadgroup_((2**32 - 1, 1, 1), ONE)
        with breaks(ValidationRule.GRID_SIZE):
            encoder.dispatchThreadgroups_threadsPerThreadgroup_(groups, size)


def test_threadgroup_memory_is_given_in_steps_and_within_32_kib(m):
    with computing(m, "shared") as encoder:
        with breaks(ValidationRule.BOUND):
            once(encoder)
        with breaks(ValidationRule.GROUP_MEMORY_STEP):
            encoder.setThreadgroupMemoryLength_atIndex_(24, 0)
        encoder.setThreadgroupMemoryLength_atIndex_(16384 + 16, 0)
        with breaks(ValidationRule.GROUP_MEMORY):
            once(encoder)
        encoder.setThreadgroupMemoryLength_atIndex_(16384, 0)
        once(encoder)
    m.commit()
    m.wait()
    assert m.first() == 2


def test_too_much_static_threadgroup_memory_makes_no_pipeline(m3):
    pipeline, error = m3.build(m3.library.newFunctionWithName_("greedy"))
    assert pipeline is None
    assert "32768" in error.localizedDescription().replace(",", "")


def test_slots_are_0_to_30_and_the_used_ones_are_bound(m):
    with computing(m, "move") as encoder:
        m.bind(encoder, m.x, 0, 30)
        with breaks(ValidationRule.SLOT):
            m.bind(encoder, m.x, 0, 31)
        with breaks(ValidationRule.BOUND):
            once(encoder)
    with ended(m.commands.computeCommandEncoder()) as encoder, breaks(ValidationRule.BOUND):
        once(encoder)


def test_inline_bytes_are_few_and_are_copied_at_once(m3):
    data = np.full(1025, 7, np.int32)
    with computing(m3, "move") as encoder:
        with breaks(ValidationRule.INLINE_BYTES):
            encoder.setBytes_length_atIndex_(data, 4097, 1)
        with pytest.raises(ValueError, match="have buffer of 2"):
            encoder.setBytes_length_atIndex_(b"ab", 4, 1)
        encoder.setBytes_length_atIndex_(data, 4096, 1)
        data[:] = 0
        once(encoder)
    m3.commit()
    m3.wait()
    assert m3.first() == 7


@pytest.mark.parametrize("offsets", [(2, 4), (4, 2)])
def test_offsets_are_aligned(m, offsets):
    with computing(m, "move") as encoder:
        for slot, offset in enumerate(offsets):
            m.bind(encoder, m.x, offset, slot)
        with breaks(ValidationRule.OFFSET):
            once(encoder)


def test_an_offset_is_inside_its_buffer(m3):
    with computing(m3) as encoder, breaks(ValidationRule.OFFSET):
        m3.bind(encoder, m3.x, 64, 0)


@pytest.mark.parametrize(("offset", "length"), [(2, 4), (0, 6), (0, 0), (60, 8)])
def test_blits_are_whole_words_inside_their_buffers(m, offset, length):
    with ended(m.blit_encoder()) as encoder:
        copy = encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_
        with breaks(ValidationRule.BLIT_RANGE):
            encoder.fillBuffer_range_value_(m.x, (offset, length), 1)
        with breaks(ValidationRule.BLIT_RANGE):
            copy(m.x, offset, m.buffer(), 0, length)
        with breaks(ValidationRule.BLIT_RANGE):
            copy(m.buffer(), 0, m.x, offset, length)


def test_a_copy_does_not_overlap_itself(m):
    with ended(m.blit_encoder()) as encoder:
        encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(m.x, 0, m.x, 8, 8)
        with breaks(ValidationRule.BLIT_OVERLAP):
            encoder.copyFromBuffer_sourceOffset_toBuffer_destinationOffset_size_(m.x, 0, m.x, 4, 8)


def test_a_fill_takes_a_signed_byte_as_pyobjc_does(m):
    with ended(m.blit_encoder()) as encoder:
        with pytest.raises(ValueError, match="wrong magnitude"):
            encoder.fillBuffer_range_value_(m.x, (0, 4), 255)
        encoder.fillBuffer_range_value_(m.x, (0, 4), -1)
    m.commit()
    m.wait()
    assert m.first() == -1


def test_a_buffer_has_a_length_and_a_known_storage(m3):
    new = m3.device.newBufferWithLength_options_
    for length in (0, m3.device.maxBufferLength() + 1):
        with breaks(ValidationRule.BUFFER_LENGTH):
            new(length, 0)
    with breaks(ValidationRule.STORAGE):
        new(4, 16)
    with breaks(ValidationRule.STORAGE):
        new(4, m3.metal.MTLResourceStorageModePrivate).contents()


def test_buffers_beyond_the_working_set_are_not_made():
    metal, _, _ = api.modules(api.SYSTEMS["macos26"]._replace(working_set=1000))
    device = metal.MTLCreateSystemDefaultDevice()
    held = device.newBufferWithLength_options_(600, 0)
    assert device.newBufferWithLength_options_(600, 0) is None
    del held
    assert device.newBufferWithLength_options_(1000, 0) is not None


def test_memory_that_is_not_copied_is_whole_pages(m3):
    wrap = m3.device.newBufferWithBytesNoCopy_length_options_deallocator_
    pages = memoryview(mmap.mmap(-1, 2 * mmap.PAGESIZE))
    assert wrap(pages[16:], mmap.PAGESIZE, 0, None) is None
    assert wrap(pages, 100, 0, None) is None
    m3.x = wrap(pages, mmap.PAGESIZE, 0, None)
    pages[0] = 9
    assert m3.first() == 9


def test_a_function_with_constants_is_specialised_with_their_types(m3):
    m3.compile(SPECIAL)
    with breaks(ValidationRule.SPECIALISED):
        m3.pipeline("special")
    values, five = m3.metal.MTLFunctionConstantValues.alloc().init(), ctypes.c_int(5)
    values.setConstantValue_type_atIndex_(ctypes.addressof(five), m3.metal.MTLDataTypeUInt, 0)
    with breaks(ValidationRule.SPECIALISED):
        m3.library.newFunctionWithName_constantValues_error_("special", values, None)


def test_one_encoder_is_open_at_a_time(m):
    with computing(m) as encoder, breaks(ValidationRule.ONE_ENCODER):
        m.blit_encoder()
    with breaks(ValidationRule.ONE_ENCODER):
        once(encoder)


def test_an_encoder_is_ended_before_a_commit(m):
    with computing(m), breaks(ValidationRule.ENCODER_ENDED):
        m.commit()


def test_an_encoder_is_ended_before_a_signal(m3):
    with computing(m3), breaks(ValidationRule.ENCODER_ENDED):
        m3.commands.encodeSignalEvent_value_(m3.event, 1)


def test_an_encoder_is_ended_before_its_release(m, monkeypatch):
    seen = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: seen.append(report.exc_value.rule))
    m.commands.computeCommandEncoder()
    assert seen == [ValidationRule.ENCODER_ENDED]


def test_a_metal_3_command_buffer_is_used_once(m3):
    with breaks(ValidationRule.COMMITTED):
        m3.wait()
    m3.commit()
    m3.wait()
    for again in (m3.commit, m3.blit_encoder):
        with breaks(ValidationRule.SINGLE_USE):
            again()


def test_a_queue_has_64_unfinished_command_buffers(m3):
    for _ in range(63):
        m3.commit()
        m3.begin()
    m3.commit()
    with breaks(ValidationRule.QUEUE_DEPTH):
        m3.begin()
    m3.wait()
    m3.begin()


def test_command_buffers_are_made_inside_a_pool():
    with breaks(ValidationRule.AUTORELEASE_POOL):
        Metal3().begin()


def test_an_access_outside_a_buffer_fails_its_command_buffer(m3):
    with computing(m3) as encoder:
        encoder.dispatchThreads_threadsPerThreadgroup_((17, 1, 1), ONE)
    m3.commands.encodeSignalEvent_value_(m3.event, 1)
    m3.commit()
    m3.wait()
    assert (m3.commands.status(), m3.event.signaledValue()) == (5, 0)
    assert isinstance(m3.commands.error().userInfo()["NSUnderlyingError"], IndexError)


def test_a_metal_4_command_buffer_is_begun_ended_and_committed_in_order(m4):
    for early in (m4.submit, m4.begin):
        with breaks(ValidationRule.BEGIN_AND_END):
            early()
    m4.commit()
    for late in (m4.submit, m4.blit_encoder, m4.commit):
        with breaks(ValidationRule.BEGIN_AND_END):
            late()


def test_an_allocator_serves_one_open_command_buffer(m4):
    other = m4.device.newCommandBuffer()
    with breaks(ValidationRule.ALLOCATOR_SHARED):
        other.beginCommandBufferWithAllocator_(m4.allocator)
    m4.commit()
    other.beginCommandBufferWithAllocator_(m4.allocator)


def test_an_allocator_is_reset_only_after_its_work(m4):
    m4.commit()
    with breaks(ValidationRule.EARLY_RESET):
        m4.allocator.reset()
    m4.wait()
    m4.allocator.reset()


@pytest.mark.parametrize("dropped", ["x", "pipelines", "allocator"])
def test_metal_4_retains_nothing(m4, dropped):
    with computing(m4) as encoder:
        once(encoder)
    m4.commit()
    del encoder
    delattr(m4, dropped)
    with breaks(ValidationRule.ALIVE):
        m4.wait()


@pytest.mark.parametrize("change", ["never added", "not committed", "removed"])
def test_metal_4_uses_only_resident_buffers(m4, change):
    if change != "removed":
        m4.x = m4.buffer()
    if change == "not committed":
        m4.residency.addAllocation_(m4.x)
    with computing(m4) as encoder:
        once(encoder)
    m4.commit()
    if change == "removed":
        m4.residency.removeAllocation_(m4.x)
        m4.residency.commit()
    with breaks(ValidationRule.RESIDENT):
        m4.wait()


def finish(m4, ordered):
    m4.commit()
    with contextlib.nullcontext() if ordered else breaks(ValidationRule.BARRIER):
        m4.wait()
    assert m4.first() == 0x01010102


@pytest.mark.parametrize("same_encoder", [True, False])
@pytest.mark.parametrize("encoder_barrier", [True, False])
@pytest.mark.parametrize(
    ("stages", "orders"),
    [((BLIT, DISPATCH, 1), True), ((DISPATCH, BLIT, 1), False), ((BOTH, BOTH, 0), False)],
)
def test_only_the_right_barrier_orders_a_fill_before_a_kernel(
    m4, same_encoder, encoder_barrier, stages, orders
):
    if not same_encoder:
        with computing(m4) as encoder:
            encoder.fillBuffer_range_value_(m4.x, (0, 4), 1)
    with computing(m4) as encoder:
        if same_encoder:
            encoder.fillBuffer_range_value_(m4.x, (0, 4), 1)
        if encoder_barrier:
            encoder.barrierAfterEncoderStages_beforeEncoderStages_visibilityOptions_(*stages)
        else:
            encoder.barrierAfterQueueStages_beforeStages_visibilityOptions_(*stages)
        once(encoder)
    finish(m4, orders and same_encoder == encoder_barrier)


@pytest.mark.parametrize("waits", [True, False])
def test_a_wait_orders_command_buffers_and_a_commit_does_not(m4, waits):
    with computing(m4) as encoder:
        encoder.fillBuffer_range_value_(m4.x, (0, 4), 1)
    m4.commit()
    if waits:
        m4.wait()
    m4.begin()
    with computing(m4) as encoder:
        once(encoder)
    finish(m4, waits)


def test_commands_that_only_read_one_buffer_need_no_barrier_until_it_is_written(m4):
    outs = [m4.admit(m4.buffer()) for _ in range(2)]
    m4.x.contents().as_buffer(1)[0] = 3
    with computing(m4, "move") as encoder:
        m4.bind(encoder, m4.x, 0, 1)
        for out in outs:
            m4.bind(encoder, out, 0, 0)
            once(encoder)
        encoder.fillBuffer_range_value_(m4.x, (0, 4), 1)
    m4.commit()
    with pytest.raises(Misuse, match="a blit writes a buffer that a dispatch may still be reading"):
        m4.wait()
    assert [out.contents().as_buffer(1)[0] for out in outs] == [3, 3]


def test_an_older_system_lacks_newer_selectors_classes_and_languages():
    metal, _, _ = api.modules("macos14")
    device, options = metal.MTLCreateSystemDefaultDevice(), metal.MTLCompileOptions.alloc().init()
    assert not hasattr(metal, "MTLResidencySetDescriptor")
    assert not hasattr(device, "newMTL4CommandQueue")
    assert not options.respondsToSelector_("setMathMode:")
    options.setLanguageVersion_(3 << 16 | 2)
    library, error = device.newLibraryWithSource_options_error_("", options, None)
    assert (library, error.localizedDescription()) == (None, "unsupported language version 3.2")
