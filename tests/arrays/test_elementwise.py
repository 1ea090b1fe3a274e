"""The standard's elementwise functions and promotion, against `array-api-strict`."""

import inspect
import itertools
import operator

import array_api_strict as strict
import numpy as np
import pytest
from harness import is_metal
from harness.arrays import assert_same, on, seeded, strategies
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import wootz as wz
from wootz import dtypes

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ARITIES = {
    name: len(inspect.signature(function).parameters)
    for name, function in vars(strict).items()
    if getattr(function, "__module__", "") == strict.add.__module__ and name != "clip"
}
STANDARD = list(strict.__array_namespace_info__().dtypes())
EDGES = [0.0, -0.0, 1, -1, 0.5, -2.5, 3, np.inf, -np.inf, np.nan]


def expected_of(name, *operands):
    """What the standard's function gives, or `None` for types that it does not take."""
    try:
        getattr(strict, name)(*(strict.asarray(x[:0]) for x in operands))
    except TypeError:
        return None
    return np.asarray(getattr(strict, name)(*map(strict.asarray, operands)))


def second_for(name, x):
    """`x`, where the standard defines it as the second operand of `name`."""
    return x & 63 if name in ("pow", "bitwise_left_shift", "bitwise_right_shift") else x


def check_all(device, names, x, y, compare):
    """One kernel computes many functions, so that each type is compiled only a few times."""
    calls = {
        name: (x, second_for(name, y) if y.dtype.kind in "iu" else y)[: ARITIES[name]]
        for name in names
    }
    expected = {n: e for n, own in calls.items() if (e := expected_of(n, *own)) is not None}
    arrays = {operand.tobytes(): on(device, operand) for own in calls.values() for operand in own}
    operands = {name: [arrays[operand.tobytes()] for operand in calls[name]] for name in expected}
    found = wz.fuse(lambda: {n: getattr(wz, n)(*own) for n, own in operands.items()})()
    for name, result in found.items():
        assert result.dtype == expected[name].dtype, name
        compare(name, result.numpy(), expected[name])


def assert_close(name, found, expected):
    if expected.dtype.kind != "f":
        assert_array_equal(found, expected, name)
        return
    info = np.finfo(expected.dtype)
    slack = 4 * info.eps if name == "logaddexp" else info.tiny
    assert_allclose(found, expected, 20 * info.eps, slack, err_msg=name)
    if name not in ("maximum", "minimum"):
        zeros = (expected == 0) & (found == 0)
        assert_array_equal(np.signbit(found[zeros]), np.signbit(expected[zeros]), name)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "float64"])
def test_real_functions_agree_with_the_standard(device, dtype):
    elements = {"allow_subnormal": False} if "float" in dtype else None
    edges = EDGES if "float" in dtype else [0, 1, 2, -1, -7, 127, -128]
    grid = np.array(list(itertools.product(edges, repeat=2))).T.astype(dtype)

    @seeded(4)
    @given(strategies.arrays(dtype, (2, 32), elements=elements, fill=st.nothing()))
    @example(grid)
    def check(pair):
        check_all(device, ARITIES, *np.asarray(pair), assert_close)

    check()


def test_complex_functions_agree_with_the_standard():
    """The tests of the maths library take these formulas through every other device."""

    def compare(name, found, expected):
        assert_allclose(found, expected, 3e-5, 1e-6, err_msg=name)

    parts = st.integers(-64, 64).map(lambda n: (n + 0.5) / 16)

    @seeded(3)
    @given(strategies.arrays("complex64", (2, 32), elements=st.builds(complex, parts, parts)))
    def check(pair):
        check_all("cpu", ARITIES, *np.asarray(pair), compare)

    check()


def test_complex_functions_have_c99s_values_at_infinities_and_nans(device):
    def compare(name, found, expected):
        for part in ("real", "imag"):
            ours, theirs = getattr(found, part), getattr(expected, part)
            is_free = np.isnan(expected) | np.isinf(z.imag) | np.isnan(z)  # Signs are, there.
            ours, theirs = (np.where(is_free, abs(x), x) for x in (ours, theirs))
            assert_allclose(ours, theirs, 1e-5, 1e-7, err_msg=name)

    z = np.complex64([complex(*pair) for pair in itertools.product(EDGES, repeat=2)])
    names = ["abs", "acos", "acosh", "asinh", "atanh", "cosh", "exp", "log", "sinh", "sqrt", "tanh"]
    check_all(device, names, z, z, compare)


def test_promotion_is_the_standards_where_it_says_and_else_numpys():
    """An empty array has a type, and needs no kernel."""
    names = ["add", "divide", "floor_divide", "pow", "less", "bitwise_or", "maximum"]
    arrays = [np.empty(0, dtype) for dtype in (*STANDARD, "float16")]
    for x, y in itertools.product(arrays, [*arrays, True, 2, 1.5, 1j]):
        ours = [wz.asarray(v, device="cpu") if np.ndim(v) else v for v in (x, y)]
        assert wz.result_type(*ours) == np.result_type(x, y)
        if np.ndim(y):
            assert wz.can_cast(ours[0], ours[1].dtype) == np.can_cast(x.dtype, y.dtype)
        for name in names[:2] if np.result_type(x, y).kind == "c" else names:
            try:
                expected = getattr(np, name)(x, y).dtype
            except TypeError:
                with pytest.raises(TypeError, match="cannot take"):
                    getattr(wz, name)(*ours)
            else:
                assert getattr(wz, name)(*ours).dtype == expected, (name, x.dtype, y)


def test_a_float64_that_nobody_asked_for_is_float32_on_metal(device):
    x, made = on(device, np.int32([1, 2])), "float32" if is_metal(device) else "float64"
    assert_same(x / 3, (np.int32([1, 2]) / 3).astype(made))
    assert (x[:0] * 2**0.5).dtype.name == wz.result_type(x, 0.5).name == made


OPERATORS = ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]


def test_operators_work_reflected_and_in_place():
    data = np.int16([1, 2, 5])
    for name in OPERATORS:
        operate, in_place = (getattr(operator, f"__{prefix}{name}__") for prefix in ("", "i"))
        x = on("cpu", data)
        assert_same(operate(3, x), operate(3, data))
        assert in_place(x, x[::-1]) is x
        assert_same(x, operate(data, data[::-1]))
    x = on("cpu", data)
    assert_same(
        [-x, +x, ~x, abs(x), x < 2, x >= 2], [-data, data, ~data, data, data < 2, data >= 2]
    )
    assert_same(divmod(x, [2, 2, 0]), divmod(data, [2, 2, 0]))
    assert (5 in x, 4 in x, x == "5") == (True, False, False)


def test_pythons_ints_must_fit_but_compare_exactly():
    small, large = on("cpu", np.int8([1, -1])), on("cpu", np.uint64([2**63 + 1, 1]))
    assert (small + 100).tolist() == [101, 99]
    with pytest.raises(OverflowError, match="1000 out of bounds for int8"):
        small + 1000
    assert (small < 1000).tolist() == (small > -(10**30)).tolist() == [True, True]
    assert (large == 2**63 + 1).tolist() == [True, False]
    assert (large - 2**63).tolist() == [1, 2**63 + 1]
    assert wz.clip(small, -1000, 0).tolist() == [0, -1]
    with pytest.raises(ValueError, match="negative integer powers"):
        small**-1


def test_clip_round_and_where_are_numpys(device):
    data = np.float32([-1.25, 0.5, np.nan, 2.5, 7.125])
    every = lambda xp, x: (  # noqa: E731
        *(xp.clip(x, 0, 3), xp.clip(x, max=x[::-1]), xp.round(x), xp.round(x, 1)),
        *(xp.where(x > 1, x, 0), x**2, xp.isclose(x, 2.5)),
    )
    assert_same(wz.fuse(every)(wz, on(device, data)), every(np, data))


def test_out_may_overlap_broadcast_and_narrow(device):
    x, data = on(device, np.arange(12, dtype="i").reshape(3, 4)), np.arange(12, dtype="i")
    for xp, array in ((wz, x), (np, data.reshape(3, 4))):
        assert xp.add(array, array[0], out=array) is array
        xp.add(array[:, :-1], array[:, 1:], out=array[:, 1:])
        xp.add(array[0, 1], array[1], out=array)
    assert_same(x.reshape(-1), data)
    with pytest.raises(TypeError, match="same_kind"):
        x += 0.5
    with pytest.raises(ValueError, match=r"shape \(3, 4\) cannot be stored in shape \(4,\)"):
        x[0] += x
    with pytest.raises(ValueError, match="read-only"):
        wz.negative(x, out=wz.broadcast_to(x, x.shape))
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(3, 4\) \(3,\)"):
        x * x[:, 0]


def test_arrays_on_two_devices_do_not_mix():
    with pytest.raises(ValueError, match="two devices, cpu and emulator"):
        wz.ones(1, "f", device="cpu") + wz.ones(1, "f", device="emulator")


@pytest.mark.parametrize(("shape", "axes"), [((130, 141), (1, 0)), ((40, 3, 150), (2, 1, 0))])
def test_an_operand_may_lie_across_the_result(device, shape, axes):
    data = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    turned, expected = on(device, data).transpose(axes), data.transpose(axes)
    assert_same(turned - on(device, expected[0]), expected - expected[0])


def test_views_of_many_axes_are_swept_in_order(device):
    data = np.arange(720, dtype=np.int32).reshape(2, 3, 4, 5, 6)
    key = np.s_[::-1, :2, 1:, ::2, ::-2]
    assert_same(on(device, data)[key] * 2, data[key] * 2)


def test_the_parts_of_complex_numbers_are_views(device):
    z = on(device, np.complex64([1 + 2j, 3 - 4j]))
    z.imag = wz.real(z)
    assert (z.tolist(), z.real.imag.tolist()) == ([1 + 1j, 3 + 3j], [0, 0])
    with pytest.raises(TypeError, match="drop the imaginary part"):
        z.astype(wz.float32)


def test_the_same_names_work_on_numbers_numpy_and_in_kernels():
    def function(x):
        limit = wz.finfo(x.dtype).eps if wz.isdtype(x.dtype, "real floating") else 0
        return wz.subtract(wz.astype(wz.greater(x, limit), wz.float32), wz.negative(x))

    data = np.float32([0, 2])
    assert (function(np.float32(2)), wz.add(1, 2)) == (3, 3)
    assert_array_equal(function(data), np.float32([0, 3]), strict=True)
    assert_same([function(on("cpu", data)), wz.map(function, data)], [np.float32([0, 3])] * 2)


def test_the_namespace_is_whole_and_describes_itself(device):
    later = {"isin", "set_array_api_strict_flags", "get_array_api_strict_flags"}
    later |= {"reset_array_api_strict_flags", "ArrayAPIStrictFlags"}
    assert [name for name in strict.__all__ if name not in later and not hasattr(wz, name)] == []
    assert [name for name in wz.__all__ if not hasattr(wz, name)] == []
    assert wz.zeros(1, device=device).__array_namespace__(api_version="2024.12") is wz
    info = wz.__array_namespace_info__()
    assert "float64" in info.dtypes(device=device)
    assert info.default_dtypes(device=device)["real floating"] is wz.ones(0, device=device).dtype
    assert list(info.dtypes(device=device, kind="bool")) == ["bool"]


def test_limits_and_kinds_are_the_standards():
    kinds = ["bool", "signed integer", "integral", "real floating", "complex floating", "numeric"]
    for name in STANDARD:
        ours, theirs = dtypes.BY_NAME[name], getattr(strict, name)
        assert [wz.isdtype(ours, k) for k in kinds] == [strict.isdtype(theirs, k) for k in kinds]
        if name != "bool":
            ask = "iinfo" if ours.is_integer else "finfo"
            found, expected = getattr(wz, ask)(ours), getattr(strict, ask)(theirs)
            assert found[:-1] == tuple(getattr(expected, field) for field in found._fields[:-1])
    assert wz.finfo(wz.bfloat16).eps == 2**-7


def test_complex_elements_are_read_and_written_only_by_the_threads_that_are_on(device):
    @wz.kernel
    def conjugate_some(z, out):
        i = wz.index()
        if i % 3:
            out[i] = z[i].conjugate()

    data = (np.arange(75) * (1 + 2j)).astype(np.complex64)
    out = wz.zeros(80, wz.complex64, device=device)
    conjugate_some(on(device, data), out, grid=75)
    assert_same(out, np.pad(np.where(np.arange(75) % 3, data.conj(), 0), (0, 5)))
