"""Layers that standardize their input, and then scale and shift it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from varlib import _varext
from varlib._varext import Variable
from varlib.nn import functional, init
from varlib.nn.modules._parameters import DeviceOption, DTypeOption, add_parameter
from varlib.nn.modules._settings import settings
from varlib.nn.modules.module import Module

__all__ = ["BatchNorm1d", "BatchNorm2d", "GroupNorm", "LayerNorm", "RMSNorm"]


def _as_shape(sizes: int | Sequence[int]) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (sizes,)


class _Affine(Module):
    def _add_affine(
        self,
        shape: Sequence[int],
        scales: bool,
        shifts: bool,
        device: DeviceOption,
        dtype: DTypeOption,
    ) -> None:
        for name, wanted in (("weight", scales), ("bias", scales and shifts)):
            add_parameter(self, name, shape if wanted else None, device, dtype)

    def reset_parameters(self) -> None:
        """Start with a scale of 1 and a shift of 0."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(_Affine):
    """Standardizes each sample over its last dimensions, which have ``normalized_shape``."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        shape = _as_shape(normalized_shape)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        self._add_affine(shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Variable) -> Variable:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = settings(self, "eps", "elementwise_affine")
        return f"{self.normalized_shape}, {shown}, bias={self.bias is not None}"


class RMSNorm(Module):
    """Divides each sample by its root mean square over ``normalized_shape``, and scales it."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        shape = _as_shape(normalized_shape)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine
        add_parameter(self, "weight", shape if elementwise_affine else None, device, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start with a scale of 1."""
        if self.weight is not None:
            init.ones_(self.weight)

    def forward(self, x: Variable) -> Variable:
        return functional.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {settings(self, 'eps', 'elementwise_affine')}"


class GroupNorm(_Affine):
    """Standardizes each group of channels in each sample of [batch, channels, ...]."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        if num_groups <= 0 or num_channels % num_groups:
            raise ValueError(f"GroupNorm: {num_channels} channels do not make {num_groups} groups")
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine
        self._add_affine([num_channels], affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Variable) -> Variable:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        shown = settings(self, "eps", "affine")
        return f"{self.num_groups}, {self.num_channels}, {shown}, bias={self.bias is not None}"


class _BatchNorm(_Affine):
    _input_ndims: tuple[int, ...]
    _version = 2  # the first had no num_batches_tracked

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self._add_affine([num_features], affine, bias, device, dtype)
        statistics = {
            "running_mean": _varext.empty(num_features, device=device, dtype=dtype),
            "running_var": _varext.empty(num_features, device=device, dtype=dtype),
            "num_batches_tracked": _varext.empty((), device=device, dtype=_varext.int64),
        }
        for name, buffer in statistics.items():
            self.register_buffer(name, buffer if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        if self.track_running_stats:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        *rest: Any,
        **named: Any,
    ) -> None:
        if (local_metadata.get("version") or 1) < 2 and self.track_running_stats:
            count = self.num_batches_tracked
            count = _varext.tensor(0) if count is None or count.is_meta else count
            state_dict.setdefault(f"{prefix}num_batches_tracked", count)
        super()._load_from_state_dict(state_dict, prefix, local_metadata, *rest, **named)

    def _check_input_dim(self, input: Variable) -> None:
        if input.ndim not in self._input_ndims:
            ndims = " or ".join(map(str, self._input_ndims))
            raise ValueError(f"{self._get_name()}: expected {ndims} dimensions, not {input.shape}")

    def forward(self, input: Variable) -> Variable:
        self._check_input_dim(input)
        count = self.num_batches_tracked if self.training and self.track_running_stats else None
        momentum = self.momentum
        if momentum is None:  # the plain mean over all batches
            momentum = 0.0 if count is None else 1 / (int(count) + 1)
        is_untracked = self.training and not self.track_running_stats
        mean, var = (None, None) if is_untracked else (self.running_mean, self.running_var)
        from_batch = self.training or (mean is None and var is None)
        result = functional.batch_norm(
            input, mean, var, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if count is not None:
            count.add_(1)
        return result

    def extra_repr(self) -> str:
        return (
            f"{self.num_features}, {settings(self, 'eps', 'momentum', 'affine')}, "
            f"bias={self.bias is not None}, {settings(self, 'track_running_stats')}"
        )


class BatchNorm1d(_BatchNorm):
    """Standardizes each channel of [batch, channels] or [batch, channels, length].

    Training uses the batch's own statistics and keeps running ones, which evaluation uses.
    """

    _input_ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """As BatchNorm1d, for [batch, channels, height, width]."""

    _input_ndims = (4,)
