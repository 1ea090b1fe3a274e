"""A long list of objects that is indexed at run time gives what CPython gives."""

import dataclasses
import textwrap

import numpy as np
import pytest

import wootz as wz


@dataclasses.dataclass
class Point:
    a: int
    b: int
    size: int = 2


BODIES = {
    "read": "return items[k[i]].a + 100 * items[-k[i]].b",
    "write": """
        for j in range(i):
            items[k[j]] = Point(items[k[j + 1]].b, j)
        return items[k[i - 1]].a + 100 * items[3].b""",
    "changed": """
        total = items[k[i]].a
        items[3].a = 77
        return total + 100 * items[k[i]].a""",
    "changed_by_another_name": """
        third, total = items[3], 0
        for j in range(3):
            total += items[k[i]].b
            if j < i:
                third.b += 5
        return total""",
    "replaced_and_changed": """
        total, new = items[k[i]].a, Point(x[1], x[2])
        items[3] = new
        new.a = 9
        return total + 100 * items[k[i]].a""",
    "a_constant_field": "return wz.local_array(items[k[i]].size, wz.int32).size + items[k[i]].a",
    "all_one": """
        items = [items[0]] * N
        items[k[i]].a = i
        return items[1].a""",
}
X, K = np.arange(1, 9, dtype=np.int32), np.array([3, 0, 49, 3, 7, 3, 1, 20], np.int32)


def compiled(body, length):
    body = "items = [Point(x[0] + n, x[1] * n) for n in range(N)]\n" + textwrap.dedent(body)
    text = "def f(x, k, i):\n" + textwrap.indent(body, "    ")
    f = wz.from_source(text, {"N": length, "Point": Point})

    @wz.kernel
    def each(x, k, out):
        out[wz.index()] = f(x, k, wz.index())

    return f, each


@pytest.mark.parametrize("name", BODIES)
def test_as_in_python(device, name):
    (f, each), out = compiled(BODIES[name], 50), np.zeros(8, np.int32)
    each(X, K, out, grid=8, device=device)
    assert out.tolist() == [f(X, K, i) for i in range(8)]


@pytest.mark.parametrize("name", ["read", "write"])
def test_no_item_has_a_branch_of_its_own(name):
    text = compiled(BODIES[name], 100)[1].inspect(X, K, X.copy(), grid=8, target="ir")
    assert text.count(" if ") < 20
