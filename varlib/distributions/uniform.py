"""The uniform distribution."""

import math

from varlib import Size, Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter


class Uniform(Distribution):
    """The uniform distribution on `[low, high)`."""

    has_rsample = True
    _batched = ("low", "high")

    def __init__(self, low: Parameter, high: Parameter, validate_args: bool | None = None) -> None:
        self.low, self.high = _broadcast_all(low, high)
        super().__init__(self.low.shape, SCALAR, validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        """The interval from `low` to `high`, both included."""
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return self.low / 2 + self.high / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def stddev(self) -> Tensor:
        return (self.high - self.low) / math.sqrt(12)

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        unit = self.low.new_empty((*Size(sample_shape), *self._batch_shape)).uniform_()
        draws = self.low + unit * (self.high - self.low)
        # Rounding can reach `high`, where the density is 0. The step back leaves the gradient.
        draws.data.clamp_(max=self.high.data.nextafter(self.low.data))
        return draws

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        log_width = (self.high - self.low).log()
        is_inside = (self.low <= value) & (value < self.high)
        return is_inside.to(log_width.dtype).log() - log_width

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return ((value - self.low) / (self.high - self.low)).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()
