"""Reductions, differences and integrals, in terms of those that C provides."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    WITH_OUT,
    AnyNumber,
    Ints,
    Tensor,
    composed,
    dtype,
    named,
)
from varlib._composed.operands import check_floating, widened, wrap_dim
from varlib._functions import _known_finite, _running_extreme, _weigh, nansum
from varlib._varext import ValuesIndices, _has_tangent

_MANY_POINTS = 4096


@composed(WITH_OUT)
def nanmean(
    input: Tensor, dim: Ints | None = None, keepdim: bool = False, *, dtype: dtype | None = None
) -> Tensor:
    """As mean, but passing over NaNs."""
    if not input.is_complex():
        check_floating(input, RuntimeError)
    counts = (input == input).sum(dim, keepdim)
    means = nansum(input, dim, keepdim, dtype=dtype) / counts
    if _known_finite(means):
        return means
    scale = 2.0 ** input.numel().bit_length()  # under which no sum overflows
    scaled = nansum(input / scale, dim, keepdim, dtype=dtype) / counts
    return ops.where(means.isinf(), scaled * scale, means)


def _gathered(x: Tensor, dim: int, found: ValuesIndices) -> ValuesIndices:
    """The same values, as a function of x."""
    return named(ValuesIndices, x.gather(dim, found.indices), found.indices)


@composed(WITH_OUT)
def cummax(input: Tensor, dim: int) -> ValuesIndices:
    """The largest element so far along `dim`, and where it was last seen. NaN beats all."""
    found = _running_extreme(input, dim, True)
    return _gathered(input, dim, found) if input.requires_grad or _has_tangent(input) else found


@composed(WITH_OUT)
def cummin(input: Tensor, dim: int) -> ValuesIndices:
    """The smallest element so far along `dim`, and where it was last seen. NaN beats all."""
    found = _running_extreme(input, dim, False)
    return _gathered(input, dim, found) if input.requires_grad or _has_tangent(input) else found


def _neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """All but the last element along `dim`, and all but the first."""
    pairs = x.size(dim) - 1
    return (x, x) if pairs < 0 else (x.narrow(dim, 0, pairs), x.narrow(dim, 1, pairs))


def _strips(y: Tensor, x: Tensor | None, dx: AnyNumber | None, dim: int) -> Tensor:
    """The area of each trapezoid. `dim` counts from the end, so that it survives broadcasting."""
    if x is not None and dx is not None:
        raise TypeError("give either x or dx, not both")
    if y.dtype is ops.bool or (x is not None and x.dtype is ops.bool):
        raise RuntimeError("cannot integrate bools")
    left, right = _neighbours(widened(y), dim)
    if x is None:
        return (left + right) * ((1 if dx is None else dx) / 2)
    if x.ndim == 1:
        x = x[(slice(None), *[None] * (-dim - 1))]
    if x.ndim < -dim or x.shape[dim] != y.shape[dim]:
        raise RuntimeError(f"x of shape {list(x.shape)} does not suit y of {list(y.shape)}")
    start, end = _neighbours(widened(x), dim)
    return _weigh(left + right, end - start) / 2


def _from_end(dim: int, y: Tensor) -> int:
    if -y.ndim <= dim < 0:
        return dim
    if y.ndim == 0:
        raise IndexError("the Variable has no dimensions")
    return wrap_dim(dim, y.ndim) - y.ndim


@composed(FUNCTION, names="trapezoid trapz")
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: AnyNumber | None = None, dim: int = -1
) -> Tensor:
    """The integral of y along `dim` by the trapezoid rule, at the points x or in steps of dx."""
    dim = _from_end(dim, y)
    if x is None and y.numel() >= _MANY_POINTS and y.shape[dim] >= 16 and y.is_floating_point():
        # Between equal steps this needs no strips, but an infinite end would give NaN.
        heights = y.sum(dim) - (y.select(dim, 0) + y.select(dim, -1)) / 2
        if _known_finite(heights):
            return heights if dx is None else heights * dx
    return _strips(y, x, dx, dim).sum(dim)


@composed(FUNCTION)
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: AnyNumber | None = None, dim: int = -1
) -> Tensor:
    """As trapezoid, up to each point after the first."""
    dim = _from_end(dim, y)
    return _strips(y, x, dx, dim).cumsum(dim)
