"""The logistic normal distribution."""

from typing import Any

from varlib.distributions import constraints
from varlib.distributions.normal import Normal
from varlib.distributions.transformed_distribution import TransformedDistribution
from varlib.distributions.transforms import StickBreakingTransform
from varlib.distributions.utils import Parameter


class LogisticNormal(TransformedDistribution):
    """A draw from `Normal(loc, scale)` after `StickBreakingTransform`, which adds an element."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        base = Normal(loc, scale, False)
        base = base if base.batch_shape else base.expand((1,))
        super().__init__(base, StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Any:
        """The mean of the normal draws."""
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Any:
        """The standard deviation of the normal draws."""
        return self.base_dist.base_dist.scale
