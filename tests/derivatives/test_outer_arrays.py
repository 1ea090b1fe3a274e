"""Derivatives of functions whose outer arrays change, overlap or are chosen at run time."""

import numpy as np
import pytest
from harness.calculus import assert_close, assert_kernel_derivatives, floats, normal

import wootz as wz

F32 = np.float32


@wz.kernel(group_size=4)
def walk(rows, x, n):
    i = wz.index()

    def f(v):
        for k in range(n):
            v, rows[i, k] = v * rows[i, k], rows[i, k] + 1
        return wz.group.sum(v)

    x[i] *= wz.grad(f)(x[i])


def test_a_loop_of_any_length_may_overwrite_what_it_walks(device):
    for n in (3, 70):
        before, start = 1 + normal(n, 8, 70) / 50, normal(0, 8)
        rows, x = (wz.asarray(a.copy(), device=device) for a in (before, start))
        walk(rows, x, n, groups=2)
        assert_close(x.numpy(), start * 4 * before[:, :n].prod(axis=1))
        assert_close(rows.numpy(), before + (np.arange(70) < n))


def test_a_fault_in_such_a_loop_is_raised_with_what_was_written_before_it(device):
    rows = np.ones((4, 70), F32)
    with pytest.raises(IndexError):
        walk(rows, normal(0, 4), 71, groups=1, device=device)
    assert (rows == 2).all()


def test_a_kernel_with_such_a_loop_has_derivatives_of_its_own(device):
    def model(rows, x, n):
        x *= 4 * rows.prod(axis=1)
        rows += 1

    arrays = 1 + normal(0, 4, 70) / 50, normal(1, 4)
    assert_kernel_derivatives(device, walk, model, *arrays, extra=(70,), groups=1)


def test_such_a_loop_may_walk_in_tiles(device):
    @wz.kernel
    def tiled(rows, out):
        def f(t):
            for k in range(len(rows)):
                row = wz.tile.load(rows[k], 0, 4)
                wz.tile.store(rows[k], 0, row + 1)
                t *= row
            return wz.sum(t)

        wz.tile.store(out, 0, wz.grad(f)(wz.tile.load(out, 0, 4)))

    before = 1 + normal(0, 70, 4) / 50
    rows, out = before.copy(), normal(1, 4)
    tiled(rows, out, groups=1, device=device)
    assert_close([out, *rows], [before.prod(axis=0), *(before + 1)])


def test_scratch_may_also_be_another_argument(device):
    @wz.kernel
    def staged(scratch, data, out):
        def f(v):
            scratch[0] = v * v
            return v * data[1]

        for k in range(len(out)):
            out[k] = wz.grad(f)(k + 2.0)

    both, out = floats(7, 7), floats(0, 0)
    for data, expected in ((floats(5, 5), [5, 5]), (both[::-1], [12, 27])):
        staged(both, data, out, grid=1, device=device)
        assert out.tolist() == expected
    with pytest.raises(wz.CompileError, match="as another type") as caught:
        staged(both, both.view(np.float16), out, grid=1, device=device)
    assert "scratch[0]" in caught.value.span.text


@pytest.mark.parametrize("is_local", [False, True])
def test_scratch_may_be_chosen_at_run_time(device, is_local):
    @wz.kernel
    def swapping(rows, others, out):
        i = wz.index()
        first, second = rows[i], others[i]
        if is_local:
            first, second = wz.local_array(1, F32), wz.local_array(1, F32)
        first[0], a, b = 5, first, second
        for _ in range(i):
            a, b = b, a
        chosen = b if i == 2 else a

        def f(v):
            chosen[0] = v * v
            return v * first[0]

        out[i] = wz.grad(f)(2.0)

    out = np.zeros(5, F32)
    swapping(np.zeros((5, 1), F32), np.zeros((5, 1), F32), out, grid=5, device=device)
    assert out.tolist() == [12, 5, 5, 5, 12]


def test_a_pullback_across_threads_sees_arrays_as_they_were(device, capsys):
    @wz.kernel(group_size=8)
    def normalise(x, w, n):
        i, a, b = wz.index(), wz.local_array(1, F32), wz.local_array(1, F32)
        a[0], b[0] = 1, 1
        chosen = a if i % 2 else b

        def f(v):
            for _ in range(n):
                v *= w[i] * chosen[0]
            if i == 0:
                print("once")
            return v * wz.group.sum(v)

        y, pull = wz.vjp(f, x[i])
        wz.group.barrier()
        w[7 - i], a[0], b[0] = y, 0, 0
        (x[i],) = pull(y)

    x, w = normal(0, 8), normal(1, 8)
    scale = w * w
    v = x * scale
    y = v * v.sum()
    normalise(x, w, 2, groups=1, device=device)
    assert_close([w[::-1], x], [y, scale * (y * v.sum() + y @ v)])
    assert capsys.readouterr().out == "once\n"


def test_a_custom_rule_may_read_an_array_that_was_chosen(device):
    @wz.kernel
    def scaled(a, b, out):
        def f(v):
            chosen = a if v > 0 else b
            rule = wz.custom_jvp(lambda y: y, lambda ys, ds: (ys[0], ds[0] * chosen[0]))
            return rule(v)

        i = wz.index()
        out[i, 0], out[i, 1] = wz.vjp(f, i - 0.5)[1](1.0)[0], wz.jvp(f, (i - 0.5,), (1.0,))[1]

    out = np.zeros((2, 2), F32)
    scaled(floats(3), floats(5), out, grid=2, device=device)
    assert out.tolist() == [[5, 5], [3, 3]]


def pulls_twice(a):
    _, pull = wz.vjp(lambda v: wz.simd.sum(v * a[0]), a[1])
    (a[0],) = pull(1.0)
    (a[1],) = pull(2.0)
    (a[2],) = pull(3.0)


def pulls_in_a_loop(a):
    _, pull = wz.vjp(lambda v: wz.simd.sum(v * a[0]), a[1])
    for k in range(len(a)):
        (a[k],) = pull(1.0)


def prints_after_a_walk(a):
    def f(v):
        for k in range(len(a)):
            v, a[k] = v * a[k], 1
        return wz.simd.sum(v)

    print(wz.grad(f)(a[2]))


def chooses_what_a_branch_made(a):
    chosen = wz.local_array(1, F32)
    if a[0] > 0:
        chosen = wz.local_array(1, F32)

    def f(v):
        chosen[0] = v
        return chosen[0] * v

    a[0] = wz.grad(f)(a[1])


def adds_and_reads_in_a_loop(a):
    def f(v):
        wz.atomic.add(a, 0, v)
        return a[0] * v

    for k in range(1, len(a)):
        a[k] = wz.grad(f)(a[k])


@pytest.mark.parametrize(
    ("function", "cause", "line"),
    [
        (pulls_twice, "can be called only once", "pull(3.0)"),
        (pulls_in_a_loop, "cannot be called in a branch or loop", "pull(1.0)"),
        (prints_after_a_walk, "cannot print", "v * a[k]"),
        (chooses_what_a_branch_made, "chosen at run time", "chosen[0] = v"),
        (adds_and_reads_in_a_loop, "again and again", "atomic.add"),
    ],
)
def test_what_is_left_is_refused_with_its_line(function, cause, line):
    with pytest.raises(wz.CompileError, match=cause) as caught:
        wz.kernel(function)(np.ones(8, F32), grid=1, group_size=1)
    assert line in caught.value.span.text
