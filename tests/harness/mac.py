"""A Mac, played by the emulator and by the CPU builds of PyTorch and MLX.

Their arrays pose as ones on the GPU: a capsule has an emulated `MTLBuffer` over their memory. The
stand-ins for their queues take and refuse what the sources do: PyTorch's `mps/Module.cpp` and
`DLConvertor.cpp`, and MLX's `convert.cpp`. Work that is `held` runs only when it is waited for.
"""

import contextlib
import ctypes
import sys
import weakref

import numpy as np

import wootz as wz
from wootz.emulator import api
from wootz.emulator.api.buffers import MTLBuffer
from wootz.runtime import dlpack, registry
from wootz.runtime.view import extent

CPU, METAL = 1, 8

_Describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
_FOR_EVER = []
"""Kernels keep their plans, which have the addresses of these."""


def described(capsule):
    """The `DLTensor` in a capsule that nobody has consumed."""
    versioned = bool(dlpack._is_valid(capsule, b"dltensor_versioned"))
    address = dlpack.capsule_pointer(capsule, dlpack._NAMES[versioned])
    return (dlpack._Versioned if versioned else dlpack._Managed).from_address(address).tensor


class Stream:
    """A library's queue."""

    def __init__(self):
        self.steps, self.waits, self._is_held = [], 0, False

    def add(self, step):
        self.steps.append(step)
        if not self._is_held:
            self._run()

    def synchronize(self):
        self.waits += 1
        self._run()

    @contextlib.contextmanager
    def held(self):
        self._is_held = True
        try:
            yield
        finally:
            self._is_held = False
            self._run()

    def _run(self):
        while self.steps:
            self.steps.pop(0)()


class Mac:
    """Within `monkeypatch`, the emulator is the "metal" device."""

    def __init__(self, monkeypatch, api_version="4", compiler="air"):
        self.patch = monkeypatch
        self.metal, self.objc, self.dispatch = modules = api.modules()
        self.gpu = self.metal.MTLCreateSystemDefaultDevice()
        monkeypatch.setattr("wootz.runtime.metal._on_a_mac", lambda: True)
        monkeypatch.setattr(registry, "_opened", {"cpu": wz.device("cpu")})
        monkeypatch.setenv("WOOTZ_METAL_API_VERSION", api_version)
        monkeypatch.setenv("WOOTZ_METAL_COMPILER", compiler)
        for name, module in zip(["Metal", "objc", "dispatch"], modules, strict=True):
            monkeypatch.setitem(sys.modules, name, module)
        self.device = wz.device("metal")

    def buffer_over(self, address, size, private=False):
        memory = np.asarray(memoryview((ctypes.c_ubyte * size).from_address(address)).cast("B"))
        buffer = MTLBuffer(self.gpu.system, memory, private)
        self.gpu._space.borrow(buffer)
        return buffer

    def to_host(self, capsule):
        """Make a Metal capsule one for the CPU. Gives its `MTLBuffer`."""
        tensor = described(capsule)
        buffer = self.objc.objc_object(c_void_p=tensor.data)
        assert min(tensor.strides[: tensor.ndim], default=0) >= 0
        assert tensor.byte_offset + reach(tensor) <= buffer.length()
        tensor.data, tensor.device_type = buffer.address, CPU
        return buffer


def reach(tensor):
    itemsize = (tensor.dtype >> 8 & 0xFF) // 8
    strides = [stride * itemsize for stride in tensor.strides[: tensor.ndim]]
    return extent(tensor.shape[: tensor.ndim], strides, itemsize)[1]


class Mps(Stream):
    """Every tensor is on MPS. An `old` PyTorch has private buffers, no custom shaders, and capsules
    that add a view's offset to the buffer's address.
    """

    current = None

    def __init__(self, mac, old=False):
        import torch

        super().__init__()
        self.mac, self.old, self.launches, self.buffers = mac, old, 0, {}
        self._queue = mac.gpu.newCommandQueue()
        export, consume = torch.Tensor.__dlpack__, torch._C._from_dlpack
        place = torch._C._torchDeviceToDLDevice

        def exported(tensor, **options):
            inner = described(capsule := export(tensor, **options))
            buffer = self.buffer_of(tensor)
            identity = mac.objc.pyobjc_id(buffer) if buffer else 0
            offset = tensor.storage_offset() * tensor.element_size()
            inner.data, inner.byte_offset = (identity + offset, 0) if old else (identity, offset)
            inner.device_type = METAL
            return capsule

        def consumed(capsule):
            self.received = described(capsule).device_type
            if self.received != METAL:
                return consume(capsule)
            buffer, tensor = mac.to_host(capsule), consume(capsule)
            self._keep(tensor.untyped_storage(), buffer)
            return tensor

        patch = mac.patch.setattr
        patch(torch.Tensor, "__dlpack__", exported)
        patch(torch.Tensor, "__dlpack_device__", lambda tensor: (METAL, 0))
        patch(torch.Tensor, "__dlpack_c_exchange_api__", None if old else self._exchange(torch))
        patch(torch.Tensor, "is_cpu", False)
        patch(Mps, "current", self)
        patch(torch._C, "_from_dlpack", consumed)
        patch(
            torch._C,
            "_torchDeviceToDLDevice",
            lambda device: (METAL, 0) if device.type == "mps" else place(device),
        )
        patch(torch.backends.mps, "is_available", lambda: True)
        patch(torch._C, "_mps_deviceSynchronize", self.synchronize, raising=False)
        if not old:
            patch(torch._C, "_mps_compileShader", self._compile, raising=False)
            patch(torch._C, "_mps_loadMetalllib", self._open, raising=False)

    def _exchange(self, torch):
        """DLPack's table of C functions. As in 2.13, it adds an offset to the buffer's address."""
        name, me = b"dlpack_exchange_api", weakref.ref(self)
        real = dlpack.capsule_pointer(torch.Tensor.__dlpack_c_exchange_api__, name)
        table = (ctypes.c_int64 * 7)(*(ctypes.c_int64 * 7).from_address(real))
        describe = _Describe(table[5])

        def on_mps(tensor, address):
            if Mps.current is None or Mps.current is not me() or describe(tensor, address):
                return -1
            inner, buffer = dlpack._Tensor.from_address(address), me().buffer_of(tensor)
            identity = me().mac.objc.pyobjc_id(buffer) if buffer else 0
            inner.data = identity + tensor.storage_offset() * tensor.element_size()
            inner.device_type = METAL
            return 0

        _FOR_EVER.append((table, name, callback := _Describe(on_mps)))
        table[5] = ctypes.cast(callback, ctypes.c_void_p).value
        return dlpack._new_capsule(ctypes.addressof(table), name, None)

    def buffer_of(self, tensor):
        """Its length is rounded up, as a heap's buffers are."""
        storage = tensor.untyped_storage()
        if not storage.nbytes():
            return None
        if id(storage) not in self.buffers:
            size = -(-storage.nbytes() // 4) * 4
            self._keep(storage, self.mac.buffer_over(storage.data_ptr(), size, self.old))
            self.buffers[id(storage)].storage = weakref.ref(storage)
        return self.buffers[id(storage)]

    def _keep(self, storage, buffer):
        self.buffers[id(storage)] = buffer
        weakref.finalize(storage, self.buffers.pop, id(storage))

    def _compile(self, source):
        assert source.isascii(), "its NSString would be nil"
        options = self.mac.metal.MTLCompileOptions.alloc().init()
        options.setLanguageVersion_(4 << 16)
        options.setMathMode_(self.mac.metal.MTLMathModeSafe)
        options.setMathFloatingPointFunctions_(self.mac.metal.MTLMathFloatingPointFunctionsPrecise)
        library, error = self.mac.gpu.newLibraryWithSource_options_error_(source, options, None)
        if library is None:
            raise SyntaxError(error.localizedDescription())
        return _ShaderLibrary(self, library)

    def _open(self, metallib):
        data = self.mac.dispatch.dispatch_data_create(metallib, len(metallib), None, None)
        return _ShaderLibrary(self, self.mac.gpu.newLibraryWithData_error_(data, None)[0])

    def launch(self, pipeline, arguments, threads, group_size):
        """PyTorch's memory is not reused before the kernel has run. Wootz must see to its own."""
        import torch

        bound = [self.buffer_of(argument) for argument in arguments if torch.is_tensor(argument)]
        storages = [buffer.storage() for buffer in bound if hasattr(buffer, "storage")]
        with self.mac.objc.autorelease_pool():
            commands = self._queue.commandBuffer()
            encoder = commands.computeCommandEncoder()
            encoder.setComputePipelineState_(pipeline)
            for slot, argument in enumerate(arguments):
                if torch.is_tensor(argument):
                    offset = argument.storage_offset() * argument.element_size()
                    encoder.setBuffer_offset_atIndex_(self.buffer_of(argument), offset, slot)
                else:
                    assert type(argument) in (list, tuple) and type(argument[0]) is int
                    data = np.array(argument, np.int64).tobytes()
                    encoder.setBytes_length_atIndex_(data, len(data), slot)
            encoder.dispatchThreads_threadsPerThreadgroup_(threads, group_size)
            encoder.endEncoding()
            commands.commit()

        def run():
            commands.waitUntilCompleted()
            storages.clear()
            assert commands.error() is None, commands.error().localizedDescription()

        self.launches += 1
        self.add(run)


class _ShaderLibrary:
    def __init__(self, mps, library):
        self._mps, self._library = mps, library

    def __getattr__(self, name):
        if (function := self._library.newFunctionWithName_(name)) is None:
            raise RuntimeError(f"Failed to create function state object for: {name}")
        make = self._mps.mac.gpu.newComputePipelineStateWithFunction_error_
        return _MetalKernel(self._mps, make(function, None)[0])


class _MetalKernel:
    def __init__(self, mps, pipeline):
        self._mps, self._pipeline = mps, pipeline
        self.max_threads_per_threadgroup = pipeline.maxTotalThreadsPerThreadgroup()

    def __call__(self, *arguments, threads, group_size):
        assert all(type(n) is int for n in (*threads, *group_size))
        self._mps.launch(self._pipeline, arguments, threads, group_size)


class Mlx(Stream):
    """MLX with Metal. Its buffers are shared, and their lengths are not rounded."""

    def __init__(self, mac):
        import mlx.core as mx

        super().__init__()
        self.buffers, self.received = {}, []
        export, consume, evaluate = mx.array.__dlpack__, mx.asarray, mx.eval

        def exported(array, **options):
            inner = described(capsule := export(array, **options))
            if array.size and inner.data not in self.buffers:
                size = ctypes.c_size_t.from_address(inner.data - 8).value  # Its allocator's note.
                self.buffers[inner.data] = mac.buffer_over(inner.data, size), export(array)
            inner.data = mac.objc.pyobjc_id(self.buffers[inner.data][0]) if array.size else 0
            inner.device_type = METAL
            return capsule

        def consumed(lent, dtype=None):
            """It asks for nothing. What it is given is its own from then on."""
            capsule = lent.__dlpack__() if hasattr(lent, "__dlpack__") else lent
            inner = described(capsule)
            kind = inner.device_type
            if kind == METAL:
                assert dtype is None or dtype != mx.float64
                mac.to_host(capsule)
            self.received.append((kind, inner.data + inner.byte_offset))
            return consume(capsule, dtype)

        patch = mac.patch.setattr
        patch(mx.array, "__dlpack__", exported)
        patch(mx.array, "__dlpack_device__", lambda array: (METAL, 0))
        patch(mx, "from_dlpack", consumed)
        patch(mx, "asarray", consumed)
        patch(mx, "eval", lambda *arrays: (self.synchronize(), evaluate(*arrays))[1])
        patch(mx, "synchronize", None)  # It keeps the GIL, which a completion handler may need.
        patch(mx.metal, "is_available", lambda: True)
