"""Every operation has a derivative that is right, or is refused with its line."""

import math

import numpy as np
import pytest
from harness import apply
from harness.calculus import assert_close, differences, floats, normal

import wootz as wz
from wootz.ir import derivatives, mma, ops, tiles
from wootz.ir.core import OpKind
from wootz.passes.derivatives import collectives, rules, tile_algebra

WITHOUT_FLOATS = """
    and or xor not shl shr popcount clz ctz eq ne lt le wrap within fit assume check report table
    index group_index thread_index simd_ballot worker workers specialise_on address tile_arange
    add_fits sub_fits mul_fits shl_fits
"""
STRUCTURAL = "if loop for load store allocate atomic barrier simd_barrier batch heap lend library"
REFUSED = "bitcast fence"
DECIDED_EARLIER = "may_overlap"
MADE_BY_LATER_PASSES = """
    alias launched_group warp_barrier warp_shuffle warp_ballot splat lane_numbers extract insert
    permute reduce_lanes mask_bits load_lanes store_lanes gather scatter has_faulted parallel
    release_gil volatile_load safepoint likely service atomic_lanes acquire collect release
    add_lanes copy prefetch scratch shuffle no_unroll opaque call coherent mul_high
    launched_thread
"""


def test_every_operation_is_accounted_for():
    across = (*collectives.COLLECTIVES, *tile_algebra.TILE_ALGEBRA, *tiles.ACCESSES)
    ruled = {kind.name for kind in (*rules.LOCAL, *rules.STEPS, *across)}
    listed = (
        f"{WITHOUT_FLOATS} {STRUCTURAL} {REFUSED} {DECIDED_EARLIER} {MADE_BY_LATER_PASSES}".split()
    )
    listed += [kind.name for kind in vars(mma).values() if isinstance(kind, OpKind)]
    listed += [kind.name for kind in vars(derivatives).values() if isinstance(kind, OpKind)]
    assert set(ops.KINDS) - ruled - set(listed) == set()


UNARY = (
    *(np.exp, np.exp2, np.expm1, np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arctanh, np.cbrt, np.log1p, np.abs, np.negative),
    *(np.floor, np.ceil, np.trunc, np.rint, math.erf, math.erfc, math.gamma, math.lgamma),
)
POSITIVE = (np.log, np.log2, np.log10, np.sqrt, wz.rsqrt, np.arccosh, math.gamma, math.lgamma)
BINARY = (
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.fmod),
    *(np.minimum, np.maximum, np.copysign, np.arctan2, np.hypot, np.logaddexp, math.remainder),
    lambda a, b: abs(a) ** b,
    lambda a, b: np.nextafter(a, b) + wz.fma(a, b, a),
    lambda a, b: wz.prod(wz.vec(a, b, a)) + wz.max(wz.vec(a, b)) + 2 * wz.min(wz.vec(a, b, 0)),
)


@pytest.mark.parametrize(("functions", "xs"), [(UNARY, [-0.7, 0.3]), (POSITIVE, [1.25, 7.5])])
def test_first_and_second_derivatives_of_one_number(device, functions, xs):
    def orders(x):
        return (*[wz.grad(f)(x) for f in functions], *[wz.hessian(f)(x) for f in functions])

    found = apply(device, orders, floats(*xs), dtype=(np.float32,) * 2 * len(functions))
    for f, first, second in zip(functions, found, found[len(functions) :], strict=False):
        slope = lambda x, f=f: differences(f, [x], 1e-5)[0]  # noqa: E731
        assert_close(first, [slope(x) for x in xs])
        assert_close(second, [differences(slope, [x], 1e-4)[0] for x in xs], 1e-3)


def test_derivatives_of_two_numbers(device):
    def gradients(a, b):
        return tuple([wz.grad(f, (0, 1))(a, b)[k] for f in BINARY for k in (0, 1)])

    points = [(2.3, 0.9), (-1.7, 0.6), (0.4, -1.5)]
    found = apply(device, gradients, *floats(*points).T, dtype=(np.float32,) * 2 * len(BINARY))
    assert_close(
        np.transpose(found), [np.ravel([differences(f, p) for f in BINARY]) for p in points]
    )


COMPLEX = (
    *(np.sqrt, np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos),
    *(np.tan, np.sinh, np.cosh, np.tanh, np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arctanh),
    lambda z: np.arccosh(z + 1) + 1 / z + z**2.5 + 2**z + z ** (2 * z + 1),
)


@pytest.mark.parametrize("first", range(0, len(COMPLEX), 5))
def test_complex_functions_have_their_slopes_on_the_axes_too(first):
    functions = COMPLEX[first : first + 5]

    def parts(x, y):
        return wz.vec(*[p for f in functions for w in [f(x + 1j * y)] for p in (w.real, w.imag)])

    jacobian = wz.jacobian(lambda v: parts(*v))
    for point in ((0.5, 0.0), (0.0, 0.5), (0.3, -0.4)):
        assert_close(jacobian(wz.vec(*point)), differences(parts, point), 1e-7)


def test_functions_with_special_cases_keep_their_slopes_or_raise():
    assert_close(wz.hessian(lambda x: np.logaddexp2(x, 1.0))(1.0), math.log(2) / 4)
    assert wz.grad(lambda x: math.ldexp(x, 3))(0.7) == 8
    m, slope = normal(0, 5, 5).astype(float), wz.grad(wz.linalg.det)
    assert_close(slope(wz.mat(*m)), np.linalg.det(m) * np.linalg.inv(m).T)
    m[:, 0] = 0
    with pytest.raises(ValueError, match="singular"):
        slope(wz.mat(*m))


def test_corners_take_the_values_that_the_manual_gives(device):
    def corners(zero):
        return (
            wz.grad(abs)(zero),
            wz.grad(lambda x: wz.maximum(x, 0))(zero),
            wz.grad(lambda x: x**2.5 + x ** (zero + 1) + x**zero)(zero),
            wz.grad(lambda y: zero**y)(zero + 2),
            wz.grad(wz.linalg.norm)(wz.vec(zero, zero)).x,
            wz.grad(wz.sqrt)(zero),
        )

    found = apply(device, corners, floats(0), dtype=(np.float32,) * 6)
    assert np.ravel(found).tolist() == [0, 0.5, 1, 0, 0, math.inf]


def doubled_by_its_bits(x, out):
    out[0] = wz.bitcast(wz.bitcast(x[0], wz.int32) + (1 << 23), wz.float32)


def largest(x, out):
    wz.atomic.max(out, 0, x[0])


def running_total(x, out):
    out[1] = wz.atomic.add(out, 0, x[0])


def handed_over(x, out):
    out[0] = x[0]
    wz.atomic.fence()
    out[1] = out[0]


def captures(x, out):
    y = x[0]
    f = wz.custom_jvp(lambda v: v * y, lambda p, t: (p[0], t[0]))
    out[0] = f(y)


@pytest.mark.parametrize("mode", ["vjp", "jvp"])
@pytest.mark.parametrize(
    ("function", "cause", "line"),
    [
        (doubled_by_its_bits, "rebuilt from its bits", "wz.bitcast"),
        (largest, "an atomic `max`", "atomic.max"),
        (running_total, "old value", "atomic.add"),
        (handed_over, "behind a fence", "atomic.fence"),
        (captures, "value that it captures", "f(y)"),
    ],
)
def test_what_has_no_derivative_is_refused_with_its_line(function, cause, line, mode):
    duals = [wz.Dual(floats(1, 1), floats(1, 1)) for _ in range(2)]
    mode = "vjp" if function is handed_over else mode
    with pytest.raises(wz.CompileError, match=cause) as caught:
        getattr(wz.kernel(function), mode)(*duals, groups=1, group_size=1)
    assert line in caught.value.span.text


def test_tangents_pass_a_fence_and_frexp_scales_them(device):
    dout = floats(0, 0)
    duals = wz.Dual(floats(1), floats(5)), wz.Dual(floats(0, 0), dout)
    wz.kernel(handed_over).jvp(*duals, grid=1, device=device)
    assert dout.tolist() == [5, 5]
    assert apply(device, wz.grad(lambda x: math.frexp(x)[0]), floats(12, 0.2)).tolist() == [
        1 / 16,
        4,
    ]


def test_such_operations_are_free_on_constants():
    @wz.kernel
    def bystanders(x, out, peak):
        wz.atomic.max(peak, 0, x[0])
        out[0] = x[0] * wz.bitcast(wz.bitcast(wz.stop_gradient(x[0]), wz.int32), wz.float32)

    dx = floats(0)
    bystanders.vjp(wz.Dual(floats(3), dx), wz.Dual(floats(0), floats(1)), floats(0), grid=1)
    assert dx[0] == 3


clipped = wz.custom_vjp(lambda x: x, lambda x: (x, None), lambda _, g: (wz.clip(g, -1, 1),))
squared_tangent = wz.custom_jvp(lambda x: x, lambda p, t: (p[0], t[0] * t[0]))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda a: wz.grad(wz.sin)(len(a)), "must be made of real floats, but it holds an int"),
        (lambda a: wz.grad(wz.sum)(a), "holds a 1-d float32 array"),
        (lambda a: wz.grad(abs)(a[0] * 1j), "real floats"),
        (lambda a: wz.grad(lambda x: x * 1j)(a[0]), "the result to differentiate"),
        (lambda a: wz.grad(lambda x: None)(a[0]), "holds None"),
        (lambda a: wz.grad(lambda x: (x, x))(a[0]), "gradient is that of one number"),
        (lambda a: wz.grad(wz.sin, 1)(a[0]), "`argnums` is 1, but 1 arguments"),
        (lambda a: wz.grad(wz.sin, (0, -1))(a[0]), "names an argument twice"),
        (lambda a: wz.grad(wz.sin, has_aux=True)(a[0]), "must return a pair"),
        (lambda a: wz.jvp(wz.sin, (a[0],), (1.0, 2.0)), "cannot be the derivative of"),
        (lambda a: wz.vjp(wz.sin, a[0])[1](wz.vec(1, 2)), "cannot be the derivative of"),
        (lambda a: wz.custom_jvp(lambda x: wz.atomic.add(a, 0, x), max)(a[1]), "their own arrays"),
        (lambda a: wz.jvp(clipped, (a[0],), (1.0,)), "not linear"),
        (lambda a: wz.vjp(squared_tangent, a[0])[1](1.0), "not linear"),
        (lambda a: wz.custom_vjp(wz.sin)(a[0]), "has no rule yet"),
    ],
)
def test_a_wrong_request_is_refused(function, cause):
    with pytest.raises(wz.CompileError, match=cause) as caught:
        wz.kernel(function)(np.ones(8, np.float32), grid=1, group_size=1)
    assert caught.value.span.file == __file__


@wz.kernel
def copy(x, out):
    out[wz.index()] = x[wz.index()]


def wrong_duals():
    x, y, dx, dy = np.ones((4, 2), np.float32)
    frozen = floats(0, 0)
    frozen.flags.writeable = False
    return [
        ((x, y), TypeError, "at least one argument that is a `wz.Dual`"),
        ((wz.Dual(x, 1.0), y), TypeError, "shadow of `x` must be an array"),
        ((wz.Dual(x, dx[:1]), y), ValueError, r"`x` has the shape \(2,\), but its shadow"),
        ((wz.Dual(x, dx.astype(float)), y), TypeError, "its shadow of float64"),
        ((wz.Dual(x.astype(int), dx), y), TypeError, "only floats have derivatives"),
        ((wz.Dual(x, y), wz.Dual(y, dy)), ValueError, "shares memory with the array `out`"),
        ((wz.Dual(x, dx), wz.Dual(y, dx)), ValueError, "share memory just as they do"),
        ((wz.Dual(x, dx), wz.Dual(x, dy)), ValueError, "share memory just as they do"),
        ((wz.Dual(x, frozen), wz.Dual(y, dy)), ValueError, "`x.shadow` is read-only"),
        ((wz.Dual(x, dx), wz.Dual(frozen, dy)), ValueError, "`out` is read-only"),
        ((wz.Dual(x, dx), x.view(np.int32)), ValueError, "one memory as two types"),
    ]


@pytest.mark.parametrize(("arguments", "error", "message"), wrong_duals())
def test_a_wrong_dual_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        copy.vjp(*arguments, grid=2)
