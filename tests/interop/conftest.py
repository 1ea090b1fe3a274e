import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture(params=["cpu", "cuda"])
def home(request):
    """The kinds of device that PyTorch and JAX share with Wootz on Linux."""
    if request.param == "cuda":
        request.getfixturevalue("gpu")
    return request.param
