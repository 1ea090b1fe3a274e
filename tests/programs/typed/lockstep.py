"""Runs a kernel whose threads cooperate, with CPython and NumPy alone.

Each thread is a generator that stops at every collective and says where it is: the lines and
iterations of the loops around it, and then its own line. The threads that are furthest behind act
together, which is what lockstep means in structured code.
"""

import ast
import functools
import itertools
import math
from types import SimpleNamespace

import numpy as np
from programs.expressions import COMPLEX, FLOATS, INTEGERS
from programs.typed.generator import numpy_type

LANES = 32
_QUERIES = ("array", "count", "index", "lane", "size", "thread")
_COMBINERS = {
    **dict.fromkeys(("sum", "cumsum", "add"), np.add),
    **dict.fromkeys(("any", "or_"), np.bitwise_or),
    **dict.fromkeys(("all", "and_"), np.bitwise_and),
    "prod": np.multiply,
    "sub": np.subtract,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
}


class _Yielding(ast.NodeTransformer):
    def __init__(self):
        self.loops = []

    def visit_For(self, node):
        counter = f"iteration{node.lineno}"
        self.loops += [str(node.lineno), counter]
        body = self.generic_visit(ast.Module(node.body, [])).body
        del self.loops[-2:]
        node.body = ast.parse(f"{counter} += 1").body + body
        return [*ast.parse(f"{counter} = 0").body, node]

    visit_While = visit_For

    def visit_Call(self, node):
        node, names = self.generic_visit(node), ast.unparse(node.func).split(".")
        if names[:2] not in (["wz", "simd"], ["wz", "group"]) or names[2] in _QUERIES:
            return node
        where = ", ".join([*self.loops, str(node.lineno)])
        request = ast.parse(f"({where},), {names[1]!r}, {names[2]!r}", mode="eval").body
        return ast.Yield(ast.Tuple([*request.elts, ast.List(node.args, ast.Load())], ast.Load()))


def _convert(dtype, value):
    value = np.asarray(value)
    if dtype.kind in "iu" and value.dtype.kind not in "iub":
        wide = np.iinfo(dtype if dtype.itemsize >= 4 else np.int32)
        whole = [
            0 if x != x else int(min(max(x, wide.min), wide.max)) for x in map(float, value.flat)
        ]
        value = np.array(whole, wide.dtype).reshape(value.shape)
    return value.astype(dtype)[()]


def _binary(x):
    return f"{int(x) % (1 << 8 * x.itemsize):0{8 * x.itemsize}b}"


def _update(combine, array, index, value):
    array[index] = combine(array[index], value)


def _language():
    """What stands for `wz`, but for the names that say where a thread is."""
    types = {
        name: functools.partial(_convert, numpy_type(name))
        for name in ("bool", *INTEGERS, *FLOATS, *COMPLEX)
    }
    functions = "minimum", "maximum", "min", "max", "sum", "prod", "any", "all", "dot", "cross"
    return SimpleNamespace(
        **types,
        **{name: getattr(np, name) for name in functions},
        where=lambda *operands: np.where(*operands)[()],
        bitcast=lambda x, type: x.view(type(0).dtype),
        popcount=lambda x: _binary(x).count("1"),
        clz=lambda x: (_binary(x) + "1").index("1"),
        ctz=lambda x: (_binary(x)[::-1] + "1").index("1"),
        vec=lambda *items: np.array(items),
        mat=lambda *rows: np.array(rows),
        load=lambda view, count: view[:count].copy(),
        local_array=lambda size, type: np.zeros(size, type(0).dtype),
        atomic=SimpleNamespace(**{k: functools.partial(_update, f) for k, f in _COMBINERS.items()}),
    )


def _answers(name, operands):
    """What a collective gives each thread. Both are by the thread's number in the collective."""
    if name == "barrier":
        return dict.fromkeys(operands)
    if name == "ballot":
        return dict.fromkeys(operands, np.uint32(sum(1 << k for k in operands if operands[k][0])))
    if name in _COMBINERS:
        totals = list(itertools.accumulate((x for (x,) in operands.values()), _COMBINERS[name]))
        return {k: totals[n if name == "cumsum" else -1] for n, k in enumerate(operands)}
    source = {
        "broadcast": lambda own, given: given,
        "shuffle": lambda own, given: given % LANES,
        "shuffle_xor": lambda own, given: (own ^ given) % LANES,
        "shuffle_up": lambda own, given: own - given if own >= given else own,
        "shuffle_down": lambda own, given: own + given if own + given < LANES else own,
    }[name]
    return {own: operands[source(own, given)][0] for own, (_, given) in operands.items()}


def run(source, arguments, threads, group_size):
    """Call the `thread` of `source` for each of `threads`. Groups lie along the first axis."""
    tree = ast.fix_missing_locations(_Yielding().visit(ast.parse(source)))
    tree.body[-1].body += ast.parse("yield from ()").body
    wz, shape = _language(), group_size or (1,)
    exec(compile(tree, "<oracle>", "exec"), names := {"wz": wz, "np": np})
    size = math.prod(shape)
    for group in range(threads // size):
        members = [names["thread"](group * size + t, *arguments) for t in range(size)]
        with np.errstate(all="ignore"):
            _Group(wz, shape, group, threads // size).run(members)


class _Group:
    """Stands for `wz.group` while its threads run."""

    def __init__(self, wz, shape, number, total):
        self.shape, self.number, self.total = shape, number, total
        self.current, self.arrays, self.asked = 0, [], [0] * math.prod(shape)
        wz.group, wz.simd = self, SimpleNamespace(lane=lambda: self.current % LANES)

    def thread(self, rank=1):
        return _axes(tuple(map(int, np.unravel_index(self.current, self.shape))))

    def size(self, rank=1):
        return _axes(self.shape)

    def index(self, rank=1):
        return _axes((self.number, *[0] * (rank - 1)))

    def count(self, rank=1):
        return _axes((self.total, *[1] * (rank - 1)))

    def array(self, length, type):
        """Every thread asks for the same arrays in the same order."""
        self.asked[self.current] += 1
        if self.asked[self.current] > len(self.arrays):
            self.arrays.append(np.zeros(length, type(0).dtype))
        return self.arrays[self.asked[self.current] - 1]

    def run(self, members):
        answers, waiting = dict.fromkeys(range(len(members))), {}
        while answers:
            for self.current, answer in answers.items():
                try:
                    waiting[self.current] = members[self.current].send(answer)
                except StopIteration:
                    waiting.pop(self.current, None)
            answers = self.resolve(waiting) if waiting else {}

    def resolve(self, waiting):
        where, scope, name, _ = min(waiting.values(), key=lambda request: request[0])
        width, answers = LANES if scope == "simd" else len(self.asked), {}
        ready = sorted(t for t in waiting if waiting[t][0] == where)
        for number, together in itertools.groupby(ready, lambda t: t // width):
            given = _answers(name, {t % width: waiting[t][3] for t in together})
            answers |= {number * width + k: answer for k, answer in given.items()}
        return answers


def _axes(numbers):
    return numbers if len(numbers) > 1 else numbers[0]
