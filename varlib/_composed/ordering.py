"""Quantiles, distinct values and counts, in terms of sort and searchsorted."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    OUT,
    PLAIN,
    WITH_OUT,
    Number,
    Operand,
    Tensor,
    composed,
)

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from typing import Any

    from varlib._varext import ValuesIndices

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


@composed(WITH_OUT)
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesIndices:
    """The most frequent element along `dim`, or the smallest of several, and its last index."""
    ordered, order = _with_dim_last(input, dim).sort()
    counts = ops.searchsorted(ordered, ordered, right=True) - ops.searchsorted(ordered, ordered)
    count, start = counts.max(-1, keepdim=True)
    last = start + count - 1
    results = [x.gather(-1, last) for x in (ordered, order)]
    keeps = keepdim and input.ndim
    pair: Any = ops.ValuesIndices  # unlike a NamedTuple, it takes one sequence
    result: ValuesIndices = pair([x.movedim(-1, dim) if keeps else x.squeeze(-1) for x in results])
    return result


# Distinct values


def _order_of_rows(rows: Tensor) -> Tensor:
    """Lexicographic order, by stable sorts from the last column to the first."""
    order = rows[:, -1].argsort()
    for column in range(rows.shape[1] - 2, -1, -1):
        order = order[rows[:, column][order].argsort()]
    return order


def _distinct(
    x: Tensor, dim: int | None, sorts: bool, return_inverse: bool, return_counts: bool
) -> Any:
    """The first of each run of equal elements, or of equal slices along `dim`."""
    if x.is_meta:
        raise RuntimeError("a Variable on the meta device has no values to read")
    slices = x.reshape(-1) if dim is None else x.movedim(dim, 0)
    count = x.numel() if dim is None else x.size(dim)
    if count and x.numel() == 0:
        raise RuntimeError(f"the slices of shape {list(x.shape)} along dim {dim} are empty")
    rows = slices.detach().reshape(count, -1 if count else 1)
    order = _order_of_rows(rows) if sorts else ops.arange(count, device=x.device)
    rows = rows[order]
    starts_run = ops.ones(count, dtype=ops.bool, device=x.device)
    starts_run[1:] = (rows[1:] != rows[:-1]).any(1)
    starts = starts_run.argwhere().view(-1)

    source = slices if dim is None else x
    results = [source.index_select(dim or 0, order[starts])]
    if return_inverse:
        inverse = ops.empty_like(order).scatter_(0, order, starts_run.cumsum(0) - 1)
        results.append(inverse.view(x.shape) if dim is None else inverse)
    if return_counts:
        results.append(ops.cat([starts, starts.new_full((1,), count)]).diff())
    return tuple(results) if len(results) > 1 else results[0]


@composed(PLAIN)
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, always in order. No NaN equals another.

    On request it also gives where each of input's is among them, and how often each occurs.
    """
    return _distinct(input, dim, True, return_inverse, return_counts)


@composed(PLAIN)
def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """As unique, but it merges only neighbours, and keeps their order."""
    return _distinct(input, dim, False, return_inverse, return_counts)


@composed(FUNCTION | OUT | KEEPS_HALVES)
def isin(
    elements: Operand, test_elements: Operand, *, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element equals one of `test_elements`, or with `invert`, none of them."""
    if any(isinstance(x, Tensor) and x.dtype == ops.bool for x in (elements, test_elements)):
        raise NotImplementedError("not implemented for dtype bool")
    if isinstance(test_elements, Tensor) and test_elements.ndim and test_elements.numel():
        ordered = test_elements.detach().reshape(-1).sort().values
        at = ops.searchsorted(ordered, elements).clamp(max=len(ordered) - 1)
        found = (ordered[at.reshape(-1)] == _as_vector(elements)).view(at.shape)
    elif isinstance(test_elements, Tensor) and test_elements.ndim:
        shape = elements.shape if isinstance(elements, Tensor) else ()
        found = ops.zeros(shape, dtype=ops.bool, device=test_elements.device)
    elif isinstance(elements, Tensor):
        found = elements == test_elements
    elif isinstance(test_elements, Tensor):
        found = test_elements == elements
    else:
        raise TypeError("expected at least one Variable")
    return ~found if invert else found


def _as_vector(x: Operand) -> Operand:
    """Flattened, unless that would change its rank in promotion."""
    return x.reshape(-1) if isinstance(x, Tensor) and x.ndim else x


# Counting


def _add_up(bins: Tensor, weights: Tensor, size: int) -> Tensor:
    totals = ops.zeros(size, dtype=weights.dtype, device=bins.device)
    return totals.scatter_add_(0, bins, weights.expand(bins.shape))


@composed(PLAIN | KEEPS_HALVES)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its weights."""
    if input.is_floating_point() or input.is_complex() or input.dtype == ops.bool:
        raise NotImplementedError(f"not implemented for dtype {input.dtype}")
    if weights is not None and weights.is_complex():
        raise NotImplementedError(f"not implemented for weights of dtype {weights.dtype}")
    if input.ndim != 1:
        raise RuntimeError(f"the input must be a vector, but has shape {list(input.shape)}")
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"the weights have shape {list(weights.shape)}, for {len(input)} values")
    least, most = (int(input.min()), int(input.max())) if len(input) else (0, -1)
    if least < 0 or minlength < 0:
        raise RuntimeError(f"values and minlength cannot be negative: got {min(least, minlength)}")
    if weights is None or not len(input):
        weights = ops.ones((), dtype=ops.int64, device=input.device)
    elif weights.dtype != ops.float32:
        weights = weights.double()
    return _add_up(input.long(), weights, max(most + 1, minlength))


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
    return _add_up(steps, inside.long(), bins).to(x.dtype)
