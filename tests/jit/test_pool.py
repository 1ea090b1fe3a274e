"""The pool under threads, forks, signals and limits. Children have four workers on any machine."""

import os

import pytest
from harness.jit import in_child

import wootz as wz
from wootz.native.activation import MAX_THREADS
from wootz.runtime.cpu import host
from wootz.runtime.cpu.host import cgroup_limit

COMMON = """
    @wz.jit
    def total(n):
        s = 0
        for i in wz.batch(1, n + 1, minbatch=1):
            s += i
        return s

    @wz.jit
    def owners(n, least=None, cost=0):
        out = np.zeros(n, np.int64)
        for i in wz.batch(n, minbatch=least, stride=STRIDE):
            for k in range(cost):
                out[i] += k
            out[i] = wz.worker()
        return out

    @wz.jit
    def meet(flags):
        '''Ends only if every share runs at once, each on a thread of its own.'''
        for i in wz.batch(len(flags) - 1, minbatch=1):
            wz.atomic.add(flags, -1, 1)
            while wz.atomic.load(flags, -1) < len(flags) - 1:
                pass
            flags[i] = wz.worker()

    def all_workers():
        flags = np.zeros(5, np.int32)
        meet(flags)
        return flags[:4].tolist()

    STRIDE = False
"""


@pytest.fixture
def child(tmp_path):
    return lambda script, **options: in_child(tmp_path, COMMON + script, **options)


def test_how_iterations_are_shared_out(child):
    script = """
    def show(*arguments):
        owners(*arguments)
        print("".join(map(str, owners(*arguments).numpy())))

    show(10, 1), show(10, 4), show(10, 6), show(10), show(10, None, 5), show(8, None, 10**5)
    print(len(set(owners(10**5).numpy())))
    with wz.threads(2):
        show(10, 1)
        print(wz.workers(), wz.jit(lambda: wz.workers())())
    with wz.threads(99):
        print(wz.workers(), wz.worker())
    STRIDE = True
    show(10, 1)
    """
    assert child(script) == [
        *("0001112233", "0000011111", "0000000000", "0000000000", "0000000000", "00112233"),
        *("4", "0000011111", "2 2", "4 0", "0123012301"),
    ]


def test_scratch_and_sums_are_the_same_from_run_to_run(child):
    script = """
    @wz.jit
    def histogram(x):
        counts, s = np.zeros((wz.workers(), 10), np.int64), 0.0
        for i in wz.batch(len(x)):
            for _ in wz.batch(2):
                counts[wz.worker(), int(x[i] * 10)] += 1
        for i in wz.batch(len(x)):
            s += x[i]
        return counts.sum(axis=0).astype(np.int32), s

    x = np.random.default_rng(0).random(300_001, np.float32) * np.float32(0.99)
    runs = [histogram(x) for _ in range(100)]
    print(all((counts == 2 * np.bincount((x * 10).astype(int))).all() for counts, _ in runs))
    print(len({s.tobytes() for _, s in runs}), np.isclose(runs[0][1], x.sum(dtype=float), 1e-6))
    """
    assert child(script, threads=7) == ["True", "1 True"]


def test_a_thread_limit_must_be_positive():
    with pytest.raises(ValueError, match="must be positive, not 0"):
        wz.threads(0)


def test_a_fault_in_a_worker_loses_no_worker(child):
    script = """
    @wz.jit
    def fail(n):
        for i in wz.batch(n, minbatch=1):
            if i == 900:
                raise KeyError(i)

    for _ in range(2):
        try:
            fail(1000)
        except KeyError as error:
            print(error, "iteration 900" in error.__notes__[0], all_workers())
    """
    assert child(script) == ["900 True [0, 1, 2, 3]"] * 2


def test_many_threads_run_nested_loops(child):
    script = """
    @wz.jit
    def inner(n):
        count = 0
        for _ in wz.batch(n, minbatch=1):
            count += 1
        return count

    @wz.jit
    def outer(n):
        count = 0
        for _ in wz.batch(n, minbatch=1):
            count += inner(n)
        return count

    found = []
    def work():
        found.append({(outer(10), total(10**6)) for _ in range(200)})

    threads = [threading.Thread(target=work) for _ in range(4)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    print(found == [{(100, 500_000_500_000)}] * 4, all_workers())
    """
    assert child(script) == ["True [0, 1, 2, 3]"]


def test_a_fork_has_workers_of_its_own_even_in_the_midst_of_a_loop(child):
    script = """
    @wz.jit
    def hold(flags):
        for i in wz.batch(4, minbatch=1):
            wz.atomic.store(flags, 0, 1)
            while not wz.atomic.load(flags, 1):
                pass

    def fork():
        if not (pid := os.fork()):
            signal.alarm(60)
            print(total(100), all_workers(), flush=True)
            os._exit(0)
        os.waitpid(pid, 0)

    print(total(100), flush=True)
    fork()
    flags = np.zeros(2, np.int32)
    thread = threading.Thread(target=hold, args=[flags])
    thread.start()
    while not flags[0]:
        time.sleep(0.001)
    fork()
    flags[1] = 1
    thread.join()
    print(total(100), all_workers())
    """
    assert child(script) == ["5050"] + ["5050 [0, 1, 2, 3]"] * 3


ENDLESS = """
    def interrupt_once_started(flags):
        def watch():
            while not flags[0]:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)
            flags[1] = 1

        threading.Thread(target=watch).start()
"""


def test_ctrl_c_stops_every_kind_of_long_loop_once(child):
    script = """
    def parallel(flags, x, n):
        for i in wz.batch(n):
            wz.atomic.store(flags, 0, 1)

    def waiting(flags, x, n):
        while wz.atomic.load(flags, 0) < 2:
            wz.atomic.store(flags, 0, 1)

    def serial(flags, x, n):
        for i in range(n):
            x[i % 7] = x[i % 5] * 0.5
            wz.atomic.store(flags, 0, 1)

    def within_a_worker(flags, x, n):
        for i in wz.batch(4, minbatch=1):
            serial(flags, x.copy(), n)

    def whole_arrays(flags, x, n):
        for _ in range(n):
            x = x + 1
            wz.atomic.store(flags, 0, 1)
        return x

    for function in map(wz.jit, (parallel, waiting, serial, within_a_worker, whole_arrays)):
        for _ in range(2):
            flags = np.zeros(2, np.int32)
            interrupt_once_started(flags)
            try:
                function(flags, np.ones(9), 10**17)
            except KeyboardInterrupt as error:
                time.sleep(0.02)
                print(error.__context__, total(100), all_workers())
    """
    assert child(ENDLESS + script) == ["None 5050 [0, 1, 2, 3]"] * 10


def test_a_handler_of_the_users_loses_no_work(child):
    script = """
    @wz.jit
    def patient(flags):
        count = 0
        for i in wz.batch(10**5):
            wz.atomic.store(flags, 0, 1)
            while not wz.atomic.load(flags, 1):
                pass
            count += 1
        return count

    patient(np.ones(2, np.int32))
    signal.signal(signal.SIGINT, lambda *_: print("handled"))
    flags = np.zeros(2, np.int32)
    interrupt_once_started(flags)
    count = patient(flags)
    time.sleep(0)
    print(count)
    """
    assert child(ENDLESS + script) == ["handled", "100000"]


def test_the_interpreter_exits_with_daemon_threads_at_work(child):
    script = """
    def work(n):
        while True:
            total(n)

    total(10), total(10**6), total(2**30)
    for n in (10**6, 10**6, 10**17):
        threading.Thread(target=work, args=[n], daemon=True).start()
    time.sleep(0.1)
    print("done")
    """
    assert child(script) == ["done"]


@pytest.mark.parametrize("threads", [4, 64])
def test_idle_workers_go_to_sleep(child, threads):
    script = """
    print({total(1000) for _ in range(2000)})
    used = None
    while used is None or used > 0.002:
        before = time.process_time()
        time.sleep(0.05)
        used = time.process_time() - before
    """
    assert child(script, threads=threads) == ["{500500}"]


def test_the_pool_follows_affinity(child):
    script = """
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    print(wz.workers(), total(100))
    """
    if hasattr(os, "sched_setaffinity"):
        assert child(script, threads=None) == ["1 5050"]
    else:
        assert child("    print(wz.workers())", threads=None) == [str(host.thread_count())]


@pytest.mark.parametrize(
    ("levels", "threads"),
    [({"Performance": 4, "Efficiency": 6}, 4), ({"Super": 6, "Performance": 12}, 18), ({}, 10)],
)
def test_on_a_mac_the_pool_leaves_out_efficiency_cores(monkeypatch, levels, threads):
    answers = {"hw.nperflevels": len(levels).to_bytes(4, "little")} if levels else {}
    for n, (name, count) in enumerate(levels.items()):
        answers[f"hw.perflevel{n}.name"] = name.encode() + b"\0"
        answers[f"hw.perflevel{n}.logicalcpu"] = count.to_bytes(4, "little")
    monkeypatch.setattr(host, "_sysctl", lambda name: answers.get(name, b""))
    monkeypatch.setattr(host, "cgroup_limit", lambda *paths: MAX_THREADS)
    monkeypatch.setattr(os, "cpu_count", lambda: 10)
    monkeypatch.delattr(os, "sched_getaffinity", raising=False)
    monkeypatch.delenv("WOOTZ_NUM_THREADS", raising=False)
    assert host.thread_count() == threads
    monkeypatch.setenv("WOOTZ_NUM_THREADS", "10")
    assert host.thread_count() == 10


def test_quick_workers_take_over_from_a_slow_one_and_sums_keep_their_bits(child):
    script = """
    @wz.jit
    def stalled(x, done, slow):
        '''The first iteration ends only once one that is far into its worker's share has.'''
        s = 0.0
        for i in wz.batch(len(x)):
            while i == slow and not wz.atomic.load(done, slow + len(x) // 5):
                pass
            s += x[i]
            wz.atomic.store(done, i, 1)
        return s

    x = np.random.default_rng(0).standard_normal(1 << 18)
    sums = {stalled(x, np.zeros(len(x), np.int32), slow) for slow in (-1, 0, len(x) // 2, -1)}
    print(len(sums), np.isclose(sums.pop(), x.sum()))
    """
    assert child(script) == ["1 True"]


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({}, MAX_THREADS),
        ({"cpu.max": "max 100000"}, MAX_THREADS),
        ({"cpu.max": "150000 100000"}, 2),
        ({"self": "0::/a/b", "a/cpu.max": "300000 100000", "a/b/cpu.max": "max 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, MAX_THREADS),
        (
            {
                "self": "4:cpu,cpuacct:/job\n",
                "cpu/job/cpu.cfs_quota_us": "50000\n",
                "cpu/job/cpu.cfs_period_us": "100000\n",
            },
            1,
        ),
    ],
)
def test_the_pool_follows_cgroup_limits(tmp_path, files, limit):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_limit(tmp_path, tmp_path / "self") == limit
