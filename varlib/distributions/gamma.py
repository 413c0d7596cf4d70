"""The gamma distribution.

The formulas use what is left of lgamma and digamma once their large terms have cancelled on paper,
so that they hold for any concentration.
"""

import varlib
from varlib import Tensor
from varlib._functions import (
    _digamma_rest,
    _gamma_log_prob,
    _lgamma_rest,
    _standard_gamma,
    igamma,
)
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.utils import Parameter


class Gamma(ExponentialFamily):
    """The distribution whose density goes as `x ** (concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _batched = ("concentration", "rate")
    _mean_carrier_measure = 0

    def __init__(
        self, concentration: Parameter, rate: Parameter, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = _broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate / self.rate

    @property
    def stddev(self) -> Tensor:
        return self.concentration.sqrt() / self.rate

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        standard = _standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        draws = standard / self.rate
        draws.data.clamp_(min=varlib.finfo(draws.dtype).tiny)  # which leaves the gradient as it is
        return draws

    def log_prob(self, value: Parameter) -> Tensor:
        a, rate = self.concentration, self.rate
        value = varlib.as_tensor(value, dtype=rate.dtype, device=rate.device)
        if self._validate_args:
            self._validate_sample(value)
        return _gamma_log_prob(a, rate, value)

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return igamma(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        return gamma_entropy(self.concentration) - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()


def gamma_entropy(a: Tensor, count: int = 1) -> Tensor:
    """That of `Gamma(a, 1)`. With a `count`, what a Dirichlet's lacks of its gammas' sum."""
    return _lgamma_rest(a).add(a.log(), alpha=count).addcmul(a - count, _digamma_rest(a))
