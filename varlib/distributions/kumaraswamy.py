"""Kumaraswamy's distribution."""

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import EULER, nan_unless
from varlib.distributions.beta import Beta
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.transformed_distribution import _ClosedForm
from varlib.distributions.transforms import AffineTransform, PowerTransform, Transform
from varlib.distributions.uniform import Uniform
from varlib.distributions.utils import Parameter, lazy_property


def _log_one_minus_power(x: Tensor, exponent: Tensor) -> Tensor:
    """log(1 - x ** exponent), with all its digits whether the power is near 0 or near 1."""
    power = x.pow(exponent)
    is_small = power < 0.5
    near_one = (-(exponent * varlib.where(is_small, 0.5, x).log()).expm1()).log()
    return varlib.where(is_small, (-power.masked_fill(~is_small, 0)).log1p(), near_one)


class Kumaraswamy(_ClosedForm):
    """A likeness of `Beta` whose `cdf` is `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = Beta.arg_constraints
    support = constraints.unit_interval
    _batched = ("concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Parameter,
        concentration0: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = _broadcast_all(concentration1, concentration0)
        Distribution.__init__(self, self.concentration1.shape, SCALAR, validate_args)

    def _make_base(self) -> Uniform:
        return Uniform(varlib.zeros_like(self.concentration0), 1, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        a, b = self.concentration1, self.concentration0
        return [PowerTransform(1 / b), AffineTransform(1.0, -1.0), PowerTransform(1 / a)]

    def _moment(self, order: int) -> Tensor:
        """In float64, since its terms cancel."""
        a, b = 1 + order / self.concentration1.double(), self.concentration0.double()
        return (a.lgamma() + (b + 1).lgamma() - (a + b).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1).to(self.concentration1.dtype)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return nan_unless((a >= 1) & (b >= 1), ((a - 1) / (a * b - 1)).pow(1 / a))

    @property
    def variance(self) -> Tensor:
        return (self._moment(2) - self._moment(1).square()).to(self.concentration1.dtype)

    def _from_log_tail(self, log_tail: Tensor) -> Tensor:
        return (-(log_tail / self.concentration0).expm1()).pow(1 / self.concentration1)

    def _draw(self, sample_shape: Shape) -> Tensor:
        tail = self._blank(self.concentration0, sample_shape).uniform_()
        return self._from_log_tail(tail.clamp_(min=varlib.finfo(tail.dtype).tiny).log())

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        a, b = self.concentration1, self.concentration0
        is_flat_end = (b == 1) & (value == 1)
        upper = (b - 1) * _log_one_minus_power(varlib.where(is_flat_end, 0.0, value), a)
        return a.log() + b.log() + varlib.xlogy(a - 1, value) + upper

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return -(self.concentration0 * _log_one_minus_power(value, self.concentration1)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self._from_log_tail((-value).log1p())

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = (b + 1).digamma() + EULER
        return (1 - 1 / b) + (1 - 1 / a) * harmonic - a.log() - b.log()
