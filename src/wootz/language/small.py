"""Stored pickles look here for what has moved."""

from wootz.language.matrices import _value
from wootz.language.pickled import moved

__all__ = ["_value"]
__getattr__ = moved("cross dot load mat matmul vec")
