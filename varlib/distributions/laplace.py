"""The Laplace distribution."""

import math

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions._families import _LocationScale
from varlib.distributions.distribution import SCALAR
from varlib.distributions.utils import Parameter


def _side(x: Tensor) -> Tensor:
    """-1 or 1. Unlike `sign` it is never 0, which would lose the slope at the centre."""
    return 1 - 2 * (x < 0).to(x.dtype)


class Laplace(_LocationScale):
    """The distribution whose density is `exp(-abs(x - loc) / scale) / (2 * scale)`."""

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _draw_standard(self, blank: Tensor) -> Tensor:
        signed = blank.uniform_(varlib.finfo(blank.dtype).eps - 1, 1)
        return signed.abs().neg_().log1p_().copysign_(signed)

    def log_prob(self, value: Tensor) -> Tensor:
        return -math.log(2) - self.scale.log() - self._offset(value).abs() / self.scale

    def cdf(self, value: Tensor) -> Tensor:
        z = self._offset(value) / self.scale
        tail = (-_side(z) * z).exp() / 2
        return varlib.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        tail = varlib.where(value < 0.5, value, 1 - value)
        return self.loc - self.scale * _side(value - 0.5) * (2 * tail).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(2))
