"""Tuples, lists, dicts and dataclasses of values, as JAX's pytrees."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from wootz.array.core import Array

_LEAVES = frozenset([Array, type(None), int, float])


def children(tree: Any) -> dict[Any, Any] | None:
    if type(tree) in _LEAVES:
        return None
    if isinstance(tree, tuple | list):
        return dict(enumerate(tree))
    if isinstance(tree, dict):
        return tree
    if hasattr(type(tree), "__dataclass_fields__"):
        return {field.name: getattr(tree, field.name) for field in dataclasses.fields(tree)}
    return None


def mapped(change: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`tree` with each leaf changed, given the leaves in the same place of the `others`.

    `None` among those stands for `None` at every leaf.
    """
    if type(tree) in (list, tuple) and not others:
        return type(tree)([change(x) if type(x) in _LEAVES else mapped(change, x) for x in tree])
    if (parts := children(tree)) is None:
        return change(tree, *others)
    rows = [dict.fromkeys(parts) if other is None else children(other) for other in others]
    if any(row is None or row.keys() != parts.keys() for row in rows):
        raise TypeError(f"a derivative must have the members of its {type(tree).__name__}")
    new = {k: mapped(change, x, *[row[k] for row in rows if row]) for k, x in parts.items()}
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), new.values())
    if isinstance(tree, list):
        return list(new.values())
    changed = copy.copy(tree)
    for key, child in new.items():
        (type(tree).__setitem__ if isinstance(tree, dict) else object.__setattr__)(
            changed, key, child
        )
    return changed


def leaves(tree: Any) -> list[Any]:
    if type(tree) not in (list, tuple):
        if (parts := children(tree)) is None:
            return [tree]
        tree = parts.values()
    found = []
    for child in tree:
        found += [child] if type(child) in _LEAVES else leaves(child)
    return found


def paired(tree: Any, other: Any) -> list[Any]:
    """For each leaf of `tree`, what stands in its place in `other`."""
    found: list[Any] = []
    mapped(lambda _, own: found.append(own), tree, other)
    return found


def skeleton(tree: Any) -> Any:
    """`tree` without its leaves, for `refilled`."""
    return mapped(lambda _: None, tree)


def outline(tree: Any) -> Any:
    """Its structure, as a key."""
    parts = children(tree)
    return None if parts is None else (type(tree), *parts, *map(outline, parts.values()))


def refilled(tree: Any, items: Iterable[Any]) -> Any:
    remaining = iter(items)
    return mapped(lambda _: next(remaining), tree)
