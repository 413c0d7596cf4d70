"""The generalized Pareto distribution."""

import math

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import nan_unless, series_near_zero
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter


def _log1p_ratio(x: Tensor) -> Tensor:
    """log1p(x) / x."""
    return series_near_zero(
        x, 0.01, lambda t: _polynomial(-t, [1 / n for n in range(1, 9)]), lambda t: t.log1p() / t
    )


def _expm1_ratio(x: Tensor) -> Tensor:
    """expm1(x) / x."""
    terms = [1 / math.factorial(n) for n in range(1, 7)]
    return series_near_zero(x, 0.01, lambda t: _polynomial(t, terms), lambda t: t.expm1() / t)


def _polynomial(x: Tensor, coefficients: list[float]) -> Tensor:
    total = varlib.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


class GeneralizedPareto(Distribution):
    """The distribution of excesses over a high threshold `loc`.

    Its tail is a power for a positive `concentration`, exponential for 0, and else has an end.
    """

    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    has_rsample = True
    _batched = ("loc", "scale", "concentration")

    def __init__(
        self,
        loc: Parameter,
        scale: Parameter,
        concentration: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = _broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        """From `loc` upwards, to `loc - scale / concentration` if that is above it."""
        is_endless = self.concentration >= 0
        end = self.loc - self.scale / self.concentration.masked_fill(is_endless, -1)
        return constraints.interval(self.loc, end.masked_fill(is_endless, math.inf))

    @property
    def mean(self) -> Tensor:
        exists = self.concentration < 1
        return nan_unless(exists, self.loc + self.scale / (1 - self.concentration * exists))

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        exists = self.concentration < 0.5
        k = self.concentration * exists
        return nan_unless(exists, (self.scale / (1 - k)).square() / (1 - 2 * k))

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of `1 - cdf(value)`."""
        if self._validate_args:
            self._validate_sample(value)
        z = (value - self.loc) / self.scale
        return -z * _log1p_ratio((self.concentration * z).clamp(min=-1))

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf(value)`."""
        log_tail = self.log_survival_function(value)
        is_high = log_tail < -1
        high = (-log_tail.clamp(max=-1).exp()).log1p()
        return varlib.where(is_high, high, (-log_tail.expm1()).log())

    def log_prob(self, value: Tensor) -> Tensor:
        power, log_tail = 1 + self.concentration, self.log_survival_function(value)
        is_flat_end = (power == 0) & log_tail.isinf()
        return power * log_tail.masked_fill(is_flat_end, 0) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        is_end = value == 1
        depth = -(-value.masked_fill(is_end, 0)).log1p()
        inside = self.loc + self.scale * depth * _expm1_ratio(self.concentration * depth)
        return varlib.where(is_end, self.support.upper_bound, inside)

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
