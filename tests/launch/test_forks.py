"""A child works, whatever another thread of its parent was doing with Wootz at the fork."""

import pytest
from harness.jit import in_child

FORKING = """
    def forked(use):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(0 if use() else 1)
        return child

    def add_one(x):
        x[wz.index() + int(x[wz.index()])] = 1

    def kernel():
        x = np.zeros(4)
        wz.kernel(add_one)(x, grid=4)
        return x.sum() == 4

    def host():
        return wz.jit(lambda n: n + 1)(2) == 3

    def arrays():
        return float(wz.sort(wz.arange(5, device="cpu"))[-1]) == 4
"""


@pytest.mark.parametrize(
    ("use", "module"),
    [
        ("kernel", "llvmlite.binding"),
        ("kernel", "wootz.runtime.cpu.workers"),
        ("host", "wootz.runtime.cpu.services"),
        ("arrays", "wootz.numpy.sorting"),
    ],
)
def test_in_the_middle_of_an_import(tmp_path, use, module):
    script = f"""
    inside = threading.Event()

    def dawdle(frame, event, _):
        if frame.f_globals.get("__name__") == "{module}" and not inside.is_set():
            inside.set()
            time.sleep(0.2)

    threading.settrace(dawdle)
    threading.Thread(target={use}).start()
    assert inside.wait(30)
    print(os.waitpid(forked({use}), 0)[1])
    """
    assert in_child(tmp_path, FORKING + script) == ["0"]


def test_in_the_middle_of_a_cached_property(tmp_path):
    script = """
    inside, go_on = threading.Event(), threading.Event()

    def dawdle(frame, event, _):
        if frame.f_code.co_name == "first_site":
            inside.set()
            go_on.wait()

    threading.settrace(dawdle)
    threading.Thread(target=kernel).start()
    assert inside.wait(30)
    print(os.waitpid(forked(kernel), 0)[1])
    go_on.set()
    """
    assert in_child(tmp_path, FORKING + script) == ["0"]


def test_the_import_of_a_users_module_is_not_waited_for(tmp_path):
    (tmp_path / "slow.py").write_text("import __main__\n__main__.stay()\n")
    script = """
    def stay():
        wz.kernel(wait)(flags, grid=1)

    def wait(flags):
        while not wz.atomic.load(flags, 1):
            wz.atomic.store(flags, 0, 1)

    flags = np.zeros(2, np.int32)
    threading.Thread(target=__import__, args=["slow"]).start()
    while not flags[0]:
        time.sleep(0.01)
    print(os.waitpid(forked(kernel), 0)[1])
    flags[1] = 1
    """
    assert in_child(tmp_path, FORKING + script) == ["0"]
