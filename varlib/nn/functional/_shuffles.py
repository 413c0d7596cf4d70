"""Moving elements between channels and pixels."""

from __future__ import annotations

from varlib._composed.compose import FUNCTION, Ints, Tensor, composed
from varlib._varext import contiguous_format

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


def _regroup(x: Tensor, parts: Ints, order: Ints, shape: Ints) -> Tensor:
    """Splits the last three dimensions into parts, and copies those in another order."""
    moved = x.reshape(x.shape[:-3].numel(), *parts).permute(0, *order)
    return moved.clone(memory_format=contiguous_format).view(*x.shape[:-3], *shape)


@composed(FUNCTION, namespace="nn.functional")
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """From [..., channels * r * r, height, width] to [..., channels, height * r, width * r]."""
    r = upscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-3] % (r * r):
        raise RuntimeError(f"shape {list(input.shape)} has no channels to scale up by {r}")
    c, h, w = input.shape[-3] // (r * r), *input.shape[-2:]
    return _regroup(input, (c, r, r, h, w), (1, 4, 2, 5, 3), (c, h * r, w * r))


@composed(FUNCTION, namespace="nn.functional")
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """The inverse of pixel_shuffle."""
    r = downscale_factor
    if input.ndim < 3 or r < 1 or input.shape[-2] % r or input.shape[-1] % r:
        raise RuntimeError(f"shape {list(input.shape)} cannot be scaled down by {r}")
    c, h, w = input.shape[-3], input.shape[-2] // r, input.shape[-1] // r
    return _regroup(input, (c, h, r, w, r), (1, 3, 5, 2, 4), (c * r * r, h, w))


@composed(FUNCTION, namespace="nn.functional")
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Takes the channels of [batch, channels, ...] from each of the groups in turn."""
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(f"the channels of shape {list(input.shape)} do not make {groups} groups")
    dealt = input.unflatten(1, (groups, input.shape[1] // groups)).transpose(1, 2)
    return dealt.clone(memory_format=contiguous_format).flatten(1, 2)
