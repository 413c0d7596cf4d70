"""The half-Cauchy distribution."""

import math

import varlib
from varlib import Tensor
from varlib.distributions._families import _Folded
from varlib.distributions.cauchy import Cauchy


class HalfCauchy(_Folded):
    """The magnitude of a draw from `Cauchy(0, scale)`."""

    _family = Cauchy

    @property
    def mean(self) -> Tensor:
        return varlib.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return varlib.full_like(self.scale, math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardize(value).atan() * (2 / math.pi)

    def icdf(self, prob: Tensor) -> Tensor:
        # The tangent, as two sines whose angles keep their digits at either end.
        return self.scale * ((prob * (math.pi / 2)).sin() / ((1 - prob) * (math.pi / 2)).sin())
