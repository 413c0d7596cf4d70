"""The Weibull distribution."""

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import EULER
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.exponential import Exponential
from varlib.distributions.transformed_distribution import _ClosedForm
from varlib.distributions.transforms import AffineTransform, PowerTransform, Transform
from varlib.distributions.utils import Parameter, lazy_property


class Weibull(_ClosedForm):
    """The distribution whose tail is `exp(-(x / scale) ** concentration)`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    _batched = ("scale", "concentration")

    def __init__(
        self, scale: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self.scale, self.concentration = _broadcast_all(scale, concentration)
        Distribution.__init__(self, self.scale.shape, SCALAR, validate_args)

    @lazy_property
    def concentration_reciprocal(self) -> Tensor:
        """The power to which an exponential draw is raised."""
        return self.concentration.reciprocal()

    def _make_base(self) -> Exponential:
        return Exponential(varlib.ones_like(self.scale), False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        return [PowerTransform(self.concentration_reciprocal), AffineTransform(0, self.scale)]

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + 1 / self.concentration).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        power = 1 / self.concentration
        return self.scale * (1 - power).clamp(min=0).pow(power)

    @property
    def variance(self) -> Tensor:
        power = 1 / self.concentration.double()  # the two moments come close to each other
        first, second = 2 * (1 + power).lgamma(), (1 + 2 * power).lgamma()
        return (self.scale.square() * second.exp() * -(first - second).expm1()).to(self.scale.dtype)

    def _draw(self, sample_shape: Shape) -> Tensor:
        hazard = self._blank(self.scale, sample_shape).exponential_()
        return self.scale * hazard.pow(1 / self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        k, log_z = self.concentration, (value / self.scale).log()
        return k.log() - self.scale.log() + (k - 1) * log_z - (k * log_z).exp()

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args and not constraints.nonnegative._holds(value):
            raise self._outside("the value", constraints.nonnegative, value)
        return -(-(value / self.scale).pow(self.concentration)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p()).pow(1 / self.concentration)

    def entropy(self) -> Tensor:
        k = self.concentration
        return EULER * (1 - 1 / k) + self.scale.log() - k.log() + 1
