"""Quantiles, and what else follows from a sort."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import WITH_OUT, Operand, Tensor, composed
from varlib._composed.operands import check_floating


def _with_dim_last(x: Tensor, dim: int) -> Tensor:
    return (x if x.ndim else x[None]).movedim(dim, -1)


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
    check_floating(x, RuntimeError)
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
