"""Nested dicts, lists and tuples, taken as trees with anything else at the leaves.

Transforms walk their arguments at every call, so leaves are dealt with in their parent's loop. A
Variable is known by its type, which is much quicker than an ``isinstance`` that fails.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from varlib._varext import Variable

_BRANCHES = (tuple, dict, list)


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form and types, with each leaf passed through the function."""
    if not isinstance(tree, _BRANCHES):
        return function(tree)
    return with_leaves(tree, map(function, leaves_of(tree)))


def leaves_of(tree: Any) -> list[Any]:
    if type(tree) is Variable or not isinstance(tree, _BRANCHES):
        return [tree]
    leaves = []
    for item in tree if type(tree) is tuple or not isinstance(tree, dict) else tree.values():
        if type(item) is Variable:
            leaves.append(item)
        else:
            leaves += leaves_of(item)
    return leaves


def leaves_like(model: Any, tree: Any) -> list[Any] | None:
    """The tree's leaves in the order of the model's, or None if their forms differ."""
    leaves: list[Any] = []
    return leaves if _collect(model, tree, leaves) else None


def _collect(model: Any, tree: Any, leaves: list[Any]) -> bool:
    if not isinstance(model, _BRANCHES):
        leaves.append(tree)
        return not isinstance(tree, _BRANCHES)
    if isinstance(model, dict):
        if not (isinstance(tree, dict) and tree.keys() == model.keys()):
            return False
        keys: Iterable[Any] = model
    elif isinstance(tree, (list, tuple)) and len(tree) == len(model):
        keys = range(len(model))
    else:
        return False
    for key in keys:  # noqa: SIM110
        if not _collect(model[key], tree[key], leaves):
            return False
    return True


def with_leaves(model: Any, leaves: Iterable[Any]) -> Any:
    """A tree of the model's form with these leaves."""
    remaining = iter(leaves)
    if type(model) is Variable or not isinstance(model, _BRANCHES):
        return next(remaining)
    if type(model) is not tuple and isinstance(model, dict):
        tree = {} if type(model) is dict else copy.copy(model)
        for key, x in model.items():
            tree[key] = next(remaining) if type(x) is Variable else with_leaves(x, remaining)
        return tree
    items = []
    for x in model:
        items.append(next(remaining) if type(x) is Variable else with_leaves(x, remaining))
    return tuple(items) if type(model) is tuple else getattr(model, "_make", type(model))(items)
