"""The bitcode writer. LLVM 14 must read from our bytes the module that it reads from our text."""

import re

import pytest
from harness.air import llvm14, read_with_llvm14, row_sums

from wootz.air import disassemble
from wootz.air.bitcode import module_bitcode
from wootz.errors import Span
from wootz.native.builder import LLVMBuilder
from wootz.native.module import BasicBlock, Constant, Global, InlineAssembly, LLVMModule
from wootz.native.text import module_text
from wootz.native.types import (
    BFLOAT,
    DOUBLE,
    FLOAT,
    HALF,
    I1,
    I8,
    I16,
    I32,
    I64,
    VOID,
    Array,
    FunctionType,
    Int,
    Pointer,
    Struct,
    Vector,
)

PAIR = Struct((I32, FLOAT))


def start(*parameters, result=VOID, module=None, name="f"):
    module = module or LLVMModule()
    function = module.function(name, FunctionType(result, parameters))
    return LLVMBuilder(module, function), *function.parameters


def arithmetic():
    b, i, x = start(I32, Vector(HALF, 4))
    for opcode in ("add", "sub", "mul", "udiv", "sdiv", "urem", "srem"):
        b.binary(opcode, i, 3)
    for opcode in ("shl", "lshr", "ashr", "and", "or", "xor"):
        b.binary(opcode, i, i)
    for opcode, flags in (("add", "nsw"), ("mul", "nuw"), ("shl", "nuw nsw"), ("ashr", "exact")):
        b.binary(opcode, i, 1, flags)
    for opcode in ("fadd", "fsub", "fmul", "fdiv", "frem"):
        b.binary(opcode, x, x)
    for flags in ("fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc nsz"):
        b.binary("fmul", x, x, flags)
    b.emit("freeze", x.type, b.emit("fneg", x.type, x))
    b.ret()
    return b.module


def comparisons():
    b, i, x = start(I64, Vector(FLOAT, 2))
    for predicate in ("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"):
        b.select(b.compare("icmp", predicate, i, -1), x, Constant(x.type, 1.5))
    relations = ("eq", "gt", "ge", "lt", "le", "ne")
    for predicate in ("false", "true", "ord", "uno", *(k + r for k in "ou" for r in relations)):
        b.select(b.compare("fcmp", predicate, x, x), x, Constant(x.type, None))
    b.ret()
    return b.module


def casts():
    b, i, x, p = start(I32, FLOAT, Pointer(I8, 3))
    for opcode, value, type in [
        *(("trunc", i, I1), ("zext", i, I64), ("sext", i, I64), ("bitcast", i, FLOAT)),
        *(("uitofp", i, HALF), ("sitofp", i, BFLOAT), ("fptoui", x, I8), ("fptosi", x, I16)),
        *(("fptrunc", x, HALF), ("fpext", x, DOUBLE), ("inttoptr", i, Pointer(PAIR, 1))),
        *(("ptrtoint", p, I64), ("addrspacecast", p, Pointer(I8))),
    ]:
        b.cast(opcode, value, type)
    b.ret()
    return b.module


def vectors_and_structs():
    b, x, i, pair = start(FLOAT, I16, PAIR, result=PAIR)
    v = b.with_lane(b.splat(x, 4), i, b.field(pair, 1))
    lane = b.lane(b.shuffle(v, v, [7, 0, 2]), 2)
    b.ret(b.emit("insertvalue", PAIR, pair, lane, index=1))
    return b.module


def memory():
    b, p, lanes = start(Pointer(Array(PAIR, 3), 1), Vector(I64, 4))
    slot = b.alloca(Array(I16, 70), 64)
    field = b.address(p, Constant(I64, 1), Constant(I32, 2), Constant(I32, 0))
    b.store(b.load(field, 4), b.point_at(slot, I32), 2)
    b.address(field, lanes)
    b.ret()
    return b.module


def atomics():
    b, p, q, i = start(Pointer(I32, 1), Pointer(FLOAT, 3), I32)
    b.store(b.load(p, 4, "acquire"), p, 4, "release")
    b.load(p, 4, "unordered")
    for update in ("xchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin"):
        b.emit("atomicrmw", I32, p, i, operation=update, ordering="acq_rel")
    for update in ("fadd", "fsub"):
        b.emit("atomicrmw", FLOAT, q, Constant(FLOAT, 1), operation=update, ordering="monotonic")
    b.emit("cmpxchg", Struct((I32, I1)), p, i, i, ordering='syncscope("device") monotonic')
    for ordering in ("seq_cst", 'syncscope("singlethread") acquire', 'syncscope("block") release'):
        b.emit("fence", VOID, ordering=ordering)
    b.ret()
    return b.module


def control():
    b, n = start(I32, result=I32)

    def step(carried):
        odd = b.cast("trunc", carried[0], I1)
        (after,) = b.choose(odd, lambda: [b.binary("mul", carried[0], 3)], lambda: [n])
        return b.compare("icmp", "slt", after, 100), [after]

    (last,) = b.repeat([Constant(I32, 1)], step)
    dead = BasicBlock()
    b.ret(last)
    b.enter(dead)
    b.emit("unreachable", VOID)
    return b.module


def uses_before_definitions():
    b, p = start(Pointer(I32, 1))
    early, late = BasicBlock(), BasicBlock()
    b.jump(late)
    b.block = late
    q = b.address(p, Constant(I32, 1))
    value = b.load(q, 4)
    bit = b.cast("trunc", value, I1)
    b.jump(early)
    b.enter(early)
    b.store(b.select(bit, value, b.binary("add", value, value)), q, 4)
    b.call_named("sink", VOID, value)
    b.branch(bit, early, late)
    b.enter(late)
    return b.module


def calls():
    b, x = start(FLOAT, result=FLOAT, name='a "name"\\é')
    b.ret(x)
    helper = b.function
    helper.internal, helper.convention = True, "fastcc"
    b, pointer = start(helper.type, module=b.module)
    value = b.call(helper, b.call(pointer, Constant(FLOAT, 2)))
    b.call_named("llvm.fmuladd.f32", FLOAT, value, value, value)
    b.call(
        InlineAssembly(FunctionType(I32, (FLOAT,)), "mov $0, $1", "=r,f", has_effects=True), value
    )
    b.ret()
    return b.module


def attributes():
    b, p, q, i = start(Pointer(I8), Pointer(I8, 1), I8, result=I8)
    b.ret(i)
    p.attributes += ["noalias", "nocapture", "readonly", "align 16", "dereferenceable(4096)"]
    q.attributes += ["nonnull noundef", "writeonly", "dereferenceable_or_null(8)", '"air-x"']
    i.attributes += ["signext", "returned", "inreg"]
    b.function.attributes += ["convergent", "nounwind", '"frame-pointer"="all"', '"a \\22b"=""']
    for number, words in enumerate(
        [
            "alwaysinline argmemonly cold mustprogress norecurse nofree nosync willreturn",
            "noinline optnone noreturn noduplicate nomerge nobuiltin inaccessiblememonly",
            "inlinehint minsize optsize hot readnone speculatable",
        ]
    ):
        function = b.module.function(f"g{number}", FunctionType(VOID, (I8,)))
        function.attributes += words.split()
        function.parameters[0].attributes.append("zeroext")
    return b.module


def constants():
    numbers = [Constant(I1, 1), Constant(I1, 0), Constant(I8, 200), Constant(I8, -128)]
    numbers += [Constant(I64, n) for n in (-(2**63), 2**63, 2**63 - 1, 2**64 - 1, 31, 32, -17)]
    numbers += [Constant(Int(128), n) for n in (-1, 2**100 + 5, 2**63)]
    specials = (0, -0.0, 1, -2.5, float("inf"), float("nan"))
    numbers += [Constant(t, x) for t in (HALF, BFLOAT, FLOAT, DOUBLE) for x in specials]
    pair = Constant(PAIR, (Constant(I32, 7), Constant(FLOAT, None)))
    others = [
        *(Constant(Vector(FLOAT, 3), -0.0), Constant(Vector(I1, 8), 1), Constant(PAIR, 0)),
        *(Constant(Array(I8, 4), b'a\0"\xff'), Constant(Array(I8, 0), b"")),
        *(Constant(Array(PAIR, 2), (pair, pair)), Constant(Pointer(I8, 1), 0)),
    ]
    module = LLVMModule()
    for n, value in enumerate(numbers + others):
        module.globals.append(Global(f"g{n}", value, space=n % 4, align=1 << n % 5, constant=n > 9))
    b, _ = start(I32, module=module)
    b.load(module.globals[2], 1)
    b.ret()
    return module


def metadata():
    module = constants()
    shared = ("shared", Constant(I64, -5))
    module.metadata["first"] = [(module.functions["f"], (), None, shared), (shared, "", "é\0" * 40)]
    module.metadata["second.list"] = [(module.globals[1], ((shared,),))]
    module.metadata["empty"] = []
    module.triple, module.layout = "air64-apple-macosx14.0.0", "e-n8:16:32"
    return module


MODULES = [
    *(LLVMModule, arithmetic, comparisons, casts, vectors_and_structs, memory, atomics, control),
    *(uses_before_definitions, calls, attributes, constants, metadata),
]


@pytest.mark.parametrize("build", MODULES)
def test_llvm_14_reads_the_same_module_from_bitcode_as_from_text(build):
    def normalised(bitcode):
        options = ("-mtriple=unknown", "-verify", "-discard-value-names")
        return llvm14("llvm-dis", llvm14("opt", bitcode, *options)).decode()

    module = build()
    expected = llvm14("llvm-as", module_text(module).encode())
    assert normalised(module_bitcode(module)) == normalised(expected)


@pytest.mark.parametrize("build", MODULES)
def test_current_llvm_verifies_the_bitcode(build):
    module = build()
    text = disassemble(module_bitcode(module))
    assert len(re.findall("^(?:define|declare) ", text, re.MULTILINE)) == len(module.functions)


def test_the_wrapper_gives_the_length_and_is_padded_to_16_bytes():
    for name in ("k" * n for n in range(1, 20, 4)):
        data = module_bitcode(row_sums(name))
        length = int.from_bytes(data[12:16], "little")
        assert data[:12].hex(" ", 4) == "dec0170b 00000000 14000000"
        assert data[16:24].hex(" ", 4) == "ffffffff 4243c0de"
        assert data[20 + length :] == bytes(-(20 + length) % 16)


def positions(text):
    """For each instruction, its file, line and function, then those of each call that led to it."""
    nodes = dict(re.findall(r"^(!\d+) = (.*)", text, re.MULTILINE))

    def field(node, name):
        match = re.search(rf"\b{name}: \"?([^,)\"]*)", nodes[node])
        return match and match[1]

    def chain(node):
        scope = field(node, "scope")
        file = field(field(scope, "file"), "filename")
        outer = field(node, "inlinedAt")
        place = f"{file}:{field(node, 'line')}:{field(node, 'column')} {field(scope, 'name')}"
        return [place, *(chain(outer) if outer else [])]

    lines = re.findall(r"^  .*?(?:!dbg (!\d+))?$", text, re.MULTILINE)
    return [chain(node) if node else [] for node in lines]


@pytest.mark.parametrize("read", [read_with_llvm14, disassemble])
def test_each_instruction_keeps_its_line_and_its_inlined_callers(read):
    b, x = start(I32, result=I32, name="helper")
    b.span = Span("lib.py", 2, 0)
    b.ret(x)
    helper = b.function
    b, x = start(I32, module=b.module)
    outer = Span("main.py", 10, 4, function="f")
    middle = Span("lib.py", 70000, 8, function="g", caller=outer)
    inner = Span("deep dir/more.py", 3, 0, function="h", caller=middle)
    for b.span in (inner, inner, None, inner, outer, Span("other.py", 5, 1)):
        b.binary("add", x, 1)
    b.span = None
    b.call(helper, x)
    b.ret()

    nested = ["deep dir/more.py:3:1 h", "lib.py:70000:9 g", "main.py:10:5 f"]
    assert positions(read(module_bitcode(b.module))) == [
        ["lib.py:2:1 helper"],
        *(nested, nested, [], nested, ["main.py:10:5 f"], ["other.py:5:2 None"]),
        *(["main.py:0:None f"], []),
    ]


def test_writing_leaves_the_module_alone_and_repeats_exactly():
    module = row_sums()
    text = module_text(module)
    assert module_bitcode(module) == module_bitcode(module) == module_bitcode(row_sums())
    assert module_text(module) == text


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda b, x: b.emit("va_arg", I32, x), "AIR has no instruction `va_arg`"),
        (lambda b, x: b.binary("or", x, 1, "disjoint"), "AIR has no flag `disjoint`"),
        (lambda b, x: b.alloca(I32, 12), "an alignment must be a power of two, not 12"),
        (
            lambda b, x: b.function.attributes.append("memory(none)"),
            "AIR has no attribute `memory(none)`",
        ),
        (
            lambda b, x: b.jump(BasicBlock()),
            "a `br` in `f` refers to a value or block that is not there",
        ),
    ],
)
def test_what_llvm_14_cannot_hold_is_refused_by_name(spoil, message):
    b, x = start(I32)
    spoil(b, x)
    b.ret()
    with pytest.raises(ValueError) as caught:
        module_bitcode(b.module)
    assert str(caught.value) == message
