"""Stored pickles look here for functions of `wootz.numpy`."""

from wootz.language.pickled import moved

__getattr__ = moved(
    "atleast_1d atleast_2d broadcast_arrays broadcast_to diagonal expand_dims flip "
    "matrix_transpose moveaxis permute_dims ravel reshape split squeeze swapaxes transpose "
    "unstack"
)
