"""Stored pickles look here for functions of `wootz.numpy`."""

from wootz.language.pickled import moved

__getattr__ = moved(
    "argsort sort unique unique_all unique_counts unique_inverse unique_values "
    "UniqueAllResult UniqueCountsResult UniqueInverseResult",
    "wootz.numpy.sorting:",
)
