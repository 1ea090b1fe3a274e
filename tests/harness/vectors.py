"""Runs a function of vectors and matrices on each row of some arrays."""

import numpy as np

import wootz as wz


def loaded(rows, shapes):
    return [wz.load(row, shape) if shape else row for row, shape in zip(rows, shapes, strict=True)]


@wz.kernel
def _each(function, shapes: wz.Const, inputs, outputs):
    i = wz.index()
    results = function(*loaded([x[i] for x in inputs], shapes))
    for result, output in zip(results, outputs, strict=True):
        assert result.dtype == output.dtype, f"{result.dtype} in place of {output.dtype}"
        assert result.ndim == output.ndim - 1
        output[i] = result


def check(device, function, *inputs, reference=None, tolerance=0.0):
    """In a kernel and on the host, `function` gives the tuple that `reference` does on arrays."""
    rows, shapes = list(zip(*inputs, strict=True)), tuple(x.shape[1:] for x in inputs)
    expected = _columns([(reference or function)(*row) for row in rows])
    inside = tuple(np.zeros_like(column) for column in expected)
    _each(function, shapes, inputs, inside, grid=len(rows), device=device)
    outside = _columns([function(*loaded(row, shapes)) for row in rows])
    for where, found in (("in a kernel", inside), ("on the host", outside)):
        for position, (mine, theirs) in enumerate(zip(found, expected, strict=True)):
            label = f"item {position} {where}"
            assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape), label
            if tolerance:
                wide = (column.astype(complex) for column in (mine, theirs))
                np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance, err_msg=label)
            else:
                np.testing.assert_array_equal(mine, theirs, label)


def _columns(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]
