"""Stored pickles look here for functions of `wootz.numpy`."""

from wootz.language.pickled import moved

__getattr__ = moved("diff")
