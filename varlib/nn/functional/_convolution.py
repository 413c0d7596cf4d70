"""The windows that a convolution sees."""

from __future__ import annotations

from math import prod

from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib.nn.functional._windows import axes_of, windows

__all__ = ["unfold"]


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
