"""Layers that zero part of their input at random during training."""

from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._settings import settings
from varlib.nn.modules.module import Module

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{self._get_name()}: p must be between 0 and 1, but is {p}")
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return settings(self, "p", "inplace")


class Dropout(_DropoutNd):
    """In training, zeroes each element with chance ``p`` and scales the rest to keep the mean."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_DropoutNd):
    """As Dropout, for whole channels of [batch, channels, length]."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_DropoutNd):
    """As Dropout, for whole channels of [batch, channels, height, width]."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout2d(input, self.p, self.training, self.inplace)


class Dropout3d(_DropoutNd):
    """As Dropout, for whole channels of [batch, channels, depth, height, width]."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout3d(input, self.p, self.training, self.inplace)


class AlphaDropout(_DropoutNd):
    """The dropout for SELU, which keeps a mean of 0 and a variance of 1.

    As in PyTorch, it leaves its input alone whatever ``inplace`` says.
    """

    def forward(self, input: Variable) -> Variable:
        return functional.alpha_dropout(input, self.p, self.training)


class FeatureAlphaDropout(_DropoutNd):
    """As AlphaDropout, for whole channels."""

    def forward(self, input: Variable) -> Variable:
        return functional.feature_alpha_dropout(input, self.p, self.training)
