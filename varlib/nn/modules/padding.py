"""Layers that pad the last dimensions, by pairs (before, after) from the last one on."""

from typing import TYPE_CHECKING

from varlib._support.exports import defined_names
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._settings import settings
from varlib.nn.modules.module import Module
from varlib.nn.modules.utils import Sizes, per_dim


class _Pad(Module):
    _ndim: int
    _mode: str

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = per_dim(padding, 2 * self._ndim)

    def forward(self, input: Variable) -> Variable:
        return functional.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_Pad):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Variable) -> Variable:
        return functional.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return settings(self, "padding", "value")


class _ZeroPad(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    extra_repr = _Pad.extra_repr


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with one value."""

    _ndim = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with one value."""

    _ndim = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with one value."""

    _ndim = 3


class ZeroPad1d(_ZeroPad, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPad, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_ZeroPad, ConstantPad3d):
    """Pads the last three dimensions with zeros."""


class ReflectionPad1d(_Pad):
    """Pads the last dimension with mirror images."""

    _ndim, _mode = 1, "reflect"


class ReflectionPad2d(_Pad):
    """Pads the last two dimensions with mirror images."""

    _ndim, _mode = 2, "reflect"


class ReflectionPad3d(_Pad):
    """Pads the last three dimensions with mirror images."""

    _ndim, _mode = 3, "reflect"


class ReplicationPad1d(_Pad):
    """Pads the last dimension by repeating the outermost elements."""

    _ndim, _mode = 1, "replicate"


class ReplicationPad2d(_Pad):
    """Pads the last two dimensions by repeating the outermost elements."""

    _ndim, _mode = 2, "replicate"


class ReplicationPad3d(_Pad):
    """Pads the last three dimensions by repeating the outermost elements."""

    _ndim, _mode = 3, "replicate"


class CircularPad1d(_Pad):
    """Pads the last dimension by wrapping around."""

    _ndim, _mode = 1, "circular"


class CircularPad2d(_Pad):
    """Pads the last two dimensions by wrapping around."""

    _ndim, _mode = 2, "circular"


class CircularPad3d(_Pad):
    """Pads the last three dimensions by wrapping around."""

    _ndim, _mode = 3, "circular"


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
