"""Convolution layers."""

from collections.abc import Iterable, Sequence

from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._parameters import (
    DeviceOption,
    DTypeOption,
    add_parameter,
    draw_weight_and_bias,
    new_parameter,
)
from varlib.nn.modules._settings import unusual_settings
from varlib.nn.modules.module import Module

__all__ = ["Conv1d", "Conv2d"]

Sizes = int | Sequence[int]


def per_dim(sizes: Sizes, ndim: int) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * ndim


class _Conv(Module):
    _ndim: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dim(kernel_size, self._ndim)
        self.stride = per_dim(stride, self._ndim)
        self.padding = padding if isinstance(padding, str) else per_dim(padding, self._ndim)
        self.dilation = per_dim(dilation, self._ndim)
        self.padding_mode = padding_mode
        if problem := self._problem():
            raise ValueError(f"{self._get_name()}: {problem}")
        shape = (out_channels, in_channels // groups, *self.kernel_size)
        self.weight = new_parameter(shape, device, dtype)
        add_parameter(self, "bias", shape[:1] if bias else None, device, dtype)
        self.reset_parameters()

    def _problem(self) -> str | None:
        channels = self.in_channels, self.out_channels
        if self.groups <= 0 or any(count % self.groups for count in channels):
            return f"the channels {channels} cannot be divided into {self.groups} groups"
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            return f"padding must be sizes, 'same' or 'valid', not {self.padding!r}"
        if self.padding == "same" and set(self.stride) != {1}:
            return f"padding='same' needs a stride of 1, not {self.stride}"
        if self.padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            return f"there is no padding_mode {self.padding_mode!r}"
        return None

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within 1 / sqrt(fan_in) of zero."""
        draw_weight_and_bias(self.weight, self.bias)

    def _margins(self) -> list[int]:
        """The padding before and after each dimension, from the last to the first."""
        if isinstance(self.padding, str):
            spans = zip(self.dilation, self.kernel_size, strict=True)
            totals = [step * (size - 1) if self.padding == "same" else 0 for step, size in spans]
        else:
            totals = [2 * margin for margin in self.padding]
        return [margin for total in totals[::-1] for margin in (total // 2, total - total // 2)]

    def forward(self, input: Variable) -> Variable:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Variable, weight: Variable, bias: Variable | None) -> Variable:
        padding: str | Sizes = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._margins(), self.padding_mode), 0
        convolve = functional.conv1d if self._ndim == 1 else functional.conv2d
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def extra_repr(self) -> str:
        usual = {"padding": (0,) * self._ndim, "dilation": (1,) * self._ndim, "groups": 1}
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}{unusual_settings(self, usual)}"
            f"{', bias=False' if self.bias is None else ''}"
            f"{unusual_settings(self, {'padding_mode': 'zeros'})}"
        )


class Conv1d(_Conv):
    """Cross-correlation along the last dimension of [batch, channels, length]."""

    _ndim, output_padding = 1, (0,)


class Conv2d(_Conv):
    """Cross-correlation over the last two dimensions of [batch, channels, height, width]."""

    _ndim, output_padding = 2, (0, 0)
