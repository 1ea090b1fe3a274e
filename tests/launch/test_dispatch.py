"""A launch like an earlier one takes the native way, and nobody can tell but by the time."""

import dataclasses
import gc
import itertools
import pickle
import random
import sys
from typing import NamedTuple

import numpy as np
import pytest
from harness.launches import Foreign

import wootz as wz


class Pair(NamedTuple):
    a: object
    b: object


@dataclasses.dataclass
class Box:
    item: object


def touch(x, value=None, *, mode: wz.Const = "a"):
    x[0] = 1


def zeros(n=4):
    return np.zeros(n, np.float32)


LAUNCHES = {
    "numpy": lambda k, n: k(zeros(n), grid=n),
    "wootz": lambda k, n: k(wz.zeros(n, device="cpu"), grid=(n,)),
    "strided": lambda k, n: k(zeros(9 * n)[::-n], grid=np.int32(n)),
    "unpickled": lambda k, n: k(pickle.loads(pickle.dumps(zeros(n))), grid=()),
    "numbers": lambda k, n: k(zeros(), (n, n / 2, n > 3, n * 1j, np.int8(n)), grid=1),
    "compounds": lambda k, n: k(zeros(), Box(Pair(zeros(n), n)), grid=1),
    "vectors": lambda k, n: k(zeros(), (wz.vec(n / 2, 1.0), wz.mat(zeros(), zeros())), grid=1),
    "statics": lambda k, n: k(zeros(), (abs, wz.int8, None), mode=(1000 + n - n, n * 0.0), grid=1),
    "keywords": lambda k, n: k(**{"".join("grid"): n, "x": zeros(), "device": "cpu"}),
    "groups": lambda k, n: k(zeros(), grid=None, groups=(n, 2), group_size=(2, 4)),
}


@pytest.mark.parametrize("kind", LAUNCHES)
def test_only_the_first_launch_goes_the_general_way(kind, work):
    kernel = wz.kernel(touch)
    for n in range(2, 7):
        LAUNCHES[kind](kernel, n)
    assert work["general"] == 1


def test_launches_of_several_kinds_all_stay_native(work):
    kernel = wz.kernel(touch)
    for n, launch in itertools.product([2, 3], LAUNCHES.values()):
        launch(kernel, n)
    assert work["general"] <= len(LAUNCHES)


def gather(x, out, shift, scale=1):
    i = wz.index()
    out[i] = (x[i + shift] if x.ndim == 1 else x[i + shift, -1]) * scale + shift * 4 // 3


def sources():
    base = np.arange(1, 41, dtype=np.float32)
    frozen, unaligned = base.copy(), np.zeros(161, np.uint8)[1:].view(np.float32)
    frozen.flags.writeable, unaligned[:] = False, base
    views = [base, base[:5], base[:1], base[:0], base[::-3], base[1:], base.reshape(8, 5)]
    views += [frozen, unaligned, base.view(np.int32), np.broadcast_to(base[:1], 2**31)]
    return [*views, Foreign(base), *(wz.asarray(view, device="cpu") for view in views[:8])]


def outcome(launch, source, target, shift, scale, grid, order):
    """All that a launch leaves behind."""
    arrays = sources()
    keywords = [("x", arrays[source]), ("out", arrays[target]), ("shift", shift), ("grid", grid)]
    keywords += [("scale", scale)] if scale is not None else []
    stage = "launch"
    try:
        launch(**dict(keywords[::order]))
        stage = "wait"
        wz.synchronize()
    except (IndexError, ValueError, TypeError, OverflowError) as error:
        return stage, type(error)
    return np.from_dlpack(arrays[target]).tobytes()


def test_the_native_way_agrees_with_the_general_way_after_any_change(work):
    choices = [
        range(len(sources())),
        [0, 0, 0, 1, 3, 4, 7, 8, 12, 12, 15, 19],
        [0, 0, 1, -1, 39, True, 2**30 - 1, 2**30, -(2**30), 2**31 - 1, 2**63],
        [None, None, 3, 0.5],
        [1, 1, 1, 0, -1],
        [1, -1],
    ]
    kernel, rng = wz.kernel(gather), random.Random(0)
    call, natively = [0, 0, 0, None, 1, 1], 0
    for _ in range(1000):
        changed = call.copy()
        axis = rng.randrange(len(call))
        changed[axis] = rng.choice(choices[axis])
        before = work["general"]
        found = outcome(kernel, *changed)
        natively += work["general"] == before
        assert found == outcome(kernel._launcher.launch, *changed), changed
        if isinstance(found, bytes) and rng.random() < 0.05:
            call = changed
    assert natively > 300


def test_integers_cross_every_class_of_size():
    @wz.kernel
    def square(out, n):
        out[0] = n * 3 + 1

    out = np.zeros(1, np.int64)
    for n in [5, 2**30 - 1, 2**30, 2**31, -(2**30) + 1, -(2**30), 2**60, -7, True] * 2:
        square(out, n, grid=1)
        assert out[0] == n * 3 + 1


@pytest.mark.filterwarnings("ignore:Setting the dtype")
def test_a_flag_or_type_changed_in_place_is_seen():
    kernel, x = wz.kernel(touch), zeros()
    kernel(x, grid=1)
    x.dtype = np.int32
    kernel(x, grid=1)
    assert x[0] == 1
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        kernel(x, grid=1)


def test_a_group_size_that_can_change_in_place_is_read_each_time():
    @wz.kernel
    def size(out):
        out[0] = wz.group.size()

    out = zeros()
    for given in ([2], np.array(2)):
        for n in (2, 4):
            given[0 if isinstance(given, list) else ()] = n
            size(out, groups=1, group_size=given)
            assert out[0] == n


def test_a_new_value_in_a_cell_and_new_code_in_a_function_are_seen(work):
    amount, out = 1.5, zeros()

    def helper():
        return amount

    @wz.kernel
    def run(out):
        out[0] = 2 * helper()

    def twice():
        run(out, grid=1)
        before = work["general"]
        run(out, grid=1)
        assert work["general"] == before
        return out[0]

    assert twice() == 3
    amount = float("1.5")
    assert (twice(), work["translations"]) == (3, 1)
    amount = 2.5
    assert twice() == 5
    helper.__code__ = (lambda: -amount).__code__
    assert twice() == -5


def test_an_interrupt_in_a_guard_is_not_swallowed():
    class Settings:
        interrupts = 0

        @property
        def value(self):
            if self.interrupts:
                self.interrupts -= 1
                raise KeyboardInterrupt
            return 1

    settings = Settings()

    @wz.kernel
    def run(out):
        out[0] = settings.value

    run(zeros(), grid=1)
    settings.interrupts = 1
    with pytest.raises(KeyboardInterrupt):
        run(zeros(), grid=1)


def test_no_way_through_the_dispatcher_keeps_or_loses_a_reference():
    table = [1]

    @wz.kernel
    def run(box, position):
        box.item[position] = table[0]

    x = zeros()
    box, other = Box(x), Box(x.view(np.int32))

    def launch_each_way():
        run(box, 0, grid=1)
        run(other, 0, grid=1)
        run(box, 0, grid=0)
        for position, error in ((9, IndexError), ([], TypeError)):
            try:
                run(box, position, grid=1)
            except error:
                continue
            raise AssertionError

    def counts():
        gc.collect()
        return [sys.getrefcount(thing) for thing in (x, box, other, table, x.dtype, Box)]

    launch_each_way()
    before, nones = counts(), sys.getrefcount(None)
    for _ in range(1000):
        launch_each_way()
    assert counts() == before
    assert abs(sys.getrefcount(None) - nones) < 500
