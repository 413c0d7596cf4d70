"""The Pareto distribution."""

from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.exponential import Exponential
from varlib.distributions.transformed_distribution import _ClosedForm
from varlib.distributions.transforms import AffineTransform, ExpTransform, Transform
from varlib.distributions.utils import Parameter, lazy_property


class Pareto(_ClosedForm):
    """The distribution from `scale` upwards whose tail is `(scale / x) ** alpha`."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    _batched = ("scale", "alpha")

    def __init__(
        self, scale: Parameter, alpha: Parameter, validate_args: bool | None = None
    ) -> None:
        self.scale, self.alpha = _broadcast_all(scale, alpha)
        Distribution.__init__(self, self.scale.shape, SCALAR, validate_args)

    def _make_base(self) -> Exponential:
        return Exponential(self.alpha, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        return [ExpTransform(), AffineTransform(0, self.scale)]

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        """The numbers from `scale` upwards."""
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.scale * self.alpha / (self.alpha - 1).clamp(min=0)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        a = self.alpha.clamp(min=2)
        return (self.scale / (a - 1)).square() * a / (a - 2)

    def _draw(self, sample_shape: Shape) -> Tensor:
        return (
            self.scale * (self._blank(self.alpha, sample_shape).exponential_() / self.alpha).exp()
        )

    def _log_ratio(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return ((value - self.scale) / self.scale).log1p()

    def log_prob(self, value: Tensor) -> Tensor:
        return self.alpha.log() - self.scale.log() - (self.alpha + 1) * self._log_ratio(value)

    def cdf(self, value: Tensor) -> Tensor:
        return -(-self.alpha * self._log_ratio(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p() / self.alpha).exp()

    def entropy(self) -> Tensor:
        return self.scale.log() - self.alpha.log() + 1 + 1 / self.alpha
