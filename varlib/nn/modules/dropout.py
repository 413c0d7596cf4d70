"""Layers that zero part of their input at random during training."""

from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules._settings import settings
from varlib.nn.modules.module import Module

__all__ = ["Dropout", "Dropout1d", "Dropout2d"]


class _Dropout(Module):
    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{self._get_name()}: p must be between 0 and 1, but is {p}")
        self.p, self.inplace = p, inplace

    def extra_repr(self) -> str:
        return settings(self, "p", "inplace")


class Dropout(_Dropout):
    """In training, zeroes each element with chance ``p`` and scales the rest to keep the mean."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout(input, self.p, self.training, self.inplace)


class Dropout1d(_Dropout):
    """As Dropout, for whole channels of [batch, channels, length]."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout1d(input, self.p, self.training, self.inplace)


class Dropout2d(_Dropout):
    """As Dropout, for whole channels of [batch, channels, height, width]."""

    def forward(self, input: Variable) -> Variable:
        return functional.dropout2d(input, self.p, self.training, self.inplace)
