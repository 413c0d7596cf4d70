"""Pooling at random, by norms, and backwards. The other pools are written in C."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Flag, Ints, Tensor, composed
from varlib._composed.operands import check_floating
from varlib.nn.functional._checks import check_rank, per_axis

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


def _define_fractional_max_pool(rank: int) -> Callable[..., Any]:
    @composed(FUNCTION, namespace="nn.functional", names=f"fractional_max_pool{rank}d")
    def fractional_max_pool(
        input: Tensor,
        kernel_size: Ints,
        output_size: Any | None = None,
        output_ratio: Any | None = None,
        return_indices: Flag = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Maxima over windows whose steps are drawn so as to give a size (Graham, 2014)."""
        check_rank(input, rank)
        sizes, draws = input.shape, _random_samples
        if output_size is None:
            if output_ratio is None:
                raise ValueError("needs an output_size or an output_ratio")
            ratios = (
                output_ratio if isinstance(output_ratio, tuple | list) else [output_ratio] * rank
            )
            output_size = [int(n * ratio) for n, ratio in zip(sizes[-rank:], ratios, strict=True)]
        if draws is None:
            check_floating(input)
            shape = sizes[0] if len(sizes) == rank + 2 else 1, sizes[-rank - 1], rank
            draws = ops.rand(shape, dtype=input.dtype, device=input.device)
        winners = ops._fractional_winners(input, output_size, kernel_size, draws, rank == 3)
        maxima = input.flatten(-rank).gather(-1, winners.flatten(-rank)).view_as(winners)
        return (maxima, winners) if return_indices else maxima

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
