"""Checks of arguments that several families share."""

from __future__ import annotations

from varlib._composed.compose import Ints, Tensor


def check_parameter(name: str, parameter: Tensor | None, shape: Ints, x: Tensor) -> None:
    """A weight, a bias or a statistic, if there is one, has this shape and the dtype of x."""
    if parameter is None:
        return
    if parameter.shape != shape:
        raise RuntimeError(f"{name} must have shape {list(shape)}, not {list(parameter.shape)}")
    if parameter.dtype != x.dtype:
        raise RuntimeError(f"expected one dtype, but got {x.dtype} and {name} of {parameter.dtype}")


def per_axis(name: str, values: Ints, rank: int, lowest: int = 1) -> Ints:
    """One value for each axis, from as many or from one for all."""
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name} must be an int or a tuple of {rank}, not {values}")
    if min(values) < lowest:
        raise RuntimeError(f"{name} must be at least {lowest}, not {values}")
    return values if len(values) == rank else values * rank


def check_rank(x: Tensor, rank: int) -> None:
    if x.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"expected {rank + 2} dimensions, or {rank + 1} without a batch, "
            f"but got shape {list(x.shape)}"
        )
