"""The windows that a convolution sees."""

from __future__ import annotations

from math import prod

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib.nn.functional._windows import axes_of, check_rank, per_axis, windows

__all__ = ["fold", "unfold"]


@composed(FUNCTION, namespace="nn.functional")
def unfold(
    input: Tensor,
    kernel_size: Ints,
    dilation: Ints = (1,),
    padding: Ints = (0,),
    stride: Ints = (1,),
) -> Tensor:
    """The windows of images as columns: [batch, channels * window size, number of windows]."""
    patches = windows(input, axes_of(input, 2, kernel_size, stride, dilation, padding))
    shape = patches.shape
    return patches.reshape(*shape[:-5], prod(shape[-5:-2]), prod(shape[-2:])).clone()


@composed(FUNCTION, namespace="nn.functional")
def fold(
    input: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = (1,),
    padding: Ints = (0,),
    stride: Ints = (1,),
) -> Tensor:
    """Puts the columns of unfold back into images of this size, adding where windows overlap."""
    check_rank(input, 1)
    size = per_axis("output_size", output_size, 2)
    # Counted from 1, so that all the padding is pixel 0.
    pixels = ops.arange(1, prod(size) + 1, device=input.device).view(1, *size)
    places = windows(pixels, axes_of(pixels, 2, kernel_size, stride, dilation, padding))
    taps, count = prod(places.shape[1:3]), prod(places.shape[3:])
    if input.shape[-2] % taps or input.shape[-1] != count:
        raise RuntimeError(f"shape {list(input.shape)} is not {count} windows of {taps} elements")
    planes = (*input.shape[:-2], input.shape[-2] // taps)
    sums = input.new_zeros(*planes, prod(size) + 1)
    sums = sums.index_add(-1, places.flatten(), input.reshape(*planes, taps * count))
    return sums[..., 1:].unflatten(-1, size).clone()
