"""Assigning one view to another is NumPy's, or is refused, whichever arguments they come from."""

import numpy as np
import pytest

import wootz as wz


def assigning(statement):
    return wz.from_source(f"def f(out, x, i):\n    {statement}", globals())


def launched(function, out, x, device):
    @wz.kernel
    def each_row(out, x):
        function(out, x, wz.index())

    each_row(out, x, grid=len(out), device=device)


@pytest.mark.parametrize(
    ("statement", "views"),
    [
        ("out[i] = x[i]", lambda m: (m[:, 1:], m[:, :-1])),
        ("out[i] = x[i]", lambda m: (m[:, :-2], m[:, 2:])),
        ("out[i] = x[i]", lambda m: (m[:, :0:-1], m[:, -2::-1])),
        ("out[i] = x[i]", lambda m: (m, m)),
        ("out[i, 2:] = x[i, :-1]", lambda m: (m[:, :-1], m[:, 1:-1])),
        ("out[i] = x[i, ::-1]", lambda m: (m[:, ::2], m[:, 1::2])),
        ("out[i, :4] = x[i, :3:-1]", lambda m: (m, m)),
        ("out[i] = x[i].T", lambda m: (m.reshape(2, 2, 2, 2)[:, 0], m.reshape(2, 2, 2, 2)[:, 1])),
    ],
)
def test_what_needs_no_buffer_is_numpys(device, statement, views):
    function, expected = assigning(statement), np.arange(16, dtype=np.float32).reshape(2, 8)
    found = expected.copy()
    for i in range(2):
        function(*views(expected), i)
    launched(function, *views(found), device)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("statement", "shape"),
    [
        ("out[i] = x[i, ::-1]", (2, 4)),
        ("out[i, ::2] = x[i, :3]", (2, 6)),
        ("out[i] = x[i].T", (2, 3, 3)),
        ("out[i, 1:] = x[i, :-1]", (2, 3, 3)),
        ("(out if i else x)[i] = x[i, ::-1]", (2, 4)),
    ],
)
def test_what_needs_one_is_refused(device, statement, shape):
    function, x = assigning(statement), np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    before = x.copy()
    with pytest.raises(ValueError, match=r"(?s)these arrays overlap.*\] = x\[i"):
        launched(function, x, x, device)
    np.testing.assert_array_equal(x, before)


def test_one_kernel_serves_arrays_that_overlap_and_those_that_do_not(device):
    @wz.kernel
    def mirror(out, x):
        out[wz.index()] = x[wz.index(), ::-1]

    x, out = np.float32([[0, 1, 2, 3]]), np.zeros((1, 4), np.float32)
    for _ in range(2):
        mirror(out, x, grid=1, device=device)
        assert out.tolist() == [[3, 2, 1, 0]]
        with pytest.raises(ValueError, match="overlap"):
            mirror(x, x, grid=1, device=device)


def test_local_arrays_that_are_chosen_at_run_time(device):
    @wz.kernel
    def mirror(out, is_same):
        a, b = wz.local_array(40, wz.int32), wz.local_array(40, wz.int32)
        for k in range(40):
            a[k] = k
        target = a if is_same[wz.index()] else b
        target[:] = a[::-1]
        out[wz.index()] = target[39]

    out = np.ones(20, np.int32)
    mirror(out, np.zeros(20, bool), grid=20, device=device)
    assert not out.any()
    with pytest.raises(ValueError, match="overlap"):
        mirror(out, np.arange(20) == 7, grid=20, device=device)
