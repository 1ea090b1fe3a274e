"""Runs a program's source in CPython on dual numbers, with a `wz` of its own.

Every function becomes a generator, so that a thread can wait for others. Of the threads that wait,
those go on that are the least far through the program, which is how lanes keep in step.
"""

import ast
import contextlib
import dataclasses
import functools
import inspect
import itertools
from types import CodeType, SimpleNamespace

import numpy as np
from programs.derivatives import duals
from programs.derivatives.duals import Dual, Meaningless, slopes_at, value_at

MOST_STEPS = 500_000
"""Of calls, turns of loops and operations on duals."""
_CLASHES = {"read": ("write", "add"), "write": ("read", "write", "add"), "add": ("read", "write")}


class Vector:
    """A value of several numbers, with arithmetic on each."""

    def __init__(self, *items):
        self.items = items

    def like(self, items):
        return Vector(*items)

    def __iter__(self):
        return iter(self.items)

    def __getitem__(self, index):
        return self.items[index]

    def __add__(self, other):
        return _each(lambda x, y: x + y, self, other)

    def __mul__(self, other):
        return _each(lambda x, y: x * y, self, other)

    def __truediv__(self, other):
        return _each(lambda x, y: x / y, self, other)

    def sum(self):
        return sum(self)


def _each(function, first, *others):
    if not isinstance(first, Vector):
        return function(first, *others)
    columns = (x if isinstance(x, Vector) else itertools.repeat(x) for x in others)
    return first.like(map(function, first, *columns))


class Cell:
    """An element of an array. `uses` has, for each kind, after how many barriers each came."""

    def __init__(self, value):
        self.value, self.uses = value, {kind: {} for kind in _CLASHES}


class Array(Vector):
    def __init__(self, machine, cells):
        self.machine, self.cells = machine, cells

    def like(self, items):
        return Array(self.machine, cells(items))

    def __len__(self):
        return len(self.cells)

    def __iter__(self):
        return (self[k] for k in range(len(self)))

    def __getitem__(self, index):
        found = self.cells[index]
        if isinstance(found, Cell):
            return self.machine.use(found, "read").value
        return Array(self.machine, found)

    def __setitem__(self, index, value):
        if isinstance(found := self.cells[index], Cell):
            self.machine.use(found, "write").value = value
        else:
            for cell, item in zip(found, list(value), strict=True):
                self.machine.use(cell, "write").value = item


def cells(values):
    return np.array([Cell(value) for value in values])


def mapped(function, tree):
    """`tree` with `function` of each of its numbers."""
    if isinstance(tree, tuple):
        return tuple(mapped(function, part) for part in tree)
    if dataclasses.is_dataclass(tree):
        return type(tree)(*mapped(function, tuple(vars(tree).values())))
    return _each(function, tree)


def leaves(tree):
    found = []
    mapped(found.append, tree)
    return found


def _dot(a, b):
    return sum(x * y for x, y in zip(leaves(a), leaves(b), strict=True))


class _Suspender(ast.NodeTransformer):
    """Sends each call through `call`, with its place: the turn of each loop, and then its own."""

    def __init__(self):
        self.loops = []

    def visit_FunctionDef(self, node):
        outer, self.loops = self.loops, []
        self.generic_visit(node)
        self.loops = outer
        return node

    def visit_For(self, node):
        self.loops.append(node.lineno)
        self.generic_visit(node)
        self.loops.pop()
        node.body[:0] = ast.parse(f"turn{node.lineno} += 1; step()").body
        return [*ast.parse(f"turn{node.lineno} = 0").body, node]

    visit_While = visit_For

    def visit_AugAssign(self, node):
        """Threads take turns here, so an update is whole; but it must not count as a race."""
        node = self.generic_visit(node)
        if not ast.unparse(node.target).startswith("total["):
            return node
        operands = [node.target.value, node.target.slice, node.value]
        return ast.Expr(ast.Call(ast.parse("wz.atomic.add", mode="eval").body, operands, []))

    def visit_Call(self, node):
        self.generic_visit(node)
        turns = "".join(f"{line}, turn{line}, " for line in self.loops)
        place = ast.parse(f"({turns}{node.lineno}, {node.end_col_offset})", mode="eval").body
        call = ast.Call(ast.Name("call", ast.Load()), [place, node.func, *node.args], node.keywords)
        return ast.YieldFrom(call)


def _cooperates(code):
    inner = (item for item in code.co_consts if isinstance(item, CodeType))
    return not {"group", "simd"}.isdisjoint(code.co_names) or any(map(_cooperates, inner))


def _finished(result):
    return (yield from result) if inspect.isgenerator(result) else result


class Machine:
    """One run of the last function in `source`. `thread` is the one that is running."""

    def __init__(self, source, names, size):
        self.size, self.start, self.barriers, self.shared = size, next(duals.clock), 0, {}
        self.thread = self._new_thread(0, 0)
        tree = ast.fix_missing_locations(_Suspender().visit(ast.parse(source)))
        names = {**names, "wz": self._language(), "call": self._call, "step": self._step}
        exec(compile(tree, "<oracle>", "exec"), names)
        self.function = names["program"]

    def _new_thread(self, group, number):
        return SimpleNamespace(group=group, number=number, place=[], written=[], depth=0)

    def launch(self, groups, *arguments):
        """Gives what the last thread returns."""
        for group in range(groups):
            self.shared = {}
            threads = [self._new_thread(group, number) for number in range(self.size)]
            with contextlib.ExitStack() as stack:
                for thread in threads:
                    thread.run = _finished(self.function(*arguments))
                    stack.callback(thread.run.close)
                    self._resume(thread, None)
                while waiting := [thread for thread in threads if thread.place]:
                    first = min(thread.place for thread in waiting)
                    self._meet([thread for thread in waiting if thread.place == first])
        return threads[-1].result

    def _resume(self, thread, answer):
        self.thread = thread
        try:
            thread.width, thread.combine, thread.offer = thread.run.send(answer)
        except StopIteration as end:
            thread.result = end.value

    def _meet(self, threads):
        width, combine = threads[0].width, threads[0].combine
        if width is None and len(threads) < self.size:
            raise Meaningless
        answers = []
        for _, team in itertools.groupby(threads, lambda t: t.number // (width or self.size)):
            offers = {thread.number: thread.offer for thread in team}
            answers += [combine(offers, number) for number in offers]
        for thread, answer in zip(threads, answers, strict=True):
            self._resume(thread, answer)

    def _step(self):
        if next(duals.clock) > self.start + MOST_STEPS:
            raise Meaningless

    def _call(self, place, function, *arguments, **keywords):
        self._step()
        path = self.thread.place
        path.append(place)
        result = yield from _finished(function(*arguments, **keywords))
        path.pop()
        return result

    def use(self, cell, kind):
        thread = self.thread
        me = thread.group, thread.number
        for clash in _CLASHES[kind]:
            for other, barriers in cell.uses[clash].items():
                if other != me and (other[0] != me[0] or barriers == self.barriers):
                    raise Meaningless
        if kind == "write":
            cell.uses = {kind: {} for kind in _CLASHES}
        elif cell.value is None:
            raise Meaningless
        cell.uses[kind][me] = self.barriers
        if kind != "read":
            thread.written.append(cell)
        return cell

    def _derivative(self, function, primals, seed):
        """Runs `function` with the slopes that `seed` gives each input. Afterwards, what it left
        in arrays is constant.
        """
        thread = self.thread
        thread.depth += 1
        depth, start, count = thread.depth, len(thread.written), itertools.count()
        inputs = mapped(lambda x: Dual(depth, x, seed(next(count))), primals)
        result = yield from _finished(function(*inputs))
        if _cooperates(function.__code__):
            yield from self._together(None, lambda offers, me: None)
        for cell in thread.written[start:]:
            cell.value = value_at(depth, cell.value)
        if _cooperates(function.__code__):
            yield from self._together(None, lambda offers, me: None)
        thread.depth -= 1
        return depth, result

    def _jvp(self, function, primals, tangents):
        changes = leaves(tangents)
        depth, result = yield from self._derivative(function, primals, lambda k: {0: changes[k]})
        value = mapped(functools.partial(value_at, depth), result)
        return value, mapped(lambda y: slopes_at(depth, y).get(0, 0.0), result)

    def _vjp(self, function, *primals):
        me = self.thread.number
        depth, result = yield from self._derivative(function, primals, lambda k: {(me, k): 1.0})

        def pull_back(cotangent):
            slopes, count = [slopes_at(depth, _dot(result, cotangent))], itertools.count()
            if _cooperates(function.__code__):
                slopes = yield from self._together(slopes[0], lambda all, me: list(all.values()))

            def by_next(_):
                key = me, next(count)
                return sum(part.get(key, 0.0) for part in slopes)

            return mapped(by_next, primals)

        return mapped(functools.partial(value_at, depth), result), pull_back

    def _value_and_grad(self, function, primal):
        value, pull_back = yield from self._vjp(function, primal)
        return value, (yield from pull_back(1.0))[0]

    def _grad(self, function, primal):
        return (yield from self._value_and_grad(function, primal))[1]

    def _together(self, offer, combine, width=None):
        """Waits for the others. `combine` takes their offers by their numbers, and this one's."""
        return (yield width, combine, offer)

    def _barrier(self):
        def count(offers, me):
            self.barriers += me == 0

        return self._together(None, count)

    def _atomic_add(self, array, index, value):
        self.use(array.cells[index], "add").value += value

    def _new_array(self, length, value):
        return Array(self, cells([value] * length))

    def _group_array(self, length, dtype):
        return self.shared.setdefault(repr(self.thread.place), self._new_array(length, None))

    def _collectives(self, width):
        def reading(source):
            def combine(offers, me):
                value, argument = offers[me]
                other = source(me, argument)
                return value if other is None else offers[other][0]

            return lambda *offer: self._together(offer, combine, width)

        def combining(combine):
            return lambda value: self._together(value, combine, width)

        return {
            "sum": combining(lambda offers, me: sum(offers.values())),
            "cumsum": combining(lambda offers, me: sum(x for t, x in offers.items() if t <= me)),
            "max": combining(lambda offers, me: functools.reduce(duals.maximum, offers.values())),
            "broadcast": reading(lambda me, thread: thread),
            "shuffle": reading(lambda me, lane: me // 32 * 32 + lane),
            "shuffle_xor": reading(lambda me, mask: me ^ mask),
            "shuffle_up": reading(lambda me, distance: me - distance if me % 32 else None),
        }

    def _language(self):
        return SimpleNamespace(
            sqrt=duals.sqrt,
            maximum=duals.maximum,
            where=lambda condition, x, y: x if condition else y,
            vec=Vector,
            dot=_dot,
            load=lambda array, length: Vector(*array),
            local_array=lambda length, dtype: self._new_array(length, 0.0),
            zeros=lambda length, dtype: self._new_array(length, 0.0),
            index=lambda: self.thread.group * self.size + self.thread.number,
            batch=lambda count, minbatch: range(count),
            atomic=SimpleNamespace(add=self._atomic_add),
            simd=SimpleNamespace(**self._collectives(32)),
            group=SimpleNamespace(
                **self._collectives(None),
                index=lambda: self.thread.group,
                thread=lambda: self.thread.number,
                array=self._group_array,
                barrier=self._barrier,
            ),
            jvp=self._jvp,
            vjp=self._vjp,
            grad=lambda function: functools.partial(self._grad, function),
            value_and_grad=lambda function: functools.partial(self._value_and_grad, function),
        )
