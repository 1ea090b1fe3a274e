"""What an earlier release stored opens whole, and works. `make.py` shows what went in."""

import functools
import inspect
import io
import operator
import pickle
import shutil
from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from harness.arrays import assert_same, on
from harness.launches import run_python
from numpy.testing import assert_allclose, assert_array_equal
from stored import importable, make

import wootz as wz
from wootz import places

SAMPLES = Path(__file__).parent / "e144b71"
X = np.float32([1, 2, 3, 4])


@functools.cache
def opened(name):
    return pickle.loads((SAMPLES / f"{name}.pickle").read_bytes())


@pytest.fixture(params=["2", "cloudpickle"])
def kernels(request):
    return opened(f"kernels-{request.param}")


@pytest.mark.parametrize("protocol", ["0", "2", "5", "cloudpickle"])
def test_arrays(protocol):
    grid = np.arange(6, dtype=np.int16).reshape(2, 3)
    views = {
        "view": grid.T[::-1],
        "broadcast": grid[[1, 1]],
        "0-d": grid[1, 2],
        "empty": grid[:0],
        "private": grid,
    }
    arrays = opened(f"arrays-{protocol}")
    assert len(arrays) == 39
    for (device, name), array in arrays.items():
        assert_same(array, views[name] if name in views else grid.astype(getattr(wz, name).dtype))
        storage = "private" if name == "private" else "shared" if device == "emulator" else None
        assert (array.device.name, array.storage) == (device, storage)
    assert_same(arrays["cpu", "view"] + 1, views["view"] + 1)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("options", X**2 * 3 + 1 + 200),
        ("from_source", X - 5),
        ("classes", -4 * (X - 1) + 3 + 2),
        ("values", -2 * X + [10, 20, 30, 40] + 5),
        ("functions", 3 * X + X**2 + 1 + np.floor(np.sqrt(X)) + 7),
        ("derivatives", 3 * X**2 + X**3 + 6 * X + 5 + 0.25),
        ("double", 2 * X),
    ],
)
def test_kernels(device, kernels, name, expected):
    x = X.copy()
    kernels[name](x, grid=4, group_size=2, device=device)
    assert_allclose(x, expected, rtol=1e-6)


def test_options_and_constant_parameters(kernels):
    scale, x = kernels["options"], X.copy()
    assert scale._options.items() >= {"boundscheck": False, "fastmath": True}.items()
    assert inspect.signature(scale).parameters["POWER"].annotation is wz.Const
    scale(x, 0, POWER=3, grid=4, device="cpu")
    assert_array_equal(x, X**3 * 3 + 200)


def test_a_tuned_kernel(device, kernels):
    tiles, x = kernels["tiles"], X.copy()
    tiles(x, groups=1, device=device)
    assert tiles.configs == [{"N": 4}, {"N": 8}]
    assert_array_equal(x, X + 1)


def test_host_functions(kernels):
    assert_allclose(kernels["host"](X), X**3 - (X**3).mean() + X.sum())
    assert kernels["gradient"](2.0) == 12


def test_what_went_by_name(device, kernels):
    for name in ("double", "total", "centred", "spin"):
        assert kernels[name] is getattr(importable, name)
    assert_same(kernels["centred"](on(device, X)), X - X.mean())


@pytest.mark.parametrize("way", ["cloudpickle", "captured", "torch", "mlx"])
def test_every_public_name(way):
    names = opened(f"names-{way}")
    if way == "captured":
        names = inspect.getclosurevars(inspect.unwrap(names)).nonlocals["things"]
    assert len(names) == {"cloudpickle": 355, "captured": 356}.get(way, 1)
    for name, thing in names.items():
        today = operator.attrgetter(name)(wz)
        assert thing is today or (type(thing), repr(thing)) == (type(today), repr(today)), name


def places_in(content, monkeypatch):
    """Each module and name of ours that a pickle asks for, as do the pickles within it."""
    found = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            found.add((module, name.partition(".")[0]))
            return super().find_class(module, name)

    with monkeypatch.context() as patch:
        patch.setattr(pickle, "loads", lambda content: Spy(io.BytesIO(content)).load())
        pickle.loads(content)
    return {(module, name) for module, name in found if module.startswith("wootz")}


def stored_places(monkeypatch):
    paths = [path for path in SAMPLES.glob("*.pickle") if path.stem[6:] not in ("torch", "mlx")]
    return set().union(*(places_in(path.read_bytes(), monkeypatch) for path in paths))


def test_only_what_a_sample_names_is_kept_at_its_former_place(monkeypatch):
    kept = {
        (f"wootz.{module}", path.rpartition(".")[2])
        for module, paths in places._MOVED.items()
        for path in paths.split()
    }
    assert kept - stored_places(monkeypatch) == set()


def test_new_pickles_name_public_namespaces_or_places_that_the_samples_hold(monkeypatch):
    things = [thing for thing in make.public_names().values() if thing is not wz.tile]
    things += [make.objects(), make.scaler(3), wz.random.default_rng(1, "cpu")]
    named = places_in(cloudpickle.dumps(things), monkeypatch) - stored_places(monkeypatch)
    namespaces = {"wootz", *(f"wootz.{name}" for name in ("fft", "linalg", "random", "tile"))}
    assert {f"{module}.{name}" for module, name in named if module not in namespaces} == {
        "wootz.array.algorithms.random.restore",
        "wootz.language.matrices._value",
        "wootz.numpy.linalg.SlogdetResult",
        *(f"wootz.numpy.sorting.Unique{kind}Result" for kind in ("All", "Counts", "Inverse")),
    }


def test_a_former_module_is_found_by_a_process_that_has_imported_nothing():
    script = "import pickle; print(pickle.loads(b'cwootz.array.joining\\nroll\\n.'))"
    assert run_python(script).strip() == "wootz.roll"


def test_a_stored_function_of_ours_works_in_a_kernel(device):
    root, total = (opened("names-cloudpickle")[name] for name in ("sqrt", "sum"))
    assert_same(wz.map(lambda v: total(root(wz.vec(v * v, 0))), on(device, X)), X)


def test_values():
    found = opened("objects")
    assert_array_equal(found["vector"] * np.float16(1), np.float16([1, 2]), strict=True)
    assert_array_equal(found["matrix"], np.float32([[0, -1], [1, 0]]), strict=True)
    assert type(found["matrix"]) is type(wz.mat([1]))
    fresh = wz.random.stream(1, 2)
    assert [found["stream"].uniform() for _ in range(5)] == [fresh.uniform() for _ in range(6)][1:]
    assert_same(
        (found["dual"].primal, found["dual"].shadow), np.float64([[2, 1, 2], [4, 2, 4]]).tolist()
    )
    assert_same(wz.map(lambda x, k: x[k], found["ref"], on("cpu", [1])), [1.0])


def test_callables():
    found = opened("objects")
    found["rule"].defjvp(lambda primals, tangents: (primals[0], 7 * tangents[0]))
    assert (found["rule"](3.0), wz.grad(found["rule"])(3.0)) == (9, 7)
    assert found["method"] == importable.double.vjp
    kernel, jit, autotune = found["decorators"]
    x = X.copy()
    autotune(kernel(inspect.unwrap(importable.double)))(x, grid=4, device="cpu")
    assert_array_equal(x, 2 * X)
    assert jit(importable.squared)(3) == 9


def test_results():
    found = opened("objects")
    floats, integers, info = found["limits"]
    assert (floats.max, floats.dtype, integers.min) == (65504, wz.float16, -128)
    assert info.capabilities()["boolean indexing"]
    functions = np.unique_all, np.unique_counts, np.unique_inverse
    for ours, function in zip(found["unique"], functions, strict=True):
        theirs = function([2.0, 1, 2])
        assert ours._fields == theirs._fields
        assert_same(ours, theirs)
    assert_same((found["slogdet"].sign, found["slogdet"].logabsdet), (-1.0, 0.0))
    assert (found["timing"], found["timing"].best, found["timing"].calls) == (2, 1, 8)
    assert [event.kind for event in found["profile"].events].count("kernel") == 1
    assert "kernel" in str(found["profile"])


def test_errors():
    refusal, absent, race, bug = opened("objects")["errors"]
    assert list(map(type, (refusal, absent, race))) == [
        wz.CompileError,
        wz.DeviceError,
        wz.RaceError,
    ]
    assert all(part in str(refusal) for part in ("return missing", "return f()", "look here"))
    assert (str(absent), str(race), bug.stage, bug.problem) == (
        "absent",
        "race",
        "stage",
        "problem",
    )


def test_a_tuning_result_is_obeyed_without_tuning_again(device, tmp_path, monkeypatch, capsys):
    shutil.copytree(SAMPLES / "tuning", tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("WOOTZ_TUNING_DIR", str(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    if device.name != "emulator":  # Hardware poses as a device that was timed.
        timed = {"msl": "Emulated GPU, Metal 3", "air": "Emulated GPU, Metal 4"}
        pose = timed.get(getattr(device, "compiler", None), "znver3, 2 threads")
        monkeypatch.setattr(device, "description", pose)
    x = np.int32([3, 0])
    importable.spin(x, 7, grid=1, device=device)
    assert (x[1], importable.spin.best_config) == (1, {"STEPS": 1, "group_size": 32})
    assert capsys.readouterr().err == ""
    assert {path: path.read_bytes() for path in tmp_path.glob("*/*")} == before
