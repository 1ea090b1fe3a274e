"""IR to the Metal Shading Language: one plain statement for each operation."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from wootz import dtypes
from wootz.codegen import metal
from wootz.codegen.names import Namer
from wootz.dtypes import DType, bool_
from wootz.errors import InternalError, Span
from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.core import Constant, Function, Op, Region, Value
from wootz.ir.module import callee_of
from wootz.ir.types import Pointer, Space, Type, dtype_of, pointer_of

_SPACES = {
    Space.DEVICE: "device",
    Space.CONSTANT: "constant",
    Space.GROUP: "threadgroup",
    Space.THREAD: "thread",
}
_OPERATORS = {
    ops.add: "+",
    ops.sub: "-",
    ops.mul: "*",
    ops.div: "/",
    ops.floordiv: "/",
    ops.mod: "%",
    ops.and_: "&",
    ops.or_: "|",
    ops.xor: "^",
    ops.shl: "<<",
    ops.shr: ">>",
    ops.eq: "==",
    ops.ne: "!=",
    ops.lt: "<",
    ops.le: "<=",
}
_WRAPPING = (ops.add, ops.sub, ops.mul, ops.shl)
_FUNCTIONS = {
    **{k: k.name for k in (ops.fma, ops.floor, ops.ceil, ops.trunc, ops.rint, ops.copysign)},
    **{k: k.name for k in (ops.popcount, ops.clz, ops.ctz)},
    ops.sqrt: "precise::sqrt",
    ops.minimum: "min",
    ops.maximum: "max",
}
_MEMORY = "metal::mem_flags::mem_device | metal::mem_flags::mem_threadgroup"
_RELAXED = "metal::memory_order_relaxed"

# As MLX does it: a lane's two elements lie at the start of the undocumented `thread_elements()`.
_PRODUCT = """\
inline float2 product({0}2 a, {0}2 b, float2 c)
{{
    metal::simdgroup_matrix<{0}, 8, 8> left, right;
    metal::simdgroup_matrix<float, 8, 8> before, after;
    reinterpret_cast<thread {0}2&>(left.thread_elements()) = a;
    reinterpret_cast<thread {0}2&>(right.thread_elements()) = b;
    reinterpret_cast<thread float2&>(before.thread_elements()) = c;
    metal::simdgroup_multiply_accumulate(after, left, right, before);
    return reinterpret_cast<thread float2&>(after.thread_elements());
}}
"""

# Clang refuses more than 256 levels of braces, which a long chain of `elif` or of early returns
# would reach. Metal has no `goto`, so deeper branches are written flat.
_DEEPEST_BRANCH = 32


def msl_source(function: Function, group_size: int, *, overlapping: bool) -> str:
    """Metal assumes that buffers do not overlap; with `overlapping`, accesses are volatile.

    Requires: `place_on_gpu` has run, with one lane.
    """
    return _Writer(function, overlapping).source(group_size)


class _Writer:
    """The method `write_x` gives the expression or statement of an operation `x`."""

    def __init__(self, function: Function, overlapping: bool) -> None:
        self.function = function
        self.namer = Namer()
        self.entry = self.namer(function.name)
        self.names: dict[Value, str] = {}
        self.callees: dict[Function, str] = {}
        self.definitions: dict[str, str] = {}
        self.variables: list[str] = []
        self.lines: list[str] = []
        self.depth = 1
        self.guard = ""
        self.span: Span | None = None
        fenced = metal.is_fenced(function)
        self.device_qualifiers = "volatile " * overlapping + "coherent(device) " * fenced

    def source(self, group_size: int) -> str:
        fields, parameters = [], ["constant Arguments& arguments [[buffer(0)]]"]
        for position, parameter in enumerate(metal.parameters(self.function, self.namer)):
            value, name, slot = parameter
            self.names[value] = name if slot else f"arguments.{name}"
            if slot:
                parameters.append(f"{self.type(value.type)} {name} [[buffer({slot})]]")
                fields.append(f"ulong unused{position};")
            else:
                padding = f" char pad{position}[{parameter.padding}];" if parameter.padding else ""
                fields.append(f"{self.type(value.type)} {name};{padding}")
        parameters += [f"uint3 {name} [[{kind}]]" for name, kind in metal.BUILTINS.items()]
        self.run(self.function.body)
        return "\n".join(
            [
                "#include <metal_stdlib>\n",
                "struct Arguments {",
                *("    " + field for field in fields),
                "};\n",
                *self.definitions.values(),
                f"[[kernel, max_total_threads_per_threadgroup({group_size})]]",
                f"void {self.entry}(\n    " + ",\n    ".join(parameters) + ")\n{",
                *("    " + variable for variable in self.variables),
                *self.lines,
                "}\n",
            ]
        )

    # Types and values

    def type(self, type: Type) -> str:
        if isinstance(type, Pointer):
            return self.pointer_to(type.space, metal.stored_name(type.element))
        return metal.scalar_name(dtype_of(type))

    def pointer_to(self, space: Space, element: str) -> str:
        return f"{self.device_qualifiers * (space is Space.DEVICE)}{_SPACES[space]} {element}*"

    def value(self, value: Value) -> str:
        if not isinstance(value, Constant):
            return self.names[value]
        if isinstance(value.type, Pointer):
            return f"({self.type(value.type)})nullptr"
        return _number(dtype_of(value.type), 0 if value.value is None else value.value)

    def name(self, value: Value) -> str:
        self.names[value] = self.namer(value.name)
        return self.names[value]

    # Statements

    def line(self, text: str) -> None:
        self.lines.append("    " * self.depth + text)

    def locate(self) -> None:
        """Give the next line its Python line, which reaches the emulator's reports this way."""
        if self.span:
            self.lines.append(f"#line {self.span.line} {_quoted(self.span.file)}")

    def statement(self, text: str) -> None:
        self.line(f"if ({self.guard}) {text};" if self.guard else f"{text};")

    def define(self, type: Type | str, name: str, text: str) -> str:
        declaration = f"{type if isinstance(type, str) else self.type(type)} {name}"
        if self.guard:
            self.line(f"{declaration}; if ({self.guard}) {name} = {text};")
        else:
            self.line(f"{declaration} = {text};")
        return name

    def run(self, region: Region) -> None:
        for op in region.ops:
            self.span = op.span or self.span
            write = getattr(self, "write_" + op.kind.name, self.elementwise)
            if text := write(op, *map(self.value, op.operands)):
                self.locate()
                if op.results:
                    self.define(op.result.type, self.name(op.result), text)
                else:
                    self.statement(text)

    def block(self, region: Region, targets: Sequence[Value], guard: str = "") -> None:
        """The statements of `region`, and then the assignment of its last results to `targets`.

        With a `guard`, no braces are around the block, and each statement tests that variable.
        """
        outside = self.depth, self.guard
        self.depth, self.guard = self.depth + (not guard), guard
        self.run(region)
        variables = list(map(self.value, targets))
        sources = [  # All are read before any is written.
            self.define(value.type, self.namer(value.name), text) if text in variables else text
            for value, text in zip(region.results, map(self.value, region.results), strict=True)
        ]
        again = sources.pop(0) if len(sources) > len(variables) else None
        for variable, source in zip(variables, sources, strict=True):
            self.statement(f"{variable} = {source}")
        if again:
            self.line(f"if (!{again}) break;")
        self.depth, self.guard = outside

    def write_if(self, op: Op, condition: str) -> None:
        then, otherwise = op.regions
        for result in op.results:
            self.line(f"{self.type(result.type)} {self.name(result)};")
        if self.depth >= _DEEPEST_BRANCH:
            for region, test in ((then, condition), (otherwise, f"!{condition}")):
                guard = self.namer("taken")
                self.line(f"bool {guard} = {self.guard or 'true'} && {test};")
                self.block(region, op.results, guard)
            return
        self.locate()
        self.line(f"if ({condition}) {{")
        self.block(then, op.results)
        if otherwise.ops or op.results:
            self.line("} else {")
            self.block(otherwise, op.results)
        self.line("}")

    def write_loop(self, op: Op, *initial: str) -> None:
        for (_, argument, _, result), first in zip(ops.carried(op), initial, strict=True):
            self.names[result] = self.define(argument.type, self.name(argument), first)
        self.locate()
        self.line(f"while ({self.guard or 'true'}) {{")
        self.block(op.regions[0], op.results)
        self.line("}")

    def write_call(self, op: Op, *arguments: str) -> str:
        callee = callee_of(op)
        if callee not in self.callees:
            self.define_callee(callee)
        return f"{self.callees[callee]}({', '.join(arguments)})"

    def define_callee(self, callee: Function) -> None:
        caller = self.lines, self.depth, self.guard, self.span
        self.lines, self.depth, self.guard, self.span = [], 1, "", None
        name = self.callees[callee] = self.namer(callee.name)
        parameters = ", ".join(f"{self.type(p.type)} {self.name(p)}" for p in callee.parameters)
        self.run(callee.body)
        (result,) = callee.body.results
        self.statement(f"return {self.value(result)}")
        head = f"static __attribute__((noinline)) {self.type(result.type)} {name}({parameters})"
        self.definitions[name] = "\n".join([head, "{", *self.lines, "}\n"])
        self.lines, self.depth, self.guard, self.span = caller

    def write_assume(self, op: Op, *values: str) -> None:
        pass

    # Arithmetic

    def elementwise(self, op: Op, *operands: str) -> str:
        kind = op.kind
        if kind in _FUNCTIONS:
            return f"metal::{_FUNCTIONS[kind]}({', '.join(operands)})"
        if kind not in _OPERATORS:
            raise InternalError("the MSL emitter", f"`{kind}` should have been lowered")
        dtype, (a, b) = dtype_of(op.operands[0].type), operands
        if dtype.is_integer and kind in _WRAPPING:
            return self.wrapped(dtype, a, _OPERATORS[kind], b)
        text = f"{a} {_OPERATORS[kind]} {b}"
        return (
            f"{self.type(dtype)}({text})"
            if dtype.bits < 32 and kind not in ops.COMPARISONS
            else text
        )

    def wrapped(self, dtype: DType, a: str, operator: str, b: str) -> str:
        """Signed overflow is undefined, and C++ makes even unsigned short operands signed."""
        own, unsigned = self.type(dtype), "ulong" if dtype.bits == 64 else "uint"
        if own == unsigned:
            return f"{a} {operator} {b}"
        return f"{own}({unsigned}({a}) {operator} {unsigned}({b}))"

    def write_neg(self, op: Op, x: str) -> str:
        dtype = dtype_of(op.result.type)
        return f"-{x}" if dtype.is_float else self.wrapped(dtype, "0", "-", x)

    def write_abs(self, op: Op, x: str) -> str:
        is_float = dtype_of(op.result.type).is_float
        return f"metal::fabs({x})" if is_float else f"{x} < 0 ? {self.write_neg(op, x)} : {x}"

    def write_not(self, op: Op, x: str) -> str:
        return f"!{x}" if op.result.type is bool_ else f"{self.type(op.result.type)}(~{x})"

    def write_select(self, op: Op, condition: str, a: str, b: str) -> str:
        return f"{condition} ? {a} : {b}"

    def write_convert(self, op: Op, x: str) -> str:
        return f"{self.type(op.result.type)}({x})"

    def write_bitcast(self, op: Op, x: str) -> str:
        return f"as_type<{self.type(op.result.type)}>({x})"

    # Memory

    def write_load(self, op: Op, pointer: str, index: str) -> str:
        return f"{pointer}[{index}]" + " != 0" * (op.result.type is bool_)

    def write_store(self, op: Op, pointer: str, index: str, value: str) -> str:
        return f"{pointer}[{index}] = {value}"

    def write_allocate(self, op: Op) -> None:
        (space, element), count = pointer_of(op.result.type), max(op.attributes["count"], 1)
        if space is Space.THREAD:
            self.variables.append(f"{metal.stored_name(element)} {self.name(op.result)}[{count}];")
            return
        storage = self.namer("memory")  # Vectors, so that it is aligned for any alias.
        self.variables.append(f"threadgroup uint4 {storage}[{cdiv(count, 16)}];")
        self.names[op.result] = f"(({self.type(op.result.type)}){storage})"

    def write_table(self, op: Op) -> str:
        dtype = dtype_of(pointer_of(op.result.type).element)
        bits = dtypes.integer(dtype.bits, signed=False)
        name, words = self.namer("table"), np.frombuffer(op.attributes["data"], bits.dtype).tolist()
        rows = (", ".join(map(hex, words[start : start + 8])) for start in range(0, len(words), 8))
        self.definitions[name] = (
            f"constant {self.type(bits)} {name}[] = {{\n    " + ",\n    ".join(rows) + "\n};\n"
        )
        return f"({self.type(op.result.type)}){name}"

    def write_address(self, op: Op, pointer: str) -> str:
        return f"(long)(ulong){pointer}"

    def write_alias(self, op: Op, pointer: str, *further: str) -> str:
        source = pointer_of(op.operands[0].type)
        if offset := " + ".join(map(str, filter(None, (op.attributes["offset"], *further)))):
            if source.element is not dtypes.uint8:
                pointer = f"({self.pointer_to(source.space, 'uchar')}){pointer}"
            pointer = f"({pointer} + {offset})"
        return f"({self.type(op.result.type)}){pointer}"

    def write_atomic(self, op: Op, pointer: str, index: str, *values: str) -> str:
        space, element = pointer_of(op.operands[0].type)
        operator = op.attributes["operator"]
        type = self.pointer_to(space, f"metal::atomic_{self.type(element)}")
        place = f"({type})({pointer} + {index})"
        if operator != "compare_exchange":
            name = f"fetch_{operator}" if operator in ops.ATOMIC_COMBINERS else operator
            return _atomic(name, place, *values)
        # Metal's only compare-exchange may fail although the value was as expected.
        expected, new = values
        found = self.define(element, self.namer("found"), expected)
        attempt = _atomic("compare_exchange_weak", place, f"&{found}", new, _RELAXED)
        self.locate()
        self.statement(f"while (!{attempt} && {found} == {expected}) continue")
        return found

    def write_fence(self, op: Op) -> str:
        order, scope = "metal::memory_order_seq_cst", "metal::thread_scope_device"
        return f"metal::atomic_thread_fence({_MEMORY}, {order}, {scope})"

    # Threads

    def write_launched_group(self, op: Op) -> str:
        if op.result.type is dtypes.int32:
            return "int(group.x)"
        return "long(group.y) * long(groups.x) + long(group.x)"

    def write_thread_index(self, op: Op, size: str) -> str:
        return f"{self.type(op.result.type)}(position.x)"

    def write_barrier(self, op: Op) -> str:
        return f"metal::threadgroup_barrier({_MEMORY})"

    def write_simd_barrier(self, op: Op) -> str:
        return f"metal::simdgroup_barrier({_MEMORY})"

    def write_simd_reduce(self, op: Op, x: str) -> str:
        return f"metal::{metal.simd_function(op)}({x})"

    write_simd_scan = write_simd_reduce

    def write_simd_shuffle(self, op: Op, x: str, lane: str) -> str:
        return f"metal::simd_shuffle({x}, ushort({lane}))"

    def write_simd_ballot(self, op: Op, vote: str) -> str:
        return f"uint(metal::simd_vote::vote_t(metal::simd_ballot({vote})))"

    def write_simd_mma(self, op: Op, *elements: str) -> None:
        types = [self.type(operand.type) for operand in op.operands[::2]]
        self.definitions[f"product of {types[0]}"] = _PRODUCT.format(types[0])
        pairs = map("{}2({}, {})".format, types, elements[::2], elements[1::2])
        self.locate()
        sums = self.define("float2", self.namer("sums"), f"product({', '.join(pairs)})")
        self.names.update(zip(op.results, (f"{sums}.x", f"{sums}.y"), strict=True))


def _atomic(name: str, *arguments: str) -> str:
    return f"metal::atomic_{name}_explicit({', '.join(arguments)}, {_RELAXED})"


def _number(dtype: DType, value: float) -> str:
    if dtype is bool_:
        return "true" if value else "false"
    if dtype.is_float and dtype.name not in metal.SCALARS:
        text = hex(dtype.bits_of(value))
    elif dtype.is_float:
        bits = hex(np.float32(value).view(np.uint32))
        text = f"{np.float32(value)!s}f" if math.isfinite(value) else f"as_type<float>({bits}u)"
    elif value == dtype.limits[0] < 0:
        text = f"(-{dtype.limits[1]}{'l' * (dtype.bits == 64)} - 1)"
    else:
        text = f"{value}{'u' * (dtype.kind == 'u')}{'l' * (dtype.bits == 64)}"
    if dtype.bits < 32:
        return f"{metal.scalar_name(dtype)}({text})"
    return f"({text})" if text.startswith("-") else text


def _quoted(text: str) -> str:
    """A C string, in which nothing of `text` can be taken for code."""
    data = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(c) if 32 <= c < 127 and chr(c) not in '"\\?' else f"\\{c:03o}" for c in data)
        + '"'
    )
