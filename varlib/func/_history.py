"""Telling the history that only a transform has a use for from what its caller may need.

A transform differentiates for leaves of its own. Once its function has returned, a graph that ends
only in such leaves is of no use to anybody else, so results drop it and gradients record none.
"""

from collections.abc import Callable
from typing import Any

from varlib._support.trees import map_tree
from varlib._varext import (
    Variable,
    _graph_leaves,
    _meets_origin,
    _new_leaf,
    _without_history,
    is_grad_enabled,
)
from varlib.autograd._derivatives import having, recording


class Run:
    """Whether a transform's function is still running. The leaves made for it point here."""

    is_over = False


def stand_in(x: Variable, run: Run, keeps_history: bool) -> Variable:
    """An alias to differentiate for, which is told apart from every other use of x."""
    if keeps_history and x.requires_grad:
        return x.view(x.shape)
    leaf = _new_leaf(x)
    vars(leaf)["_made_for"] = run
    return leaf


def matters_outside(values: list[Variable]) -> bool:
    """Whether anybody could yet ask for a gradient through these values or their tangents.

    That is so if they depend on a leaf of the user's, or of a transform around this one.
    """
    if is_grad_enabled():
        for leaf in _graph_leaves(values):
            if leaf.requires_grad and not getattr(leaf, "_made_for", Run).is_over:
                return True
    return False


def run_backward(
    backward: Callable[..., list[Variable | None]], values: list[Variable], *args: Any
) -> list[Variable | None]:
    """``backward(*args, create_graph)``, with a history only if that of `values` matters."""
    if matters_outside(values):
        return backward(*args, True)
    if not _meets_origin():
        return backward(*args, False)
    # The curvature at a length of 0 is found from the pass's own record (ops/reduce/lengths.h).
    with recording(), having("discards_record"):
        return [x if x is None else _without_history(x) for x in backward(*args, True)]


def release(x: Any) -> Any:
    is_internal = isinstance(x, Variable) and x.requires_grad and not matters_outside([x])
    return _without_history(x) if is_internal else x


def released(tree: Any) -> Any:
    """The tree, without the graphs that only a transform had a use for."""
    return map_tree(release, tree)
