"""`@wz.autotune` times its configurations once for each case, and leaves no other trace."""

import functools
import json
import os
import pickle
import re

import numpy as np
import pytest
from harness.launches import Foreign, output_of, start_python
from harness.tiles import assert_same, whole_numbers

import wootz as wz
from wootz.tools import cli

SIZES = [{"N": 32}, {"N": 64}]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WOOTZ_TUNING_DIR", str(tmp_path / "tuning"))
    return tmp_path / "tuning"


@pytest.fixture
def tunings(capsys):
    """A function that counts the tunings since it was last called."""
    return lambda: capsys.readouterr().err.count("wootz: tuning")


def bump(x, amount=1, N: wz.Const = 16):
    offset = wz.group.index() * N
    wz.tile.store(x, offset, wz.tile.load(x, offset, N) + amount)


def launch(kernel, x, *arguments, **keywords):
    kernel(x, *arguments, groups=lambda N: wz.cdiv(len(x), N), **keywords)
    return x


def ones(size=100, dtype=np.float32):
    return np.ones(size, dtype)


def test_the_configuration_that_does_far_less_work_wins(device, capsys):
    @wz.autotune([{"STEPS": 300_000}, {"STEPS": 1}, {"STEPS": 400_000}])
    @wz.kernel
    def spin(x, STEPS: wz.Const):
        v = x[0]
        for _ in range(STEPS):
            v = v * v % 1000 + 1
        x[1], x[2] = v, STEPS

    x = np.zeros(3, np.int32)
    assert spin.best_config is None
    spin(x, grid=1, device=device)
    assert (x.tolist(), spin.best_config) == ([0, 1, 1], {"STEPS": 1})
    out, progress = capsys.readouterr()
    assert (out, re.sub(r"[\d.]+ .?s\n", "TIME\n", progress)) == (
        "",
        f"wootz: tuning `spin` on {device} for x: int32[3]\n"
        "  1/3 STEPS=300000: TIME\n  2/3 STEPS=1: TIME\n  3/3 STEPS=400000: TIME\n"
        "wootz: chose STEPS=1\n",
    )


@pytest.mark.parametrize("home", ["host", "device"])
def test_arrays_end_as_after_one_launch(device, home, capsys):
    @wz.autotune({"group_size": [32, 64], "COUNTS": [True]})
    def append(x, alias, into, count, COUNTS: wz.Const):
        i = wz.index()
        x[i] += alias[i]
        if i == 0 and COUNTS:
            into[0][wz.atomic.add(count, 0, 1)] += 7
            print("once")

    arrays = np.arange(140, dtype=np.int32), np.zeros(1, np.int32), np.zeros(1, np.int32)
    whole, log, count = arrays if home == "host" else (wz.asarray(a, device=device) for a in arrays)
    append(whole[::-2], whole[::-2], into=(log,), count=count, grid=70, device=device)
    assert np.asarray(whole).tolist() == [k * (1 + k % 2) for k in range(140)]
    assert (log.item(), count.item(), capsys.readouterr().out) == (7, 1, "once\n")


def test_what_does_not_fit_is_skipped(device, capsys):
    def fill(x, ROOM: wz.Const = 32, LEAST: wz.Const = 0):
        assert len(x) >= LEAST, "too short"
        slots = wz.group.array(ROOM, wz.float32)
        slots[wz.group.thread()] = x[wz.index()]
        x[wz.index()] += slots[wz.group.thread()]

    misfits = [{"ROOM": 1 << 20}, {"LEAST": 99}, {"group_size": 24}, {"group_size": 2048}]
    x, kernel = ones(64), wz.kernel(fill, group_size=32)
    wz.autotune([*misfits, {}])(kernel)(x, grid=64, device=device)
    assert (x == 2).all()
    reasons = re.findall("skipped: (.*)", capsys.readouterr().err)
    expected = ["bytes of group memory", "too short", "needs whole groups", "at most 1024"]
    assert all(part in reason for part, reason in zip(expected, reasons, strict=True))
    with pytest.raises(wz.CompileError, match="none of the 4 configurations fits"):
        wz.autotune(misfits)(kernel)(x, grid=64, device=device)
    assert (x == 2).all()


def test_a_fault_in_a_trial_is_raised_and_changes_nothing(device):
    @wz.autotune([{"REACH": 0}, {"REACH": 1}])
    def shift(x, REACH: wz.Const):
        x[wz.index() + REACH] += 1

    x = wz.asarray(ones(8), device=device)
    with pytest.raises(IndexError, match="while tuning, with REACH=1"):
        shift(x, grid=8)
    assert (x.numpy() == 1).all()


def by_name(N, x):
    return wz.cdiv(len(x), N)


@pytest.mark.parametrize(
    "groups",
    [
        lambda N: wz.cdiv(100, N),
        lambda meta: (wz.cdiv(len(meta["x"]), meta["N"]),),
        lambda x: wz.cdiv(x.x.size * x.amount, x.N),
        lambda config, size=100: wz.cdiv(size, config.get("N")),
        lambda config: by_name(**config, x=config.x),
        lambda **config: wz.cdiv(100, config["N"]),
        lambda N=1000, **_: wz.cdiv(100, N),
        by_name,
        functools.partial(by_name, x=range(100)),
        4,
    ],
)
def test_groups_may_be_a_function_of_the_choice(groups):
    x = ones()
    wz.autotune(SIZES)(bump)(x, groups=groups)
    assert (x == 2).all()


def test_the_grid_may_be_one_too():
    @wz.autotune({"EACH": (1, 4)})
    def count(x, EACH: wz.Const):
        for k in range(EACH):
            x[wz.index() * EACH + k] += 1

    x = ones()
    count(x, grid=lambda EACH: 100 // EACH)
    assert (x == 2).all()
    with pytest.raises(TypeError, match="asks for `BLOCK`, but the launch has only x, EACH"):
        count(x, grid=lambda EACH, BLOCK: 1)


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (None, [0, 1, 1, 0, 1]),
        ("x", [0, 1, 1, 0, 1]),
        (["amount"], [0, 0, 0, 1, 1]),
        ([], [0, 0, 0, 0, 1]),
        (lambda x: len(x) > 150, [0, 0, 1, 0, 1]),
        (lambda amount, **_: [amount], [0, 0, 0, 1, 1]),
        (lambda a, b: (a.shape, b), [0, 1, 1, 1, 1]),
        (lambda *given: given[0], [0, 1, 1, 0, 1]),
        (lambda named: named["amount"] + named.x.ndim, [0, 0, 0, 1, 1]),
    ],
)
def test_the_key_says_when_to_tune_again(tunings, key, expected):
    kernel, found = wz.autotune(SIZES, key=key)(bump), []
    launch(kernel, ones(), 1)
    assert tunings() == 1
    for x, amount in [
        (ones(), 1),
        (ones(101), 1),
        (ones(200), 1),
        (ones(), 2),
        (ones(100, "i4"), 1),
    ]:
        assert (launch(kernel, x, amount) == 1 + amount).all()
        found.append(tunings())
    assert found == expected


def test_compile_time_arguments_make_cases_and_a_new_lambda_does_not(tunings, monkeypatch):
    monkeypatch.setenv("WOOTZ_TUNING_DIR", "")

    @wz.autotune(SIZES, key=[])
    def apply(x, f, N: wz.Const):
        wz.tile.store(x, 0, f(wz.tile.load(x, 0, N)))

    x = ones(8)
    for _ in range(2):
        apply(x, lambda v: v + 1, groups=1)
    assert tunings() == 1
    apply(x, lambda v: v * 3, groups=1)
    assert (x.tolist(), tunings()) == ([9] * 8, 1)


def test_one_result_serves_every_kind_of_array_on_its_device_alone(tunings, folder):
    kernel, x = wz.autotune(SIZES)(bump), ones()
    for given in (x, wz.asarray(x, device="cpu", copy=False), Foreign(x)):
        kernel(given, groups=4)
    assert ((x == 4).all(), tunings()) == (True, 1)
    kernel(x, groups=4, device="emulator")
    assert ((x == 5).all(), tunings(), len(os.listdir(folder))) == (True, 1, 2)


def test_a_launch_may_settle_a_choice_itself(tunings):
    kernel = wz.autotune({"N": [32, 64], "group_size": [32]})(bump)
    assert launch(kernel, ones(), N=8).sum() == launch(kernel, ones(), 1, 8).sum() == 200
    x = ones()
    kernel(x, 1, 8, groups=1, group_size=64)
    assert (x.sum(), tunings(), kernel.best_config) == (108, 0, {})


def test_an_empty_launch_decides_nothing(tunings):
    kernel = wz.autotune(SIZES, key=[])(bump)
    launch(kernel, ones(0))
    assert tunings() == 0
    launch(kernel, ones())
    assert tunings() == 1


def tuned_afresh(function=bump, configs=SIZES):
    kernel = wz.autotune(configs)(function)
    assert (launch(kernel, ones()) == 2).all()
    return kernel.best_config


FORMAT_1 = """{"format": 1, "kernel": "bump", "device": "any", "case": "x: float32[100]",
"ranking": [{"position": %d, "config": "N", "seconds": 1e-06}]}"""


def test_a_result_of_format_1_is_found_and_obeyed(tunings, folder):
    tuned_afresh()
    (path,) = folder.glob("*/*")
    assert path.name == "bump-3e350ceae90b0ab8f0a869b5640e4258.json"
    assert json.loads(path.read_text()).keys() == json.loads(FORMAT_1 % 0).keys()
    for position, config in enumerate(SIZES):
        path.write_text(FORMAT_1 % position)
        assert tuned_afresh() == config
    assert tunings() == 1


def test_a_damaged_result_is_replaced_and_a_newer_one_is_not(tunings, folder):
    tuned_afresh()
    (path,) = folder.glob("*/*")
    for damage in ["", "\udcff", "[]", "[" * 99999, '{"format": 1, "ranking": [3]}', FORMAT_1 % 2]:
        path.write_text(damage, errors="surrogateescape")
        tunings(), tuned_afresh(), tuned_afresh()
        assert tunings() == 1
    path.write_text(newer := (FORMAT_1 % 0).replace('"format": 1', '"format": 2'))
    tuned_afresh()
    assert (tunings(), path.read_text()) == (1, newer)


def test_a_folder_that_cannot_be_written_costs_only_time(tunings, folder):
    folder.write_text("a file is in the way")
    tuned_afresh(), tuned_afresh()
    assert tunings() == 2


EDITABLE = """
ONE = 1
def helper(t):
    return t + ONE
def edited(x, N: wz.Const):
    offset = wz.group.index() * N
    wz.tile.store(x, offset, helper(wz.tile.load(x, offset, N)))
"""


@pytest.mark.parametrize(
    ("old", "new", "again"),
    [
        ("ONE = 1", "\n\nONE = 1  # Moved, and commented.", 0),
        ("index() * N", "index() * N + 0", 1),
        ("t + ONE", "ONE + t", 1),
        ("ONE = 1", "ONE = 1.0", 1),
    ],
)
def test_an_edited_kernel_is_tuned_again(tunings, old, new, again):
    for text in (EDITABLE, EDITABLE.replace(old, new)):
        tunings()
        tuned_afresh(wz.from_source(text, {"wz": wz}))
    assert tunings() == again


def test_new_configurations_are_tried(tunings):
    tuned_afresh(), tuned_afresh(configs=[*SIZES, {"N": 16}])
    assert tunings() == 2


SCRIPT = """
import pickle, sys, numpy as np, wootz as wz
kernel = pickle.loads(bytes.fromhex(sys.argv[1]))
for size in map(int, sys.argv[2:]):
    kernel(x := np.ones(size, np.float32), groups=lambda N: wz.cdiv(size, N))
    print(x.sum())
"""


def test_results_outlive_the_cache_that_they_lie_in(tunings, monkeypatch, tmp_path):
    monkeypatch.delenv("WOOTZ_TUNING_DIR")
    monkeypatch.setenv("WOOTZ_CACHE_DIR", str(tmp_path))
    tuned_afresh()
    assert cli.main(["cache", "--clear"]) == 0
    tuned_afresh()
    assert (tunings(), len(list(tmp_path.glob("tuning/*/*.json")))) == (1, 1)


def test_processes_share_their_results(tunings):
    plain = wz.kernel(wz.from_source(EDITABLE, {"wz": wz}), group_size=32)
    kernel = wz.autotune(SIZES, key=lambda x: len(x) // 100)(plain)
    data = pickle.dumps(kernel).hex()
    children = [start_python("-c", SCRIPT, data, 100, size) for size in (200, 300)]
    assert [output_of(child).split() for child in children] == [
        ["200.0", "400.0"],
        ["200.0", "600.0"],
    ]
    for size in (101, 201, 301):
        launch(kernel, ones(size))
    assert tunings() == 0


def test_inspection_shows_the_choice_and_times_nothing(tunings, folder):
    kernel = wz.autotune([{"N": 1 << 20}, *SIZES])(bump)
    assert "tile<32" in kernel.inspect(ones(), groups=lambda N: 100 // N)
    assert ".entry" in kernel.inspect(ones(), target="ptx")
    assert tunings() == 0
    launch(kernel, ones())
    next(folder.glob("*/*")).write_text(FORMAT_1 % 2)
    assert "tile<64" in wz.autotune(kernel.configs)(bump).inspect(ones())


def square(x, out, EACH: wz.Const):
    for k in range(wz.index() * EACH, (wz.index() + 1) * EACH):
        out[k] += x[k] * x[k]


def test_derivatives_go_through_the_choice(device, tunings):
    kernel, x = wz.autotune({"EACH": [1, 2]})(square), whole_numbers(0, 8)
    out, dx, dout = np.zeros_like(x), ones(8), ones(8)
    given = {"grid": lambda EACH: 8 // EACH, "device": device}
    kernel.vjp(wz.Dual(x, dx), out=wz.Dual(out, dout), **given)
    assert_same(out, x * x)
    assert_same(dx, 1 + 2 * x)
    kernel.jvp(wz.Dual(x, ones(8)), wz.Dual(out, dout), **given)
    assert_same(dout, 1 + 2 * x)
    assert tunings() == 1


def test_a_recording_holds_only_the_launch():
    x = wz.asarray(ones(), device="cpu")
    with wz.record() as steps:
        launch(wz.autotune(SIZES)(bump), x)
    steps.replay(2)
    assert (len(steps), x.numpy().tolist()) == (1, [4] * 100)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: wz.autotune(bump), TypeError, "needs configurations"),
        (lambda: wz.autotune([]), ValueError, "at least one"),
        (lambda: wz.autotune([64]), TypeError, "a configuration is a dict"),
        (lambda: wz.autotune({"N": 64}), TypeError, "`N` needs a list of values"),
        (lambda: wz.autotune([{"M": 1}])(bump), ValueError, "names `M`, which `bump` does not"),
        (lambda: wz.autotune(SIZES, "n")(bump), ValueError, "`key` names `n`"),
        (lambda: wz.autotune(SIZES, 3)(bump), TypeError, "`key` must be"),
        (lambda: wz.autotune(SIZES)(lambda N, /: 0), ValueError, "cannot be passed by name"),
        (lambda: wz.autotune(SIZES)(wz.autotune(SIZES)(bump)), TypeError, "tuned already"),
        (lambda: wz.autotune(SIZES)(bump)(groups=1), TypeError, "is not given `x`"),
        (lambda: wz.autotune(SIZES)(bump)(ones()), TypeError, "either `grid=`"),
    ],
)
def test_a_mistake_is_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
