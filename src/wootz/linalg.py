"""`wz.linalg`: linear algebra on stacks of matrices.

All but `cholesky`, `matrix_rank`, `slogdet` and `svdvals` also work in compiled code.
"""

from numpy.linalg import LinAlgError

from wootz.array.algorithms.linalg import cholesky, slogdet
from wootz.array.algorithms.norms import matrix_rank
from wootz.numpy.linalg import (
    cross,
    det,
    diagonal,
    inv,
    matmul,
    matrix_norm,
    matrix_power,
    matrix_transpose,
    norm,
    outer,
    solve,
    svdvals,
    tensordot,
    trace,
    vecdot,
    vector_norm,
)

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "inv",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "slogdet",
    "solve",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]
