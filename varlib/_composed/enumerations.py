"""Listing the coordinates of positions, subsets and powers."""

from __future__ import annotations

import math

from varlib import _varext as ops
from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib._functions import _choices


@composed(FUNCTION)
def unravel_index(indices: Tensor, shape: Ints) -> tuple[Tensor, ...]:
    """The coordinates in `shape` of row-major positions, which wrap around at its end."""
    if indices.is_floating_point() or indices.dtype is ops.bool:
        raise TypeError(f"indices must be integers, not {indices.dtype}")
    if any(size < 0 for size in shape):
        raise ValueError(f"shape {list(shape)} has a negative size")
    positions = indices.long()
    return tuple(positions // math.prod(shape[d + 1 :]) % size for d, size in enumerate(shape))


@composed(FUNCTION)
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each choice of r elements of a vector, in the order of itertools."""
    if input.ndim != 1 or r < 0:
        raise RuntimeError(f"cannot choose {r} elements from shape {list(input.shape)}")
    if r == 0:
        return input.new_empty(0)
    pool = len(input) + (r - 1) * with_replacement
    if min(r, pool - r) > 64 or (count := math.comb(pool, r)) >= 2**63:
        raise RuntimeError(f"there are too many ways to choose {r} of {len(input)} elements")
    return input[_choices(input, count, r, with_replacement)]


def _powers(x: Tensor, count: int) -> Tensor:
    is_first = ops.arange(count, device=x.device) == 0
    return ops.where(is_first, 1, x[..., None]).cumprod(-1)


@composed(FUNCTION)
def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """The powers of a vector as N columns, from the power N - 1 down to 0 unless `increasing`."""
    if x.ndim != 1 or (N is not None and N < 0):
        raise RuntimeError(f"cannot make {N} columns of powers from shape {list(x.shape)}")
    powers = _powers(x, len(x) if N is None else N)
    return powers if increasing else powers.flip(1)


@composed(FUNCTION, namespace="linalg", names="vander")
def _linalg_vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers of each vector as N columns, from the power 0 up to N - 1."""
    x = x if x.ndim else x[None]
    count = x.shape[-1] if N is None else N
    if count < 2 or x.dtype is ops.bool:
        raise RuntimeError(f"expected numbers and N of 2 or more, but got {x.dtype} and {count}")
    powers = _powers(x, count)
    return powers.clone() if powers.requires_grad else powers  # cumprod has saved its result
