"""DLPack on a Mac, where PyTorch and MLX hand over an `id<MTLBuffer>` and an offset into it.

DLPack orders nothing there, so this also knows their queues. PyTorch's runs our kernels as custom
shaders. MLX's runs only those that make new arrays, so it is waited for.
"""

from __future__ import annotations

import functools
import os
import sys
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, cast

from wootz import dtypes
from wootz.runtime import dlpack, registry
from wootz.runtime.base import Buffer, Device, Pointer
from wootz.runtime.registry import DeviceLike
from wootz.runtime.view import Strided

if TYPE_CHECKING:
    from wootz.runtime.metal import MetalBuffer, MetalDevice
    from wootz.runtime.metal.compiler import Pipeline
    from wootz.runtime.metal.foreign import ForeignKernel, ForeignQueue
    from wootz.runtime.metal.frameworks import Size
    from wootz.runtime.metal.program import MetalProgram

mlx_is_only_read = ContextVar("mlx_is_only_read", default=False)
"""While none of MLX's arrays is written, its work in flight need not be waited for."""


class _TorchQueue:
    """PyTorch's MPS stream."""

    def __init__(self) -> None:
        self._tensors: weakref.WeakKeyDictionary[MetalBuffer, Any] = weakref.WeakKeyDictionary()
        """Each buffer's bytes, by which it can be bound."""

    def synchronize(self) -> None:
        sys.modules["torch"].mps.synchronize()

    def load(self, pipeline: Pipeline) -> ForeignKernel | None:
        """PyTorch compiles with the options that we do, unless it is told to use fast maths."""
        mps, code = sys.modules["torch"].mps, pipeline.code
        try:
            if code.startswith(b"MTLB"):
                library = mps.load_metallib(code)
            elif code.isascii() and os.environ.get("PYTORCH_MPS_FAST_MATH", "0") == "0":
                library = mps.compile_shader(code.decode())
            else:
                return None
            kernel = getattr(library, pipeline.name)
        except (AttributeError, RuntimeError, SyntaxError):  # It is too old for this code.
            return None
        if kernel.max_threads_per_threadgroup < pipeline.max_threads:
            return None
        return functools.partial(self._launch, library, kernel)

    def _launch(
        self, _: object, kernel: Any, words: bytes, arrays: Sequence[Any], grid: Size, group: Size
    ) -> None:
        """It binds a list of ints as 64-bit words, and a tensor as its buffer and offset."""
        tensors = [self._tensor(*array) if type(array) is tuple else array for array in arrays]
        threads = grid[0] * group[0], grid[1] * group[1], grid[2] * group[2]
        kernel(memoryview(words).cast("q").tolist(), *tensors, threads=threads, group_size=group)

    def _tensor(self, buffer: MetalBuffer, offset: int) -> object:
        if (tensor := self._tensors.get(buffer)) is None:
            memory = Buffer(buffer.device, buffer.address, buffer.capacity)
            whole = Strided(memory, 0, dtypes.uint8, (memory.size,), (1,))
            place = _metal(buffer.device).foreign.identity(buffer), 0
            capsule = dlpack.capsule(whole, place, buffer.handle)
            tensor = self._tensors[buffer] = sys.modules["torch"].from_dlpack(capsule)
        return tensor[offset:] if offset else tensor


class _MlxQueue:
    """MLX's default stream. MLX itself computes an array, on any stream, before it exports it."""

    def synchronize(self) -> None:
        """Its own `synchronize` keeps the GIL, for which its queue may wait to free an array."""
        if not mlx_is_only_read.get():
            mlx = sys.modules["mlx.core"]
            mlx.eval(mlx.arange(1))

    def load(self, pipeline: Pipeline) -> None:
        return None


_TORCH, _MLX = _TorchQueue(), _MlxQueue()


def queue_of(producer: object) -> ForeignQueue | None:
    """That of an array's library, if it is one whose queue is known."""
    for module, cls, queue in (("torch", "Tensor", _TORCH), ("mlx.core", "array", _MLX)):
        if isinstance(producer, getattr(sys.modules.get(module), cls, ())):
            return queue
    return None


def tensor_launcher(
    device: Device, program: MetalProgram, group_size: int, *, reports: bool
) -> Callable[..., object]:
    """What the native dispatcher calls for a launch on MPS tensors, and perhaps on our arrays.

    It gives `NotImplemented` for one that must go the general way.
    """
    queue, pipeline, group = program.queue, program.pipeline, (group_size, 1, 1)
    status = [device.status.pointer] if reports else []

    def launch(words: bytes, groups: int, *given: Any) -> object:
        arrays, buffers = [*given, *status], []
        for k, array in enumerate(arrays):
            if isinstance(array, Strided):
                if 0 in array._shape:
                    return NotImplemented
                array = array._pointer
            if type(array) is Pointer:
                arrays[k] = tuple(array)
                buffers.append(buffer := cast("MetalBuffer", array.buffer))
                if buffer.foreign:  # A tensor may have the same memory, and the plan cannot tell.
                    return NotImplemented
        with queue.lock:
            if not queue.hand_over(_TORCH, pipeline, words, arrays, buffers, (groups, 1, 1), group):
                return NotImplemented
            if reports:
                device.status.touched[0] += 1
        if not device.is_on_foreign_queue():
            device.synchronize()
        return None

    return launch


def is_metal(device: Device) -> bool:
    """Whether its buffers are Metal's own. The emulator's are not."""
    return device.name == "metal"


def is_mlx_on_metal() -> bool:
    return bool((mlx := sys.modules.get("mlx.core")) and mlx.metal.is_available())


def imported(
    producer: Any,
    identity: int,
    offset: int,
    owner: object,
    wanted: DeviceLike | None,
    *,
    is_kept: bool,
) -> Pointer:
    """The first element of `producer`: on the Metal device that is `wanted`, else the default one.

    For any other device it is the same bytes as the host's memory, if they are shared storage and
    nothing will write them meanwhile, as PyTorch may if the view `is_kept` beyond a launch.
    """
    target = registry.device(wanted or "metal")
    device = _metal(target if is_metal(target) else registry.device("metal"))
    queue = queue_of(producer)
    assert queue
    if queue is _TORCH:  # Before 2.10, its capsules add a view's offset to the object's address.
        start = producer.storage_offset() * producer.element_size()
        identity, offset = identity + offset - start, start
    if 0 in producer.shape:  # It may have no buffer.
        buffer, offset = device.allocate(0), 0
    elif not identity:
        raise BufferError("this array has elements but no memory")
    else:
        buffer = device.foreign.adopt(device, identity, owner, queue)
    if device is target or buffer.contents is None or (is_kept and queue is _TORCH):
        return Pointer(buffer, offset)
    device.wait()
    return Pointer(_mapped(buffer, buffer), offset)


def on_host(view: Strided, owner: object) -> Strided:
    """A view of shared storage as one of the host's memory, which holds `owner`."""
    buffer = _mapped(cast("MetalBuffer", view._buffer), owner)
    return Strided(buffer, view._offset, view._dtype, view._shape, view._strides, view._writable)


def _mapped(buffer: MetalBuffer, owner: object) -> Buffer:
    assert buffer.contents is not None
    buffer.wait_for_foreign()
    return registry.device("cpu").borrow(buffer.contents.ctypes.data, buffer.size, owner)


def exported(view: Strided) -> tuple[tuple[int, int], object]:
    """The `MTLBuffer` and the offset of `view`, and what its consumer must hold.

    MLX holds that until its work is done. PyTorch lets go sooner, and any consumer may be PyTorch.
    """
    buffer, torch = cast("MetalBuffer", view._buffer), sys.modules.get("torch")
    foreign = _metal(buffer.device).foreign
    buffer.wait_for_foreign()
    export = foreign.export(buffer, _TORCH if torch and torch.backends.mps.is_available() else None)
    return (foreign.identity(buffer), 0 if 0 in view._shape else view._offset), export


def _metal(device: Device) -> MetalDevice:
    return cast("MetalDevice", device)
