"""Student's t distribution."""

import math

from varlib import Tensor, float16
from varlib._functions import _digamma_rest, _falloff, _lgamma_rest, _standard_gamma
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import LOG_SQRT_2PI, _LocationScale
from varlib.distributions.chi2 import Chi2
from varlib.distributions.distribution import SCALAR
from varlib.distributions.utils import Parameter, lazy_property


def _bounded(df: Tensor) -> Tensor:
    """Keeps infinity out of the formulas. More degrees of freedom would change no digit."""
    return df.clamp(max=6e4 if df.dtype is float16 else 1e18)


class StudentT(_LocationScale):
    """Student's t distribution with `df` degrees of freedom."""

    arg_constraints = {"df": constraints.positive, **_LocationScale.arg_constraints}
    _batched = ("df", "loc", "scale")

    def __init__(
        self,
        df: Parameter,
        loc: Parameter = 0.0,
        scale: Parameter = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = _broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, SCALAR, validate_args)

    @lazy_property
    def _chi2(self) -> Chi2:
        """What subclasses draw the divisor from."""
        return Chi2(self.df, False)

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
        half_df = _bounded(self.df.to(blank.dtype)) / 2
        return blank.normal_() * (_standard_gamma(half_df.expand(blank.shape)) / half_df).rsqrt()

    def _log_density(self, half_df: Tensor, power: Tensor, falloff: Tensor) -> Tensor:
        """`falloff` is log(1 + z**2 / df) - log(1 + 1 / df). The second term is what the large
        parts of the normalizer's two lgammas come to."""
        rests = _lgamma_rest(power) - _lgamma_rest(half_df) - (LOG_SQRT_2PI + 0.5)
        return (rests - self.scale.log()).addcmul(power, falloff, value=-1)

    def log_prob(self, value: Tensor) -> Tensor:
        df = _bounded(self.df)
        falloff = _falloff(self._offset(value), self.scale * df.sqrt()) - df.reciprocal().log1p()
        half_df = df / 2
        return self._log_density(half_df, half_df + 0.5, falloff)

    def entropy(self) -> Tensor:
        half_df = _bounded(self.df) / 2
        power = half_df + 0.5
        mean_falloff = _digamma_rest(half_df) - _digamma_rest(power)
        return -self._log_density(half_df, power, mean_falloff)
