"""Rewrites a flattened kernel so that it can do nothing behind the runtime's back.

Afterwards no pointer of the kernel is a real address: each access asks the runtime for one. Each
loop calls the scheduler, each intrinsic has a body, and no instruction can trap. An instruction
that is not known to be harmless is refused.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from wootz.air.syntax import closing, split
from wootz.emulator.executor import convergence, intrinsics, machine
from wootz.emulator.executor.flatten import SETUP, Flat
from wootz.emulator.executor.objects import Label, Objects
from wootz.emulator.executor.protocol import LARGEST_VALUE, Storage
from wootz.emulator.executor.reachability import DEFINITION, VARIABLE
from wootz.emulator.executor.signature import BufferArgument, KernelInterface
from wootz.emulator.executor.views import NamedPointer, Views
from wootz.emulator.msl.assembly import (
    NAME,
    DataLayout,
    SourceLine,
    bits,
    lanes,
    leading_type,
    plain_name,
)
from wootz.emulator.msl.clang import BuildError, beyond_emulator

_HARMLESS = re.compile(
    r"""br | switch | ret | phi | select | freeze | [if]cmp | f(add|sub|mul|div|rem|neg) | and
      | x?or | (fp)?trunc | (z|s|fp)ext | [su]itofp | ptrtoint | inttoptr | bitcast
      | getelementptr | (extract|insert)(element|value) | shufflevector""",
    re.VERBOSE,
)
_INSTRUCTION = re.compile(
    rf"  (?P<result>%{NAME} = )?(?:(?:must|no)?tail )?(?P<opcode>\w+) ?(?P<rest>.*?)"
    r"(?:, !line (?P<line>!\d+))?(?:, !.*)?$"
)
_ADDRESS = re.compile(rf"(?:, |@air\.atomic[\w.]*\()ptr [a-z ]*(%{NAME}), ")
_FLAGS = re.compile(r"(?:(?:nuw|nsw|exact|volatile) )*")
_RESULT_TYPE = re.compile(rf"(?:<\d+ x \w+>|[<\[{{].*[>\]}}]|%{NAME}|\w+)(?= $)")
_MAKES_POINTER = re.compile(r"inttoptr|= load (?:volatile )?(?:[^,]*\bptr\b|[%{\[]|<\{)")
_AGGREGATE = re.compile(r"= (?:load|phi|freeze|insertvalue|select i1 \S+,) ((?:[%{\[]|<\{).*)")
_MOST_LANES = 256
_BASE_STACK = 1 << 16  # For the runtime, the C library and a signal handler.


class Description(NamedTuple):
    """What is needed to launch an instrumented kernel, and to explain its faults."""

    arguments: list[BufferArgument]
    labels: list[Label]
    places: list[SourceLine | None]  # By site.
    views: list[NamedPointer | None]  # By site.
    max_threads: int
    group_bytes: int
    frame_bytes: int
    stack_bytes: int
    follows_pointers: bool  # Whether it may reach memory other than through its arguments.


def instrument(
    flat: Flat, signature: KernelInterface, as_written: bool, counted: bool
) -> tuple[str, Description]:
    """A module that exports `kernel_main`, `kernel_setup` and `kernel_objects`.

    If it is `counted`, each block of the kernel reports its number when it runs.
    """
    return _Instrumenter(flat, signature, as_written).module(counted)


class _Instrumenter:
    def __init__(self, flat: Flat, signature: KernelInterface, as_written: bool) -> None:
        self.flat = flat
        self.signature = signature
        self.as_written = as_written
        self.layout = DataLayout(flat.text)
        self.objects = Objects(
            self.layout, [p for p in signature.parameters if isinstance(p, BufferArgument)]
        )
        numbers = re.findall(r"^(!\d+) = !\{i32 (\d+)\}$", flat.text, re.MULTILINE)
        self.places = {node: flat.places[int(number)] for node, number in numbers}
        self.place: SourceLine | None = None
        self.sites: list[SourceLine | None] = [None]
        self.view: NamedPointer | None = None
        self.views: list[NamedPointer | None] = [None]
        self.pointers: dict[str, str] = {}
        self.routines: dict[tuple[str, str, tuple[str, ...]], str] = {}
        self.declarations: set[str] = set()
        self.parts: list[str] = []

    def module(self, counted: bool) -> tuple[str, Description]:
        text = _flatten_spaces(self.flat.text)
        self.parts += re.findall(rf"^%{NAME} = type .*", text, re.MULTILINE)
        self.variables()
        functions = {found[2]: found for found in DEFINITION.finditer(text)}
        if others := functions.keys() - {self.signature.symbol, SETUP, *self.flat.called}:
            raise BuildError(beyond_emulator(f"a call that cannot be inlined, to {others.pop()}"))
        kernel = functions[self.signature.symbol]
        declared = split(kernel[3][1 : closing(kernel[3], 0) - 1])
        parameters = [(leading_type(p)[0], p.rpartition(" ")[2]) for p in declared]
        if not kernel[1].endswith("void ") or len(parameters) != len(self.signature.parameters):
            raise BuildError("the kernel's function does not match its metadata")
        listed = ", ".join(map(" ".join, parameters))
        self.function(f"define internal void @.kernel({listed})", kernel[4], counted)
        self.function("define void @kernel_setup()", functions[SETUP][4])
        for result, name, rest, body in (f.groups() for f in functions.values()):
            if name in self.flat.called:
                self.function(f"define {result}{_callee(name)}{rest[: closing(rest, 0)]}", body)
        self.main([type for type, _ in parameters])

        mentioned = set(re.findall(f"%{NAME}", kernel[4]))
        arguments = [
            parameter._replace(used=parameter.used and name in mentioned)
            for parameter, (_, name) in zip(self.signature.parameters, parameters, strict=True)
            if isinstance(parameter, BufferArgument)
        ]
        code = "\n".join([*self.parts, self.objects.table(), *sorted(self.declarations)])
        description = Description(
            arguments,
            self.objects.labels,
            self.sites,
            self.views,
            self.signature.max_threads,
            self.objects.bytes[Storage.GROUP],
            self.objects.bytes[Storage.THREAD],
            _BASE_STACK + self.stack_bytes(code),
            follows_pointers=bool(_MAKES_POINTER.search(text)),
        )
        return code + machine.DECLARATIONS, description

    def stack_bytes(self, text: str) -> int:
        """More than the kernel's frame can take, were each value to be spilled twice."""
        vectors = [int(count) for count in re.findall(r"<(\d+) x ", text)]
        if max(vectors, default=0) > _MOST_LANES:
            raise BuildError(beyond_emulator(f"vectors of over {_MOST_LANES} lanes"))
        if any(int(width) > 1024 for width in re.findall(r"[ (<]i(\d{4,})\b", text)):
            raise BuildError(beyond_emulator("integers of over 1024 bits"))
        aggregates = [
            self.size(leading_type(rest)[0].rstrip(",")) for rest in _AGGREGATE.findall(text)
        ]
        return 32 * text.count("\n") + 16 * (sum(vectors) + sum(aggregates))

    def size(self, type: str) -> int:
        """The size of a value that is held in registers."""
        if self.layout[type].size > LARGEST_VALUE:
            raise self.refuse(f"a value of {self.layout[type].size} bytes")
        return self.layout[type].size

    def refuse(self, what: str) -> BuildError:
        return BuildError((f"{self.place}: error: " if self.place else "") + beyond_emulator(what))

    def variables(self) -> None:
        definitions = []
        for name, prefix, kind, rest in VARIABLE.findall(self.flat.text):
            content, *options = split(_flatten_spaces(rest))
            type = leading_type(content)[0]
            alignment = int(options[-1].split()[1]) if options else self.layout[type].alignment
            storage = Storage.GROUP if "addrspace(3)" in prefix else Storage.PROGRAM
            if storage == Storage.PROGRAM:
                definitions.append(f"{self.objects.next_symbol()} = internal global {content}")
            address = self.objects.variable(name, type, alignment, storage, kind == "global")
            self.pointers[name] = f"inttoptr (i64 {address} to ptr)"
        for definition in definitions:
            name, equals, content = definition.partition(" = ")
            self.parts.append(name + equals + self.resolve(content))

    def resolve(self, text: str) -> str:
        """`text` with each variable replaced by the pointer to it."""

        def pointer(found: re.Match[str]) -> str:
            if found[0] not in self.pointers:
                raise self.refuse(f"a pointer to the function {plain_name(found[0])}")
            return self.pointers[found[0]]

        return re.sub(f"@{NAME}", pointer, text) if "@" in text else text

    def main(self, types: list[str]) -> None:
        """The function that a thread runs: it fetches the kernel's arguments."""
        lines, pointers = [], 0
        for k, (type, parameter) in enumerate(zip(types, self.signature.parameters, strict=True)):
            count, scalar = lanes(type)
            if isinstance(parameter, BufferArgument) and type == "ptr":
                slot = f"getelementptr (i64, ptr @emulator_arguments, i64 {pointers})"
                lines.append(f"%p{k} = load ptr, ptr {slot}")
                pointers += 1
            elif isinstance(parameter, int) and scalar in ("i16", "i32") and count <= 3:
                wide = type.replace("i16", "i32")
                slot = f"getelementptr ([3 x i32], ptr @emulator_builtins, i64 {parameter})"
                lines.append(f"%w{k} = load {wide}, ptr {slot}, align 4")
                lines.append(
                    f"%p{k} = {'bitcast' if wide == type else 'trunc'} {wide} %w{k} to {type}"
                )
            else:
                raise BuildError(
                    f"parameter {k} of the kernel, a {type}, does not match its metadata"
                )
        arguments = ", ".join(f"{type} %p{k}" for k, type in enumerate(types))
        lines += [f"call void @.kernel({arguments})", "ret void"]
        self.parts.append("define void @kernel_main() {\n  " + "\n  ".join(lines) + "\n}")

    def function(self, head: str, body: str, counted: bool = False) -> None:
        _, *pieces = re.split(rf"^({NAME}):.*\n", body, flags=re.MULTILINE)
        blocks = dict(zip(pieces[::2], pieces[1::2], strict=True))
        graph = {name: re.findall(f"label %({NAME})", text) for name, text in blocks.items()}
        convergent = {
            name
            for name, text in blocks.items()
            if any(map(intrinsics.is_convergent, re.findall(r"@([\w.]+)\(", text)))
        }
        order = convergence.order(graph, self.as_written) if convergent else list(blocks)
        ends = convergence.loops(graph, order)
        code: list[list[str]] = []
        views = Views(body, self.layout)
        numbers = {name: number for number, name in enumerate(blocks)}
        for position, name in enumerate(order):
            code.append([f"{name}:", *self.block(blocks[name], views)])
            if counted:
                visit = f"  call void @emulator_visit(i32 {numbers[name]})"
                code[-1].insert(1 + sum(" = phi " in line for line in code[-1]), visit)
            # Inner loops start later, and their lanes must go round first.
            for start in sorted((s for s in ends if ends[s] == position), reverse=True):
                call = "  call void @emulator_iterate()"
                if convergent.intersection(order[start : position + 1]):
                    call = f"  call void @emulator_converge({self.site()})"
                phis = sum(" = phi " in line for line in code[start])
                code[start].insert(1 + phis, call)
        entry = code.pop(order.index(pieces[0]))
        entry.insert(1, f"  %.value = alloca [{LARGEST_VALUE} x i8], align 16")
        self.parts += [head + " {", *(line for lines in (entry, *code) for line in lines), "}"]

    def site(self) -> str:
        """Number the current place. The numbers rise in the order in which lanes reconverge."""
        self.sites.append(self.place)
        self.views.append(self.view)
        return f"i32 {len(self.sites) - 1}"

    def block(self, text: str, views: Views) -> list[str]:
        lines, code = text.splitlines(), []
        for number, line in enumerate(lines):
            found = _INSTRUCTION.match(line)
            if not found:  # A blank line, or a part of a `switch`.
                code.append(line.partition(", !")[0])
                continue
            result, opcode, rest, node = found.groups("")
            self.place = self.places.get(node, self.place)
            if _HARMLESS.fullmatch(opcode):
                code.append(f"  {result}{opcode} {self.resolve(rest)}")
                continue
            address = _ADDRESS.search(rest)
            self.view = views.through(address[1]) if address else None
            if opcode == "call":
                code.append(f"  {result}{self.call(rest)}")
            else:
                following = "".join(lines[number + 1 : number + 2])
                code += self.instruction(result, opcode, self.resolve(rest), following)
        return code

    def instruction(self, result: str, opcode: str, rest: str, following: str) -> list[str]:
        flags = _FLAGS.match(rest)
        assert flags
        operands = split(rest[flags.end() :]) or [""]
        if operands[0].startswith("atomic ") or opcode in ("atomicrmw", "cmpxchg", "fence"):
            raise BuildError(
                "Apple's compiler needs `air.atomic.*`, not LLVM's atomic instructions"
            )
        type = leading_type(operands[0])[0] if operands[0] else ""
        temporary = f"%.t{len(self.sites)}.{result[1:-3]}"
        match opcode, operands:
            case "load", [_, pointer, alignment]:
                updates = f"= insertelement {type} {result[:-3]}," in following
                check = "emulator_load_for_update" if updates else "emulator_load"
                if lanes(type)[0] and self.place and self.place.is_generated:
                    check = "emulator_load_joined"
                return [
                    f"  {temporary} = call ptr @{check}({self.access(pointer, type, alignment)})",
                    f"  {result}load {type}, ptr {temporary}, align 1",
                ]
            case "store", [value, pointer, alignment]:
                access = self.access(pointer, type, alignment)
                return [
                    f"  store {value}, ptr %.value, align 16",
                    f"  call void @emulator_store({access}, ptr %.value)",
                ]
            case "alloca", [_, *count, alignment]:
                if count and not count[0].split()[1].isdecimal():
                    raise self.refuse("an array whose length is known only at run time")
                type = f"[{count[0].split()[1]} x {type}]" if count else type
                address = self.objects.variable(
                    result[:-3], type, int(alignment[6:]), Storage.THREAD
                )
                return [f"  {result}inttoptr i64 {address} to ptr"]
            case "unreachable", _:
                return [f"  call void @emulator_trap({self.site()})", "  ret void"]
            case "add" | "sub" | "mul", [a, b]:
                if "nsw" in flags[0] and type in ("i32", "i64"):
                    return [f"  {result}call {type} @emulator_{opcode}_{type}({a}, {type} {b})"]
                return [f"  {result}{opcode} {a}, {b}"]
            case "shl" | "lshr" | "ashr", [a, b]:  # MSL takes the count modulo the width.
                length, scalar = lanes(type)
                width = f"splat ({scalar} {bits(scalar)})" if length else bits(scalar)
                if b.isdecimal():
                    return [f"  {result}{opcode} {a}, {int(b) % bits(scalar)}"]
                return [
                    f"  {temporary} = urem {type} {b}, {width}",
                    f"  {result}{opcode} {a}, {temporary}",
                ]
            case "sdiv" | "udiv" | "srem" | "urem", [a, b]:
                if b.isdecimal() and int(b):
                    return [f"  {result}{opcode} {a}, {b}"]
                return [f"  {result}{self.routine(f'emulator.{opcode}', type, [a, f'{type} {b}'])}"]
            case "fptosi" | "fptoui", [conversion]:
                value, _, target = conversion.rpartition(" to ")
                return [f"  {result}{self.routine(f'emulator.{opcode}', target, [value])}"]
        raise self.refuse(f"the instruction `{opcode}`")

    def access(self, pointer: str, type: str, alignment: str) -> str:
        """The arguments with which the runtime checks a load or a store."""
        claimed = min(int(alignment.removeprefix("align ")), 16)
        return f"{self.site()}, {pointer}, i64 {self.size(type)}, i32 {claimed}"

    def call(self, text: str) -> str:
        found = re.match(rf"([^@]*)(@{NAME})\(", text)
        type = found and _RESULT_TYPE.search(found[1])
        if not found or not type:
            raise self.refuse("inline assembly, or a call through a pointer")
        name, listed = (
            plain_name(found[2]),
            text[found.end() : closing(text, found.end() - 1) - 1],
        )
        arguments = [_without_attributes(a) for a in split(self.resolve(listed))]
        if intrinsics.is_native(name):
            types = ", ".join(leading_type(argument)[0] for argument in arguments)
            self.declarations.add(f"declare {type[0]} {found[2]}({types})")
            return f"call {type[0]} {found[2]}({', '.join(arguments)})"
        if found[2] in self.flat.called:
            return f"call {type[0]} {_callee(found[2])}({', '.join(arguments)})"
        return self.routine(name, type[0], arguments)

    def routine(self, name: str, result: str, arguments: list[str]) -> str:
        """A call to the body that an intrinsic is given."""
        key = name, result, tuple(leading_type(argument)[0] for argument in arguments)
        if key not in self.routines:
            self.routines[key] = f"@.routine{len(self.routines)}"
            try:
                body = intrinsics.body(self.routines[key], *key)
            except BuildError as error:
                raise BuildError(f"{self.place}: error: {error}" if self.place else error) from None
            self.parts.append(body.text)
            self.declarations |= body.declarations
        return f"call {result} {self.routines[key]}({', '.join([self.site(), *arguments])})"


def _callee(symbol: str) -> str:
    """A name for a function of the kernel's that none of the C library's has."""
    return '@".' + symbol[1:].strip('"') + '"'


def _flatten_spaces(text: str) -> str:
    """The host has one address space. A pointer's object knows which it stands for."""
    return re.sub(r" addrspace\(\d+\)", "", text).replace("addrspacecast ", "bitcast ")


_ATTRIBUTES = re.compile(
    r"(?:(?:noundef|nonnull|signext|zeroext|noalias|readonly|writeonly|readnone|immarg|nofree|returned"
    r'|align \d+|(?:dereferenceable\w*|captures|range|nofpclass)\([^)]*\)|"[^"]*"(?:="[^"]*")?) )*'
)


def _without_attributes(argument: str) -> str:
    type, rest = leading_type(argument)
    return f"{type} {_ATTRIBUTES.sub('', rest, count=1)}"
