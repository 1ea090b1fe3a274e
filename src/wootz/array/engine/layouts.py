"""Stored pickles look here for what has moved."""

from wootz.language.pickled import moved

__getattr__ = moved("broadcast_shapes")
