"""Automatic mixed precision, which is always off. Turning it on would change results, so raises."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import varlib
from varlib._support.mistakes import warn

_DEVICE_TYPES = ("cpu", "cuda", "mps", "xpu", "meta")


def _refuse(name: str, device_type: str) -> None:
    """As in PyTorch, asking for it on a device that is not there only warns."""
    if device_type == "cpu" or (device_type == "cuda" and varlib.cuda.is_available()):
        raise NotImplementedError(
            f"{name}: varlib has no automatic mixed precision. Pass enabled=False, or convert the "
            "model and its inputs with half() or bfloat16()"
        )
    warn(f"{name}: there is no {device_type} device, so this has no effect", UserWarning)


class autocast(contextlib.ContextDecorator):
    """A block or a decorator that keeps mixed precision off, given ``enabled=False``."""

    def __init__(
        self,
        device_type: str,
        dtype: varlib.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"autocast: device_type must be a str, not {device_type!r}")
        if device_type not in _DEVICE_TYPES:
            raise RuntimeError(f"autocast: there is no device type {device_type!r}")
        self.device = device_type
        # Casting to full precision is what not casting does, and PyTorch disables that too.
        self._enabled = enabled and dtype not in (varlib.float32, varlib.float64)

    def __enter__(self) -> autocast:
        if self._enabled:
            _refuse("autocast", self.device)
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to put back."""


class cuda_autocast(autocast):
    def __init__(self, enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> None:
        super().__init__("cuda", dtype, enabled)


class cpu_autocast(autocast):
    def __init__(self, enabled: bool = True, dtype: Any = None, cache_enabled: bool = True) -> None:
        super().__init__("cpu", dtype, enabled)


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    return False


def is_autocast_cpu_enabled() -> bool:
    return False


def is_autocast_available(device_type: str) -> bool:
    return False


def set_autocast_enabled(*device_type_and_enabled: Any) -> None:
    device_type, enabled = ("cuda", *device_type_and_enabled)[-2:]
    if enabled:
        _refuse("set_autocast_enabled", device_type)


def get_autocast_dtype(device_type: str) -> varlib.dtype:
    """What PyTorch would cast to by default, if it were on."""
    return varlib.bfloat16 if device_type == "cpu" else varlib.float16


get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")


def clear_autocast_cache() -> None:
    """No casts are cached."""


def custom_fwd(fwd: Any = None, *, device_type: str, cast_inputs: Any = None) -> Any:
    """The function as it is, since inputs are cast only while autocast is on."""
    return functools.partial(custom_fwd, device_type=device_type) if fwd is None else fwd


def custom_bwd(bwd: Any = None, *, device_type: str) -> Any:
    return custom_fwd(bwd, device_type=device_type)


cuda_custom_fwd = functools.partial(custom_fwd, device_type="cuda")
cuda_custom_bwd = functools.partial(custom_bwd, device_type="cuda")


class GradScaler:
    """A scaler that is disabled, so that a training loop written for one runs unscaled."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 65536.0,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if enabled:
            _refuse("GradScaler", varlib.device(device).type)

    def is_enabled(self) -> bool:
        return False

    def get_scale(self) -> float:
        return 1.0

    def scale(self, outputs: Any) -> Any:
        return outputs

    def unscale_(self, optimizer: Any) -> None:
        """The gradients were never scaled."""

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: object = None) -> None:
        """The scale stays 1."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A disabled scaler has no state."""


class CudaGradScaler(GradScaler):
    __init__: Callable[..., None] = functools.partialmethod(GradScaler.__init__, "cuda")  # type: ignore[assignment]
