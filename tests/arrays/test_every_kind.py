"""One table of expressions, whose values, types and errors are NumPy's on every kind of array."""

import numpy as np
import pytest
from harness import is_metal

import wootz as wz

OPERANDS = {
    "m": np.float32([[3, -1, 4, 1], [5, 9, -2, 6], [5, 3, 5, -8]]),
    "s": np.float32([[0, 2, 1], [4, 1, -1], [2, -3, 8]]),
    "v": np.float32([2, -7, 1, 8]),
    "n": np.float32([[1, np.nan, -0.5, 1], [2, 7, 2, -np.inf]]),
    "k": np.int16([[2, -7, 1, 8], [2, 8, -1, 8], [0, 4, 5, 0]]),
    "u": np.uint8([200, 3, 100, 3]),
    "p": np.int32([2, 0, -1, 1]),
    "h": np.float16([[1, 2, 0.5], [4, -3, 2]]),
    "z": np.complex64([1 + 2j, -3j, 1 - 1j]),
}
TABLE = {
    "arithmetic": """
        m * v - k; u + k / 4; (m > 0) & ~(k == 8); xp.where(m > v, m, -k); m + v[None]
        xp.maximum(m, v).astype(xp.int8); m.clip(0, 4); (m / 3).round(1); z * z.conj()
        m[:, :, None] * v; xp.isclose(m, m + 1e-6 * v); xp.zeros_like(k); xp.full_like(m, 2.5)
        xp.ones_like(m, dtype=xp.int8); m.copy(); m + xp.float32(2); m > (1, 2, 3, 4)
    """,
    "patterns": """
        m + np.arange(4); m * np.eye(3, 4, 1, np.float32); v / np.arange(2, 4, 0.5, np.float32)
        np.linspace(0, 1, 4, dtype=np.float32) - k
    """,
    "keywords": """
        np.sum(a=m, axis=0); np.tile(v, reps=2); np.median(a=m); np.pad(array=v, pad_width=1)
        np.repeat(m, [1, 0, 2], axis=0); np.copy(m); np.astype(m, np.int8)
    """,
    "reductions": """
        xp.sum(m); m.sum(0); xp.sum(k, axis=-1, keepdims=True); u.sum(); (m > 0).sum(1); h.sum(0)
        xp.sum(u, dtype=xp.uint8); m.sum((0, 1)); m.sum(()); k.prod(0); xp.min(n, 1); n.max(0)
        m.max(1, initial=5); xp.any(k, 0); (m > -5).all(1); xp.count_nonzero(k, 0); z.prod()
        z.max(); m.sum(initial=1); xp.trace(m, 1); s.trace()
    """,
    "statistics": """
        xp.mean(m); k.mean(0); h.mean(1, keepdims=True); m.var(); xp.std(m, 1, ddof=1); z.var()
        k.std(0); m.argmax(); xp.argmin(n, 1); k.argmax(0, keepdims=True); m.argmin(keepdims=True)
        xp.linalg.norm(m); xp.linalg.norm(k, axis=1); xp.linalg.norm(v, 1); xp.linalg.norm(z)
        xp.linalg.norm(m, xp.inf); xp.linalg.vector_norm(m, axis=0, ord=3)
    """,
    "scans": """
        m.cumsum(); xp.cumsum(k, 1); xp.cumprod(u); h.cumsum(0); z.cumprod(); (k > 0).cumsum(0)
        xp.cumulative_sum(m, axis=1, include_initial=True); xp.diff(m); xp.diff(k, 2, 0)
        xp.diff(k > 1); xp.diff(v, prepend=v[3:], append=v[0])
    """,
    "shapes": """
        m.T; m.mT; m.reshape(2, -1); m.T.reshape(6, 2); xp.reshape(m[:, ::2], -1); m.ravel()
        m.T.flatten(); m.reshape(2, 3, 2).transpose(2, 0, 1); xp.moveaxis(m[None], 0, -1)
        m.swapaxes(0, 1); xp.expand_dims(v, (0, 2)); xp.squeeze(m[:1], 0); xp.flip(m)
        xp.flip(m, 1); xp.broadcast_to(v, (2, 4)); xp.broadcast_arrays(m[:, :1], v)[0]
        xp.atleast_2d(v); m.diagonal(); xp.diagonal(m, -1); xp.split(m, 2, 1)[1]; m[1, ::-2]
        xp.split(v, [1, 3])[1]; xp.tril(m); xp.triu(k, 1); xp.tril(v); xp.meshgrid(v, u)[1]
    """,
    "joining": """
        xp.concatenate([m, k]); xp.concat((m, s), axis=1); xp.concat([m, v], axis=None)
        xp.stack([v, u], -1); xp.stack([m, m * 2]); xp.stack([v[0], v[2]]); xp.vstack([m, v])
        xp.hstack([v, u]); xp.roll(m, 5); xp.roll(m, (1, -1), (0, 1)); xp.roll(v, int(p[0]))
        xp.roll(v, 4); xp.tile(v, (2, 2)); xp.repeat(m, 2, 0); v.repeat(3)
    """,
    "indexing": """
        v[p]; m[:, p]; m[[2, 0]]; m[p[:2], p[2:]]; m[1, p]; m[p[:2, None], None, p]; xp.take(m, p)
        m.take(p, 1); xp.take(m, 1, 0); xp.take_along_axis(m, p[None], 1); m[..., p[0]]
    """,
    "sorting": """
        xp.sort(m); xp.sort(n, 1); xp.sort(k, axis=None); xp.argsort(k, 0, stable=True); xp.sort(z)
        xp.argsort(n, stable=True); xp.searchsorted(xp.sort(v), m, "right")
    """,
    "median": """
        xp.median(v); xp.median(k, 0); xp.median(n, axis=1, keepdims=True); xp.median(h, -1)
        xp.median(s, (0, 1), keepdims=True)
    """,
    "products": """
        m @ v; s @ m; s[0] @ m; xp.dot(v, v); m.dot(m.T); xp.matmul(m[None] * v[:2, None, None], v)
        z @ s; xp.outer(v, u); xp.vecdot(z, s); xp.tensordot(m, s, (0, 1)); xp.tensordot(m, m)
        xp.cross(s, s[0]); xp.linalg.matrix_power(s, 3); xp.dot(m, m[0, 0])
    """,
    "solving": """
        xp.linalg.det(s); xp.linalg.inv(s); xp.linalg.solve(s, m); xp.linalg.solve(s, z)
        xp.linalg.det(xp.stack([s, s * s[0, 0]]))
    """,
    "factors": """
        xp.linalg.cholesky(xp.outer(z, z.conj()) + s.T @ s, upper=True); xp.linalg.svdvals(m)
        xp.stack(xp.linalg.slogdet(s)); xp.linalg.matrix_rank(m[:2, :1] * v)
    """,
    "transforms": """
        xp.fft.fft(m); xp.fft.ifft(z, 5, norm="ortho"); xp.fft.rfft(m, axis=0); xp.fft.irfft(z, 5)
        xp.fft.fftshift(m); v * xp.fft.fftfreq(4, 0.5).astype(np.float32)
    """,
    "einsum": """
        xp.einsum("ij,jk->ik", s, m); xp.einsum("ij,kj", m, k); xp.einsum("ii", s)
        xp.einsum("ii->i", s); xp.einsum("ji", m); xp.einsum("ij->j", k); xp.einsum("i,j", v, u)
        xp.einsum("ij,ij->i", m, m); xp.einsum("...j,j", m, v); xp.einsum("i,i", u, u)
        xp.einsum("ij,k,jk", s, v, m); xp.einsum(m, [0, 1], v, [1], [0]); xp.einsum("ij,kj", h, h)
        xp.einsum("bij,bjk->bki", m.reshape(2, 2, 3), m.reshape(2, 3, 2))
        xp.einsum("ij,ij->j", m, m[:1]); xp.einsum("ij,jk", k > 1, k.T > 4)
    """,
    "pad": """
        xp.pad(v, 2); xp.pad(k, ((1, 0), (0, 2)), constant_values=((7, 8), (9, 6))); xp.pad(m, 0)
        xp.pad(m, (1, 2), "edge"); xp.pad(v, (9, 5), "reflect"); xp.pad(u, 6, mode="symmetric")
        xp.pad(m, [(0, 4), (5, 0)], "wrap"); xp.pad(v, (7, 8), "reflect", reflect_type="odd")
        xp.pad(v, 5, "symmetric", reflect_type="odd"); xp.pad(m, 1, "maximum", stat_length=2)
        xp.pad(k, 1, "mean"); xp.pad(v, 1, "median"); xp.pad(m, 2, "linear_ramp", end_values=(1, 3))
    """,
}
SIZED_BY_DATA = """
    m[m > 2]; m[:, v > 1]; xp.nonzero(k)[1]; xp.argwhere(m < 0); xp.flatnonzero(k); xp.unique(k)
    xp.where(k > 4)[0]; xp.unique_inverse(k).inverse_indices; xp.unique(k, True, False, True)[2]
    xp.repeat(v, abs(p))
"""
MISTAKES = """
    m + s; m @ m; m.sum(2); m.sum((0, 0)); m.reshape(5, -1); m.transpose(0, 0); xp.concat([m, s])
    xp.stack([m, v]); xp.broadcast_to(m, (4, 4)); xp.squeeze(m, 0); xp.split(m, 2); xp.diagonal(v)
    xp.take(v, u); m[p, p[:2]]; m[v]; xp.sort(m, 3); xp.median(m, -3); xp.cumulative_sum(m)
    xp.einsum("ij,jk", m, m); xp.einsum("i", m); xp.einsum("ij->k", m); xp.einsum("ii", m)
    xp.pad(m, -1); xp.pad(m, 1.5); xp.pad(m, 1, "mirror"); xp.pad(m, (1, 2, 3)); xp.linalg.det(m)
    xp.pad(m, 1, "edge", constant_values=1); xp.tensordot(m, m, 1); xp.linalg.norm(m, 3)
    xp.fft.fft(m, 0); xp.fft.rfft(z); xp.linalg.svdvals(v)
"""


def listed(text):
    return [part.strip() for line in text.strip().split("\n") for part in line.split(";")]


def as_function(expressions, xp):
    lines = "".join(f"        {expression},\n" for expression in expressions)
    return wz.from_source(
        f"def f({', '.join(OPERANDS)}):\n    return (\n{lines}    )", {"xp": xp, "np": np}
    )


@wz.kernel
def on_values(f, as_tiles: wz.Const, shapes: wz.Const, arrays, outputs, wanted: wz.Const):
    pairs = zip(arrays, shapes, strict=True)
    values = [wz.tile.load(x, (0,) * x.ndim, s) if as_tiles else wz.load(x, s) for x, s in pairs]
    for number, (result, out, shape) in enumerate(zip(f(*values), outputs, wanted, strict=True)):
        assert result.dtype == out.dtype, f"expression {number} has the wrong type"
        assert result.shape == shape, f"expression {number} has the wrong shape"
        if as_tiles and shape:
            wz.tile.store(out, (0,) * len(shape), result)
        else:
            out[...] = result


def in_kernel(f, expected, device, as_tiles):
    outputs = tuple(np.full(x.shape, 77).astype(x.dtype) for x in expected)
    arrays = tuple(OPERANDS.values())
    shapes, wanted = (tuple(x.shape for x in each) for each in (arrays, outputs))
    launch = {"groups": 1, "group_size": 32} if as_tiles else {"grid": 1}
    on_values(f, as_tiles, shapes, arrays, outputs, wanted, device=device, **launch)
    return outputs


KINDS = {
    "matrices": lambda f, expected, device: in_kernel(f, expected, device, False),
    "tiles": lambda f, expected, device: in_kernel(f, expected, device, True),
    "jit": lambda f, expected, device: wz.jit(f)(*OPERANDS.values()),
    "arrays": lambda f, expected, device: [
        x.numpy() for x in f(*(wz.asarray(x, device=device, copy=True) for x in OPERANDS.values()))
    ],
}


def check(kind, device, text, xp):
    expressions = listed(text)
    with np.errstate(all="ignore"):
        expected = [np.asarray(x) for x in as_function(expressions, np)(*OPERANDS.values())]
    if kind == "arrays" and is_metal(wz.device(device)):
        expected = [x.astype(np.float32) if x.dtype == float else x for x in expected]
    found = KINDS[kind](as_function(expressions, xp), expected, device)
    for expression, ours, theirs in zip(expressions, found, expected, strict=True):
        tolerance = 2e-3 if theirs.dtype == np.float16 else 1e-5
        np.testing.assert_allclose(ours, theirs, tolerance, 1e-6, err_msg=expression, strict=True)


@pytest.mark.parametrize("family", TABLE)
@pytest.mark.parametrize("kind", ["matrices", "tiles"])
def test_a_kernels_values(device, kind, family):
    check(kind, device, TABLE[family], np)


@pytest.mark.parametrize("family", TABLE)
@pytest.mark.parametrize(("kind", "xp"), [("matrices", wz), ("tiles", wz), ("tiles", np)])
def test_the_python_device(kind, xp, family):
    check(kind, "python", TABLE[family], xp)


@pytest.mark.parametrize("family", [*TABLE, "sized by data"])
def test_a_host_function(family):
    check("jit", "cpu", TABLE.get(family, SIZED_BY_DATA), wz)


@pytest.mark.parametrize("family", [*TABLE, "sized by data"])
def test_a_devices_arrays(device, family):
    check("arrays", device, TABLE.get(family, SIZED_BY_DATA), np)


@pytest.mark.parametrize("expression", listed(MISTAKES))
def test_a_mistake_raises_what_numpy_raises(expression):
    with pytest.raises(Exception) as theirs:
        as_function([expression], np)(*OPERANDS.values())
    for kind, device in [*((kind, "cpu") for kind in KINDS), ("tiles", "python")]:
        with pytest.raises(theirs.type) as ours:
            KINDS[kind](as_function([expression], wz), [np.zeros(1)], device)
        assert kind == "arrays" or device == "python" or expression in str(ours.value)


@pytest.mark.parametrize("expression", listed(SIZED_BY_DATA))
@pytest.mark.parametrize("kind", ["matrices", "tiles"])
def test_a_values_size_cannot_depend_on_the_data(kind, expression):
    with pytest.raises(wz.CompileError, match="must be known at compile time") as caught:
        KINDS[kind](as_function([expression], np), [np.zeros(1)], "cpu")
    assert expression in caught.value.span.text


def test_a_function_counts_little_towards_the_limit_on_expressions():
    lines = ["v = wz.load(x, 2)", *["v = v + wz.dot(v, v) * wz.sum(v)"] * 1500, "x[:] = v"]
    x = np.float32([1, -1])
    kernel = wz.kernel(wz.from_source("\n    ".join(["def k(x):", *lines])))
    assert kernel.inspect(x, grid=1, target="ir").count(" reduce ") == 3000
