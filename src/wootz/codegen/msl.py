"""IR to the Metal Shading Language."""

from __future__ import annotations

import itertools
import math

import numpy as np

from wootz import dtypes
from wootz.codegen import c_syntax as c
from wootz.codegen import matmul2d, metal
from wootz.codegen.c_structure import StructuredWriter
from wootz.codegen.c_syntax import Expression, Precedence
from wootz.codegen.names import Namer
from wootz.dtypes import DType, bool_
from wootz.errors import InternalError
from wootz.integers import cdiv
from wootz.ir import ops
from wootz.ir.analyses.intervals import narrow_parameters
from wootz.ir.core import Constant, Function, Op, Value, literal
from wootz.ir.module import callee_of
from wootz.ir.types import Lanes, Pointer, Space, Type, dtype_of, pointer_of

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
_LOGICAL = {ops.and_: "&&", ops.or_: "||", ops.xor: "!="}
_MIRRORED = {"<": ">", "<=": ">="}
_WRAPPING = (ops.add, ops.sub, ops.mul, ops.shl)
_FUNCTIONS = {
    **{k: k.name for k in (ops.fma, ops.floor, ops.ceil, ops.trunc, ops.rint, ops.copysign)},
    **{k: k.name for k in (ops.popcount, ops.clz, ops.ctz)},
    ops.sqrt: "precise::sqrt",
    ops.minimum: "min",
    ops.maximum: "max",
    ops.mul_high: "mulhi",
}
_RELAXED = "memory_order_relaxed"

# As MLX does it: a lane's two elements lie at the start of the undocumented `thread_elements()`.
_MATRIX = """\
inline simdgroup_{0}8x8 matrix_of({0} first, {0} second)
{{
    simdgroup_{0}8x8 made;
    reinterpret_cast<thread {0}2&>(made.thread_elements()) = {0}2(first, second);
    return made;
}}
"""
_PRODUCT = """\
inline simdgroup_float8x8 product(simdgroup_{0}8x8 a, simdgroup_{0}8x8 b, simdgroup_float8x8 c)
{{
    simdgroup_float8x8 sums;
    simdgroup_multiply_accumulate(sums, a, b, c);
    return sums;
}}
"""


def msl_source(function: Function, group_size: int, *, overlapping: bool) -> str:
    """Metal assumes that buffers do not overlap; with `overlapping`, accesses are volatile.

    Requires: `place_on_gpu` has run, and lanes are only moved to and from memory.
    """
    return _Writer(function, overlapping).source(group_size)


class _Writer(StructuredWriter):
    """The method `write_x` gives the expression or statement of an operation `x`."""

    def __init__(self, function: Function, overlapping: bool) -> None:
        super().__init__(Namer())
        self.function = function
        self.entry = self.namer(function.name)
        self.exact = metal.exact_results(function)
        self.callees: dict[Function, str] = {}
        self.definitions: dict[str, str] = {}
        self.variables: list[str] = []
        self.matrices: dict[tuple[Value, Value], tuple[object, Expression]] = {}
        self.builtins: set[str] = set()
        self.lanes: dict[Value, dict[int, Expression]] = {}
        self.narrow = dict.fromkeys(narrow_parameters(function), Expression(""))
        """Those of 64 bits that are declared as the 32 in which they fit, and their fields."""
        fenced = metal.is_fenced(function)
        self.device_qualifiers = "volatile " * overlapping + "coherent(device) " * fenced

    def source(self, group_size: int) -> str:
        words = metal.parameters(self.function, Namer())
        parameters = ["constant Arguments& arguments [[buffer(0)]]"]
        for value, name, slot in words:
            field = Expression(f"arguments.{name}")
            self.expressions[value] = c.call("long", field) if value in self.narrow else field
            if value in self.narrow:
                self.narrow[value] = field
            if slot:
                self.name(value, "v")
                parameters.append(f"{self.type(value.type)} {self.value(value)} [[buffer({slot})]]")
        body = c.lines(self.body(self.function.body))
        builtins = (pair for pair in metal.BUILTINS.items() if pair[0] in self.builtins)
        parameters += [f"uint3 {name} [[{kind}]]" for name, kind in builtins]
        return "\n".join(
            [
                "#include <metal_stdlib>\nusing namespace metal;\n",
                "struct Arguments {",
                *("    " + field for field in self.fields(words)),
                "};\n",
                *self.definitions.values(),
                f"[[kernel, max_total_threads_per_threadgroup({group_size})]]",
                f"void {self.entry}(\n    " + ",\n    ".join(parameters) + ")\n{",
                *("    " + variable for variable in self.variables),
                *body,
                "}\n",
            ]
        )

    def fields(self, words: list[metal.KernelParameter]) -> list[str]:
        """The arguments that the kernel reads, with gaps that keep them in their places."""
        fields, end, gaps = [], 0, itertools.count()
        for position, word in enumerate(words):
            if self.uses[word.value] and not word.slot:
                if gap := metal.WORD * position - end:
                    fields.append(f"char gap{next(gaps)}[{gap}];")
                type = dtypes.int32 if word.value in self.narrow else word.value.type
                fields.append(f"{self.type(type)} {word.name};")
                end = metal.WORD * position + (
                    type.itemsize if isinstance(type, DType) else metal.WORD
                )
        return fields or ["char gap;"]

    # Types and values

    def type(self, type: Type) -> str:
        if isinstance(type, Pointer):
            return self.pointer_to(type.space, metal.stored_name(type.element))
        if isinstance(type, Lanes):
            return "uint4" if type.width > 4 else f"{metal.stored_name(type.element)}{type.width}"
        return metal.scalar_name(dtype_of(type))

    def pointer_to(self, space: Space, element: str) -> str:
        return f"{self.device_qualifiers * (space is Space.DEVICE)}{_SPACES[space]} {element}*"

    def constant(self, value: Constant) -> Expression:
        if isinstance(value.type, Pointer):
            return c.unary(f"({self.type(value.type)})", Expression("nullptr"))
        return _number(dtype_of(value.type), 0 if value.value is None else value.value)

    def write(self, op: Op, *operands: Expression) -> str | None:
        text: str | None = getattr(self, "write_" + op.kind.name, self.elementwise)(op, *operands)
        return text

    def write_call(self, op: Op, *arguments: Expression) -> Expression:
        callee = callee_of(op)
        if callee not in self.callees:
            name = self.callees[callee] = self.namer(callee.name)
            parameters = ", ".join(
                f"{self.type(p.type)} {self.name(p, 'x')}" for p in callee.parameters
            )
            self.exact |= metal.exact_results(callee)
            kept = "__attribute__((noinline)) " * bool(op.attributes.get("outlined"))
            head = f"static {kept}{self.type(op.result.type)} {name}({parameters})"
            self.definitions[name] = "\n".join([head, "{", *c.lines(self.body(callee.body)), "}\n"])
        return c.call(self.callees[callee], *arguments)

    # Arithmetic

    def elementwise(self, op: Op, *operands: Expression) -> Expression:
        kind = op.kind
        if name := op.attributes.get("instruction"):
            space, _, name = name.rpartition("_")
            return c.call(f"{space or 'precise'}::{name}", *operands)
        if kind in _FUNCTIONS:
            return c.call(_FUNCTIONS[kind], *operands)
        if kind not in _OPERATORS:
            raise InternalError("the MSL emitter", f"`{kind}` should have been lowered")
        dtype, operator, (a, b) = dtype_of(op.operands[0].type), _OPERATORS[kind], operands
        if operator in _MIRRORED and isinstance(op.operands[0], Constant):
            return c.binary(b, _MIRRORED[operator], a)
        if kind in ops.COMPARISONS or dtype is bool_:
            return c.binary(a, _LOGICAL.get(kind, operator), b)
        if kind is ops.add and dtype.kind == "i":
            operator, b = _term(op.operands[1]) or (operator, b)
        is_safe = op.result in self.exact and kind is not ops.shl
        if dtype.is_integer and kind in _WRAPPING and not is_safe:
            return self.wrapped(dtype, a, operator, b)
        text = c.binary(a, operator, b)
        return c.call(self.type(dtype), text) if dtype.bits < 32 else text

    def wrapped(self, dtype: DType, a: Expression, operator: str, b: Expression) -> Expression:
        """Signed overflow is undefined, and C++ makes even unsigned short operands signed.

        One unsigned operand is enough: the other is converted.
        """
        own, unsigned = self.type(dtype), "ulong" if dtype.bits == 64 else "uint"
        if own == unsigned:
            return c.binary(a, operator, b)
        if a.unsigned or not b.unsigned or operator == "<<":
            is_plain = a.isdecimal() and dtype.bits == 32
            a = a.unsigned or (Expression(f"{a}u") if is_plain else c.call(unsigned, a))
        return self.signed(dtype, c.binary(a, operator, b.unsigned or b))

    def signed(self, dtype: DType, unsigned: Expression) -> Expression:
        result = c.call(self.type(dtype), unsigned)
        result.unsigned = unsigned if dtype.bits >= 32 else None
        return result

    def write_neg(self, op: Op, x: Expression) -> Expression:
        dtype = dtype_of(op.result.type)
        return c.unary("-", x) if dtype.is_float else self.wrapped(dtype, Expression("0"), "-", x)

    def write_abs(self, op: Op, x: Expression) -> Expression:
        if dtype_of(op.result.type).is_float:
            return c.call("fabs", x)
        x = x if x.isidentifier() else self.define(op.result.type, self.fresh(), x)
        return c.choice(c.binary(x, "<", Expression("0")), self.write_neg(op, x), x)

    def write_not(self, op: Op, x: Expression) -> Expression:
        if op.result.type is bool_:
            return c.negation(x)
        is_promoted = dtype_of(op.result.type).bits < 32
        return (
            c.call(self.type(op.result.type), c.unary("~", x)) if is_promoted else c.unary("~", x)
        )

    def write_select(self, op: Op, *operands: Expression) -> Expression:
        return c.choice(*operands)

    def write_convert(self, op: Op, x: Expression) -> Expression | None:
        source, target = dtype_of(op.operands[0].type), dtype_of(op.result.type)
        if (field := self.narrow.get(op.operands[0])) and target.is_integer:
            self.expressions[op.result] = (
                field if target is dtypes.int32 else c.call(self.type(target), field)
            )
            return None
        if source.bits == target.bits and source.kind + target.kind == "ui":
            return self.signed(target, x)
        is_back = source.bits == target.bits and target.kind == "u"
        return (is_back and x.unsigned) or c.call(self.type(target), x)

    def write_bitcast(self, op: Op, x: Expression) -> Expression:
        return c.call(f"as_type<{self.type(op.result.type)}>", x)

    # Memory

    def element(self, op: Op, pointer: Expression, index: Expression) -> Expression:
        """What an access reads or writes. Lanes that may be misaligned go as a packed vector."""
        type = (op.results or op.operands)[-1].type
        if not isinstance(type, Lanes):
            return Expression(f"{pointer.within(Precedence.PRIMARY)}[{index}]")
        vector = "uint4" if _is_long(type) else self.type(type)
        vector = "packed_" * (op.attributes["align"] < type.width) + vector
        cast = self.pointer_to(pointer_of(op.operands[0].type).space, vector)
        return Expression(f"*({cast})({c.binary(pointer, '+', index)})", Precedence.UNARY)

    def write_load(self, op: Op, pointer: Expression, index: Expression, *_: str) -> Expression:
        found = self.element(op, pointer, index)
        if _is_long(op.result.type):
            return c.call(f"as_type<{self.type(op.result.type)}>", c.call("uint4", found))
        return c.binary(found, "!=", Expression("0")) if op.result.type is bool_ else found

    write_load_lanes = write_load

    def write_store(self, op: Op, pointer: Expression, index: Expression, value: Expression) -> str:
        return c.assignment(self.element(op, pointer, index), value)

    def write_extract(self, op: Op, vector: Expression, _: str) -> None:
        type, lane = op.operands[0].type, literal(op.operands[1])
        assert isinstance(type, Lanes)
        if each := type.width // 4 * (type.width > 4):
            word, lane = divmod(lane, each)
            vector = c.call(
                f"as_type<{self.type(Lanes(type.element, each))}>", f"{vector}.{'xyzw'[word]}"
            )
        found = Expression(f"{vector}.{'xyzw'[lane]}")
        self.expressions[op.result] = c.call("bool", found) if op.result.type is bool_ else found

    def write_insert(self, op: Op, _: str, lane: str, value: Expression) -> None:
        """Nothing is written until the lanes are stored."""
        self.lanes[op.result] = {**self.lanes.get(op.operands[0], {}), int(lane): value}
        self.expressions[op.result] = value

    def write_store_lanes(self, op: Op, pointer: Expression, index: Expression, *_: str) -> str:
        type, lanes = op.operands[3].type, self.lanes[op.operands[3]]
        assert isinstance(type, Lanes)
        parts = [lanes[lane] for lane in range(type.width)]
        if each := type.width // 4 * (type.width > 4):
            name = self.type(Lanes(type.element, each))
            words = (c.call(name, *parts[k : k + each]) for k in range(0, type.width, each))
            parts = [c.call("as_type<uint>", word) for word in words]
        place, vector = self.element(op, pointer, index), c.call(self.type(type), *parts)
        vector = c.call("as_type<uint4>", vector) if _is_long(type) else vector
        return f"{place} = {vector}" if len(place + vector) < 80 else f"{place} =\n{vector}"

    def write_allocate(self, op: Op) -> None:
        (space, element), count = pointer_of(op.result.type), max(op.attributes["count"], 1)
        if space is Space.THREAD:
            self.variables.append(
                f"{metal.stored_name(element)} {self.name(op.result, 'v')}[{count}];"
            )
            return
        storage = self.fresh("memory")  # Vectors, so that it is aligned for any alias.
        self.variables.append(f"threadgroup uint4 {storage}[{cdiv(count, 16)}];")
        self.expressions[op.result] = c.unary(f"({self.type(op.result.type)})", storage)

    def write_table(self, op: Op) -> str:
        dtype = dtype_of(pointer_of(op.result.type).element)
        bits = dtypes.integer(dtype.bits, signed=False)
        name, words = self.namer("table"), np.frombuffer(op.attributes["data"], bits.dtype).tolist()
        rows = (", ".join(map(hex, words[start : start + 8])) for start in range(0, len(words), 8))
        self.definitions[name] = (
            f"constant {self.type(bits)} {name}[] = {{\n    " + ",\n    ".join(rows) + "\n};\n"
        )
        return f"({self.type(op.result.type)}){name}"

    def write_address(self, op: Op, pointer: Expression) -> Expression:
        return c.unary("(long)(ulong)", pointer)

    def write_alias(self, op: Op, pointer: Expression, *further: str) -> Expression:
        space, element = pointer_of(op.operands[0].type)
        as_bytes = f"({self.pointer_to(space, 'uchar')})"
        if offset := " + ".join(map(str, filter(None, (op.attributes["offset"], *further)))):
            start = pointer if element is dtypes.uint8 else c.unary(as_bytes, pointer)
            pointer = Expression(f"({start} + {offset})")
        return c.unary(f"({self.type(op.result.type)})", Expression(pointer.removeprefix(as_bytes)))

    def write_atomic(self, op: Op, pointer: str, index: str, *values: str) -> str | None:
        space, element = pointer_of(op.operands[0].type)
        operator = op.attributes["operator"]
        type = self.pointer_to(space, f"atomic_{self.type(element)}")
        place = f"({type})({pointer} + {index})"
        if operator != "compare_exchange":
            name = f"fetch_{operator}" if operator in ops.ATOMIC_COMBINERS else operator
            return _atomic(name, place, *values)
        # Metal's only compare-exchange may fail although the value was as expected.
        expected, new = values
        found = self.define(element, self.fresh("found"), expected)
        attempt = _atomic("compare_exchange_weak", place, f"&{found}", new, _RELAXED)
        self.statement(f"while (!{attempt} && {found} == {expected}) continue")
        self.expressions[op.result] = found
        return None

    def write_fence(self, op: Op) -> str:
        return f"atomic_thread_fence({_flags(op)}, memory_order_seq_cst, thread_scope_device)"

    # Threads

    def builtin(self, op: Op, name: str, axis: str = "x") -> Expression:
        self.builtins.add(name)
        type, text = dtype_of(op.result.type), Expression(f"{name}.{axis}")
        return self.signed(type, text) if type.bits == 32 else c.call(self.type(type), text)

    def write_launched_group(self, op: Op) -> Expression:
        if op.result.type is dtypes.int32:
            return self.builtin(op, "group")
        rows = c.binary(self.builtin(op, "group", "y"), "*", self.builtin(op, "groups"))
        return c.binary(rows, "+", self.builtin(op, "group"))

    def write_launched_thread(self, op: Op) -> Expression:
        return self.builtin(op, "launched")

    def write_thread_index(self, op: Op, size: str) -> Expression:
        return self.builtin(op, "position")

    def write_no_unroll(self, op: Op) -> None:
        pass

    def write_barrier(self, op: Op) -> str:
        return f"threadgroup_barrier({_flags(op)})"

    def write_simd_barrier(self, op: Op) -> str:
        return f"simdgroup_barrier({_flags(op)})"

    def write_simd_reduce(self, op: Op, x: str) -> str:
        return c.call(metal.simd_function(op), x)

    write_simd_scan = write_simd_reduce

    def write_simd_shuffle(self, op: Op, x: str, lane: str) -> str:
        return c.call(metal.simd_function(op), x, lane if lane.isdecimal() else f"ushort({lane})")

    def write_simd_ballot(self, op: Op, vote: str) -> str:
        return f"uint(simd_vote::vote_t(simd_ballot({vote})))"

    def matrix(self, first: Value, second: Value) -> Expression:
        """The matrix of which a lane has these elements. A block makes each once."""
        block, known = self.matrices.get((first, second), (None, None))
        if not known or block is not self.statements:
            element = self.type(first.type)
            self.definitions[f"matrix of {element}"] = _MATRIX.format(element)
            made = c.call("matrix_of", self.value(first), self.value(second))
            known = self.define(f"simdgroup_{element}8x8", self.fresh("m"), made)
            self.matrices[first, second] = self.statements, known
        return known

    def write_simd_mma(self, op: Op, *elements: str) -> None:
        matrices = list(map(self.matrix, op.operands[::2], op.operands[1::2]))
        element, sums = self.type(op.operands[0].type), self.fresh("sums")
        self.definitions[f"product of {element}"] = _PRODUCT.format(element)
        self.define("simdgroup_float8x8", sums, c.call("product", *matrices))
        self.matrices[op.results[0], op.results[1]] = self.statements, sums
        for n, result in enumerate(op.results):
            self.expressions[result] = Expression(f"{sums}.thread_elements()[{n}]")

    def write_tensor_mma(self, op: Op, *elements: str) -> None:
        element, rest = self.type(op.operands[0].type), iter(elements)
        self.definitions["tensors"] = matmul2d.MSL_HEADERS
        self.definitions[f"tensors of {element}"] = matmul2d.msl_function(element)
        slots = ("{" + ", ".join(itertools.islice(rest, count)) + "}" for count in matmul2d.SLOTS)
        type, product = f"array<float, {len(op.results)}>", "tensor_product(\n{})"
        sums = self.define(type, self.fresh("sums"), product.format(",\n".join(slots)))
        for n, result in enumerate(op.results):
            self.expressions[result] = Expression(f"{sums}[{n}]")


def _is_long(type: Type) -> bool:
    """Such lanes move as words, since Metal has not always had packed vectors of them."""
    return isinstance(type, Lanes) and dtype_of(type).bits == 64


def _flags(op: Op) -> str:
    names = (f"mem_flags::mem_{_SPACES[space]}" for space in metal.ordered_spaces(op))
    return " | ".join(names) or "mem_flags::mem_none"


def _term(value: Value) -> tuple[str, Expression] | None:
    """To add a negative constant is to subtract."""
    dtype, known = dtype_of(value.type), literal(value) or 0
    return ("-", _number(dtype, -known)) if dtype.limits[0] < known < 0 else None


def _atomic(name: str, *arguments: str) -> str:
    return f"atomic_{name}_explicit({', '.join(arguments)}, {_RELAXED})"


def _number(dtype: DType, value: float) -> Expression:
    if dtype is bool_:
        return Expression("true" if value else "false")
    if dtype.name == "bfloat16":  # tinygrad found the bits of `bfloat(1.5f)` miscompiled.
        return c.call("as_type<bfloat>", c.call("ushort", hex(dtype.bits_of(value))))
    if dtype.is_float and dtype.name not in metal.SCALARS:
        text = hex(dtype.bits_of(value))
    elif dtype.is_float:
        bits = hex(np.float32(value).view(np.uint32))
        text = f"{np.float32(value)!s}f" if math.isfinite(value) else f"as_type<float>({bits}u)"
        text = {math.inf: "INFINITY", -math.inf: "-INFINITY"}.get(value, text)
    elif value == dtype.limits[0] < 0:
        text = f"(-{dtype.limits[1]}{'l' * (dtype.bits == 64)} - 1)"
    else:
        text = f"{value}{'u' * (dtype.kind == 'u')}{'l' * (dtype.bits == 64)}"
    if dtype.bits < 32:
        return c.call(metal.scalar_name(dtype), text)
    return Expression(text, Precedence.UNARY if text[0] == "-" else Precedence.PRIMARY)
