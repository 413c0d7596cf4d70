"""The private helpers of ``torch.optim.optimizer`` that other optimizers are written with."""

import functools
from collections.abc import Callable
from typing import Any

import varlib


def _use_grad_for_differentiable(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        with varlib.set_grad_enabled(self.defaults["differentiable"]):
            return step(self, *args, **kwargs)

    return wrapper


def _get_value(x: Any) -> Any:
    return x.item() if isinstance(x, varlib.Tensor) else x


def _get_scalar_dtype(is_fused: bool | None = None) -> varlib.dtype:
    is_double = varlib.get_default_dtype() == varlib.float64 and not is_fused
    return varlib.float64 if is_double else varlib.float32


def _default_to_fused_or_foreach(
    params: Any, differentiable: bool, use_fused: bool = False
) -> tuple[bool, bool]:
    """Neither is the quicker here."""
    return False, False


def _view_as_real(params: list[varlib.Tensor], *state_and_grads: list[varlib.Tensor]) -> None:
    for index, is_complex in enumerate([p.is_complex() for p in params]):
        for tensors in (params, *state_and_grads) if is_complex else ():
            tensors[index] = varlib.view_as_real(tensors[index])
