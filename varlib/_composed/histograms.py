"""Histograms with given or evenly spaced edges, in terms of searchsorted and scatter_add."""

from __future__ import annotations

import math

from varlib import _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    WITH_OUT,
    Number,
    Tensor,
    Tensors,
    composed,
    named,
)
from varlib._composed.operands import check_floating
from varlib._functions import _count_in_bins
from varlib._varext import Histogram, HistogramDD

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any


def _range_of(x: Tensor) -> tuple[Tensor, Tensor]:
    low, high = x.min(), x.max()
    if not x.is_meta and not ops._all_samples(low.isfinite() & high.isfinite()).all():
        raise RuntimeError("the range of the elements is not finite")
    margin = (low == high).to(x.dtype) / 2
    return low - margin, high + margin


def _even_edges(x: Tensor, count: int, limits: Sequence[float] | None) -> Tensor:
    if count <= 0:
        raise RuntimeError(f"bins must be positive, but is {count}")
    if limits is None and len(x) and not x.is_meta:
        return ops.linspace(*_range_of(x), count + 1, dtype=x.dtype, device=x.device)
    low, high = (0, 1) if limits is None else map(float, limits)
    if not -math.inf < low <= high < math.inf:
        raise RuntimeError(f"[{low}, {high}] is not a finite range")
    margin = (low == high) / 2
    return ops.linspace(low - margin, high + margin, count + 1, dtype=x.dtype, device=x.device)


def _given_edges(x: Tensor, edges: Tensor) -> Tensor:
    if edges.ndim != 1 or len(edges) < 2 or edges.dtype != x.dtype:
        raise RuntimeError(
            f"the edges must be a vector of two or more {x.dtype}, but have shape "
            f"{list(edges.shape)} and dtype {edges.dtype}"
        )
    return edges.detach().clone()


def _all_edges(points: Tensor, bins: Sequence[int | Tensor], limits: Any) -> Tensors:
    """For a matrix with a row for each point."""
    check_floating(points)
    width = points.shape[1]
    if len(bins) != width or (limits is not None and len(limits) != 2 * width):
        raise RuntimeError(
            f"points of {width} dimensions need as many bins, and twice as many ends in range, "
            f"but got {len(bins)} and {limits}"
        )
    return tuple(
        _given_edges(x, given)
        if isinstance(given, Tensor)
        else _even_edges(x, given, None if limits is None else limits[2 * d : 2 * d + 2])
        for d, (x, given) in enumerate(zip(points.unbind(1), bins, strict=True))
    )


def _count(points: Tensor, edges: Tensors, weight: Tensor | None, density: bool) -> Tensor:
    shape = [len(along) - 1 for along in edges]
    totals = (points if weight is not None else points[:0].long()).new_zeros(math.prod(shape) + 1)
    if weight is None:
        weight = totals.new_ones(()).expand(len(points))
    elif weight.numel() != len(points) or weight.dtype != points.dtype:
        raise RuntimeError(
            f"expected {len(points)} weights of {points.dtype}, but got shape "
            f"{list(weight.shape)} and dtype {weight.dtype}"
        )
    places = points.new_zeros(len(points), dtype=ops.int64)
    inside = places == 0
    for x, along, count in zip(points.unbind(1), edges, shape, strict=True):
        inside = inside & (x >= along[0]) & (x <= along[-1])
        places = places * count + ops.searchsorted(along[1:-1], x, right=True)
    # The points that are in no bin go to a spare one at the end.
    totals = totals.scatter_add(0, ops.where(inside, places, len(totals) - 1), weight.reshape(-1))
    hist = totals[:-1].view(shape).to(points.dtype, copy=True)
    if density:
        hist = hist / hist.sum()
        for dim, along in enumerate(edges):
            hist = hist / along.diff().view(-1, *[1] * (len(shape) - 1 - dim))
    return hist


def _along_line(
    input: Tensor, bins: int | Tensor, limits: Any, weight: Tensor | None, density: bool
) -> Histogram:
    points = input.detach().reshape(input.numel(), 1)
    edges = _all_edges(points, [bins], limits)
    return named(Histogram, _count(points, edges, weight, density), *edges)


@composed(WITH_OUT, names="histogram")
def _histogram_by_edges(
    input: Tensor, bins: Tensor, *, weight: Tensor | None = None, density: bool = False
) -> Histogram:
    """How many elements, or how much weight, fall in each bin. Only the last has its right edge.

    `bins` gives the edges in rising order, or the number of equal steps in `range`, which by
    default is that of the elements. With `density` the histogram integrates to 1.
    """
    return _along_line(input, bins, None, weight, density)


@composed(WITH_OUT, names="histogram")
def _histogram_by_count(
    input: Tensor,
    bins: int = 100,
    *,
    range: Any | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> Histogram:
    return _along_line(input, bins, range, weight, density)


@composed(FUNCTION)
def histogramdd(
    input: Tensor,
    bins: Any,
    range: Any | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> HistogramDD:
    """As histogram, for points whose coordinates lie along the last dimension.

    `bins` is one count, or a count or edges for each coordinate. `range` has two ends for each.
    """
    if input.ndim < 2:
        raise RuntimeError(f"shape {list(input.shape)} has too few dimensions")
    points = input.detach().flatten(0, -2)
    edges = _all_edges(
        points, bins if isinstance(bins, list | tuple) else [bins] * points.shape[1], range
    )
    return named(HistogramDD, _count(points, edges, weight, density), edges)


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
    check_floating(input)
    if bins <= 0:
        raise RuntimeError(f"bins must be positive, but is {bins}")
    x = input.detach().reshape(-1)
    measures = min == max and len(x) and not x.is_meta
    if measures and ops._level_of(x):
        from varlib._core.samples import for_each_sample

        return for_each_sample(lambda x: ops.histc(x, bins), x)
    low, high = (float(x.min()), float(x.max())) if measures else (min, max)
    if not -math.inf < low <= high < math.inf:
        raise RuntimeError(f"[{low}, {high}] is not a finite range")
    if low == high:
        low, high = low - 1, high + 1
    inside = (x >= low) & (x <= high)
    steps = _positions_in_range(x, low, high, bins).clamp(0, bins).long().clamp(0, bins - 1)
    return steps.new_zeros(bins).scatter_add_(0, steps, inside.long()).to(x.dtype)
