"""Modules that several test files share, and LLVM 14 as an independent reader of bitcode."""

import os
import shutil
import subprocess

import pytest

from wootz.air import intrinsics, kernel
from wootz.air.kernel import BufferParameter, BuiltinParameter, MetalType
from wootz.errors import Span
from wootz.native.builder import LLVMBuilder
from wootz.native.module import Constant, LLVMModule
from wootz.native.types import FLOAT, I32, VOID, FunctionType, Pointer

F32 = MetalType("float", 4, 4)


def llvm14(tool, data, *options):
    """What `tool` of LLVM 14 writes when it is given `data`. Only CI must have it."""
    program = shutil.which(f"{tool}-14")
    if program is None and os.environ.get("CI") != "true":
        pytest.skip("needs Debian's llvm-14")
    result = subprocess.run([f"{tool}-14", *options], input=data, capture_output=True)
    assert (result.returncode, result.stderr.decode()) == (0, "")
    return result.stdout


def read_with_llvm14(bitcode):
    """The text of `bitcode` with typed pointers, once it has been verified."""
    llvm14("opt", bitcode, "-mtriple=unknown", "-verify", "-disable-output")
    return llvm14("llvm-dis", bitcode).decode()


def row_sums(name="row_sums"):
    """A finished kernel: `out[i] = simd_sum(x[i] * scale)`, with the sum in an inlined helper."""
    module = LLVMModule()
    device = Pointer(FLOAT, 1)
    function = module.function(name, FunctionType(VOID, (device, device, Pointer(FLOAT, 2), I32)))
    x, out, scale, i = function.parameters
    b = LLVMBuilder(module, function)
    b.span = Span("sums.py", 7, 4, function=name)
    scaled = b.binary("fmul", b.load(b.address(x, i), 4), b.load(scale, 4))
    b.span = Span("helpers.py", 21, 11, function="total", caller=Span("sums.py", 8, 13))
    total = b.call(intrinsics.declare(module, "air.simd_sum.f32"), scaled)
    b.span = Span("sums.py", 8, 4, function=name)
    b.store(total, b.address(out, i), 4)
    b.call(intrinsics.declare(module, "air.wg.barrier"), Constant(I32, 1), Constant(I32, 1))
    b.ret()
    arguments = [
        BufferParameter("x", 0, F32),
        BufferParameter("out", 1, F32, writable=True),
        BufferParameter("scale", 2, F32, reference=True),
        BuiltinParameter("thread_position_in_grid", "i"),
    ]
    kernel.describe(module, function, arguments)
    return module


def mutations(data, random, count):
    """Damaged copies of `data`: bits flipped, numbers made extreme, stretches cut or repeated."""
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(random.choice([1, 1, 2, 5])):
            at = random.randrange(len(copy) + 1)
            match random.randrange(5):
                case 0 | 1 if at < len(copy):
                    copy[at] ^= 1 << random.randrange(8)
                case 2:
                    width = random.choice([2, 4, 8])
                    copy[at : at + width] = random.choice([b"\0", b"\xff"]) * width
                case 3:
                    del copy[at : at + random.choice([1, 16, len(copy)])]
                case _:
                    copy[at:at] = copy[at : at + random.randrange(1, 40)]
        yield bytes(copy)
