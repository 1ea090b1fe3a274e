"""What the comparisons with NumPy and `array-api-strict` share."""

import array_api_strict
import hypothesis
import numpy as np
from hypothesis.extra.array_api import make_strategies_namespace
from numpy.testing import assert_array_equal

import wootz as wz

strategies = make_strategies_namespace(array_api_strict)


def seeded(examples):
    """Hypothesis with the same examples on every run, and no clock."""
    return hypothesis.settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.explicit, hypothesis.Phase.generate],  # Shrinking takes minutes.
        suppress_health_check=list(hypothesis.HealthCheck),
    )


def on(device, data):
    return wz.asarray(np.asarray(data), device=device, copy=True)


def assert_same(array, expected):
    if isinstance(expected, tuple | list):
        for ours, theirs in zip(array, expected, strict=True):
            assert_same(ours, theirs)
    else:
        assert isinstance(array, wz.Array)
        assert_array_equal(array.numpy(), np.asarray(expected), strict=True)
