"""LLVM's objects end once and in order, whatever the collector or Ctrl-C does."""

import ctypes
import gc
import itertools
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as binding
from harness.launches import run_python

from wootz.native import llvm

TEXT = "define i32 @f(i32 %x) {\n  %y = add i32 %x, 1\n  ret i32 %y\n}"


def compiled():
    machine = llvm.host()
    return llvm.LoadedObject(llvm.object_code(llvm.optimise(TEXT, machine), machine), ["f"])


def result_of(library):
    return ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int)(library["f"])(41)


def test_what_only_a_cycle_holds_is_closed_by_the_next_use():
    module, library = llvm.optimise(TEXT, llvm.host()), compiled()
    handles, cycle = (module.handle, library._tracker), [module, library]
    cycle.append(cycle)
    del module, library, cycle
    gc.collect()
    assert not any(handle.closed for handle in handles)
    assert result_of(compiled()) == 42
    assert all(handle.closed for handle in handles)


def test_ctrl_c_at_any_call_into_llvm_leaves_it_to_other_threads():
    lock = binding.ffi.lib._lock._lock

    def is_free():
        return lock.acquire(blocking=False) and not lock.release()

    def count():
        nonlocal left
        if (left := left - 1) == 0:
            signal.raise_signal(signal.SIGINT)

    binding.ffi.register_lock_callback(count, count)
    try:
        with ThreadPoolExecutor(1) as other:
            for number in itertools.count(1):
                left = number
                try:
                    library = compiled()
                    break
                except KeyboardInterrupt:
                    assert other.submit(is_free).result()
    finally:
        binding.ffi.unregister_lock_callback(count, count)
    assert left > 0 and number > 30  # No interrupt was lost.
    assert result_of(library) == 42


def test_a_linker_goes_with_the_last_of_its_libraries(monkeypatch):
    monkeypatch.setattr(llvm, "_LIBRARIES_PER_LINKER", 2)
    monkeypatch.setattr(llvm._Linker, "_latest", None)
    first, second, jit = compiled(), compiled(), llvm._Linker._latest._jit
    del first
    assert (result_of(compiled()), result_of(second), jit.closed) == (42, 42, False)
    del second
    compiled()
    assert jit.closed


def test_optimising_gives_its_memory_back():
    script = f"""
        import resource, sys
        from wootz.native import llvm
        for count in 20, 100:
            for _ in range(count):
                llvm.optimise({TEXT!r}, llvm.host())
            print(resource.getrusage(0).ru_maxrss // (1024 if sys.platform == "darwin" else 1))
        """
    before, after = map(int, run_python(script).split())
    assert after - before < 100 * 16


def test_threads_are_within_llvm_together_and_get_the_same_code(monkeypatch):
    """Each waits for the others at the door of every long call, where no lock may be held."""
    machine, together, unlocked = llvm.host(), threading.Barrier(3, timeout=60), llvm.unlocked

    def code(_=None):
        return llvm.object_code(llvm.optimise(TEXT, machine), machine)

    def meeting(name):
        together.wait()
        return unlocked(name)

    expected = code()
    monkeypatch.setattr(llvm, "unlocked", meeting)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(code, range(12))) == {expected}
