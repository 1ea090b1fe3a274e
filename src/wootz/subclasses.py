"""Tells the subclasses of NumPy's array whose memory is not the whole of their meaning.

Wootz reads an array's memory and computes as `numpy.ndarray` does. That would drop a mask or a
unit, and take the `*` of `np.matrix` for the elementwise one. So a class that replaces any of
`ndarray`'s operations is refused, and one that only adds attributes is a plain array.
"""

from __future__ import annotations

import functools

import numpy as np

from wootz.provenance import is_ours

_HARMLESS = {
    *("__new__", "__init__", "__init_subclass__", "__class_getitem__", "__doc__", "__module__"),
    *("__array_finalize__", "__array_wrap__", "__array_priority__", "__dir__", "__hash__"),
    *("__getattribute__", "__setattr__", "__delattr__", "__sizeof__"),
    *("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__"),
    *("__copy__", "__deepcopy__", "copy", "__repr__", "__str__", "__format__"),
}
_SEQUENCES = (list, tuple)


@functools.lru_cache(256)
def changes_meaning(cls: type) -> bool:
    """Whether `cls` is a subclass of `ndarray` that computes or indexes in a way of its own."""
    return issubclass(cls, np.ndarray) and any(
        name in vars(np.ndarray) and name not in _HARMLESS
        for base in cls.__mro__[: cls.__mro__.index(np.ndarray)]
        if base not in (np.memmap, np.recarray) and not is_ours(base)
        for name in vars(base)
    )


def require_plain(*values: object) -> None:
    """Raise `TypeError` for such an array among `values`, or in their lists and tuples."""
    classes: dict[type, None] = dict.fromkeys(map(type, values))
    for cls in filter(changes_meaning, classes):
        if hasattr(cls, "filled"):
            loss = "its mask would be ignored; use `.filled(value)` or `.compressed()`"
        else:
            loss = "its operations differ from a plain array's; `np.asarray` gives its numbers"
        raise TypeError(f"Wootz cannot compute with a `{cls.__name__}`: {loss}")
    if any(issubclass(cls, _SEQUENCES) for cls in classes):
        require_plain(*[item for v in values if isinstance(v, _SEQUENCES) for item in v])
