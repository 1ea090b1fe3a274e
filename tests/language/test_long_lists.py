"""A long list that is indexed at run time gives what CPython gives, from code that stays short."""

import random
import textwrap

import numpy as np
import pytest

import wootz as wz
from wootz.frontend.operations import spills

BODIES = {
    "counts": """
        items = [0] * N
        for j in range(len(k)):
            items[k[j] - i] += x[j]
        return items[k[i]] + items[-1] + 100 * items[3]""",
    "one_arm": """
        items = [x[0]] * N
        if i % 2:
            items[k[i]] = x[i]
        else:
            items[3] = x[1]
        return items[k[i]] + 100 * items[k[0]]""",
    "both_arms": """
        items = [0] * N
        if i % 3:
            items[k[i]] = x[i]
            if i > 4:
                return items[k[5]]
        else:
            items[k[i] - 1] = 7
        return items[k[i]] + 100 * items[k[i] - 1]""",
    "nested_loops": """
        items, total = [x[1]] * N, 0
        for a in range(i):
            items[3] = a
            for b in range(len(k)):
                if b == a + 2:
                    break
                items[k[b]] += items[k[a]] % 5
            total += items[3]
        return total + items[k[1]]""",
    "made_in_a_loop": """
        before, total = [x[0]] * 60, 0
        for j in range(i):
            items = [x[j]] * 60
            items[k[j]] = 1
            total += before[k[j - 1]] + 10 * before[0]
            before = items
        return total""",
    "copies_and_aliases": """
        items = [x[0]] * 60
        items[k[i]] = 5
        copy, alias = list(items), items
        alias[k[i]] = 6
        chosen = copy if i % 2 else items
        return sum(items) + 1000 * chosen[k[i]] + sum(copy[:9])""",
    "only_read": """
        items, total = [x[i] + j for j in range(60)], 0
        for j in range(len(k)):
            total += items[k[j]] + tuple(items)[-k[j]]
        return total""",
    "pairs": """
        items = [(0, wz.vec(0, 0))] * 200
        for j in range(i):
            count, v = items[k[j]]
            items[k[j]] = count + 1, v + wz.vec(x[j], 1)
        count, v = items[3]
        return count + 10 * v[0] + 1000 * v[1]""",
    "a_constant_among_them": """
        items = [x[0]] * N
        items[k[i]] = x[i]
        items[1] = 2
        return wz.local_array(items[1], wz.int32)[1] + items[k[i]] + 100 * items[i]""",
}
X, K = np.arange(2, 10, dtype=np.int32), np.array([3, 3, 59, 0, -1, 3, 20, 1], np.int32)


def function(body, length=1000):
    text = "def f(x, k, i):" + textwrap.indent(textwrap.dedent(body), "    ")
    return wz.from_source(text, {"N": length})


def kernel_of(f):
    @wz.kernel
    def each(x, k, out):
        out[wz.index()] = f(x, k, wz.index())

    return each


@pytest.mark.parametrize("name", BODIES)
def test_like_python(device, name):
    f, out = function(BODIES[name], 300), np.zeros(8, np.int32)
    kernel_of(f)(X, K, out, grid=8, device=device)
    assert out.tolist() == [f(X, K, i) for i in range(8)]


@pytest.mark.parametrize("name", ["counts", "nested_loops", "only_read"])
def test_in_each_iteration_of_a_batch(name):
    f = function(BODIES[name], 300)

    @wz.jit
    def each(x, k):
        out, shared = np.zeros(8, np.int32), [x[0]] * 100
        shared[k[0]] = 1
        for i in wz.batch(8, minbatch=1):
            out[i] = f(x, k, i) + shared[k[i]]
        return out + wz.map(lambda j: shared[j], k) + shared[k[1]]

    assert each(X, K).tolist() == [f(X, K, i) + 1 + 2 * (1 + (K[i] != 3)) for i in range(8)]


def test_under_derivatives(device):
    @wz.kernel
    def slopes(x, k, out):
        i = wz.index()
        outer = [x[i]] * 100
        outer[k[i]] = 2 * x[i]

        def f(v):
            items = [v] * 300
            for j in range(len(k)):
                items[k[j]] *= v
            return items[k[i]] * outer[k[i]]

        out[i, 0], out[i, 1] = wz.grad(f)(x[i]), wz.jvp(f, (x[i],), (wz.float32(1),))[1]

    x, out = X.astype(np.float32), np.zeros((8, 2), np.float32)
    slopes(x, K, out, grid=8, device=device)
    powers = 1 + (K[:, None] == K).sum(axis=1)
    assert out.T.tolist() == [(2 * powers * x**powers).tolist()] * 2


def test_an_index_past_the_end(device):
    with pytest.raises(IndexError, match="index 59 is out of range for 50 items"):
        kernel_of(function(BODIES["one_arm"], 50))(X, K[::-1], X.copy(), grid=8, device=device)


@pytest.mark.parametrize("name", ["counts", "one_arm", "both_arms", "nested_loops"])
def test_the_code_does_not_grow_with_the_list(name):
    short, long = (
        kernel_of(function(BODIES[name], n)).inspect(X, K, X.copy(), grid=8, target="ir")
        for n in (100, 4096 if name == "counts" else 400)
    )
    assert len(long.splitlines()) == len(short.splitlines())


def random_block(rng, depth, in_loop=False):
    def item():
        place = rng.choice(["1", "-1", "i", "k[i] % 8", "total % 8", "j % 8"])
        return f"{rng.choice('ab')}[{place}]"

    for _ in range(rng.randint(1, 3)):
        value = rng.choice([item(), item(), "x[i]", "3", "j"])
        headers = [f"if {item()} % 2:", "if i > 4:", "for j in range(i % 4):", "for j in (0, 2):"]
        if depth and rng.random() < 0.6:
            yield (header := rng.choice(headers))
            for arm in ["", "else:"][: rng.randint(1, 2)]:
                yield from [arm] * bool(arm)
                inner = random_block(rng, depth - 1, in_loop or (header[0] == "f" and not arm))
                yield from ("    " + line for line in inner)
        else:
            exits = ["return total", *["break", "continue"] * in_loop]
            yield rng.choice(
                [f"{item()} = {value}", f"{item()} += {value}", f"total += {value}"] * 3
                + [f"if {value} == 5: {rng.choice(exits)}", "total += sum(a)", "a = list(b)"]
            )


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(device, seed, monkeypatch):
    monkeypatch.setattr(spills, "_MAX_IN_REGISTERS", 4)
    monkeypatch.setattr(spills, "_SHORTEST_LOOP", 4)
    rng = random.Random(seed)
    lines = ["", "a, b, total, j = [0] * 8, [x[0]] * 8, 0, 0"]
    lines += [*random_block(rng, 3), *random_block(rng, 1), "return total + a[i] + 99 * b[7 - i]"]
    f, out = function("\n".join(lines)), np.zeros(8, np.int32)
    kernel_of(f)(X, K, out, grid=8, device=device)
    assert out.tolist() == [f(X, K, i) for i in range(8)]
