"""Checks of arguments that several families share."""

from __future__ import annotations

from varlib._composed.compose import Ints, Tensor


def check_floating(x: Tensor) -> None:
    if not x.is_floating_point():
        raise NotImplementedError(f"not implemented for dtype {x.dtype}")


def check_parameter(name: str, parameter: Tensor | None, shape: Ints, x: Tensor) -> None:
    """A weight, a bias or a statistic, if there is one, has this shape and the dtype of x."""
    if parameter is None:
        return
    if parameter.shape != shape:
        raise RuntimeError(f"{name} must have shape {list(shape)}, not {list(parameter.shape)}")
    if parameter.dtype != x.dtype:
        raise RuntimeError(f"expected one dtype, but got {x.dtype} and {name} of {parameter.dtype}")
