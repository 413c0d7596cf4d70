"""The half-normal distribution."""

import math

from varlib import Tensor
from varlib.distributions._families import _Folded
from varlib.distributions.normal import Normal


class HalfNormal(_Folded):
    """The magnitude of a draw from `Normal(0, scale)`."""

    _family = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(1 - 2 / math.pi)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._standardize(value) * math.sqrt(0.5)).erf()

    def icdf(self, prob: Tensor) -> Tensor:
        return self.scale * (prob.erfinv() * math.sqrt(2))
