"""Connectionist temporal classification (Graves and others, 2006)."""

from __future__ import annotations

import math
from operator import index
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib.nn.functional._checks import check_floating

__all__ = ["ctc_loss"]


def _lengths(name: str, given: Any, count: int, most: int) -> list[int]:
    listed = given.reshape(-1).tolist() if isinstance(given, Tensor) else given
    lengths = list(map(index, listed if isinstance(listed, tuple | list) else [listed]))
    if len(lengths) != count or not all(0 <= length <= most for length in lengths):
        raise RuntimeError(f"{name} must be {count} numbers from 0 to {most}, not {lengths!r:.80}")
    return lengths


def _states(targets: Tensor, lengths: list[int], blank: int) -> Tensor:
    """Each sequence's labels, with a blank before, between and after them."""
    longest = max(lengths)
    is_used = ops.arange(longest, device=targets.device) < targets.new_tensor(lengths)[:, None]
    states = targets.new_full((len(lengths), 2 * longest + 1), blank)
    if targets.ndim == 1 and len(targets) == sum(lengths):
        states[:, 1::2] = states[:, 1::2].masked_scatter(is_used, targets)
    elif targets.ndim == 2 and len(targets) == len(lengths):
        states[:, 1::2] = targets[:, :longest].where(is_used, blank)
    else:
        raise RuntimeError(f"targets of {list(targets.shape)} do not have lengths {lengths!r:.80}")
    return states


def _log_likelihoods(log_probs: Tensor, is_live: Tensor, states: Tensor, ends: Tensor) -> Tensor:
    """`totals` has the log-probability of all paths to each state, after two that none reaches."""
    emitted = log_probs.gather(2, states.expand(len(log_probs), -1, -1))
    repeats = states == ops._constant_pad(states, [2, 0], -1)[:, :-2]  # these may not be jumped to
    totals = emitted.new_full((len(states), states.shape[1] + 2), -math.inf)
    totals[:, 2] = 0
    for emission, goes_on in zip(emitted.unbind(), is_live.unbind(), strict=True):
        ways = totals[:, 2:], totals[:, 1:-1], totals[:, :-2].masked_fill(repeats, -math.inf)
        stepped = ops._constant_pad(ops.stack(ways).logsumexp(0) + emission, [2, 0], -math.inf)
        totals = ops.where(goes_on, stepped, totals)
    return totals.gather(1, ops.stack([2 * ends + 1, 2 * ends + 2], 1)).logsumexp(1)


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
    ends = targets.new_tensor(labels)
    is_live = (ops.arange(len(x), device=x.device)[:, None] < targets.new_tensor(steps))[..., None]
    x = x.where(is_live, 0)
    losses = -_log_likelihoods(x, is_live, _states(targets, labels, blank), ends)
    if x.requires_grad:
        mass = x.exp()
        losses = losses + (mass - mass.detach()).sum((0, 2))
    losses = losses.masked_fill(losses == math.inf, 0) if zero_infinity else losses
    losses = losses / ends.clamp_min(1) if reduction == "mean" else losses
    return ops._reduce_losses(losses if log_probs.ndim == 3 else losses[0], None, None, reduction)
