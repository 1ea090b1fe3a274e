"""The shape and type of an array that does not exist yet."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True, unsafe_hash=True)
class ShapeDtype:
    """An output of an operator, which starts as zeros. The `dtype` is Wootz's, NumPy's or that of
    the operator's library; by default it is that of the first argument of floats.
    """

    shape: Sequence[int]
    dtype: Any = None

    def __len__(self) -> int:
        return self.shape[0]
