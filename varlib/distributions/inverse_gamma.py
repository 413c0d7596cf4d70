"""The inverse gamma distribution."""

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.gamma import Gamma, gamma_entropy
from varlib.distributions.transformed_distribution import _ClosedForm
from varlib.distributions.transforms import PowerTransform, Transform
from varlib.distributions.utils import Parameter, _of_base_dist, lazy_property


class InverseGamma(_ClosedForm):
    """The reciprocal of a draw from `Gamma(concentration, rate)`."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    concentration: Tensor = _of_base_dist()
    rate: Tensor = _of_base_dist()
    _batched = _handed_over = ("concentration", "rate")

    def __init__(
        self, concentration: Parameter, rate: Parameter, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = _broadcast_all(concentration, rate)
        Distribution.__init__(self, self.rate.shape, SCALAR, validate_args)

    def _make_base(self) -> Gamma:
        return Gamma(self.concentration, self.rate, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        return [PowerTransform(self.rate.new_full((), -1))]

    @property
    def mean(self) -> Tensor:
        return self.rate / (self.concentration - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.concentration - 2).clamp(min=0)

    def _draw(self, sample_shape: Shape) -> Tensor:
        return self._make_base().rsample(sample_shape).reciprocal()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._make_base().log_prob(value.reciprocal()) - 2 * value.log()

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return varlib.igammac(self.concentration, self.rate / value)

    def entropy(self) -> Tensor:
        a = self.concentration
        return gamma_entropy(a) - 2 * a.digamma() + self.rate.log()
