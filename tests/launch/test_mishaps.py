"""Kills, full disks, crowds of threads, forks and exits end in a right result or a clear error."""

import faulthandler
import random
import signal
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness.launches import output_of, start_python

import wootz as wz
from wootz.native import disk_cache

PRELUDE = """
import os, signal, sys, threading, numpy as np, wootz as wz
signal.alarm(240)

@wz.kernel
def put(x, place):
    x[place] = 7

def seven(device, dtype=wz.int32):
    put(x := wz.zeros(1, dtype, device=device), 0, grid=1)
    return int(x[0].item())
"""


def start(text, tmp_path, **variables):
    script = tmp_path / "program.py"
    script.write_text(PRELUDE + textwrap.dedent(text))
    return start_python("-W", "ignore::DeprecationWarning", script, **variables)


def test_a_kill_during_a_write_leaves_only_a_draft_that_is_trimmed(tmp_path, monkeypatch):
    script = """
        import resource, signal
        from wootz.native import disk_cache
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        disk_cache.remember("key", lambda: bytes(1000))
        """
    killed = start_python("-B", "-c", textwrap.dedent(script), WOOTZ_CACHE_DIR=tmp_path)
    killed.communicate()
    assert killed.returncode == -signal.SIGXFSZ
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [100]
    monkeypatch.setenv("WOOTZ_CACHE_DIR", str(tmp_path))
    assert disk_cache.remember("key", lambda: b"whole") == b"whole"
    disk_cache.trim(0)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_stops_only_what_was_asked_to_be_written(tmp_path):
    script = """
        import resource
        sys.dont_write_bytecode = True
        seven("cpu"), seven("emulator")
        os.environ["WOOTZ_CACHE_DIR"] = os.environ["FULL"]
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

        @wz.autotune([{"N": 1}, {"N": 2}])
        @wz.kernel
        def tuned(x, N: wz.Const = 1):
            x[0] += 1

        tuned(x := np.zeros(1), grid=1)
        with wz.profile() as profile:
            print(x[0], seven("cpu", wz.int16), seven("emulator", wz.int16))
        print([name for _, _, names in os.walk(os.environ["FULL"]) for name in names])
        os.environ["WOOTZ_DUMP"] = os.environ["FULL"]
        for write in lambda: profile.save(os.environ["FULL"] + "/t"), lambda: seven("cpu", wz.int8):
            try:
                write()
            except OSError as error:
                print(error.strerror, *getattr(error, "__notes__", ()))
        del os.environ["WOOTZ_DUMP"]
        print(seven("cpu", wz.int8))
        """
    full = str(tmp_path / "full")
    assert output_of(start(script, tmp_path, FULL=full)).splitlines() == [
        "1.0 7 7",
        "[]",
        "File too large",
        f"File too large the code of `put` cannot be written to WOOTZ_DUMP, {full!r}",
        "7",
    ]


@pytest.fixture
def crowd():
    """Runs a function on eight threads that switch often. A deadlock ends the whole run."""

    def run(work):
        together = threading.Barrier(8)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda number: (together.wait(), work(number)), range(8)))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    yield run
    faulthandler.cancel_dump_traceback_later()
    sys.setswitchinterval(interval)


def test_eight_threads_compile_launch_tune_and_profile_at_once(device, crowd, monkeypatch):
    monkeypatch.setenv("WOOTZ_TUNING_DIR", "")

    @wz.kernel
    def square(x, out):
        out[wz.index()] = x[wz.index()] ** 2

    @wz.autotune([{"N": 1}, {"N": 2}])
    @wz.kernel
    def bump(x, place, N: wz.Const = 1):
        x[int(place[0])] += 1

    @wz.jit
    def total(x):
        return sum(x[i] for i in wz.batch(len(x)))

    @wz.fuse
    def odd(x):
        return 2 * x + 1

    def array(host):
        return wz.asarray(host, device=device, copy=True)

    def launched(x):
        square(array(x), out := array(x), grid=len(x))
        return out, x * x

    def pulled_back(x):
        dx, seed = array(0 * x), array(np.ones_like(x))
        square.vjp(wz.Dual(array(x), dx), wz.Dual(array(x), seed), grid=len(x))
        return dx, 2 * x

    def tuned(x):
        bump(found := array(x), array(0 * x), grid=1)
        return found, [x[0] + 1, *x[1:]]

    def profiled(x):
        with wz.profile():
            return tuned(x)

    jobs = [launched, pulled_back, tuned, profiled]
    jobs += [lambda x: (total(x), x.sum()), lambda x: (odd(array(x)), 2 * x + 1)]
    jobs += [lambda x: (array(x) + 1, x + 1)]

    def work(number):
        for job in random.Random(number).sample(3 * jobs, 3 * len(jobs)):
            np.testing.assert_array_equal(*job(np.arange(8, dtype=np.float32) + number))

    crowd(work)


def test_a_fork_leaves_the_child_the_cpu_and_the_parent_everything(tmp_path):
    """The second fork comes while another thread opens a device, and so holds several locks."""
    script = """
        def fork(work):
            if not (child := os.fork()):
                signal.alarm(120)
                work()
                sys.exit()
            print(os.waitpid(child, 0)[1], flush=True)

        def use_both():
            print(seven("cpu"), wz.synchronize())
            for use in queued.numpy, lambda: seven("emulator"):
                try:
                    use()
                except wz.DeviceError as error:
                    print(error)

        put(queued := wz.zeros(1, wz.int32, device="emulator"), 0, grid=1)
        fork(use_both)
        print(queued.tolist(), flush=True)

        from wootz.runtime import metal
        inside, forking, opener = threading.Event(), threading.Event(), metal.open_emulator

        def open_slowly(**options):
            inside.set(), forking.wait(), forking.clear(), forking.wait(0.1)
            return opener(**options)

        metal.open_emulator = open_slowly
        os.register_at_fork(before=forking.set)
        threading.Thread(target=lambda: wz.device("emulator", races=False)).start()
        inside.wait()
        fork(lambda: print(seven("cpu", wz.int16)))
        """
    refusal = "Metal cannot be used in the child of a fork; use the 'spawn' start method"
    lines = output_of(start(script, tmp_path)).splitlines()
    assert lines == ["7 None", refusal, refusal, "0", "[7]", "7", "0"]


def test_an_exit_shows_the_output_and_the_faults_that_nothing_waited_for(tmp_path):
    script = """
        @wz.kernel
        def greet(x):
            print("hello", x[0])

        greet(wz.zeros(1, wz.int32, device="emulator"), grid=1)
        for device in "emulator", "cpu":
            put(wz.zeros(1, wz.int32, device=device), 5, grid=1)
        """
    output, errors = start(script, tmp_path).communicate()
    assert output == "hello 0\n"
    for device in "emulator", "cpu":
        assert f"nothing waited for this error on {device}:\nIndexError: index 5" in errors
