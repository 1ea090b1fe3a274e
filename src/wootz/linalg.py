"""`wz.linalg`: linear algebra on stacks of matrices."""

from wootz.numpy.linalg import *  # noqa: F403
from wootz.numpy.linalg import __all__ as __all__
