"""`wz.from_source`, for functions that a program writes as text."""

from __future__ import annotations

import ast
import linecache
import re
import textwrap
from typing import Any

import wootz
from wootz.errors import CompileError, Span
from wootz.frontend.source import parse, register
from wootz.provenance import host_only


@host_only
def from_source(text: str, globals: dict[str, object] | None = None) -> Any:
    """Run `text`, and return the last function that it defines, with any decorators applied.

    Kernels need their source, which `exec` does not keep. `text` sees a copy of `globals`, and
    Wootz as `wz`.
    """
    if not isinstance(text, str):
        raise TypeError(f"`from_source` takes a string, not {type(text).__name__}")
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    if re.match(r"\s*[ \t]\S", text):
        text = textwrap.dedent(text)
    file = register(text)
    try:
        parsed = parse(file, text, 0)
    except SyntaxError as error:
        line, column = error.lineno or 1, (error.offset or 1) - 1
        span = Span(file, line, column, column + 1, linecache.getline(file, line).rstrip("\n"))
        raise CompileError(error.msg, span) from None
    except (RecursionError, MemoryError):
        raise CompileError(
            "the text given to `wz.from_source` is nested too deeply for Python to compile",
            hint="break its longest expression into statements",
        ) from None
    namespace = {"__name__": file, "wz": wootz, **(globals or {})}
    exec(parsed.module, namespace)
    for node in reversed(parsed.tree.body):
        match node:
            case ast.FunctionDef(name) | ast.Assign([ast.Name(name)], ast.Lambda()):
                return namespace[name]
            case ast.Expr(ast.Lambda() as value):
                return eval(compile(ast.Expression(value), file, "eval"), namespace)
    raise CompileError("the text given to `wz.from_source` defines no function")
