"""The self-test's checks. A group is a module, and a check a `check_` function of a device.

Each is small, and compares with what NumPy or calculus says.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

F = TypeVar("F", bound=Callable[..., None])

GROUPS = (
    "memory",
    "language",
    "doubles",
    "maths",
    "accesses",
    "errata",
    "cooperation",
    "faults",
    "derivatives",
    "tiles",
    "arrays",
    "launches",
    "libraries",
)


def only_on(*devices: str) -> Callable[[F], F]:
    def restrict(check: F) -> F:
        vars(check)["devices"] = devices
        return check

    return restrict


def expect(found: Any, expected: Any, tolerance: float = 0.0) -> None:
    """Raise unless they are equal, or differ by `tolerance` times the size of what is expected."""
    found, expected = np.asarray(found), np.asarray(expected)
    if found.shape != expected.shape and expected.ndim:
        raise AssertionError(f"the shape is {found.shape}, not {expected.shape}")
    found, expected = np.broadcast_arrays(found, expected)
    agree = (found == expected) | ((found != found) & (expected != expected))
    if tolerance:
        agree |= abs(found - expected) <= tolerance * np.maximum(abs(expected), 1)
    if not agree.all():
        at = tuple(np.argwhere(~agree)[0].tolist())
        raise AssertionError(
            f"{np.sum(~agree)} of {agree.size} elements are wrong; "
            f"that at {at} is {found[at]}, not {expected[at]}"
        )


def expect_error(cls: type[Exception], words: str, run: Callable[[], object]) -> None:
    try:
        run()
    except cls as error:
        if words not in str(error):
            raise
    else:
        raise AssertionError(f"no {cls.__name__} was raised")


def normal(*shape: int, seed: int = 0) -> Any:
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
