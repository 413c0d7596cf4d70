"""The half-Cauchy distribution."""

import math

import varlib
from varlib import Tensor
from varlib._functions import _falloff
from varlib._varext import _broadcast_all
from varlib.distributions._families import _Folded
from varlib.distributions.cauchy import Cauchy
from varlib.distributions.distribution import SCALAR, Distribution
from varlib.distributions.utils import Parameter


class HalfCauchy(_Folded):
    """The magnitude of a draw from `Cauchy(0, scale)`."""

    _family = Cauchy

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        (self.scale,) = _broadcast_all(scale)
        Distribution.__init__(self, self.scale.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return varlib.full_like(self.scale, math.inf)

    @property
    def variance(self) -> Tensor:
        return varlib.full_like(self.scale, math.inf)

    def _log_density(self, value: Tensor) -> Tensor:
        scale = self.scale
        return -math.log(math.pi) - scale.log() - _falloff(value, scale)

    def cdf(self, value: Tensor) -> Tensor:
        return self._standardize(value).atan() * (2 / math.pi)

    def icdf(self, prob: Tensor) -> Tensor:
        # The tangent, as two sines whose angles keep their digits at either end.
        return self.scale * ((prob * (math.pi / 2)).sin() / ((1 - prob) * (math.pi / 2)).sin())
