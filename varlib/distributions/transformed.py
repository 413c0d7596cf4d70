"""Distributions of the exponential or the magnitude of a draw from another, `base_dist`."""

import math

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.location_scale import Cauchy, Normal
from varlib.distributions.utils import Parameter

__all__ = ["HalfCauchy", "HalfNormal", "LogNormal"]


class LogNormal(Distribution):
    """The distribution whose logarithm is `Normal(loc, scale)`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def base_dist(self) -> Normal:
        """The normal distribution that the logarithm of a draw follows."""
        return Normal(self.loc, self.scale, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        spread = self.scale.square()
        return -(-spread).expm1() * (2 * (self.loc + spread)).exp()

    @property
    def stddev(self) -> Tensor:
        spread = self.scale.square()
        return (-(-spread).expm1()).sqrt() * (self.loc + spread).exp()

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.base_dist.rsample(sample_shape).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        log_value = value.log()
        return self.base_dist.log_prob(log_value) - log_value

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self.base_dist.cdf(value.log())

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf(value).exp()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class _Folded(Distribution):
    """The magnitude of a draw from `_family(0, scale)`."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _family: type[Normal | Cauchy]

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        (self.scale,) = _broadcast_all(scale)
        super().__init__(self.scale.shape, SCALAR, validate_args)

    @property
    def base_dist(self) -> Normal | Cauchy:
        """The distribution about 0 whose magnitude this one is."""
        return self._family(varlib.zeros_like(self.scale), self.scale, validate_args=False)

    @property
    def mode(self) -> Tensor:
        return varlib.zeros_like(self.scale)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return varlib.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def _standardize(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value / self.scale

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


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
