"""Kernels travel to other processes, and to later releases."""

import abc
import base64
import copy
import dataclasses
import enum
import functools
import math
import pickle
import threading
import zlib
from typing import NamedTuple

import cloudpickle
import numpy as np
import pytest
from harness import launches
from harness.launches import output_of, run_python, start_python

import wootz as wz


def results(kernel, *arguments, device="cpu"):
    out = np.zeros(3, np.float32)
    kernel(out, *arguments, grid=3, device=device)
    return out.tolist()


def travelled(kernel):
    return pickle.loads(pickle.dumps(kernel))


def test_an_importable_kernel_goes_by_name():
    assert travelled(launches.add) is launches.add
    assert b"amount" not in pickle.dumps(launches.add)


def test_copying_a_kernel_gives_itself_as_with_a_function():
    kernel = wz.kernel(lambda out: None)
    assert copy.copy(kernel) is copy.deepcopy([kernel])[0] is kernel


def make_rich_kernel():
    """A kernel that captures one of everything, and what it gives."""

    class Side(enum.Enum):
        LEFT = 1

    class Range(NamedTuple):
        low: float
        high: float = 2.0

        def width(self):
            return self.high - self.low

    @dataclasses.dataclass(frozen=True, slots=True)
    class Point:
        x: float
        y: float = 4.0

        def __add__(self, other):
            return Point(self.x + other.x, self.y + other.y)

        @property
        def length(self):
            return math.sqrt(self.x**2 + self.y**2)

        @staticmethod
        def unit():
            return 1

    class Step(abc.ABC):
        @abc.abstractmethod
        def __call__(self, v): ...

    class Offset(Step):
        def __init__(self, amount):
            self.amount = amount

        def __call__(self, v):
            return v + self.amount

    def twice(v, by=lambda v: 2 * v, *, bias=0):
        return by(v) + bias

    table, origin, steps = np.float32([100, 200, 300]), Point(1.0, 0.0), [Offset(1000)]
    é, grow = wz.vec(1.0, 2.0), functools.partial(lambda a, b: (a *
        b), 10_000)  # fmt: skip

    @wz.kernel(group_size=3)
    def rich(out, size: wz.Const = 2, side=Side.LEFT):
        i, scratch = wz.index(), wz.local_array(size, wz.float32)
        scratch[0] = (origin + Point(2.0)).length * Point.unit() + wz.maximum(é.y, Range(1).width())
        out[i] = steps[0](scratch[0] + table[i] + twice(10) * (side is Side.LEFT))
        out[i] += grow(wz.group.size())

    return rich, [31_127, 31_227, 31_327]


@pytest.mark.parametrize("pickler", [pickle, cloudpickle], ids=lambda module: module.__name__)
def test_any_other_kernel_goes_with_all_that_it_captures(device, pickler):
    dumps = pickler.dumps
    kernel, expected = make_rich_kernel()
    restored = pickle.loads(dumps(pickle.loads(dumps(kernel))))
    assert results(restored, device=device) == results(kernel, device=device) == expected
    assert restored.__qualname__ == kernel.__qualname__


def test_a_fresh_process_needs_neither_the_file_nor_its_imports(tmp_path):
    script, saved = tmp_path / "gone.py", tmp_path / "kernel.pickle"
    script.write_text(
        "import pickle, sys, threading, xml.dom, wootz as wz\n"
        "x = threading.Lock()\n"
        "def fail(n):\n"
        "\traise ValueError(f'got {n}')\n"
        "@wz.kernel(boundscheck=False)\n"
        "def run(out):\n"
        "\tout[0] = sum([x for x in (xml.dom.Node.TEXT_NODE, 4)])\n"
        "\tfail(out[0])\n"
        "pickle.dump(run, open(sys.argv[1], 'wb'))\n"
    )
    output_of(start_python(script, saved))
    script.unlink()
    output = run_python(f"""
        import pickle, numpy as np
        try:
            pickle.load(open({str(saved)!r}, "rb"))(np.zeros(1, np.int32), grid=1)
        except ValueError as error:
            print(error)
    """)
    assert output.startswith("got 7\n<gone.py ")
    assert ">:4:2: note" in output


def test_a_spawned_process_runs_kernels_and_returns_arrays(tmp_path):
    script = tmp_path / "spawning.py"
    script.write_text(
        "import multiprocessing, wootz as wz\n"
        "def work(kernel, x):\n"
        "    kernel(x, grid=len(x))\n"
        "    return x\n"
        "if __name__ == '__main__':\n"
        "    STEP = 10\n"
        "    @wz.kernel\n"
        "    def step(x): x[wz.index()] += STEP\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        print(pool.apply(work, (step, wz.asarray([1, 2], device='cpu'))).tolist())\n"
    )
    assert output_of(start_python(script)) == "[11, 12]"


def test_options_and_generated_source_travel():
    text = "def scope(out): out[wz.index()] = 1 / (out[wz.index()] + scale)"
    kernel = wz.kernel(fastmath=True, boundscheck=False)(wz.from_source(text, {"scale": 4}))
    restored, out = travelled(kernel), np.zeros(3, np.float32)
    assert results(restored) == [0.25] * 3
    assert restored.inspect(out, grid=4, target="ptx") == kernel.inspect(out, grid=4, target="ptx")


def test_a_fault_of_a_local_class_keeps_its_name_and_base():
    class Overdrawn(ArithmeticError):
        pass

    def scope(out):
        raise Overdrawn("too much")

    with pytest.raises(ArithmeticError, match="too much") as caught:
        results(travelled(wz.kernel(scope)))
    assert type(caught.value).__name__ == "Overdrawn"


def test_what_cannot_be_pickled_is_blamed_on_its_kernel():
    for captured, cause in [(threading.Lock(), "lock"), (eval("lambda: 1"), "kept no source")]:
        with pytest.raises(pickle.PicklingError, match=f"the kernel `<lambda>` .*{cause}"):
            pickle.dumps(wz.kernel(lambda out, thing=captured: None))


# Never write these again: every later release must read them as they are.
KERNEL_IN_FORMAT_1 = """
eNrFWM1vE0cU3yR2EpIAEdBWlRBdqlLWidmG0EtTQlsioGrAraBSPyhdjddrz5L1rtmdteNIUemB4EgjIcTAoVL/AI4Vh/bGIUKi
Um/tH9FjOfRYte/NrNc22IDaoO7BO/tm5s3M7/e+xlcztzN7NfnwlxpBwNZMj8S+Tc2aa694rl8RfCx0IhaEjrgllodO/rpH065m
bz/c84xZO6tkxbHKIGVu4MNc4/Pdw5o28aKeklPWrdC1qRXZQc0xPglcn+X188SvOHn9gluC30oYNPJ6ELoV18/rEXNqUV5npOhB
H2u4Nry27uYWJnR4Kl5QJJ6OGuU36scPI4hBbeSuOQt6Y81cCvyI6Yv6PMpKziIuZJ49dfrTRA0+LvTZIWE2hYEwx/VLzqqRy2Pb
C2ziWSQMSdNApVJY9gLCjs3nUg3J9Itzl0CDoQ6gz+ryjMa8OZfLmZ7jVxjVZ5TQjH2XGTkYA+qqZNWtxlVj667ZTBAxjubMhlti
1Mh1VoGTXXRxBYkMLGZ0rTurgMIBswos4+hcDtYz8Ny6G+mdoz+hcnZRYm/AZuAd10w8Ki4t+DQD67LadmPWmoJnEGewoJ4ewcR5
QTW+s+x6Xrdd0XFjXfDhxprgO9xqLQiZ5xZhtmpb1aAUe2i7PCstVVwDPdG6MHhWIoU6J6St2h6JIlS4j48XY9djrh8JPhoULzs2
A/k1saG2MCG3kA7fj8omrGQlyxJ0lI9ZFimVsD1s8F/+q1knyrotu8u8EktNBqViNVPKjMjxymD4jDph10R8QofFoZ9YEg4zV4Ff
OdJcBbtFSTOVNPszRg/SUUnPBD0EZKwDhHS/xHjcsnxSlaAc5FOWdSUmXiLghyXq0mVXnNB3PPO49IbohKlsuI0holkKbGgVUAcc
jMQei+T3LstaafRIdsM03w8YQftA0bqIL4H1bJyf46PKSwR9hY/XQgAzZE2kEEj6aTvij1Kf8PQkRaq7hyElksj3Z6ZKGDWjK2Gb
nZmZeaBD8QLtAYQcSwl5B70jg1oE3U3fTawfuKE5GDXD33wWC23I8gV6pEDNAn2rA2gBPYJnMNggplMRom5XHUaDUoLrre2K7bjI
QGSxswdXFf/6Inq0P2SnU8jOShtWEJ0GiN54FkTq/P0AQrhjdIShVbGJ74yLY1sQ45xaCO8xO6jWCCRXaK40rMD3mmIz3hB8qKkm
jCXGLc68P61SLv2iRb9s0Yst+hWORPVKxIedK6AnG4QlJxSbfDL2I1J2LEoiCp+j5TBYc3zRiq9LZ8jKTIABbVoeEP2yZLG4JsMl
pXzECxrALnUrFELfJdiB2oBGriNQB2htHaMqphFJ9ff/llqpYiC3sreHXJW5BvuM9A7ctn5EteEg/UkPU9LrXaSHQPqhwaRL3Mzk
3P1YjwoFBXEGcyIivENqc/y4itB+wzOyyTOnlARdFDMnFFjRdelSmC4hock8FwQeJKIxMBPmEi/xq/svsIxKqWgDavSg/JyPR6rF
EtFJXi8u6AbRZ1IlxUGZf/y4mnRCpLzc7OLlBvDy+mBeOpMHuaJBb56bPnwN1BWYKEJul5WU6M73YxUHghgLEeZXMfP4TgOSiEz9
+1EHbuWzM+/9kTjj12cSp9DiIs/Kyglchb7MRz8ulyOHYTNzAcSCj5CiDb8fnFzqVBMH6A+oUIeaAXIlnMNLiobvtpfRRPVAJ2sP
eKx8UMKkfqiDQZim2d+T7qWM/dhmjO+zLDcixYiFxGYqK8DpWsDkPWDyKfkf8TI7cPSjM058LMVxqwtHDLIJjve33TkS7U+BUg14
DEolTKAk1SDuKeJklY+hSvVAEa4a/cF+kIL9c5d7PABQc4NBVfZodtDpBysws/3BZVtNsF/Ar7dLoqeB1rHQ37pAu/ecoD2PLea+
xUg+qjYhzv0+EhUJz8p7k+B7IdTXmqZlw1XahLYD6wk+aUFWrhbjctnBkGPcmWqHE+3hSU37cEnT7ixBlpWT4V1izZq8zQyX3xab
LUwWxvIIHzouCoXCR3/DI3+WNYhvyyPXoI5Ykjcn2Abe2aRLbL2YrCEX6GU3YVb2pLdodXmsQ1poLiY5or6gz8NVEmQzIHZJtDjX
RXRCcrFp1PFGi/39GX6UMvxnF8OPgOHXBjOc4IK8Ijg3/t+c+hggA8r7G+lB/9q+9EhNLEMQXbGsRd19fHjrLhYgK5WYuZ7gU6ET
BV5dlYxojDvk1Xqh7tjyep1mx7Ri3EjqYNhlFnZ5YPAu5d1f7nB5mLaWh1Dfhkg2yzP4x4G4vGtI0/ikWlT+A6Nu9e39Yu6ZLIIT
liKbOvYKFMXjZRIxeQva5BPyPwhLqkIfgSLalFnE/AepwLqf
"""
ARRAY_IN_FORMAT_1 = """
eNprYJnqzQABPQLl+fklVXqJRUWJlXrJ+UWpU3rYi1KLS0CsyVM0vBl7WDPzSgzNpngzeTO3TXHmYWT495+ZgYWBlYGNYUoPc3JB
6RS/kilBU/QAgAsbFg==
"""


def stored(text):
    return pickle.loads(zlib.decompress(base64.b64decode(text)))


def test_pickles_of_format_1_are_read():
    assert results(stored(KERNEL_IN_FORMAT_1)) == [31_127, 31_227, 31_327]
    array = stored(ARRAY_IN_FORMAT_1)
    assert (array.dtype, array.tolist()) == (wz.int16, [[1, -2, 3], [4, 5, 6]])


@pytest.mark.parametrize("make", [lambda: wz.kernel(lambda x: None), lambda: wz.zeros(1)])
def test_a_newer_format_asks_for_an_upgrade(make):
    restore, (version, *content) = make().__reduce__()
    with pytest.raises(ValueError, match="by a newer Wootz"):
        restore(version + 1, *content)
