"""Pooling at random, by norms, and backwards. The other pools are written in C."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib.nn.functional._checks import check_floating, check_rank, per_axis

__all__ = [
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

#: A function for each number of dimensions that it works on.
ByRank = dict[int, Callable[..., Any]]

MAX_POOLS: ByRank = {n: getattr(ops, f"nn_functional_max_pool{n}d") for n in (1, 2, 3)}
AVG_POOLS: ByRank = {n: getattr(ops, f"nn_functional_avg_pool{n}d") for n in (1, 2, 3)}
ADAPTIVE_MAX_POOLS: ByRank = {
    n: getattr(ops, f"nn_functional_adaptive_max_pool{n}d") for n in (1, 2, 3)
}
ADAPTIVE_AVG_POOLS: ByRank = {
    n: getattr(ops, f"nn_functional_adaptive_avg_pool{n}d") for n in (1, 2, 3)
}


def _output_sizes(x: Tensor, rank: int, output_size: Any) -> list[int]:
    """None keeps the input's size."""
    check_rank(x, rank)
    if 0 in x.shape[-rank - 1 :]:
        raise RuntimeError(f"only the batch may be empty, but got shape {list(x.shape)}")
    check_floating(x)
    wanted = output_size if isinstance(output_size, tuple | list) else (output_size,) * rank
    if len(wanted) != rank:
        raise RuntimeError(f"output_size must be an int or a tuple of {rank}, not {wanted}")
    sizes = [x.shape[dim] if n is None else index(n) for dim, n in enumerate(wanted, -rank)]
    if min(sizes) < 0:
        raise RuntimeError(f"output_size must not be negative, but is {output_size}")
    return sizes


def _maxima_of_windows(x: Tensor, windows: Sequence[Tensor], return_indices: bool) -> Any:
    """For each of the last dimensions, `windows` has the positions [..., windows, width].

    They are laid end to end, where max_pool finds the winners.
    """
    rank, taken = len(windows), x
    for dim, positions in enumerate(windows, -rank):
        shape = [*taken.shape]
        shape[dim] = positions.shape[-2] * positions.shape[-1]
        along = (*positions.shape[:-2], *[1] * (rank + dim), shape[dim], *[1] * (-1 - dim))
        taken = taken.gather(dim, positions.view(along).expand(shape))
    widths = [positions.shape[-1] for positions in windows]
    if not return_indices:
        return MAX_POOLS[rank](taken, widths)
    maxima, winners = MAX_POOLS[rank](taken, widths, return_indices=True)
    winners, indices = winners.flatten(-rank), winners.new_zeros(())
    for dim, positions in enumerate(windows, -rank):
        steps = winners // math.prod(taken.shape[taken.ndim + dim + 1 :]) % taken.shape[dim]
        found = positions.flatten(-2).expand(*x.shape[:-rank], -1).gather(-1, steps)
        indices = found + indices * x.shape[dim]
    return maxima, indices.view(maxima.shape)


def _fractional_windows(size: int, count: int, width: int, draws: Tensor) -> Tensor:
    if not 0 < count <= size - width + 1:
        raise RuntimeError(f"{count} windows of {width} do not fit in size {size}")
    step, draws = (size - width) / max(count - 1, 1), draws.detach()[..., None]
    starts = ((ops.arange(count, device=draws.device) + draws) * step).long()
    starts = starts - (draws * step).long()
    starts[..., -1] = size - width
    return starts[..., None] + ops.arange(width, device=draws.device)


def _define_fractional_max_pool(rank: int) -> Callable[..., Any]:
    @composed(FUNCTION, namespace="nn.functional", names=f"fractional_max_pool{rank}d")
    def fractional_max_pool(
        input: Tensor,
        kernel_size: Ints,
        output_size: Any | None = None,
        output_ratio: Any | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Maxima over windows whose steps are drawn so as to give a size (Graham, 2014)."""
        check_rank(input, rank)
        sizes, widths = input.shape[-rank:], per_axis("kernel_size", kernel_size, rank)
        if output_size is None:
            if output_ratio is None:
                raise ValueError("needs an output_size or an output_ratio")
            ratios = (
                output_ratio if isinstance(output_ratio, tuple | list) else [output_ratio] * rank
            )
            output_size = [int(n * ratio) for n, ratio in zip(sizes, ratios, strict=True)]
        counts = _output_sizes(input, rank, output_size)
        shape, draws = (
            (input.shape[: -rank - 1].numel(), input.shape[-rank - 1], rank),
            _random_samples,
        )
        if draws is None:
            draws = ops.rand(shape, dtype=input.dtype, device=input.device)
        if draws.shape[1:] != shape[1:] or len(draws) < shape[0]:
            raise RuntimeError(f"expected random samples of {list(shape)}, not {list(draws.shape)}")
        by_dim = draws[: shape[0]].reshape(*input.shape[:-rank], rank).unbind(-1)
        by_dim = by_dim[::-1] if rank == 2 else by_dim  # as PyTorch takes them
        windows = list(map(_fractional_windows, sizes, counts, widths, by_dim))
        return _maxima_of_windows(input, windows, return_indices)

    return fractional_max_pool


def _define_lp_pool(rank: int) -> Callable[..., Tensor]:
    @composed(FUNCTION, namespace="nn.functional", names=f"lp_pool{rank}d")
    def lp_pool(
        input: Tensor,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """sum(x ** norm_type) ** (1 / norm_type) over each window. A sum of 0 has no gradient."""
        check_floating(input)
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            largest: Tensor = MAX_POOLS[rank](
                sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode
            )
            return sign * largest
        means: Tensor = AVG_POOLS[rank](input**norm_type, kernel_size, stride, 0, ceil_mode)
        is_zero, count = means == 0, math.prod(per_axis("kernel_size", kernel_size, rank))
        return ((means * count).masked_fill(is_zero, 1) ** (1 / norm_type)).masked_fill(is_zero, 0)

    return lp_pool


def _define_max_unpool(rank: int) -> Callable[..., Tensor]:
    @composed(FUNCTION, namespace="nn.functional", names=f"max_unpool{rank}d")
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = (0,),
        output_size: Ints | None = None,
    ) -> Tensor:
        """Puts the maxima of max_pool back at their indices, with zeros between them."""
        check_rank(input, rank)
        check_floating(input)
        if indices.shape != input.shape:
            raise RuntimeError(f"indices of {list(indices.shape)} do not suit {list(input.shape)}")
        widths = per_axis("kernel_size", kernel_size, rank)
        steps = per_axis("stride", stride or widths, rank)
        margins = per_axis("padding", padding, rank, lowest=0)
        axes = zip(input.shape[-rank:], steps, widths, margins, strict=True)
        usual = [(count - 1) * step + width - 2 * margin for count, step, width, margin in axes]
        sizes = usual if output_size is None else list(output_size)
        sizes = sizes[2:] if len(sizes) == rank + 2 else sizes
        if len(sizes) != rank or any(
            size < 0 or abs(size - near) >= step
            for size, near, step in zip(sizes, usual, steps, strict=True)
        ):
            raise ValueError(f"output_size {sizes} must be less than {steps} away from {usual}")
        zeros = input.new_zeros(*input.shape[:-rank], math.prod(sizes))
        return zeros.scatter(-1, indices.flatten(-rank), input.flatten(-rank)).unflatten(-1, sizes)

    return max_unpool


FRACTIONAL_MAX_POOLS: ByRank = {rank: _define_fractional_max_pool(rank) for rank in (2, 3)}
LP_POOLS: ByRank = {rank: _define_lp_pool(rank) for rank in (1, 2, 3)}
MAX_UNPOOLS: ByRank = {rank: _define_max_unpool(rank) for rank in (1, 2, 3)}

fractional_max_pool2d, fractional_max_pool3d = FRACTIONAL_MAX_POOLS.values()
lp_pool1d, lp_pool2d, lp_pool3d = LP_POOLS.values()
max_unpool1d, max_unpool2d, max_unpool3d = MAX_UNPOOLS.values()
