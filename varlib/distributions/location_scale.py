"""Continuous distributions that shift and stretch a standard one."""

import math

import varlib
from varlib import Size, Tensor, special
from varlib._functions import (
    _cauchy_quantile,
    _digamma_rest,
    _falloff,
    _lgamma_rest,
    _normal_log_prob,
    _standard_gamma,
)
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter

__all__ = ["Cauchy", "Laplace", "Normal", "StudentT", "Uniform"]
LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """The distribution of `loc + scale * z`. A subclass describes z, which is symmetric about 0."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        blank = self.loc.new_empty((*Size(sample_shape), *self._batch_shape))
        return self.loc + self.scale * self._draw_standard(blank)

    def _draw_standard(self, blank: Tensor) -> Tensor:
        """Draws of z with the shape and dtype of `blank`, which may be used for them."""
        raise NotImplementedError

    def _offset(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value - self.loc


class Normal(_LocationScale):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def _draw_standard(self, blank: Tensor) -> Tensor:
        return blank.normal_()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return _normal_log_prob(value - self.loc, self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return special.ndtr(self._offset(value) / self.scale)

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * special.ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + (LOG_SQRT_2PI + 0.5)


class Cauchy(_LocationScale):
    """The Cauchy distribution with median `loc` and quartiles `scale` to either side."""

    @property
    def mean(self) -> Tensor:
        return self.loc.new_full(self._batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.loc.new_full(self._batch_shape, math.inf)

    def _draw_standard(self, blank: Tensor) -> Tensor:
        return blank.cauchy_()

    def log_prob(self, value: Tensor) -> Tensor:
        return -math.log(math.pi) - self.scale.log() - _falloff(self._offset(value), self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return self.scale.atan2(-self._offset(value)) / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _cauchy_quantile(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)


def _side(x: Tensor) -> Tensor:
    """-1 or 1. Unlike `sign` it is never 0, which would lose the slope at the centre."""
    return 1 - 2 * (x < 0).to(x.dtype)


class Laplace(_LocationScale):
    """The distribution whose density is `exp(-abs(x - loc) / scale) / (2 * scale)`."""

    @property
    def stddev(self) -> Tensor:
        return math.sqrt(2) * self.scale

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _draw_standard(self, blank: Tensor) -> Tensor:
        signed = blank.uniform_(varlib.finfo(blank.dtype).eps - 1, 1)
        return signed.abs().neg_().log1p_().copysign_(signed)

    def log_prob(self, value: Tensor) -> Tensor:
        return -math.log(2) - self.scale.log() - self._offset(value).abs() / self.scale

    def cdf(self, value: Tensor) -> Tensor:
        z = self._offset(value) / self.scale
        tail = (-_side(z) * z).exp() / 2
        return varlib.where(z < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        tail = varlib.where(value < 0.5, value, 1 - value)
        return self.loc - self.scale * _side(value - 0.5) * (2 * tail).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(2))


class StudentT(_LocationScale):
    """Student's t distribution with `df` degrees of freedom."""

    arg_constraints = {"df": constraints.positive, **_LocationScale.arg_constraints}
    _most_df = 1e18  # keeps infinity out of the formulas; more would change no digit

    def __init__(
        self,
        df: Parameter,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, loc, scale = _broadcast_all(df, loc, scale)
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.masked_fill(self.df <= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        return self._spread(self.scale.square(), 1)

    @property
    def stddev(self) -> Tensor:
        return self._spread(self.scale, 0.5)

    def _spread(self, unit: Tensor, power: float) -> Tensor:
        is_infinite = self.df <= 2
        df = self.df.masked_fill(is_infinite, 3)  # keeps NaN out of the gradient
        finite = unit * (1 + 2 / (df - 2)) ** power
        return finite.masked_fill(is_infinite, math.inf).masked_fill(self.df <= 1, math.nan)

    def _draw_standard(self, blank: Tensor) -> Tensor:
        half_df = self.df.to(blank.dtype).clamp(max=self._most_df) / 2
        return blank.normal_() * (_standard_gamma(half_df.expand(blank.shape)) / half_df).rsqrt()

    def _log_density(self, half_df: Tensor, power: Tensor, falloff: Tensor) -> Tensor:
        """`falloff` is log(1 + z**2 / df) - log(1 + 1 / df). The second term is what the large
        parts of the normalizer's two lgammas come to."""
        rests = _lgamma_rest(power) - _lgamma_rest(half_df) - (LOG_SQRT_2PI + 0.5)
        return (rests - self.scale.log()).addcmul(power, falloff, value=-1)

    def log_prob(self, value: Tensor) -> Tensor:
        df = self.df.clamp(max=self._most_df)
        falloff = _falloff(self._offset(value), self.scale * df.sqrt()) - df.reciprocal().log1p()
        half_df = df / 2
        return self._log_density(half_df, half_df + 0.5, falloff)

    def entropy(self) -> Tensor:
        half_df = self.df.clamp(max=self._most_df) / 2
        power = half_df + 0.5
        mean_falloff = _digamma_rest(half_df) - _digamma_rest(power)
        return -self._log_density(half_df, power, mean_falloff)


class Uniform(Distribution):
    """The uniform distribution on `[low, high)`."""

    has_rsample = True

    def __init__(self, low: Parameter, high: Parameter, validate_args: bool | None = None) -> None:
        self.low, self.high = _broadcast_all(low, high)
        super().__init__(self.low.shape, SCALAR, validate_args)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @property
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
        draws = self.icdf(unit)
        # Rounding can reach `high`, where the density is 0. The step back leaves the gradient.
        draws.data.clamp_(max=self.high.data.nextafter(self.low.data))
        return draws

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        log_width = self.entropy()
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
