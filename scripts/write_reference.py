"""Writes docs/reference.md from the public names' signatures and docstrings.

    python scripts/write_reference.py

Array functions are left to their own page. Annotations are left to editors, since most of a
kernel's values have no Python type.
"""

import functools
import inspect
import operator
import re
import textwrap
from pathlib import Path

import wootz as wz
from wootz.language import elementwise

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
SECTIONS = {
    "Kernels": "kernel Kernel Const index grid_size cdiv local_array from_source autotune",
    "Thread blocks": "group",
    "Warps": "simd",
    "Atomics": "atomic",
    "Tiles": "tile",
    "Vectors and matrices": "vec mat load",
    "Functions that NumPy lacks": "bitcast fma rsqrt erf erfc popcount clz ctz",
    "Types": "DType result_type can_cast isdtype finfo iinfo __array_namespace_info__",
    "Host functions": "jit HostFunction batch worker workers threads",
    "Autodiff": "grad value_and_grad jacobian hessian jvp vjp stop_gradient custom_jvp custom_vjp "
    "Dual testing.check_grads",
    "Operators": "torch.function jax.function mlx.function ShapeDtype",
    "Arrays": "Array asarray from_dlpack map Ref mapreduce reduce scan fuse",
    "Random numbers": "random",
    "Devices": "device devices synchronize Device",
    "Metal": "metal",
    "Timing and replay": "benchmark Timing profile Profile record Recording",
    "Errors": "CompileError DeviceError RaceError PerformanceWarning",
}
"""The names under each heading. A module stands for those in its `__all__`."""
PUBLIC_MEMBERS = {wz.Device: ("synchronize", "memory", "trim"), wz.DType: ("dtype",)}
"""Of the classes whose other members are the compiler's or a runtime's."""
CONSTRUCTED = wz.Dual, wz.Ref
"""The classes that a user calls with arguments."""
HEAD = """\
# API reference

`python scripts/write_reference.py` makes this page from the docstrings. The
[array functions](functions.md), `wz.linalg` and `wz.fft` have a page of their own.
"""
_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


class _Text(str):
    __repr__ = str.__str__


def signature(function, *, is_method=False):
    def shown(default):
        if isinstance(default, wz.DType):
            return _Text(f"wz.{default}")
        return _Text(repr(default).replace("'", '"')) if isinstance(default, str) else default

    parameters = [*inspect.signature(function).parameters.values()][is_method:]
    if not inspect.isroutine(function) and all(p.kind in _VARIADIC for p in parameters):
        return ""  # An object that stands for a function, whose `__call__` says nothing.
    plain = [p.replace(annotation=p.empty, default=shown(p.default)) for p in parameters]
    return str(inspect.Signature(plain))


def entry(title, thing):
    """A bullet, with the further paragraphs of the docstring indented beneath it."""
    text = inspect.getdoc(thing)
    if not text:
        raise SystemExit(f"{title} has no docstring")
    lines = f"- **`{title}`**\n{text}".splitlines()
    return "\n".join([lines[0], *(line and f"  {line}" for line in lines[1:])])


def members(cls):
    """The entries of a class's documented methods and properties."""
    owners = [base for base in cls.__mro__ if base.__module__.startswith("wootz")]
    names = dict.fromkeys(name for base in owners for name in vars(base))
    for name in PUBLIC_MEMBERS.get(cls, names):
        member = inspect.getattr_static(cls, name)
        is_private = name.startswith("_") and name != "__call__"
        if is_private or not member.__doc__ or member.__doc__.endswith("` of this array."):
            continue
        if inspect.isfunction(member):
            yield entry(f"{cls.__name__}.{name}{signature(member, is_method=True)}", member)
        elif isinstance(member, property | functools.cached_property):
            yield entry(f"{cls.__name__}.{name}", member)


def entries(name):
    thing = operator.attrgetter(name)(wz)
    if inspect.ismodule(thing):
        yield f"{inspect.getdoc(thing)}\n"
        for inner in thing.__all__:
            yield from entries(f"{name}.{inner}")
    elif inspect.isclass(thing):
        yield entry(f"wz.{name}{signature(thing) if thing in CONSTRUCTED else ''}", thing)
        yield from members(thing)
    elif callable(thing):
        yield entry(f"wz.{name}{signature(thing)}", thing)
    else:
        yield f"- **`wz.{name}`** is {thing!r}."


def numpys_names():
    """Those that need no entry, since they mean what they do in NumPy."""
    described = " ".join(SECTIONS.values()).split()
    ordered = sorted(wz.__all__, key=lambda name: re.sub(r"\d+$", lambda n: f"{n[0]:0>3}", name))
    things = {name: getattr(wz, name) for name in ordered if name not in described}
    kinds = {
        "Elementwise functions": lambda thing: inspect.getmodule(thing) is elementwise,
        "Element types": lambda thing: isinstance(thing, wz.DType),
        "Constants": lambda thing: isinstance(thing, float | None),
    }
    for title, belongs in kinds.items():
        names = ", ".join(f"`{name}`" for name, thing in things.items() if belongs(thing))
        yield textwrap.fill(f"- {title}: {names}.", 100, subsequent_indent="  ")


def text():
    parts = [HEAD]
    for heading, names in SECTIONS.items():
        lines = (line for name in names.split() for line in entries(name))
        parts.append("\n".join([f"## {heading}\n", *lines, ""]))
    return "\n".join([*parts, "## As in NumPy\n", *numpys_names(), ""])


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
