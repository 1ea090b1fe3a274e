"""Stored pickles look here for functions of `wootz.numpy`."""

from wootz.language.pickled import moved

Reduction = moved("sum prod min max any all")
