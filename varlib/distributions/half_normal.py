"""The half-normal distribution."""

import math

from varlib import Tensor
from varlib._functions import _normal_log_prob
from varlib._varext import _broadcast_all
from varlib.distributions._families import _Folded
from varlib.distributions.distribution import SCALAR, Distribution
from varlib.distributions.normal import Normal
from varlib.distributions.utils import Parameter


class HalfNormal(_Folded):
    """The magnitude of a draw from `Normal(0, scale)`."""

    _family = Normal

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        (self.scale,) = _broadcast_all(scale)
        Distribution.__init__(self, self.scale.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(1 - 2 / math.pi)

    def _log_density(self, value: Tensor) -> Tensor:
        scale = self.scale
        return _normal_log_prob(value, scale)

    def cdf(self, value: Tensor) -> Tensor:
        return (self._standardize(value) * math.sqrt(0.5)).erf()

    def icdf(self, prob: Tensor) -> Tensor:
        return self.scale * (prob.erfinv() * math.sqrt(2))
