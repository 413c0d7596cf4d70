"""Covariances and correlations."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import PLAIN, Tensor, composed
from varlib._composed.operands import inexact
from varlib._functions import _known_finite, nn_functional_layer_norm
from varlib._support.mistakes import warn


def _observations(x: Tensor) -> Tensor:
    """As a floating point or complex matrix, with a column for each."""
    if x.ndim > 2 or x.dtype == ops.bool:
        raise RuntimeError(f"expected a matrix of numbers, not {x.dtype} {list(x.shape)}")
    return inexact(x if x.ndim == 2 else x.reshape(1, x.numel()))


def _products(x: Tensor, weighted: Tensor) -> Tensor:
    """Of each pair of rows. Rounding would leave imaginary parts on the diagonal."""
    products = x @ weighted.mH
    return products / 2 + products.mH / 2 if products.is_complex() else products


def _warn_of_no_freedom(name: str) -> None:
    warn(f"{name}(): degrees of freedom is <= 0, so the result is not finite")


def _check_weights(name: str, weights: Tensor, count: int, *, floating: bool) -> None:
    if weights.ndim > 1 or weights.numel() != count:
        raise RuntimeError(f"{name} of shape {list(weights.shape)} do not suit {count} columns")
    if weights.is_floating_point() != floating or weights.dtype == ops.bool or weights.is_complex():
        raise RuntimeError(f"{name} cannot have dtype {weights.dtype}")
    if not weights.is_meta and ops._all_samples(weights < 0).any():
        raise RuntimeError(f"{name} cannot be negative")


def _weights_for(x: Tensor, fweights: Tensor | None, aweights: Tensor | None) -> Tensor:
    weights = x.real.new_ones(x.shape[1])
    for name, given, floating in ("fweights", fweights, False), ("aweights", aweights, True):
        if given is not None:
            _check_weights(name, given, x.shape[1], floating=floating)
            weights = weights * given.to(weights.dtype)
    return weights


@composed(PLAIN)
def cov(
    input: Tensor,
    *,
    correction: int = 1,
    fweights: Tensor | None = None,
    aweights: Tensor | None = None,
) -> Tensor:
    """The covariances of the rows, each column being one observation.

    `fweights` counts how often each observation was made, and `aweights` says how much it matters.
    """
    x = _observations(input)
    count = x.shape[1]
    # Far from zero, rounding the mean shifts all the deviations, so it is taken off twice.
    if fweights is None and aweights is None:
        if count <= correction:
            _warn_of_no_freedom("cov")
        x = x - x.mean(1, True)
        x = x - x.detach().mean(1, True)
        return (_products(x, x) / max(count - correction, 0)).squeeze()
    weights = _weights_for(x, fweights, aweights)
    total = weights.sum()
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    freedom = (total - lost).clamp_min(0)
    if not x.is_meta and count and total == 0:
        raise RuntimeError("the weights add up to zero")
    if not x.is_meta and freedom == 0:
        _warn_of_no_freedom("cov")
    if not _known_finite(x):  # a weight of 0 masks a missing value
        x = x.masked_fill((weights == 0) & ~x.isfinite(), 0)
    shares = (weights / total)[:, None].to(x.dtype)
    x = x - x @ shares
    x = x - x.detach() @ shares.detach()
    return (_products(x, x * weights) / freedom).squeeze()


@composed(PLAIN)
def corrcoef(input: Tensor) -> Tensor:
    """The correlation coefficients of the rows, each column being one observation."""
    x = _observations(input)
    count = x.shape[1]
    if count <= 1:
        _warn_of_no_freedom("corrcoef")
    if x.is_complex():
        x = x - x.mean(1, True)
        x = x / x.norm(2, 1, True)
        return ops.view_as_complex(ops.view_as_real(_products(x, x)).clamp(-1, 1)).squeeze()
    scores = nn_functional_layer_norm(x, (count,), None, None, 0)
    return (scores @ scores.T / count).clamp(-1, 1).squeeze()
