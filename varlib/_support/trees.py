"""Nested dicts, lists and tuples, taken as trees with anything else at the leaves."""

import copy
from collections.abc import Callable, Iterable
from typing import Any


def map_tree(function: Callable[[Any], Any], tree: Any) -> Any:
    """A tree of the same form and types, with each leaf passed through the function."""
    if isinstance(tree, dict):
        mapped = copy.copy(tree)
        for key, value in tree.items():
            mapped[key] = map_tree(function, value)
        return mapped
    if not isinstance(tree, (list, tuple)):
        return function(tree)
    items = [map_tree(function, item) for item in tree]
    return getattr(tree, "_make", type(tree))(items)


def leaves_of(tree: Any) -> list[Any]:
    leaves: list[Any] = []
    _collect(tree, tree, leaves)
    return leaves


def leaves_like(model: Any, tree: Any) -> list[Any] | None:
    """The tree's leaves in the order of the model's, or None if their forms differ."""
    leaves: list[Any] = []
    return leaves if _collect(model, tree, leaves) else None


def _collect(model: Any, tree: Any, leaves: list[Any]) -> bool:
    if isinstance(model, dict):
        fits = isinstance(tree, dict) and tree.keys() == model.keys()
        return fits and all(_collect(model[key], tree[key], leaves) for key in model)
    if isinstance(model, (list, tuple)):
        fits = isinstance(tree, (list, tuple)) and len(tree) == len(model)
        return fits and all(_collect(a, b, leaves) for a, b in zip(model, tree, strict=True))
    leaves.append(tree)
    return not isinstance(tree, (dict, list, tuple))


def with_leaves(model: Any, leaves: Iterable[Any]) -> Any:
    """A tree of the model's form with these leaves."""
    remaining = iter(leaves)
    return map_tree(lambda _: next(remaining), model)
