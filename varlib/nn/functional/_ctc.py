"""Connectionist temporal classification (Graves and others, 2006)."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from operator import index
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._composed.operands import check_floating

__all__ = ["ctc_loss"]


def _lengths(name: str, given: Any, count: int, most: int) -> list[int]:
    listed = given.reshape(-1).tolist() if isinstance(given, Tensor) else given
    lengths = list(map(index, listed if isinstance(listed, tuple | list) else [listed]))
    if len(lengths) != count or min(lengths) < 0 or max(lengths) > most:
        raise RuntimeError(f"{name} must be {count} numbers from 0 to {most}, not {lengths!r:.80}")
    return lengths


def _starts(targets: Tensor, lengths: list[int]) -> Iterable[int]:
    """Where the labels of each sequence begin."""
    shape = targets.shape
    if len(shape) == 1 and shape[0] == sum(lengths):
        return accumulate(lengths[:-1], initial=0)
    if len(shape) == 2 and shape[0] == len(lengths):
        return [row * shape[1] for row in range(shape[0])]
    raise RuntimeError(f"targets of {list(shape)} do not have lengths {lengths!r:.80}")


@composed(FUNCTION, namespace="nn.functional")
def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Any,
    target_lengths: Any,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all ways to align the targets with [time, batch, classes].

    The targets are padded rows, or lie end to end. 'mean' first divides by their lengths. As in
    PyTorch, the gradient is that of the logits, so `log_probs` should come from log_softmax.
    """
    check_floating(log_probs)
    x = log_probs[:, None] if log_probs.ndim == 2 else log_probs
    if x.ndim != 3 or x.numel() == 0 or targets.ndim == 0 or not 0 <= blank < x.shape[2]:
        shapes = list(log_probs.shape), list(targets.shape)
        raise RuntimeError(f"the shapes {shapes} do not suit each other and blank {blank}")
    targets = targets.to(x.device).long()
    targets = targets[None] if log_probs.ndim == 2 and targets.ndim == 1 else targets
    steps = _lengths("input_lengths", input_lengths, x.shape[1], len(x))
    labels = _lengths("target_lengths", target_lengths, x.shape[1], targets.shape[-1])
    lengths = targets.new_tensor([*steps, *labels, *_starts(targets, labels)])
    losses = ops._ctc_losses(x, targets, lengths, blank, max(labels), zero_infinity)
    if reduction == "mean":
        losses = losses / lengths.narrow(0, len(steps), len(steps)).clamp_min(1)
    return ops._reduce_losses(losses if log_probs.ndim == 3 else losses[0], None, None, reduction)
