"""`tensor_mma` as a function that calls Metal 4's `matmul2d`, in MSL and in AIR.

Each call makes three cooperative tensors, fills them slot by slot and reads the result back, as
MLX and PyTorch do. None outlives the call: Helion found that an M5 Max sums wrongly with one that
does. Relaxed precision, which their kernels also ask for, can shorten only float32 factors.
"""

from __future__ import annotations

from wootz.air import intrinsics, tensors
from wootz.native.builder import LLVMBuilder
from wootz.native.module import Constant, LLVMFunction, LLVMModule, Value
from wootz.native.types import (
    FLOAT,
    HALF,
    I8,
    I16,
    I32,
    I64,
    VOID,
    FunctionType,
    Pointer,
    Struct,
    Type,
    Vector,
)

SLOTS = tuple(rows * columns // tensors.LANES for rows, columns in tensors.SHAPES)
"""Of the left operand, the right one and the result."""

MSL_HEADERS = "#include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>\n"

_TENSORS = f"""\
    using namespace mpp::tensor_ops;
    constexpr auto descriptor = matmul2d_descriptor(
        {tensors.ROWS}, {tensors.COLUMNS}, {tensors.TERMS}, false, false, true,
        matmul2d_descriptor::mode::multiply_accumulate);
    matmul2d<descriptor, metal::execution_simdgroup> op;
    auto left = op.get_left_input_cooperative_tensor<{{0}}, {{0}}, float>();
    auto right = op.get_right_input_cooperative_tensor<{{0}}, {{0}}, float>();
    auto sums = op.get_destination_cooperative_tensor<decltype(left), decltype(right), float>();
"""
_NAMES = "left", "right", "sums"
_UNROLL = "#pragma clang loop unroll(full)"


def msl_function(element: str) -> str:
    """`tensor_product`, which takes and gives a `metal::array` of each matrix's slots."""
    types = [
        f"metal::array<{t}, {n}>" for t, n in zip((element, element, "float"), SLOTS, strict=True)
    ]

    def each(operand: int, statement: str) -> str:
        return f"    {_UNROLL}\n    for (short i = 0; i < {SLOTS[operand]}; i++) {statement};\n"

    return (
        f"inline {types[2]} tensor_product(\n    {types[0]} a, {types[1]} b, {types[2]} c)\n{{\n"
        + _TENSORS.format(element)
        + "".join(each(n, f"{_NAMES[n]}[i] = {'abc'[n]}[i]") for n in range(3))
        + "    op.run(left, right, sums);\n"
        + each(2, "c[i] = sums[i]")
        + "    return c;\n}\n"
    )


def msl_locator(element: str) -> str:
    """A kernel, `locate`, whose lanes write the row and column of each slot of each operand. Each
    has room for the most slots, and gives -1 unless it has just those that are expected.
    """
    lines = []
    for n, (name, count) in enumerate(zip(_NAMES, SLOTS, strict=True)):
        lines += [
            f"    for (ushort i = 0; i < {count}; i++) {{",
            "        int2 place = -1;",
            f"        if ({name}.get_capacity() == {count} && {name}.is_valid_element(i)) {{",
            f"            auto index = {name}.get_multidimensional_index(i);",
            "            place = int2(index[1], index[0]);",
            "        }",
            f"        out[({n} * {tensors.LANES} + lane) * {max(SLOTS)} + i] = place;",
            "    }",
        ]
    head = "kernel void locate(device int2* out, uint lane [[thread_index_in_simdgroup]])\n{"
    includes = f"#include <metal_stdlib>\n{MSL_HEADERS}"
    return "\n".join([includes, head, _TENSORS.format(element), *lines, "}\n"])


def air_function(module: LLVMModule, element: Type) -> LLVMFunction:
    """It takes every slot of the three matrices, and gives a vector of the result's."""
    name = f"tensor_product.{element.suffix}"
    if name not in module.functions:
        _AirProduct(module, name, element).define()
    return module.functions[name]


class _AirProduct(LLVMBuilder):
    _FIELDS = (
        *(Constant(I32, size) for size in (tensors.ROWS, tensors.COLUMNS, tensors.TERMS)),
        *(Constant(I8, flag) for flag in (0, 0, 1)),
        Constant(I32, tensors.MULTIPLY_ACCUMULATE),
    )

    def __init__(self, module: LLVMModule, name: str, element: Type) -> None:
        self.elements = element, element, FLOAT
        self.words = [*["f16" if element == HALF else "b16"] * 2, "f32"]
        self.types = [Constant(I32, tensors.TYPES[word]) for word in self.words]
        parameters = tuple(t for t, n in zip(self.elements, SLOTS, strict=True) for _ in range(n))
        function = module.function(name, FunctionType(Vector(FLOAT, SLOTS[2]), parameters))
        function.internal = True
        function.attributes.append("alwaysinline")
        super().__init__(module, function)

    def define(self) -> None:
        storage = [self.storage(operand) for operand in range(3)]
        descriptor = self.alloca(Struct(tuple(field.type for field in self._FIELDS)), 4)
        for n, field in enumerate(self._FIELDS):
            self.store(field, self.address(descriptor, Constant(I64, 0), Constant(I32, n)), 1)

        def pointer(operand: int, slot: int) -> Value:
            given = storage[operand], Constant(I16, slot), *self.types
            return self.of_tensor("get_element_pointer", Pointer(I8), operand, *given)

        def element(operand: int, slot: int) -> Value:
            return self.point_at(pointer(operand, slot), self.elements[operand])

        values = iter(self.function.parameters)
        for operand, count in enumerate(SLOTS):
            self.of_tensor("init", VOID, operand, storage[operand], *self.types, self.threads())
            for slot in range(count):
                self.store(next(values), element(operand, slot), 4 if operand == 2 else 2)
        wholes = [pointer(operand, tensors.WHOLE) for operand in range(3)]
        run = "_".join(["run_cooperative", *self.words])
        self.external(run, VOID, descriptor, *wholes, self.threads())
        sums: Value = Constant(self.function.signature.result, None)
        for slot in range(SLOTS[2]):
            sums = self.with_lane(sums, slot, self.load(element(2, slot), 4))
        self.ret(sums)

    def storage(self, operand: int) -> Value:
        """Apple's back end makes it static, once it has evaluated the function of its size."""
        caller, block = self.function, self.block
        size = self.module.function(f"{caller.name}.{operand}.MTL_SIZEAS", FunctionType(I64, ()))
        size.internal = True
        size.attributes += tensors.SIZE_ATTRIBUTES
        self.begin(size)
        self.ret(self.of_tensor("data_size", I64, operand, *self.types, self.threads()))
        self.function, self.block = caller, block
        return self.emit("alloca", Pointer(I8), self.call(size), align=4)

    def threads(self) -> Value:
        name = "air.get_simdgroup_size.i32"
        return self.call(intrinsics.declare(self.module, name, tensors.VERSION))

    def of_tensor(self, name: str, result: Type, operand: int, *arguments: Value) -> Value:
        head = Constant(I32, operand), *self._FIELDS
        return self.external(f"cooperative_tensor_{name}", result, *head, *arguments)

    def external(self, name: str, result: Type, *arguments: Value) -> Value:
        found = self.call_named(tensors.PREFIX + name, result, *arguments)
        callee = self.module.functions[tensors.PREFIX + name]
        callee.attributes, callee.section = ["convergent"], tensors.SECTION
        return found
