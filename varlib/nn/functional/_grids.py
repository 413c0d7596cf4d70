"""Making the grids of grid_sample, which is written in C."""

from __future__ import annotations

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib._composed.operands import check_floating

__all__ = ["affine_grid"]


@composed(FUNCTION, namespace="nn.functional")
def affine_grid(theta: Tensor, size: Ints, align_corners: bool | None = None) -> Tensor:
    """The grid that makes grid_sample apply matrices [batch, 2, 3] or [batch, 3, 4].

    `size` is the shape that the result of grid_sample is to have.
    """
    rank = len(size) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"size must have 4 or 5 numbers, not {list(size)}")
    check_floating(theta)
    if theta.shape[1:] != (rank, rank + 1) or min(size) < 1:
        raise ValueError(f"theta of {list(theta.shape)} does not suit {list(size)}")
    if len(theta) != size[0]:
        raise RuntimeError(f"{len(theta)} matrices do not suit size {list(size)}")
    columns = theta.view(len(theta), *[1] * rank, rank, rank + 1).unbind(-1)
    grid = columns[-1]
    for axis, count in enumerate(size[:1:-1]):
        places = ops.arange(1 - count, count, 2, dtype=theta.dtype, device=theta.device)
        places = places / (max(count - 1, 1) if align_corners else count)
        grid = grid + places.view(count, *[1] * (axis + 1)) * columns[axis]
    return grid
