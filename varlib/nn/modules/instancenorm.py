"""Layers that standardize each channel of each sample."""

from typing import TYPE_CHECKING

from varlib._support.exports import defined_names
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._parameters import DeviceOption, DTypeOption
from varlib.nn.modules.batchnorm import _LazyNormBase, _NormBase


class _InstanceNorm(_NormBase):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Variable) -> Variable:
        self._check_input_dim(input)
        if input.shape[self._channel_dim] != self.num_features:
            problem = f"{self._get_name()}: expected {self.num_features} channels in {input.shape}"
            if self.affine:
                raise ValueError(problem)
            warn(problem)
        is_batched = input.ndim == self._input_ndims[1]
        members = self.running_mean, self.running_var, self.weight, self.bias
        from_input = self.training or not self.track_running_stats
        result = functional.instance_norm(
            input if is_batched else input[None], *members, from_input, self.momentum or 0, self.eps
        )
        return result if is_batched else result[0]


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each sample in [batch, channels, length]."""

    _input_ndims, _channel_dim = (2, 3), -2


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each sample in [batch, channels, height, width]."""

    _input_ndims, _channel_dim = (3, 4), -3


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each sample in [batch, channels, depth, height, width]."""

    _input_ndims, _channel_dim = (4, 5), -4


class LazyInstanceNorm1d(_LazyNormBase, InstanceNorm1d):
    """An InstanceNorm1d that takes ``num_features`` from its first input."""

    cls_to_become = InstanceNorm1d


class LazyInstanceNorm2d(_LazyNormBase, InstanceNorm2d):
    """An InstanceNorm2d that takes ``num_features`` from its first input."""

    cls_to_become = InstanceNorm2d


class LazyInstanceNorm3d(_LazyNormBase, InstanceNorm3d):
    """An InstanceNorm3d that takes ``num_features`` from its first input."""

    cls_to_become = InstanceNorm3d


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
