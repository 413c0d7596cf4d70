"""Losses that ask for one score to be above another by some margin.

Integers become floats first, since their differences could wrap around.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._composed.operands import check_floating, inexact
from varlib.nn.functional._distance import pairwise_distance

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

_loss = composed(FUNCTION, namespace="nn.functional")
_logsigmoid = ops.nn_functional_logsigmoid


def _check_ranks(*operands: Tensor) -> None:
    if len({x.ndim for x in operands}) > 1:
        shapes = [list(x.shape) for x in operands]
        raise RuntimeError(f"expected equal numbers of dimensions, but got shapes {shapes}")


@_loss
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - target * (input1 - input2)), where the target is 1 or -1."""
    _check_ranks(input1, input2, target)
    losses = (margin - target * (inexact(input1) - inexact(input2))).clamp_min(0)
    return ops._reduce_losses(losses, size_average, reduce, reduction)


@_loss
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The input where the target is 1, and max(0, margin - input) where it is -1."""
    input = inexact(input)
    apart = ops.where(target != 1, (margin - input).clamp_min(0), 0)
    losses = apart + ops.where(target != -1, input, 0)
    return ops._reduce_losses(losses, size_average, reduce, reduction)


@_loss
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """1 - cos where the target is 1, and max(0, cos - margin) where it is -1, for pairs of rows."""
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        shapes = [list(x.shape) for x in (input1, input2, target)]
        raise RuntimeError(f"expected a target for each pair of rows, but got shapes {shapes}")
    input1, input2 = inexact(input1), inexact(input2)
    length1, length2 = (((x * x).sum(-1) + 1e-12).sqrt() for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / length1 / length2
    apart = ops.where(target == -1, (cosine - margin).clamp_min(0), 0)
    losses = apart + ops.where(target == 1, 1 - cosine, 0)
    return ops._reduce_losses(losses, size_average, reduce, reduction)


@_loss
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """log(1 + exp(-target * input)), where the target is 1 or -1."""
    check_floating(input)
    losses = -_logsigmoid(input * target.to(input.dtype).expand_as(input))
    return ops._reduce_losses(losses, size_average, reduce, reduction)


@_loss
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The mean over the last dimension of the cross entropies of logits and yes-or-no targets."""
    losses = -(ops._weigh(_logsigmoid(input), target) + ops._weigh(_logsigmoid(-input), 1 - target))
    losses = (losses if weight is None else losses * weight).sum(input.ndim - 1) / input.size(-1)
    return ops._reduce_losses(losses, size_average, reduce, reduction)


def _triplet_losses(
    triplet: tuple[Tensor, Tensor, Tensor],
    distance: Callable[[Tensor, Tensor], Tensor],
    margin: float,
    swap: bool,
) -> Tensor:
    if not margin > 0:
        raise ValueError(f"the margin must be above 0, not {margin}")
    _check_ranks(*triplet)
    anchor, positive, negative = map(inexact, triplet)
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = far.minimum(distance(positive, negative)) if swap else far
    return (margin + near - far).clamp_min(0)


@_loss
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), where d is pairwise_distance.

    With `swap`, the positive stands in for the anchor where it is nearer to the negative.
    """
    losses = _triplet_losses(
        (anchor, positive, negative), lambda a, b: pairwise_distance(a, b, p, eps), margin, swap
    )
    return ops._reduce_losses(losses, size_average, reduce, reduction)


@_loss
def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Any | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """As triplet_margin_loss, with any function for the distance."""
    distance = pairwise_distance if distance_function is None else distance_function
    losses = _triplet_losses((anchor, positive, negative), distance, margin, swap)
    return ops._reduce_losses(losses, None, None, reduction)
