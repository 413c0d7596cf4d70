"""Losses that ask for one score to be above another by some margin."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._varext import int64
from varlib.nn.functional._checks import check_floating, check_parameter
from varlib.nn.functional._distance import pairwise_distance

__all__ = [
    "cosine_embedding_loss",
    "hinge_embedding_loss",
    "margin_ranking_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "soft_margin_loss",
    "triplet_margin_loss",
    "triplet_margin_with_distance_loss",
]

_loss = composed(FUNCTION, namespace="nn.functional")
_logsigmoid = ops.nn_functional_logsigmoid


def _inexact(x: Tensor) -> Tensor:
    """Differences of integers could wrap around."""
    return x if x.is_floating_point() else x / 1


def _check_ranks(*operands: Tensor) -> None:
    if len({x.ndim for x in operands}) > 1:
        shapes = [list(x.shape) for x in operands]
        raise RuntimeError(f"expected equal numbers of dimensions, but got shapes {shapes}")


def _check_scores(x: Tensor, target: Tensor, suits: bool) -> None:
    check_floating(x)
    if x.ndim > 2 or x.shape[-1:] == (0,) or target.dtype is not int64 or not suits:
        raise RuntimeError(
            f"a {target.dtype} target of {list(target.shape)} does not suit scores of "
            f"{list(x.shape)}"
        )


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
    losses = (margin - target * (_inexact(input1) - _inexact(input2))).clamp_min(0)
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
    input = _inexact(input)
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
    input1, input2 = _inexact(input1), _inexact(input2)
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


@_loss
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin - input[target] + input[i]) ** p, over the other classes i, divided by all."""
    if p not in (1, 2) or (weight is not None and weight.ndim != 1):
        raise ValueError(f"p must be 1 or 2 and the weight a vector, but p is {p}")
    _check_scores(input, target, target.ndim < 2 and target.numel() == input.shape[:-1].numel())
    scores, classes = input.reshape(target.numel(), input.shape[-1:].numel()), target.reshape(-1, 1)
    check_parameter("weight", weight, scores.shape[1:], input)
    gaps = (margin - scores.gather(1, classes) + scores).relu().scatter(1, classes, 0)
    losses = (gaps if p == 1 else gaps * gaps).mean(1)
    losses = losses if weight is None else losses * weight[classes[:, 0]]
    return ops._reduce_losses(losses.view(target.shape), size_average, reduce, reduction)


@_loss
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, 1 - input[j] + input[i]), over targets j and other classes i, divided by all classes.

    Each row of `target` lists classes, up to the first -1.
    """
    shape = (input.shape[:-1].numel(), input.shape[-1:].numel())
    _check_scores(input, target, (target.shape or (1,)) == (input.shape or (1,)))
    scores, classes = input.reshape(shape).double(), target.reshape(shape)
    is_listed = (classes == -1).cumsum(1) == 0
    classes = classes * is_listed
    is_target = ops.zeros_like(classes).scatter_add(1, classes, is_listed.long()) > 0
    # With the other classes sorted, those that a target fails to beat come first. So a running sum
    # stands in for a table of all pairs.
    others = (-scores).masked_fill(is_target, math.inf).sort(1).values
    bounds = 1 - scores.gather(1, classes)
    counts = ops.searchsorted(others.detach(), bounds.detach()) * is_listed
    sums = ops._constant_pad(others.cumsum(1), [1, 0], 0).gather(1, counts)
    losses = (ops._weigh(bounds, counts.double()) - sums).mean(1).to(input.dtype)
    return ops._reduce_losses(losses.view(input.shape[:-1]), size_average, reduce, reduction)


def _triplet_losses(
    triplet: tuple[Tensor, Tensor, Tensor],
    distance: Callable[[Tensor, Tensor], Tensor],
    margin: float,
    swap: bool,
) -> Tensor:
    if not margin > 0:
        raise ValueError(f"the margin must be above 0, not {margin}")
    _check_ranks(*triplet)
    anchor, positive, negative = map(_inexact, triplet)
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
