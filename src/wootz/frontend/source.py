"""Finds a function's syntax tree, and makes sure that it is the one that Python is running."""

from __future__ import annotations
import __future__

import ast
import contextlib
import dis
import functools
import importlib.machinery
import importlib.util
import linecache
import os
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any, NamedTuple, TypeAlias

from wootz.errors import CompileError, Span
from wootz.places import moved_from

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_generated: dict[str, str] = {}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Source(NamedTuple):
    file: str
    lines: tuple[str, ...]

    def span(self, node: ast.expr | ast.stmt | ast.arg, function: str, caller: Span | None) -> Span:
        text = self.lines[node.lineno - 1]
        start = node.col_offset
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():
            data = text.encode()
            start, end = len(data[:start].decode()), len(data[:end].decode())
        return Span(
            self.file, node.lineno, start, end or len(text.rstrip()), text, function, caller
        )


def register(text: str, label: str = "source") -> str:
    """Keep `text` where tracebacks and `definition` will find it, and give its file name."""
    import hashlib  # It loads OpenSSL, which would be a tenth of our import.

    file = f"<{label} {hashlib.sha256(text.encode()).hexdigest()[:8]}>"
    _generated[file] = text
    _cache_lines(file, text)
    return file


def _cache_lines(file: str, text: str) -> None:
    linecache.cache[file] = (len(text), None, [line + "\n" for line in text.split("\n")], file)


def lines_of(file: str, globals: dict[str, object]) -> list[str]:
    """What `linecache` has of a module's file. Left to itself, it would misread one in a zip."""
    if not os.path.exists(file) and (text := _read(file, globals)):
        _cache_lines(file, text)
    return linecache.getlines(file, globals)


def _read(file: str, globals: dict[str, object]) -> str:
    """The text that a module's file has now; nothing if there is no such file."""
    loader: Any = globals.get("__loader__")
    if not hasattr(loader, "get_data"):
        loader = importlib.machinery.SourceFileLoader("", file)
    try:
        return importlib.util.decode_source(loader.get_data(file))
    except (OSError, ImportError, EOFError):
        return ""
    except (UnicodeDecodeError, SyntaxError) as error:
        raise CompileError(
            f"the file {file} cannot be read as text: {error}",
            hint="save it as UTF-8, or declare its encoding in its first line",
        ) from None


def definition(function: FunctionType) -> tuple[Source, Definition]:
    """The syntax tree of `function`. Raises `CompileError` if there is none that matches it."""
    code, kept = function.__code__, False
    for text in _texts(function):
        kept = kept or bool(text)
        if text and (found := _match(code, code.co_filename, text)):
            return found
    place = Span(code.co_filename, code.co_firstlineno)
    if kept and not code.co_filename.startswith("<"):
        raise CompileError(
            f"the file no longer matches the function `{code.co_name}` that Python loaded from it",
            place,
            hint="reload the module or restart Python",
        )
    raise CompileError(
        f"Python kept no source for the function `{code.co_name}`",
        place,
        hint="define it in a file or a notebook, or pass its text to `wz.from_source`",
    )


def _texts(function: FunctionType) -> Iterator[str]:
    """Texts that may hold the function, cheapest first."""
    code = function.__code__
    file = code.co_filename
    yield _generated.get(file) or "".join(lines_of(file, function.__globals__))
    if interactive := getattr(linecache, "_getlines_from_code", None):
        yield "".join(interactive(code))
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        for argument in sys.orig_argv[1:]:
            yield re.sub(r"^-\w*?c", "", argument)
    if file == "<timed exec>":
        yield from _timed_cells(function.__globals__.get("In", ()))
    yield _read(file, function.__globals__)


def _timed_cells(history: Sequence[str]) -> Iterator[str]:
    """IPython keeps a `%%time` cell only as a string in the call that it turns the cell into."""
    for cell in reversed(history):
        if call := re.fullmatch(r"get_ipython\(\)\.run_cell_magic(\('time', .*\))\s*", cell):
            yield re.sub(r"\A\s*\n", "", ast.literal_eval(call[1])[-1])


class _Parsed(NamedTuple):
    source: Source
    tree: ast.Module
    module: CodeType
    definitions: dict[tuple[str, int], list[Definition]]
    codes: dict[tuple[str, int], list[CodeType]]


@functools.lru_cache(64)
def parse(file: str, text: str, flags: int) -> _Parsed:
    tree, module = ast.parse(text, file), compile(text, file, "exec", flags, dont_inherit=True)
    source = Source(file, tuple(re.split(r"\r\n?|\n", text)))
    parsed = _Parsed(source, tree, module, defaultdict(list), defaultdict(list))
    for node in ast.walk(tree) if "lambda" in text else _statements(tree):
        if isinstance(node, ast.Lambda):
            parsed.definitions["<lambda>", node.lineno].append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min(part.lineno for part in (node, *node.decorator_list))
            parsed.definitions[node.name, first].append(node)
    for code in nested_code(module):
        parsed.codes[code.co_name, code.co_firstlineno].append(code)
    return parsed


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """All those within `node`. They are far fewer than its expressions."""
    for part in ("body", "orelse", "finalbody", "handlers", "cases"):
        for inner in getattr(node, part, ()):
            yield inner
            yield from _statements(inner)


@functools.lru_cache(1024)
def _match(code: CodeType, file: str, text: str) -> tuple[Source, Definition] | None:
    key = (code.co_name, code.co_firstlineno)
    # In a notebook, an earlier cell may have imported this feature.
    flags = code.co_flags & __future__.annotations.compiler_flag
    flags |= 0 if file in _generated else ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = parse(file, text, flags)
    except (SyntaxError, ValueError, RecursionError):
        return None
    nodes, codes = parsed.definitions.get(key, []), parsed.codes.get(key, [])
    if len(nodes) > 1:
        # Lambdas on one line: the innermost that holds all the code. Outer ones come first.
        nodes = [node for node in nodes if _is_lambda_of(node, code)][-1:]
    if not nodes:
        return None
    if code not in codes:
        # Notebooks compile statements singly and pytest rewrites assertions, so the same text
        # can give other bytecode.
        rewritten = "@pytest_ar" in (name for inner in nested_code(code) for name in inner.co_names)
        asserts = [n for n in ast.walk(nodes[0]) if rewritten and isinstance(n, ast.Assert)]
        ignored = {line for n in asserts for line in range(n.lineno, (n.end_lineno or 0) + 1)}
        if _fingerprint(code, ignored) not in (_fingerprint(other, ignored) for other in codes):
            return None
    return parsed.source, nodes[0]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for item in code.co_consts:
        if isinstance(item, CodeType):
            yield from nested_code(item)


def _is_lambda_of(node: Definition, code: CodeType) -> bool:
    assert isinstance(node, ast.Lambda)
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]
    if places:
        return all(start <= first and last <= end for first, last in places)
    # A lambda that only returns a constant may have no places, but then it captures nothing.
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError):
        *_, own = nested_code(compile(ast.Expression(node), "", "eval"))
        return not isinstance(body, ast.Lambda) and _essence(own) == _essence(code)
    return False


def _essence(code: CodeType) -> tuple[object, ...]:
    return code.co_code, repr(code.co_consts), code.co_varnames


def _fingerprint(code: CodeType, ignored: set[int]) -> set[object]:
    """The names, constants, operators and jumps of `code`, each with its place.

    The lines that are `ignored` have other code in them, which moves the jumps around them too.
    """
    named = {
        *dis.hasconst,
        *dis.hasname,
        *dis.haslocal,
        *dis.hasfree,
        dis.opmap.get("LOAD_SMALL_INT"),
    }
    marks: set[object] = {code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]}
    for inner in nested_code(code):
        steps = {step.offset: step for step in dis.get_instructions(inner)}
        for step in steps.values():
            place = step.positions
            if not place or not place.end_col_offset or place.lineno in ignored:
                continue
            if step.opname.startswith(("BINARY", "COMPARE", "UNARY", "IS_OP", "CONTAINS")):
                marks.add((place, step.opname, step.arg))
            elif step.opcode in _JUMPS and not ignored:
                target = steps[step.argval].positions
                marks.add((place, step.opname, target and target.lineno))
            elif step.opname in ("RETURN_VALUE", "RAISE_VARARGS") and not ignored:
                marks.add((place, step.opname))
            elif step.opcode in named and not isinstance(step.argval, CodeType | None):
                marks.add((place, repr(step.argval)))
    return marks


__getattr__ = moved_from(__name__)
