"""Reading images and volumes at given places (Jaderberg and others, 2015).

A place is (x, y) or (x, y, z), from the last dimension on, and runs from -1 to 1 across the input.
"""

from __future__ import annotations

import itertools
from math import prod

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib.nn.functional._checks import check_floating
from varlib.nn.functional._interpolation import cubic

__all__ = ["affine_grid", "grid_sample"]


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


def _padded(places: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Brings places, counted in elements, inside. One that ends on a border has no gradient."""
    if padding_mode == "zeros":
        return places
    if padding_mode == "reflection":
        low, span = (0.0, size - 1) if align_corners else (-0.5, size)
        places = span - ((places - low) % (2 * span or 1) - span).abs() + low
    is_inside = (places > 0) & (places < size - 1)
    return ops.where(is_inside, places, places.detach().clamp(0, size - 1))


def _taps(
    places: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool
) -> list[tuple[Tensor, Tensor]]:
    """The elements that the results draw on along one dimension, and their weights."""
    places = (places + 1) * ((size - 1) / 2) if align_corners else ((places + 1) * size - 1) / 2
    if mode == "bicubic":
        taps = [places.detach().floor() + offset for offset in (-1, 0, 1, 2)]
        return [
            (_padded(tap, size, padding_mode, align_corners), cubic(sign * (places - tap)))
            for tap, sign in zip(taps, (1, 1, -1, -1), strict=True)
        ]
    places = _padded(places, size, padding_mode, align_corners)
    if mode == "nearest":
        return [(places.detach().round(), places.nan_to_num().sign() * 0 + 1)]  # a gradient of 0
    below = places.detach().floor()
    return [(below, below + 1 - places), (below + 1, places - below)]


def _check_grid(x: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    if mode not in ("bilinear", "nearest", "bicubic"):
        raise ValueError(f"there is no mode {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"there is no padding_mode {padding_mode!r}")
    check_floating(x)
    if (
        x.ndim not in ((4,) if mode == "bicubic" else (4, 5))
        or (grid.ndim, grid.dtype) != (x.ndim, x.dtype)
        or (len(grid), grid.shape[-1]) != (len(x), x.ndim - 2)
        or 0 in x.shape[2:]
    ):
        raise RuntimeError(
            f"a {grid.dtype} grid of {list(grid.shape)} does not suit a {x.dtype} input of "
            f"{list(x.shape)} in mode {mode!r}"
        )


@composed(FUNCTION, namespace="nn.functional")
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of [batch, channels, ...] at the places [batch, ..., 2 or 3] in `grid`.

    The mode is 'bilinear', 'nearest' or 'bicubic'. Outside lie 'zeros', the 'border' or a
    'reflection'. With `align_corners`, -1 and 1 are the centres of the outermost elements.
    """
    _check_grid(input, grid, mode, padding_mode)
    # Every place that is outside reads a frame of zeros.
    framed = ops._constant_pad(input, [1, 1] * (input.ndim - 2), 0).flatten(2)
    axes, stride = [], 1
    for places, size in zip(grid.flatten(1, -2).unbind(-1), input.shape[:1:-1], strict=True):
        taps = _taps(places[:, None], size, mode, padding_mode, bool(align_corners))
        axes.append(
            [((t.nan_to_num(-1.0).clamp(-1, size).long() + 1) * stride, w) for t, w in taps]
        )
        stride *= size + 2
    total = input.new_zeros(())
    for corner in itertools.product(*axes):
        offsets, weights = zip(*corner, strict=True)
        index = sum(offsets[1:], offsets[0]).expand(-1, input.shape[1], -1)
        total = total + framed.gather(2, index) * prod(weights[1:], start=weights[0])
    return total.unflatten(2, grid.shape[1:-1])
