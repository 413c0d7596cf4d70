"""The rarer losses. Those that sit in every training loop are written in C."""

from __future__ import annotations

import math

import varlib
from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Flag, Operand, Tensor, composed
from varlib._composed.operands import inexact
from varlib._support.mistakes import warn
from varlib._varext import _all_samples, _has_tangent

__all__ = ["gaussian_nll_loss", "kl_div", "linear_cross_entropy", "poisson_nll_loss"]


@composed(FUNCTION, namespace="nn.functional")
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: bool | None = None,
    reduce: bool | None = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """target * (log(target) - input), where `input` holds log-probabilities.

    reduction='batchmean' divides the sum by the size of the batch, which gives the divergence.
    """
    if not (input.is_floating_point() and target.is_floating_point()):
        raise RuntimeError(f"expected floating point dtypes, not {input.dtype} and {target.dtype}")
    # A class that the target rules out adds nothing, and passes nothing back to it.
    shares, logs = (target.exp(), target) if log_target else (target, target.log())
    gaps = logs - input
    if (target.requires_grad or _has_tangent(target)) and not ops._known_finite(gaps):
        is_ruled_out = shares == 0
        logs = logs if log_target else target.masked_fill(is_ruled_out, 1).log()
        gaps = (logs - input).masked_fill(is_ruled_out, 0)
    losses = ops._weigh(gaps, shares)
    if reduction == "batchmean":
        total = ops._reduce_losses(losses, size_average, reduce, "sum")
        return total / (input.shape[0] if input.ndim else 1)
    if reduction == "mean" and size_average is None and reduce is None:
        warn("reduction='mean' divides by all elements; 'batchmean' gives the divergence")
    return ops._reduce_losses(losses, size_average, reduce, reduction)


def _variances_for(x: Tensor, var: Operand) -> Tensor:
    """One for each element, one for each row, or shared along one dimension."""
    if not isinstance(var, Tensor):
        return x.new_full((), var)
    if var.shape != x.shape and var.shape == x.shape[:-1]:
        return var[..., None]
    if var.ndim == x.ndim:
        shared = [n for n, full in zip(var.shape, x.shape, strict=True) if n != full]
        if shared in ([], [1]):
            return var
    raise ValueError(f"var of shape {list(var.shape)} does not suit input of {list(x.shape)}")


@composed(FUNCTION, namespace="nn.functional")
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Operand,
    full: Flag = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """(log(var) + (input - target)^2 / var) / 2, plus log(2 pi) / 2 if `full`.

    A variance below `eps` counts as `eps`, and keeps its gradient so that it can recover.
    """
    var = _variances_for(input, var).clone()
    if not var.is_meta and ((every := _all_samples(var)) < 0).any():
        raise ValueError(f"var must not be negative, but holds {every.min().item()}")
    var.detach().clamp_(min=eps)
    errors = input - target
    losses = (var.log() + errors * (errors / var)) / 2
    if full:
        losses = losses + math.log(math.tau) / 2
    return ops._reduce_losses(losses, None, None, reduction)


# Beyond this, Stirling's term cancels so much of the rest that float32 is not enough.
_LARGE_COUNT = 256


@composed(FUNCTION, namespace="nn.functional")
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: Flag = False,
    size_average: bool | None = None,
    eps: float = 1e-8,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """rate - target * log(rate), plus Stirling's estimate of log(target!) if `full`."""
    if input.is_complex() or target.is_complex():
        raise NotImplementedError("not implemented for complex dtypes")
    x, dtype = input, None
    if full and not ops._known_within(target, 0, _LARGE_COUNT):
        dtype = varlib.result_type(inexact(x), target)
        x, target = x.double(), target.double()
    losses = x.exp() - ops._weigh(x, target) if log_input else x - ops.xlogy(target, x + eps)
    if full:
        count = target.clamp_min(1)
        stirling = count.log() * (count + 0.5) - (count - math.log(math.tau) / 2)
        losses = losses + stirling.masked_fill(target <= 1, 0)
    return ops._reduce_losses(
        losses.to(dtype) if dtype else losses, size_average, reduce, reduction
    )


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: None = None,
) -> Tensor:
    """cross_entropy of the logits that linear gives, with a weight [classes, ..., features]."""
    if options is not None:
        raise NotImplementedError("linear_cross_entropy: varlib does not work in chunks")
    if input.ndim not in (1, 2) or linear_weight.ndim < 2:
        shapes = list(input.shape), list(linear_weight.shape)
        raise RuntimeError(f"linear_cross_entropy: the shapes {shapes} do not go together")
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = ops.nn_functional_linear(input, linear_weight.flatten(0, -2), bias)
    return ops.nn_functional_cross_entropy(
        logits.unflatten(-1, linear_weight.shape[:-1]),
        target,
        weight,
        ignore_index=-100 if ignore_index is None else ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )
