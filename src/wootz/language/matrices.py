"""Vectors and matrices: a few numbers that one thread holds as a value.

Outside a kernel they are NumPy arrays of a class that tells a launch to pass them by value, and
that follows a kernel's rules: one made of Python's numbers is weak, and `+=` rebinds.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from wootz.operands import ArrayLike, Result, ScalarFunction
from wootz.subclasses import changes_meaning, require_plain

MAX_LANES = 16

_PYTHON_NUMBERS = (bool, int, float, complex)
_WEAK_DTYPES = ("int64", "float64", "complex128")
"""Booleans are missing because `~` must negate a mask, as it does not a Python bool."""


class MatrixValue(np.ndarray[Any, Any]):
    """A vector or matrix on the host. One made of Python's numbers is `weak`, as they are."""

    weak = False
    __array_priority__ = 1

    def __array_finalize__(self, source: object) -> None:
        self.weak = getattr(source, "weak", False) and self.dtype.name in _WEAK_DTYPES

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        plain = {k: np.asarray(v) if isinstance(v, MatrixValue) else v for k, v in kwargs.items()}
        if "out" in kwargs:
            plain["out"] = tuple(map(np.asarray, kwargs["out"]))
            return getattr(ufunc, method)(*met(inputs), **plain)
        return on_values(functools.partial(getattr(ufunc, method), **plain), *inputs)

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return found.item() if self.weak and isinstance(found, np.generic) else found

    def __reduce__(self) -> tuple[object, ...]:
        return _value, (np.asarray(self), self.weak)

    def astype(self, dtype: Any, *options: Any, **named: Any) -> MatrixValue:
        return _value(np.asarray(self).astype(dtype, *options, **named), weak=False)

    def _rebind(self, other: object) -> Any:
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _rebind
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _rebind

    @property
    def is_matrix(self) -> bool:
        return has_matrix_shape(self.shape)

    x = property(lambda self: self[0])
    y = property(lambda self: self[1])
    z = property(lambda self: self[2])
    w = property(lambda self: self[3])


def has_matrix_shape(shape: Sequence[int]) -> bool:
    return len(shape) in (1, 2) and all(1 <= size <= MAX_LANES for size in shape)


def on_values(function: ScalarFunction, *operands: object) -> Result:
    """One of NumPy's functions, with weak and small operands treated as in a kernel."""
    values = [_from_sequence(v) if isinstance(v, tuple | list) else v for v in operands]
    given = [value for value in values if value is not None]
    weak = all(map(is_weak, given)) and not all(isinstance(value, bool) for value in given)
    small = any(isinstance(value, MatrixValue) for value in values)

    def adopt(result: Any) -> Any:
        if isinstance(result, tuple):
            return tuple(map(adopt, result))
        if changes_meaning(result.__class__):  # NumPy has kept its mask or its unit.
            return result
        if np.ndim(result) == 0:
            array = np.asarray(result)
            return array.item() if weak and array.dtype != bool else array[()]
        return _value(result, weak) if small and has_matrix_shape(result.shape) else result

    return cast(Result, adopt(function(*met(values))))


def is_weak(value: object) -> bool:
    return type(value) in _PYTHON_NUMBERS or (isinstance(value, MatrixValue) and value.weak)


def met(values: Sequence[Any]) -> list[Any]:
    """`values` with each small one as a plain array: if it is weak, of the type that it meets."""
    typed = [v.dtype for v in values if isinstance(v, np.ndarray | np.generic) and not is_weak(v)]

    def plain(value: MatrixValue) -> np.ndarray[Any, Any]:
        if not (value.weak and typed and value.size):
            return np.asarray(value)
        return np.array(value.tolist(), np.result_type(*typed, value.item(0)))

    return [plain(value) if isinstance(value, MatrixValue) else value for value in values]


def _value(array: np.ndarray[Any, Any], weak: bool) -> Result:
    value = array.view(MatrixValue)
    value.weak = weak and array.dtype.name in _WEAK_DTYPES
    return cast(Result, value)


def as_value(x: object, weak: bool = False) -> Result:
    """An array as a vector or matrix; or a number or a sequence, which is weak if Python's are."""
    if isinstance(x, tuple | list):
        return _from_sequence(x)
    return _value(np.asarray(x), weak or type(x) in _PYTHON_NUMBERS)


def _from_sequence(items: Sequence[Any]) -> Result:
    shape = np.shape(items)
    require_plain(items)
    if not has_matrix_shape(shape):
        return cast(Result, np.asarray(items))
    return vec(*items) if len(shape) == 1 else mat(*items)


def require_matrix_shape(shape: tuple[int, ...]) -> None:
    if not has_matrix_shape(shape):
        raise ValueError(
            f"a vector or matrix has 1 to {MAX_LANES} numbers along each of 1 or 2 axes, "
            f"not {shape}"
        )


def _build(items: list[Any]) -> Result:
    require_matrix_shape(np.shape(items))
    numbers = [number for row in items for number in row] if np.ndim(items) == 2 else items
    dtype = np.result_type(*numbers)
    return _value(np.array(items, dtype), weak=all(map(is_weak, numbers)))


def vec(*items: Any) -> Result:
    """A vector of 1 to 16 numbers. An item that is itself a vector or tuple gives all its own."""
    require_plain(*items)
    return _build([number for item in items for number in (item if np.ndim(item) else [item])])


def mat(*rows: Any) -> Result:
    """A matrix of 1 to 16 rows, each a vector or tuple."""
    if len({np.shape(row) for row in rows}) > 1:
        raise ValueError("the rows of a matrix must have one length")
    require_plain(*rows)
    return _build([list(row) for row in rows])


def load(array: ArrayLike, shape: int | tuple[int, int]) -> Result:
    """The leading elements of a 1-d array as a vector, or of a 2-d one as a matrix."""
    sizes = shape if isinstance(shape, tuple) else (shape,)
    require_matrix_shape(sizes)
    require_plain(array)
    leading = np.asarray(array)[np.ix_(*map(range, sizes))]
    if leading.shape != sizes:
        raise ValueError(f"a value of shape {sizes} cannot be read from a {leading.ndim}-d array")
    return _value(leading, weak=False)
