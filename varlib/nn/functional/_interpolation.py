"""Resizing signals, images and volumes, one dimension at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._support.mistakes import warn
from varlib._varext import float32, float64, uint8
from varlib.nn.functional._checks import check_floating
from varlib.nn.functional._pooling import ADAPTIVE_AVG_POOLS

__all__ = ["interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

#: The weight of an element at each distance from the place that is wanted.
Filter = Callable[[Tensor], Tensor]


def _triangle(distance: Tensor) -> Tensor:
    return (1 - distance).clamp_min(0)


def cubic(distance: Tensor, a: float = -0.75) -> Tensor:
    """Keys's cubic convolution (1981), whose slope at distance 1 is `a`."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (distance - 1) * (distance.clamp_max(2) - 2).square()
    return ops.where(distance <= 1, near, far)


def _lanczos(distance: Tensor) -> Tensor:
    return (distance.sinc() * (distance / 3).sinc()).masked_fill(distance >= 3, 0)


#: The number of dimensions that each mode that blends works on.
_BLENDING = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2, "lanczos": 2}
#: The radius and the filter of each mode that can antialias.
_SMOOTHING: dict[str, tuple[int, Filter]] = {
    "bilinear": (1, _triangle),
    "bicubic": (2, lambda distance: cubic(distance, -0.5)),
    "lanczos": (3, _lanczos),
}


def _nearest(x: Tensor, dim: int, count: int, step: float, is_exact: bool) -> Tensor:
    """Which element is nearest is decided with PyTorch's rounding: float32, but for a signal
    in float64 only at the end."""
    size = x.shape[dim]
    if not is_exact and count in (size, 2 * size):
        step = size / count
    places = ops.arange(
        count, dtype=float64 if x.dtype is float64 and x.ndim == 3 else float32, device=x.device
    )
    places = ((places + 0.5 if is_exact else places) * step).float()
    return x.index_select(dim, places.long().clamp_max(size - 1))


def _blend(x: Tensor, dim: int, taps: Tensor, weights: Tensor) -> Tensor:
    """Both have a row for each element that a result draws on, and a column for each result."""
    taken = x.index_select(dim, taps.long().clamp(0, x.shape[dim] - 1).flatten())
    weights = weights.view(*weights.shape, *[1] * (x.ndim - dim - 1))
    return (taken.unflatten(dim, taps.shape) * weights).sum(dim)


def _counting(x: Tensor, start: int, stop: int) -> Tensor:
    return ops.arange(start, stop, dtype=x.dtype, device=x.device)


def _linear(x: Tensor, dim: int, places: Tensor) -> Tensor:
    last = x.shape[dim] - 1
    places = places.clamp(0, last)
    below = places.long()
    share = (places - below).view(-1, *[1] * (x.ndim - dim - 1))
    above = x.index_select(dim, (below + 1).clamp_max(last))
    return (above * share).addcmul(x.index_select(dim, below), 1 - share)


def _cubic(x: Tensor, dim: int, places: Tensor) -> Tensor:
    """Beyond either end, the last element repeats."""
    taps = places.floor() + _counting(x, -1, 3)[:, None]
    return _blend(x, dim, taps, cubic((taps - places).abs()))


def _smooth(x: Tensor, dim: int, count: int, step: float, radius: int, weigh: Filter) -> Tensor:
    """When shrinking, the filter is widened to match. It is cut off at either end."""
    size, stretch = x.shape[dim], max(step, 1)
    centres = (_counting(x, 0, count) + 0.5) * step
    first = (centres - radius * stretch + 0.5).floor().clamp_min(0)
    taps = first + _counting(x, 0, min(2 * math.ceil(radius * stretch) + 1, size))[:, None]
    weights = weigh(((taps - centres + 0.5) / stretch).abs()).masked_fill(taps >= size, 0)
    return _blend(x, dim, taps, weights / weights.sum(0))


def _resize(
    x: Tensor, dim: int, count: int, step: float, mode: str, align_corners: bool, antialias: bool
) -> Tensor:
    if count == x.shape[dim] and (mode != "bicubic" or antialias or step == 1):
        return x
    if align_corners:
        step = (x.shape[dim] - 1) / (count - 1) if count > 1 else 0
    if antialias:
        return _smooth(x, dim, count, step, *_SMOOTHING[mode])
    places = _counting(x, 0, count)
    places = places * step if align_corners else (places + 0.5) * step - 0.5
    return (_cubic if mode == "bicubic" else _linear)(x, dim, places)


def _per_dim(name: str, given: Any, rank: int) -> Sequence[Any]:
    values = given if isinstance(given, (tuple, list)) else [given] * rank
    if len(values) != rank:
        raise ValueError(f"the input has {rank} dimensions to resize, but {name} is {given}")
    return values


def _sizes_and_steps(
    old: Sequence[int], size: Any, scale_factor: Any, recompute: bool | None
) -> tuple[list[int], list[float]]:
    """The new sizes, and how far apart neighbours in the result lie in the input."""
    if (size is None) == (scale_factor is None):
        raise ValueError(f"give one of size and scale_factor, not {size} and {scale_factor}")
    if size is not None and recompute:
        raise ValueError("recompute_scale_factor needs a scale_factor, not a size")
    if size is None:
        factors = [float(factor) for factor in _per_dim("scale_factor", scale_factor, len(old))]
        new = [int(n * f) if math.isfinite(n * f) else 0 for n, f in zip(old, factors, strict=True)]
    else:
        new = list(map(index, _per_dim("size", size, len(old))))
    if min(*old, *new) < 1:
        raise RuntimeError(f"sizes must be above 0, but {list(old)} would become {new}")
    if size is None and not recompute:
        return new, [1 / factor for factor in factors]
    return new, [before / after for before, after in zip(old, new, strict=True)]


def _check_mode(x: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode in ("nearest", "nearest-exact", "area"):
        if align_corners is not None or antialias:
            raise ValueError(f"mode {mode!r} takes neither align_corners nor antialias")
        ranks = [1, 2, 3]
    elif mode in _BLENDING:
        if (antialias and mode not in _SMOOTHING) or (
            mode == "lanczos" and (align_corners or not antialias)
        ):
            raise ValueError(f"mode {mode!r} cannot have {antialias=} and {align_corners=}")
        ranks = [_BLENDING[mode]]
    else:
        raise NotImplementedError(f"there is no mode {mode!r}")
    if x.ndim - 2 not in ranks:
        raise NotImplementedError(f"mode {mode!r} does not suit shape {list(x.shape)}")
    if x.dtype is not uint8 or mode in ("area", "linear", "trilinear"):
        check_floating(x)


@composed(FUNCTION, namespace="nn.functional")
def interpolate(
    input: Tensor,
    size: Any | None = None,
    scale_factor: Any | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the last dimensions of [batch, channels, ...], to a size or by a factor.

    The mode is 'nearest', 'nearest-exact', 'area', 'linear', 'bilinear', 'trilinear', 'bicubic' or
    'lanczos'. With `align_corners` the centres of the first and last elements stay in place, and
    otherwise their outer edges do. `antialias` smooths an image that shrinks.
    """
    _check_mode(input, mode, align_corners, antialias)
    sizes, steps = _sizes_and_steps(input.shape[2:], size, scale_factor, recompute_scale_factor)
    if mode == "area":
        means: Tensor = ADAPTIVE_AVG_POOLS[len(sizes)](input, sizes)
        return means
    x = input.float() if input.dtype is uint8 and mode in _BLENDING else input
    for dim in range(x.ndim - 1, 1, -1):
        count, step = sizes[dim - 2], steps[dim - 2]
        if mode in _BLENDING:
            x = _resize(x, dim, count, step, mode, bool(align_corners), antialias)
        else:
            x = _nearest(x, dim, count, step, mode == "nearest-exact")
    if x.dtype is not input.dtype:
        return x.round().clamp(0, 255).to(uint8)
    return x.clone() if x is input else x


def upsample(
    input: Tensor,
    size: Any | None = None,
    scale_factor: Any | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An old name for interpolate."""
    warn("the upsample functions are old spellings of interpolate")
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Any | None = None, scale_factor: Any = None) -> Tensor:
    """An old spelling of interpolate."""
    return upsample(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any | None = None, scale_factor: Any = None) -> Tensor:
    """An old spelling of interpolate, with mode='bilinear' and align_corners=True."""
    return upsample(input, size, scale_factor, "bilinear", True)
