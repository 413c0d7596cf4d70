"""Derivatives of sampled functions, by finite differences."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib._composed.operands import widened, wrap_dim
from varlib._functions import _weigh

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


def _unit_differences(y: Tensor, dim: int) -> Tensor:
    """The derivative for steps of 1, with one-sided differences at the ends."""
    inner = y.size(dim) - 2
    first = y.narrow(dim, 1, 1) - y.narrow(dim, 0, 1)
    last = y.narrow(dim, -1, 1) - y.narrow(dim, -2, 1)
    return ops.cat([first, (y.narrow(dim, 2, inner) - y.narrow(dim, 0, inner)) * 0.5, last], dim)


def _parabola_slopes(y: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """Along the last dimension: the slope of the parabola through each point and its neighbours."""
    length = y.size(-1)
    is_even = not (isinstance(spacing, Tensor) and spacing.ndim)
    if not is_even and spacing.shape != (length,):
        raise RuntimeError(f"expected {length} coordinates, not shape {list(spacing.shape)}")
    steps = y.new_ones(length - 1) * spacing if is_even else widened(spacing).diff()
    before, after = steps[:-1], steps[1:]
    spans, slopes = before + after, y.diff() / steps
    first, last = slopes[..., :1], slopes[..., -1:]
    # Between equal steps a point has no part in its own slope, however large it is.
    inner = (y[..., 2:] - y[..., :-2]) / spans
    if edge_order == 2 or not is_even:
        bends = slopes.diff() / spans  # half the second derivative of each parabola
        inner = inner if is_even else inner + _weigh(bends, before - after)
    if edge_order == 2:
        first, last = first - bends[..., :1] * steps[:1], last + bends[..., -1:] * steps[-1:]
    return ops.cat([first, inner, last], -1)


def _derivative(y: Tensor, dim: int, spacing: Any, edge_order: int) -> Tensor:
    if (length := y.size(dim)) <= edge_order:
        raise RuntimeError(f"edge_order={edge_order} needs more than {length} points")
    if edge_order == 1 and type(spacing) in (int, float):
        slopes = _unit_differences(y, dim)
        return slopes if spacing == 1 else slopes / spacing
    return (
        _parabola_slopes(y.transpose(dim, -1), spacing, edge_order).transpose(dim, -1).contiguous()
    )


@composed(FUNCTION)
def gradient(
    input: Tensor, *, spacing: Any | None = None, dim: Ints | None = None, edge_order: int = 1
) -> tuple[Tensor, ...]:
    """The derivative along each of the given dimensions, or along all, by central differences.

    `spacing` is one step for all, or a list with a step or a vector of coordinates for each.
    """
    if input.dtype in (ops.bool, ops.uint8):
        raise RuntimeError(f"cannot take differences of {input.dtype}")
    if edge_order not in (1, 2):
        raise RuntimeError(f"edge_order must be 1 or 2, not {edge_order}")
    dims = range(input.ndim) if dim is None else [wrap_dim(d, input.ndim) for d in dim]
    if not isinstance(spacing, (list, tuple)):
        spacing = [1 if spacing is None else spacing] * len(dims)
    if not len(spacing) == len(dims) == len(set(dims)):
        raise RuntimeError(
            f"got {len(spacing)} spacings for dims {[*dims]}, which must be distinct"
        )
    y = widened(input)
    return tuple([_derivative(y, d, spacing[i], edge_order) for i, d in enumerate(dims)])
