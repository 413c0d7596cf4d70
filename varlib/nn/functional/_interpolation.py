"""The old spellings of interpolate, which is written in C."""

from __future__ import annotations

from typing import Any

from varlib import _functions as ops
from varlib._composed.compose import Tensor
from varlib._support.mistakes import warn

__all__ = ["upsample", "upsample_bilinear", "upsample_nearest"]


def upsample(
    input: Tensor,
    size: Any | None = None,
    scale_factor: Any | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An old name for interpolate."""
    warn("the upsample functions are old spellings of interpolate")
    return ops.nn_functional_interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Any | None = None, scale_factor: Any = None) -> Tensor:
    """An old spelling of interpolate."""
    return upsample(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: Any | None = None, scale_factor: Any = None) -> Tensor:
    """An old spelling of interpolate, with mode='bilinear' and align_corners=True."""
    return upsample(input, size, scale_factor, "bilinear", True)
