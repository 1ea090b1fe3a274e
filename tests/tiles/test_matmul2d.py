"""Products through Metal 4's `matmul2d`, which must be right whatever its lane layout is."""

import itertools
import re

import numpy as np
import pytest
from harness.air import read_with_llvm14
from harness.tiles import WITH_MATMUL2D, assert_same, bfloat16, whole_numbers
from programs.tiles import differential, generator
from tiles.test_products import assert_multiplies, attention, matmul

import wootz as wz
from wootz.air import metallib
from wootz.air.checker import check
from wootz.codegen import matmul2d
from wootz.emulator.api import SYSTEMS
from wootz.emulator.executor.tensors import m5_layout
from wootz.runtime.metal import open_emulator

CALL = {"msl": "op.run(", "air": "matmul2d_op_run_cooperative"}


@pytest.fixture(params=WITH_MATMUL2D)
def mac(request):
    return wz.device("emulator", **WITH_MATMUL2D[request.param][1])


def code(device, dtype=np.float16, form=None):
    a, c = np.zeros((32, 32), dtype), np.zeros((32, 32), np.float32)
    form = form or device.compiler
    return matmul.inspect(a, a, c, (32, 32, 32), groups=(1, 1), device=device, target=form)


def uses_matmul2d(device, dtype=np.float16):
    return CALL[device.compiler] in code(device, dtype)


def assert_right(device):
    assert_multiplies(device, np.float16, (32, 64, 32), "NN", (37, 72, 70))


def test_short_floats_use_it_and_float32_keeps_its_precision(mac):
    assert uses_matmul2d(mac) and not uses_matmul2d(mac, np.float32)
    if mac.compiler == "air":
        assert_multiplies(mac, bfloat16, (13, 21, 11), "TT", (18, 24, 26))
    else:
        assert_right(mac)


def test_products_chain_around_a_softmax(mac):
    given = np.random.default_rng(0).standard_normal((3, 1, 70, 32)).astype(np.float16)
    (q, k, v), out = given.astype(np.float64), np.zeros(given.shape[1:], np.float32)
    attention(*given, out, (32, 32, 32), True, groups=(1, 3), device=mac)
    weights = np.exp(q @ k.mT / np.sqrt(32)) * np.tri(70)
    assert_same(out, weights / weights.sum(-1, keepdims=True) @ v, 2e-3)


def random_products():
    """The programs that have a loop of 16-bit products, with their seeds."""
    factor = r"wz.tile.load\([ab]\[.\], \([^)]*\), \(1\d, 1\d\)\)(.T)?"
    for seed in itertools.count():
        program = generator.program(seed, longest=17, statements=1)
        if (
            re.search(rf"range\(n\):\n.* {factor} @ {factor}\n", program.source)
            and not program.group_size
        ):
            yield seed, program


@pytest.mark.parametrize(("nth", "name"), list(enumerate(WITH_MATMUL2D)))
def test_a_random_kernel_does_what_numpy_does(nth, name):
    device = wz.device("emulator", **WITH_MATMUL2D[name][1])
    seed, program = next(itertools.islice(random_products(), nth, None))

    def launch(kernel, *arguments, **options):
        shown = kernel.inspect(*arguments, **options, device=device, target=device.compiler)
        assert CALL[device.compiler] in shown
        kernel(*arguments, **options, device=device)

    assert differential.difference(program, seed, launch) is None, program.source


def test_a_gpu_that_gains_nothing_does_not_use_it():
    assert not uses_matmul2d(wz.device("emulator"))


def test_llvm_14_and_the_checker_accept_its_air():
    (entry,) = metallib.Metallib(code(posing_with(m5_layout), form="metallib")).values()
    text = read_with_llvm14(entry.bitcode())
    assert 'section "air.externally_defined"' in text and "macosx26" in text
    assert check(text) == []


def posing_with(layout):
    return open_emulator(compiler="air", system=SYSTEMS["m5"]._replace(tensor_layout=layout))


def test_a_layout_that_no_gpu_has_yet_is_followed():
    def another(operand, transposed, lane, slot):
        turned = (lane << operand + 1 | lane >> 4 - operand) % 32
        return m5_layout(operand, transposed, turned, slot ^ (slot & 1) << 1)

    device = posing_with(another)
    assert uses_matmul2d(device)
    assert_right(device)


def test_a_layout_that_cannot_be_followed_is_left_alone():
    device = posing_with(lambda operand, t, lane, slot: m5_layout(operand, t, lane * 3 % 32, slot))
    assert not uses_matmul2d(device)
    assert_right(device)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("index[1], index[0]", "index[1], index[0] % 2 * 2 + index[0] / 2 % 2 + index[0] / 4 * 4"),
     ("get_capacity", "a_method_that_this_system_lacks")],
    ids=["wrong coordinates", "no compiler"],
)  # fmt: skip
def test_a_probe_that_fails_falls_back_and_loses_no_fault(monkeypatch, right, wrong):
    def spoilt(element, original=matmul2d.msl_locator):
        return original(element).replace(right, wrong, 1)

    @wz.kernel
    def overrun(x):
        x[wz.index() + 1] = 0

    monkeypatch.setattr(matmul2d, "msl_locator", spoilt)
    device = open_emulator(compiler="air", system="m5")
    overrun(wz.asarray(whole_numbers(0, 4), device=device), grid=4)
    assert not uses_matmul2d(device)
    with pytest.raises(IndexError):
        device.synchronize()
    assert_right(device)
