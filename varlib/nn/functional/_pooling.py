"""Means over windows that are chosen to give a size."""

from __future__ import annotations

from operator import index
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib.nn.functional._checks import check_floating
from varlib.nn.functional._windows import check_rank

__all__ = ["adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def _adaptive_means(x: Tensor, dim: int, count: int) -> Tensor:
    size = x.shape[dim]
    if count == 0:
        return x.narrow(dim, 0, 0).clone()
    if size % count == 0:
        return x.unflatten(dim, (count, size // count)).mean(dim + 1)
    ops._check_piece_count(count)
    bounds = ((i * size // count, -(-(i + 1) * size // count)) for i in range(count))
    return ops.stack([x.narrow(dim, start, stop - start).mean(dim) for start, stop in bounds], dim)


def _define_adaptive_avg_pool(rank: int) -> Callable[..., Tensor]:
    @composed(FUNCTION, namespace="nn.functional", names=f"adaptive_avg_pool{rank}d")
    def adaptive_avg_pool(input: Tensor, output_size: Any) -> Tensor:
        """Means over windows that are chosen to give this size, in which None keeps the input's."""
        check_rank(input, rank)
        if 0 in input.shape[-rank - 1 :]:
            raise RuntimeError(f"only the batch may be empty, but got shape {list(input.shape)}")
        check_floating(input)
        wanted = output_size if isinstance(output_size, tuple | list) else (output_size,) * rank
        if len(wanted) != rank:
            raise RuntimeError(f"output_size must be an int or a tuple of {rank}, not {wanted}")
        for dim, count in enumerate(wanted, input.ndim - rank):
            count = input.shape[dim] if count is None else index(count)
            if count < 0:
                raise RuntimeError(f"output_size must not be negative, but is {output_size}")
            input = _adaptive_means(input, dim, count)
        return input

    return adaptive_avg_pool


adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(
    _define_adaptive_avg_pool, (1, 2, 3)
)
