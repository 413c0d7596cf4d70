"""The log-normal distribution."""

from varlib import Tensor
from varlib._functions import _normal_log_prob
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.normal import Normal
from varlib.distributions.transformed_distribution import _ClosedForm
from varlib.distributions.transforms import ExpTransform, Transform
from varlib.distributions.utils import Parameter, _of_base_dist, lazy_property


class LogNormal(_ClosedForm):
    """The distribution whose logarithm is `Normal(loc, scale)`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    loc: Tensor = _of_base_dist()
    scale: Tensor = _of_base_dist()
    _batched = _handed_over = ("loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        Distribution.__init__(self, self.loc.shape, SCALAR, validate_args)

    def _make_base(self) -> Normal:
        return Normal(self.loc, self.scale, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        return [ExpTransform()]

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

    def _draw(self, sample_shape: Shape) -> Tensor:
        return (self.loc + self.scale * self._blank(self.loc, sample_shape).normal_()).exp()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        log_value = value.log()
        return _normal_log_prob(log_value - self.loc, self.scale) - log_value

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._make_base().cdf(value.log())

    def icdf(self, value: Tensor) -> Tensor:
        return self._make_base().icdf(value).exp()

    def entropy(self) -> Tensor:
        return self._make_base().entropy() + self.loc
