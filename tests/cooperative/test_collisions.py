"""`a[k] += v` gives the serial result, and costs nothing where the threads are apart."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import wootz as wz

RNG = np.random.default_rng(14)


def written(source, **names):
    return wz.from_source(source, {"wz": wz, "np": np, **names})


def as_kernel(statements, parameters="a, k, v"):
    body = statements.replace("\n", "\n    ")
    return wz.kernel(written(f"def f({parameters}):\n    i = wz.index()\n    {body}"))


def as_loop(statements, parameters="a, k, v", loop="range"):
    body = statements.replace("\n", "\n        ")
    return written(f"def f({parameters}):\n    for i in {loop}(len(k)):\n        {body}")


def as_batch(statements, parameters="a, k, v"):
    return wz.jit(as_loop(statements, parameters, "wz.batch"))


def serially(statements, a, *others):
    expected = a.copy()
    with np.errstate(all="ignore"):
        as_loop(statements)(expected, *others)
    return expected


def assert_serial(device, statements, a, k, v):
    expected, found = serially(statements, a, k, v), a.copy()
    as_kernel(statements)(found, k, v, grid=len(k), device=device)
    np.testing.assert_array_equal(found, expected)
    if device.name == "cpu":
        as_batch(statements)(found := a.copy(), k, v)
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("dtype", "operator"),
    [
        *[("int32", operator) for operator in "+-|&^*"],
        *[("int64", operator) for operator in "+-&^"],
        *[(dtype, "+") for dtype in ("uint8", "int16", "uint64", "float16", "bfloat16", "bool")],
        *[(dtype, "-") for dtype in ("float32", "float64", "complex64", "complex128")],
        ("float64", "*"),
        ("bool", "^"),
        ("uint16", "*"),
    ],
)
def test_every_type_and_operator(device, dtype, operator):
    dtype = getattr(wz, dtype)
    k = RNG.integers(-7, 7, 150)
    if dtype.is_integer:
        v = RNG.integers(-(2**63), 2**63, 150).astype(dtype) | dtype(operator in "*&")
    else:
        v = (RNG.integers(0, 3, 150) * (1 + 2j if dtype.kind == "c" else 1)).astype(dtype)
    assert_serial(device, f"a[k[i]] {operator}= v[i]", np.arange(7).astype(dtype), k, v)


@pytest.mark.parametrize(
    "statements",
    [
        "a[0, 0] += 1",
        "a[i // 50, i % 3] += v[i]",
        "a[k[i]] += 2",
        "a[k[i]] += wz.vec(1, v[i], 3)",
        "a[k[i], ::2] -= v[i]",
        "a[:, 1] += 1",
        "row = a[k[i]]\nrow += v[i]",
        "for j in range(3):\n    a[k[i], j] += v[i] * j",
        "if v[i] > 1:\n    a[k[i], 0] += 1\nelse:\n    a[0, k[i] % 3] -= v[i]",
        "a[k[i], 0] += 1\na[0, 0] += 1",
        "(a if v[i] else a[::-1])[k[i], 0] += 1",
        "a[k[i], 0] += 0\na[k[i], 0] += 1",
        "a[k[i], 1] *= -1",
    ],
)
def test_every_spelling(device, statements):
    k, v = RNG.integers(0, 5, 201), RNG.integers(0, 4, 201).astype(np.float32)
    assert_serial(device, statements, np.ones((5, 3), np.float32), k, v)


@pytest.mark.parametrize(
    "statements",
    [
        "a[i // 2] += v[i]",
        "a[i] += 1\na[i + 1] += v[i]",
        "a[i] += 1\na[63 - i] += v[i]",
        "a[i] += 1\na[-i] += v[i]",
        "a[2 * i - 100] += 1\na[2 * i - 98] += 1",
        "a[(i - 32) * 4] += 1",
        "a[i * 0] += 1",
        "a[i & 31] += 1",
        "for j in range(3):\n    a[2 * i + j - 64] += v[i]",
        "for j in range(i, 128, 32):\n    a[j] += v[i]",
        "for j in range(i, i + 2):\n    a[j] += v[i]",
        "a[i] += 1\na[:64][::-1][i] += 2",
    ],
)
def test_subscripts_that_nearly_keep_apart(device, statements):
    k = np.arange(64)
    assert_serial(device, statements, np.zeros(128, np.int32), k, k.astype(np.int32))


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint8])
def test_no_scattered_update_is_left_waiting(device, dtype):
    statements = "a[k[i]] += v[i]\nif v[i] > 0:\n    a[np.int64(k[i]) // 2] += 1"
    for count, cells in (8, 5), (64, 5), (65, 5), (257, 2**21), (1000, 5):
        k, v = RNG.integers(0, cells, count, np.int32), np.arange(count) % 41
        assert_serial(device, statements, np.ones(cells, dtype), k, v.astype(dtype))


def test_an_array_that_each_thread_chooses(device):
    a, k = np.arange(9, dtype=np.uint32), np.arange(8)
    assert_serial(device, "(a if k[i] & 1 else v)[i + 1] ^= 0", a, k, a.copy())


def test_amounts_that_fold_away(device):
    statements = "a[k[i], 0] &= 0\na[k[i], 1] |= -1\na[k[i], 2] += 0\na[k[i], 2] += v[i]"
    k = np.arange(70) % 3
    assert_serial(device, statements, np.full((4, 3), 2**40 + 5), k, k << 31)


@pytest.mark.parametrize(("narrow", "wide"), [(np.float32, np.float64), (np.float16, np.float32)])
def test_a_wider_amount_is_not_rounded_first(device, narrow, wide):
    @wz.kernel
    def add(a, k, v):
        a[k[wz.index()]] += v[wz.index()]

    large = 2.0 ** (np.finfo(narrow).nmant + 3)
    a, v = narrow([large, 1]), wide([0.5 - large, np.inf])
    add(a, np.arange(2), v, grid=2, device=device)
    assert a.tolist() == [0.5, np.inf]


def test_an_axis_that_no_subscript_names_collides(device):
    @wz.kernel
    def row_sums(x, out, total):
        i, j = wz.index(2)
        out[i] += x[i, j]
        total += x[i, j]

    x = RNG.integers(0, 9, (5, 70)).astype(np.int32)
    out, total = np.zeros(5, np.int32), np.zeros((), np.int32)
    row_sums(x, out, total, grid=x.shape, device=device)
    assert (out.tolist(), total) == (x.sum(axis=1).tolist(), x.sum())


def test_the_launch_decides_whether_rows_of_a_flat_array_meet(device):
    @wz.kernel
    def add(a, width):
        i, j = wz.index(2)
        a[i * width + j] += 1

    for width in 40, 40, 8, 0, 40:
        a = np.zeros(400, np.int32)
        add(a, width, grid=(10, 40), device=device)
        places = np.add.outer(np.arange(10) * width, np.arange(40))
        np.testing.assert_array_equal(a, np.bincount(places.ravel(), minlength=400))


def test_arguments_that_overlap_or_repeat_elements(device):
    @wz.kernel
    def add(a, b):
        i = wz.index()
        a[i] += 1
        b[i] += 2

    for _ in range(2):
        for first, second in (0, 64), (0, 1), (0, 0):
            memory, expected = np.zeros(128, np.int32), np.zeros(128, np.int32)
            add(memory[first:][:64], memory[second:][:64], grid=64, device=device)
            expected[first:][:64] += 1
            expected[second:][:64] += 2
            np.testing.assert_array_equal(memory, expected)
        for stride in 8, 0:
            memory = np.zeros(128, np.int32)
            add(
                as_strided(memory, (64,), (stride,)), np.zeros(64, np.int32), grid=64, device=device
            )
            assert memory.sum() == 64


def test_groups_collide_and_a_tile_kernel_adds_once_for_each(device):
    @wz.kernel(group_size=32)
    def by_threads(x, total):
        own = wz.group.sum(x[wz.index()])
        if wz.group.thread() == 0:
            total[0] += own
        total[1 + wz.group.index()] += 1

    @wz.kernel(group_size=64)
    def by_tiles(x, total):
        total[0] += wz.sum(wz.tile.load(x, 32 * wz.group.index(), 32))
        total[1] *= 2

    x, total = np.arange(96, dtype=np.int32), np.zeros(4, np.int32)
    by_threads(x, total, groups=3, device=device)
    assert total.tolist() == [x.sum(), 32, 32, 32]
    by_tiles(x, total := np.ones(2, np.int32), groups=3, device=device)
    assert total.tolist() == [1 + x.sum(), 8]


def test_a_scatter_has_its_derivatives(device):
    @wz.kernel
    def scatter(x, k, out):
        i = wz.index()
        out[k[i]] += x[i] ** 2

    x, k = np.arange(40, dtype=np.float32), np.arange(40) % 3
    dx, out, weights = np.zeros_like(x), np.zeros(3, np.float32), np.float32([1, 2, 3])
    scatter.vjp(wz.Dual(x, dx), k, wz.Dual(out, weights.copy()), grid=40, device=device)
    np.testing.assert_array_equal(out, np.bincount(k, x**2))
    np.testing.assert_array_equal(dx, 2 * x * weights[k])
    tangent = np.zeros(3, np.float32)
    scatter.jvp(wz.Dual(x, np.ones_like(x)), k, wz.Dual(out, tangent), grid=40, device=device)
    np.testing.assert_array_equal(tangent, np.bincount(k, 2 * x))


def test_a_product_has_a_derivative_only_where_the_threads_are_apart(device):
    @wz.kernel
    def scale(x, y, step):
        i = wz.index()
        x[i * step, 0] *= y[i, 1]

    x, dx = np.float32([[1, 2], [3, 4]]), np.ones((2, 2), np.float32)
    scale.vjp(wz.Dual(x, dx), wz.Dual(x, dx), 1, grid=2, device=device)
    assert (x.tolist(), dx.tolist()) == ([[2, 2], [12, 4]], [[2, 2], [4, 4]])
    with pytest.raises(wz.CompileError, match="no derivative as one atomic step"):
        scale.vjp(wz.Dual(x, dx), x.copy(), 0, grid=2, device=device)


def test_what_cannot_be_one_step_is_refused_in_a_kernel_and_serial_in_a_batch(device):
    a, k, v = np.ones(2, np.complex64), np.arange(40) % 2, np.full(40, 1j, np.complex64)
    with pytest.raises(wz.CompileError, match=r"(?s)cannot be one atomic step.*a\[k\[i\]\] \*= v"):
        as_kernel("a[k[i]] *= v[i]")(a, k, v, grid=40, device=device)
    as_batch("a[k[i]] *= v[i]")(a, k[:39], v)
    assert a.tolist() == [1, -1j]


APART = [
    ("a[i] += v[i]", {}),
    ("a[2 * i] += 1; a[2 * i + 1] -= 1", {}),
    ("a[len(a) - 1 - i] *= 2", {}),
    ("a[n * i + 3] += 1", {}),
    ("if i > 0: a[i - 1] += 1", {}),
    ("for j in range(n): a[i * n + j] += 1", {}),
    ("for j in range(i * n, min((i + 1) * n, len(a))): a[j] += 1", {}),
    ("for j in range(i, len(a), 64): a[j] += 1", {}),
    ("j = i\n    while j < len(a): a[j] += 1; j += 64", {}),
    ("m[i // n, i % n] += 1", {}),
    ("m[i] += 1", {}),
    ("m[k[i], i] += 1", {}),
    ("m.T[i, 0] += 1; m[1, i] += 1", {}),
    ("for j in range(t, m.shape[1], 32): m[g, j] += 1", {"group_size": 32}),
    ("if t == 0: a[g] += 1", {"group_size": 32}),
    ("if wz.simd.lane() == 0: m[g, wz.simd.index()] += 1", {"group_size": 64}),
    ("a[g * 32 + t] += 1", {"group_size": 32}),
]


@pytest.mark.parametrize(("statement", "launch"), APART)
def test_updates_that_are_apart_compile_as_plain_assignments_do(statement, launch):
    def code(statement):
        start = "g, t = wz.group.index(), wz.group.thread()" if launch else "pass"
        source = f"def f(a, m, k, v, n):\n    i = wz.index()\n    {start}\n    {statement}"
        arrays = np.zeros(640, np.float32), np.zeros((64, 64), np.float32), np.zeros(64, int)
        text = wz.kernel(written(source)).inspect(
            *arrays, arrays[0].copy(), 8, grid=64, target="ir", **launch
        )
        return re.findall(r"\b(?:atomic|store)\b|update", text)

    assert code(statement) == ["store"] * len(re.findall(r"\] [-+*]=", statement))


@pytest.mark.parametrize(
    "statement",
    [
        "a[i] += m[i, 0]",
        "m[i] += a",
        "m[wz.worker(), k[i]] += 1",
        "own[0, i] += 1; own[1, i] += 2",
        "for j in wz.batch(len(a)): own[i, j] += 1",
        "local = np.zeros(3); local[k[i]] += 1; a[i] = local[0]",
    ],
)
def test_iterations_that_are_apart_need_no_atomics(statement):
    source = "\n".join(
        [
            "def f(a, m, k):",
            "    own = np.zeros(m.shape)",
            "    for i in wz.batch(len(a)):",
            f"        {statement}",
            "    return own",
        ]
    )
    text = wz.jit(written(source)).inspect(
        np.zeros(8), np.zeros((8, 8)), np.zeros(8, int), target="ir"
    )
    assert " batch " in text and "atomic" not in text


def test_a_stencil_of_updates_compiles_for_the_widest_vectors(inspect_for):
    inspect_for("skylake-avx512")
    kernel, a = as_kernel("a[i] += v[i]\na[i + 1] += v[i]"), np.zeros(9, np.float32)
    assert "<32 x float>" in kernel.inspect(a, a.copy(), a.copy(), grid=8, target="llvm")


def test_transposed_arrays_and_columns_of_one_table_launch_natively(monkeypatch):
    @wz.kernel
    def add(a, b):
        i, j = wz.index(2)
        a[i, j] += 1
        b[i, j] += 2

    table = np.zeros((6, 5), np.int32)
    pairs = (table[:, :2], table[:, 2:4]), (table.T[4:], np.zeros((6, 3), np.int32).T[:1])
    for pair in pairs:
        add(*pair, grid=pair[0].shape)
    with monkeypatch.context() as patch:
        patch.setattr("wootz.launch.launcher.find_arrays", None)  # The general way would fail.
        for pair in pairs:
            add(*pair, grid=pair[0].shape)
    add(table[:, 1:3], table[:, 2:4], grid=(6, 2))
    assert table.tolist() == [[2, 3, 7, 6, 2]] * 6
