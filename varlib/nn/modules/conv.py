"""Convolution layers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from varlib._support.exports import defined_names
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
from varlib.nn.modules.lazy import LazyLayer
from varlib.nn.modules.module import Module
from varlib.nn.modules.utils import Sizes, per_dim
from varlib.nn.parameter import UninitializedParameter


class _ConvNd(Module):
    transposed = False  # older pickles lack this, and output_padding

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: Any,
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        if problem := self._problem():
            raise ValueError(f"{self._get_name()}: {problem}")
        self.weight = new_parameter(self._weight_shape(), device, dtype)
        add_parameter(self, "bias", [out_channels] if bias else None, device, dtype)
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        first, second = (self.out_channels, self.in_channels)[:: -1 if self.transposed else 1]
        return first, second // self.groups, *self.kernel_size

    def _problem(self) -> str | None:
        channels = self.in_channels, self.out_channels
        if self.groups <= 0 or any(count % self.groups for count in channels):
            return f"the channels {channels} cannot be divided into {self.groups} groups"
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            return f"padding must be sizes, 'same' or 'valid', not {self.padding!r}"
        if self.padding == "same" and set(self.stride) != {1}:
            return f"padding='same' needs a stride of 1, not {self.stride}"
        if self.transposed and self.padding_mode != "zeros":
            return f"a transposed convolution pads with zeros, not by {self.padding_mode!r}"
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

    def extra_repr(self) -> str:
        zeros, ones = ((value,) * len(self.kernel_size) for value in (0, 1))
        usual = {"padding": zeros, "dilation": ones, "output_padding": zeros, "groups": 1}
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"stride={self.stride}{unusual_settings(self, usual)}"
            f"{', bias=False' if self.bias is None else ''}"
            f"{unusual_settings(self, {'padding_mode': 'zeros'})}"
        )


class _Conv(_ConvNd):
    _ndim: int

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
        kernel, steps, gaps, none = (
            per_dim(x, self._ndim) for x in (kernel_size, stride, dilation, 0)
        )
        margins = padding if isinstance(padding, str) else per_dim(padding, self._ndim)
        rest = groups, bias, padding_mode, device, dtype
        super().__init__(
            in_channels, out_channels, kernel, steps, margins, gaps, False, none, *rest
        )

    def forward(self, input: Variable) -> Variable:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Variable, weight: Variable, bias: Variable | None) -> Variable:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = functional.pad(input, self._margins(), self.padding_mode), 0
        convolve = (functional.conv1d, functional.conv2d, functional.conv3d)[self._ndim - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _ConvTransposeNd(_ConvNd):
    _ndim: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        sizes = kernel_size, stride, padding, dilation, output_padding
        kernel, steps, margins, gaps, extra = (per_dim(x, self._ndim) for x in sizes)
        rest = groups, bias, padding_mode, device, dtype
        super().__init__(
            in_channels, out_channels, kernel, steps, margins, gaps, True, extra, *rest
        )

    def _padding_for(self, input: Variable, output_size: Sequence[int]) -> list[int]:
        wanted = list(output_size[-self._ndim :] if len(output_size) == input.ndim else output_size)
        windows = self.stride, self.padding, self.dilation, self.kernel_size
        least = [
            (size - 1) * step - 2 * margin + gap * (width - 1) + 1
            for size, step, margin, gap, width in zip(
                input.shape[-self._ndim :], *windows, strict=True
            )
        ]
        extra = [size - low for size, low in zip(wanted, least, strict=False)]
        if len(wanted) != self._ndim or not all(
            0 <= n < step for n, step in zip(extra, self.stride, strict=True)
        ):
            raise ValueError(
                f"{self._get_name()}: output_size {wanted} must be from {least} to less than a "
                "stride more"
            )
        return extra

    def forward(self, input: Variable, output_size: Sequence[int] | None = None) -> Variable:
        """`output_size` chooses among the sizes that a convolution would shrink to the input's."""
        extra = (
            self.output_padding if output_size is None else self._padding_for(input, output_size)
        )
        convolve = (
            functional.conv_transpose1d,
            functional.conv_transpose2d,
            functional.conv_transpose3d,
        )[self._ndim - 1]
        return convolve(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            extra,
            self.groups,
            self.dilation,
        )


class _LazyChannels(LazyLayer):
    _unknown = "in_channels"

    def _make_lazy(self: Any) -> None:
        for name, parameter in list(self.named_parameters()):
            setattr(self, name, UninitializedParameter(True, parameter.device, parameter.dtype))

    def _size_from(self: Any, input: Variable) -> int:
        if input.ndim - self._ndim not in (1, 2):
            raise RuntimeError(f"{self._get_name()}: shape {list(input.shape)} has no channels")
        channels: int = input.shape[-self._ndim - 1]
        if channels % self.groups:
            raise ValueError(
                f"{self._get_name()}: {channels} channels are not {self.groups} groups"
            )
        return channels

    def _shape_of(self: Any, name: str) -> Any:
        return self._weight_shape() if name == "weight" else (self.out_channels,)


class _LazyConv(_LazyChannels):
    def __init__(
        self,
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
        sizes = kernel_size, stride, padding, dilation
        super().__init__(0, out_channels, *sizes, groups, bias, padding_mode, device, dtype)
        self._make_lazy()


class _LazyConvTranspose(_LazyChannels):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceOption = None,
        dtype: DTypeOption = None,
    ) -> None:
        sizes = kernel_size, stride, padding, output_padding
        super().__init__(
            0, out_channels, *sizes, groups, bias, dilation, padding_mode, device, dtype
        )
        self._make_lazy()


class Conv1d(_Conv):
    """Cross-correlation over the last dimension of [batch, channels, length]."""

    _ndim, output_padding = 1, (0,)


class Conv2d(_Conv):
    """Cross-correlation over the last two dimensions of [batch, channels, height, width]."""

    _ndim, output_padding = 2, (0, 0)


class Conv3d(_Conv):
    """Cross-correlation over the volumes of [batch, channels, depth, height, width]."""

    _ndim = 3


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of a Conv1d, which a stride makes enlarge its input."""

    _ndim = 1


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of a Conv2d, which a stride makes enlarge its input."""

    _ndim = 2


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of a Conv3d, which a stride makes enlarge its input."""

    _ndim = 3


class LazyConv1d(_LazyConv, Conv1d):
    """A Conv1d that takes ``in_channels`` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A Conv2d that takes ``in_channels`` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A Conv3d that takes ``in_channels`` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):
    """A ConvTranspose1d that takes ``in_channels`` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):
    """A ConvTranspose2d that takes ``in_channels`` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):
    """A ConvTranspose3d that takes ``in_channels`` from its first input."""

    cls_to_become = ConvTranspose3d


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
