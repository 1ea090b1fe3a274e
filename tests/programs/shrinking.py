"""Cuts a failing program down to what its failure needs."""

import ast
import itertools


def _simpler(source):
    """`source` with one statement left out, or with a compound one replaced by its body."""
    for number in reversed(range(sum(1 for _ in _places(ast.parse(source))))):
        for keeps_body in (False, True):
            tree = ast.parse(source)
            block, at = next(itertools.islice(_places(tree), number, None))
            if not keeps_body or isinstance(block[at], ast.If):
                block[at : at + 1] = block[at].body if keeps_body else []
                block += [] if block else [ast.Pass()]
                yield ast.unparse(tree)


def _places(tree):
    """Every statement but the last function, which is the program."""
    yield from ((tree.body, at) for at in range(len(tree.body) - 1))
    for node in itertools.islice(ast.walk(tree), 1, None):
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list):
                yield from ((block, at) for at in range(len(block)))


def shrunk(source, fails):
    """A part of `source` that still `fails`, and from which no statement can go."""
    while True:
        smaller = (text for text in _simpler(source) if len(text) < len(source) and fails(text))
        if (found := next(smaller, None)) is None:
            return source
        source = found
