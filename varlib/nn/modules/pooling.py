"""Layers that take maxima and means over windows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from varlib._support.exports import defined_names
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.functional import _pooling
from varlib.nn.modules._settings import settings
from varlib.nn.modules.module import Module
from varlib.nn.modules.utils import Sizes, per_dim


class _MaxPoolNd(Module):
    _ndim: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Variable) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return _pooling.MAX_POOLS[self._ndim](input, *window, self.ceil_mode, self.return_indices)

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding", "dilation", "ceil_mode")


class MaxPool1d(_MaxPoolNd):
    """The largest element of each window over the last dimension."""

    _ndim = 1


class MaxPool2d(_MaxPoolNd):
    """The largest element of each window over the last two dimensions."""

    _ndim = 2


class MaxPool3d(_MaxPoolNd):
    """The largest element of each window over the last three dimensions."""

    _ndim = 3


class _AvgPoolNd(Module):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        padding: Sizes,
        ceil_mode: bool,
        count_include_pad: bool,
    ) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode, self.count_include_pad = padding, ceil_mode, count_include_pad

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding")


class AvgPool1d(_AvgPoolNd):
    """The mean of each window along the last dimension."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        steps = None if stride is None else per_dim(stride, 1)
        size, margin = per_dim(kernel_size, 1), per_dim(padding, 1)
        super().__init__(size, steps, margin, ceil_mode, count_include_pad)

    def forward(self, input: Variable) -> Variable:
        return functional.avg_pool1d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.ceil_mode,
            self.count_include_pad,
        )


class _DividingAvgPool(_AvgPoolNd):
    _ndim: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override = divisor_override

    def forward(self, input: Variable) -> Variable:
        pool = functional.avg_pool2d if self._ndim == 2 else functional.avg_pool3d
        size, stride, padding = self.kernel_size, self.stride, self.padding
        counts_padding, divisor = self.count_include_pad, self.divisor_override
        return pool(input, size, stride, padding, self.ceil_mode, counts_padding, divisor)


class AvgPool2d(_DividingAvgPool):
    """The mean of each window over the last two dimensions."""

    _ndim = 2


class AvgPool3d(_DividingAvgPool):
    """The mean of each window over the last three dimensions."""

    _ndim = 3


class _AdaptiveAvgPoolNd(Module):
    _ndim: int

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Variable) -> Variable:
        means: Variable = _pooling.ADAPTIVE_AVG_POOLS[self._ndim](input, self.output_size)
        return means

    def extra_repr(self) -> str:
        return settings(self, "output_size")


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Means of nearly equal windows, which resize the last dimension."""

    _ndim = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Means of nearly equal windows, which resize the last two dimensions."""

    _ndim = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Means of nearly equal windows, which resize the last three dimensions."""

    _ndim = 3


class _AdaptiveMaxPoolNd(Module):
    _ndim: int

    def __init__(
        self, output_size: int | Sequence[int | None], return_indices: bool = False
    ) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Variable) -> Any:
        return _pooling.ADAPTIVE_MAX_POOLS[self._ndim](input, self.output_size, self.return_indices)

    def extra_repr(self) -> str:
        return settings(self, "output_size")


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Maxima of nearly equal windows, which resize the last dimension."""

    _ndim = 1


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Maxima of nearly equal windows, which resize the last two dimensions."""

    _ndim = 2


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Maxima of nearly equal windows, which resize the last three dimensions."""

    _ndim = 3


class _FractionalMaxPool(Module):
    _ndim: int

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Variable | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.return_indices = per_dim(kernel_size, self._ndim), return_indices
        self.output_size = None if output_size is None else per_dim(output_size, self._ndim)
        self.output_ratio = None if output_ratio is None else per_dim(output_ratio, self._ndim)
        self.register_buffer("_random_samples", _random_samples)
        ratios = self.output_ratio or ()
        if (output_size is None) == (output_ratio is None) or not all(0 < r < 1 for r in ratios):
            raise ValueError(
                f"{self._get_name()}: needs a size or else ratios between 0 and 1, but got "
                f"{settings(self, 'output_size', 'output_ratio')}"
            )

    def forward(self, input: Variable) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        pool = _pooling.FRACTIONAL_MAX_POOLS[self._ndim]
        return pool(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    """Maxima of windows at random steps, which resize the last two dimensions."""

    _ndim = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    """Maxima of windows at random steps, which resize the last three dimensions."""

    _ndim = 3


class _LPPoolNd(Module):
    _ndim: int

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size = norm_type, kernel_size
        self.stride, self.ceil_mode = stride, ceil_mode

    def forward(self, input: Variable) -> Variable:
        window = self.kernel_size, self.stride, self.ceil_mode
        norms: Variable = _pooling.LP_POOLS[self._ndim](input, self.norm_type, *window)
        return norms

    def extra_repr(self) -> str:
        return settings(self, "norm_type", "kernel_size", "stride", "ceil_mode")


class LPPool1d(_LPPoolNd):
    """The root of the sum of powers in each window over the last dimension."""

    _ndim = 1


class LPPool2d(_LPPoolNd):
    """The root of the sum of powers in each window over the last two dimensions."""

    _ndim = 2


class LPPool3d(_LPPoolNd):
    """The root of the sum of powers in each window over the last three dimensions."""

    _ndim = 3


class _MaxUnpoolNd(Module):
    _ndim: int

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        sizes = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = (per_dim(x, self._ndim) for x in sizes)

    def forward(
        self, input: Variable, indices: Variable, output_size: Sequence[int] | None = None
    ) -> Variable:
        window = self.kernel_size, self.stride, self.padding
        spread: Variable = _pooling.MAX_UNPOOLS[self._ndim](input, indices, *window, output_size)
        return spread

    def extra_repr(self) -> str:
        return settings(self, "kernel_size", "stride", "padding")


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts the results of a MaxPool1d back at their indices, among zeros."""

    _ndim = 1


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts the results of a MaxPool2d back at their indices, among zeros."""

    _ndim = 2


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts the results of a MaxPool3d back at their indices, among zeros."""

    _ndim = 3


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
