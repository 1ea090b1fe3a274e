"""Names for applications, since a graph can hold a string but no object of Wootz's.

A key spells out all that is plain data. So a graph that was saved runs in another process, once
that has defined the same operator.
"""

from __future__ import annotations

import ast
import hashlib
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

from wootz.interop.applications import Application, Derivative
from wootz.interop.forms import Form, dtype_of
from wootz.interop.operators import Definition
from wootz.launch.tuning.cases import described

definitions: weakref.WeakSet[Definition] = weakref.WeakSet()

_keys: dict[Hashable, str] = {}
_named: dict[str, tuple[Definition | None, Application]] = {}
_digests: weakref.WeakKeyDictionary[Form, str] = weakref.WeakKeyDictionary()


def key_of(definition: Definition | None, application: Application) -> str:
    """It leaves out the numbers. A plain launch has no `definition`."""
    form, _, _, derivatives, batch = application
    if (key := _keys.get((form, derivatives, batch))) is None:
        if form not in _digests:
            _digests[form] = _digest(definition, form.source, form.constants)
        types = tuple((dtype_of(dtype).name, rank) for dtype, rank in form.types)
        parts = form.skeleton, _spelt(form.constants), types, tuple(map(tuple, derivatives)), batch
        key = repr((form.source.__name__, _digests[form], *parts))
        while key in _named:  # Closures may look alike.
            key += " "
        _keys[form, derivatives, batch] = key
        _named[key] = definition, Application(form, (), (), derivatives, batch)
    return key


def find(key: str, ints: Sequence[Any], floats: Sequence[Any]) -> tuple[Any, Application]:
    definition, (form, _, _, derivatives, batch) = _named.get(key) or _read(key)
    return definition, Application(form, ints, floats, derivatives, batch)


def _digest(definition: Definition | None, kernel: Any, constants: Sequence[Any]) -> str:
    own = (definition.outputs, definition.backward) if definition else ()
    words = described((kernel._function, own, [c for c in constants if not _is_dtype(c)]))
    return hashlib.sha256(words.encode()).hexdigest()[:12]


def _is_dtype(value: Any) -> bool:
    return hasattr(value, "itemsize") and not hasattr(value, "ndim")


def _spelt(constants: Sequence[Any]) -> list[Any] | None:
    """As literals, if they all are such or are element types."""
    found = [{"dtype": dtype_of(c).name} if _is_dtype(c) else c for c in constants]
    try:
        return found if ast.literal_eval(repr(found)) == found else None
    except (ValueError, SyntaxError):
        return None


def _read(key: str) -> tuple[Definition, Application]:
    name, digest, skeleton, spelt, types, derivatives, batch = ast.literal_eval(key)
    constants = [dtype_of(c["dtype"]) if isinstance(c, dict) else c for c in spelt or ()]
    for definition in definitions if spelt is not None else ():
        if _digest(definition, definition.kernel, constants) == digest:
            form = definition.forms.find(skeleton, constants, types)
            found = Application(form, (), (), tuple(Derivative(*d) for d in derivatives), batch)
            return _named.setdefault(key, (definition, found))  # type: ignore[return-value]
    raise RuntimeError(
        f"this graph calls the kernel `{name}` as another process had it; first define the same "
        "`wz.torch.function`, whose `wz.Const` arguments must be numbers, strings or types"
    )
