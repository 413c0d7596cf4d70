"""Quantiles and counts in even bins, in terms of sort and scatter_add."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import KEEPS_HALVES, WITH_OUT, Number, Operand, Tensor, composed
from varlib._functions import _count_in_bins

_INFINITY = float("inf")


def _check_floating(x: Tensor, error: type[Exception]) -> None:
    if not x.dtype.is_floating_point:
        raise error(f"the input must have a floating point dtype, not {x.dtype}")


def _with_dim_last(x: Tensor, dim: int) -> Tensor:
    return (x if x.ndim else x[None]).movedim(dim, -1)


# Quantiles


def _fractions(q: Operand, x: Tensor, dtype: ops.dtype) -> Tensor:
    """q as a Variable of the dtype that ranks are computed in."""
    if isinstance(q, Tensor):
        if q.ndim > 1 or q.dtype != x.dtype:
            raise RuntimeError(
                f"q must be a scalar or a vector of {x.dtype}, but has shape {list(q.shape)} and "
                f"dtype {q.dtype}"
            )
        every = ops._all_samples(q)
        if not q.is_meta and not ((every >= 0) & (every <= 1)).all():
            raise RuntimeError(f"q must lie in [0, 1], but is {every.tolist()}")
        return q.to(dtype)
    if not 0 <= q <= 1:
        raise RuntimeError(f"q must lie in [0, 1], but is {q}")
    return ops.full((), q, dtype=dtype, device=x.device)


def _interpolate(ordered: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    """The values at fractional ranks in the last dimension."""

    def at(whole_ranks: Tensor) -> Tensor:
        return ordered.gather(-1, whole_ranks.long())

    if interpolation in ("linear", "midpoint"):
        below = ranks.detach().floor()
        weight = (ranks - below).to(ordered.dtype) if interpolation == "linear" else 0.5
        return at(below).lerp(at(ranks.ceil()), weight)
    if interpolation == "lower":
        return at(ranks.floor())
    if interpolation == "higher":
        return at(ranks.ceil())
    if interpolation == "nearest":
        return at(ranks.round())
    raise RuntimeError(
        "interpolation must be 'linear', 'lower', 'higher', 'midpoint' or 'nearest', not "
        f"{interpolation!r}"
    )


def _quantile(
    x: Tensor, q: Operand, dim: int | None, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    _check_floating(x, RuntimeError)
    if x.numel() == 0:
        raise RuntimeError(f"shape {list(x.shape)} has no elements")
    lanes = x.reshape(-1) if dim is None else _with_dim_last(x, dim)
    last = lanes.shape[-1] - 1
    # float32 holds every rank only up to 2 ** 24.
    q = _fractions(q, x, x.dtype if last <= 2**24 else ops.float64)
    ordered, fractions = lanes.sort().values, q.reshape(-1)
    if skips_nan:
        ranks = fractions * (last - ordered.isnan().sum(-1, keepdim=True)).clamp(min=0)
    else:
        ranks = ops.where(ordered[..., -1:].isnan(), last, fractions * last)
    result = _interpolate(ordered, ranks, interpolation).movedim(-1, 0)
    sizes = list(result.shape[1:])
    if keepdim and x.ndim:
        sizes = [1 if dim is None or d == dim % x.ndim else n for d, n in enumerate(x.shape)]
    return result.reshape([*q.shape, *sizes])


@composed(WITH_OUT)
def quantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The q-th quantiles along `dim`, or of all elements. Any NaN gives NaN.

    A vector `q` adds a first dimension. Between two elements, `interpolation` is 'linear', 'lower',
    'higher', 'midpoint' or 'nearest'.
    """
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=False)


@composed(WITH_OUT)
def nanquantile(
    input: Tensor,
    q: Operand,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """As quantile, but of the elements that are not NaN."""
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=True)


@composed(WITH_OUT)
def msort(input: Tensor) -> Tensor:
    """The elements in order along dim 0."""
    return input.sort(0).values


# Counting


def _positions_in_range(x: Tensor, low: float, high: float, bins: int) -> Tensor:
    """In bins. Elements on an edge fall as in PyTorch, unless float32 cannot hold the range."""
    x = x.to(ops.promote_types(x.dtype, ops.float32))
    width = high - low
    if abs(low) * 2**-22 < width < 2**127 / bins:
        return (x - low) * bins / width
    if width == 0:  # one value, too large to have been widened by 1
        return ops.full_like(x, bins / 2)
    return (x.double() / 2 - low / 2) / (high / 2 - low / 2) * bins


@composed(WITH_OUT | KEEPS_HALVES)  # so that the bounds are rounded as the elements were
def histc(input: Tensor, bins: int = 100, min: Number = 0, max: Number = 0) -> Tensor:
    """How many elements fall in each of `bins` equal steps from `min` to `max`, both included.

    If the two are equal, the range is that of the elements.
    """
    counts: Tensor | None = _count_in_bins(input.detach(), bins, min, max)
    if counts is not None:
        return counts
    _check_floating(input, NotImplementedError)
    if bins <= 0:
        raise RuntimeError(f"bins must be positive, but is {bins}")
    x = input.detach().reshape(-1)
    measures = min == max and len(x) and not x.is_meta
    if measures and ops._level_of(x):
        from varlib._core.samples import for_each_sample

        return for_each_sample(lambda x: ops.histc(x, bins), x)
    low, high = (float(x.min()), float(x.max())) if measures else (min, max)
    if not -_INFINITY < low <= high < _INFINITY:
        raise RuntimeError(f"[{low}, {high}] is not a finite range")
    if low == high:
        low, high = low - 1, high + 1
    inside = (x >= low) & (x <= high)
    steps = _positions_in_range(x, low, high, bins).clamp(0, bins).long().clamp(0, bins - 1)
    return steps.new_zeros(bins).scatter_add_(0, steps, inside.long()).to(x.dtype)
