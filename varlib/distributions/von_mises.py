"""The von Mises distribution of angles."""

import math

import varlib
from varlib import Size, Tensor, special
from varlib._varext import _all_samples, _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import LOG_SQRT_2PI
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter


def _draw_about_zero(concentration: Tensor, shape: Size) -> Tensor:
    """By rejection from a wrapped Cauchy distribution, after Best and Fisher (1979)."""
    half_spread = 0.5 / concentration
    r = half_spread + half_spread.hypot(varlib.ones_like(half_spread))
    angles = concentration.new_zeros(shape)
    # Nothing would ever be accepted for NaN, or for a peak that is narrower than the rounding.
    is_done = ~((r > 1) & r.isfinite()).expand(shape)
    while not _all_samples(is_done).all():
        position, level, side = concentration.new_empty((3, *shape)).uniform_()
        z = (math.pi * position).cos()
        cosine = (1 + r * z) / (r + z)
        c = concentration * (r - cosine)
        is_accepted = (c * (2 - c) > level) | ((c / level).log() + 1 >= c)
        angles = varlib.where(is_accepted, (side - 0.5).sign() * cosine.acos(), angles)
        is_done = is_done | is_accepted
    return angles


class VonMises(Distribution):
    """The density on the circle that goes as `exp(concentration * cos(x - loc))`.

    Draws lie in [-pi, pi), and `mean` and `variance` are the circular ones.
    """

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _batched = ("loc", "concentration")

    def __init__(
        self, loc: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = _broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        k = self.concentration.double()  # the ratio comes close to 1
        variance: Tensor = 1 - special.i1e(k) / special.i0e(k)
        return variance.to(self.concentration.dtype)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        # Were it to change during the rejections, they might never end.
        concentration = self.concentration.detach().to(varlib.float64, copy=True)
        angles = _draw_about_zero(concentration, self._extended_shape(sample_shape))
        return ((angles + math.pi + self.loc.detach()) % (2 * math.pi) - math.pi).to(self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        log_circle: Tensor = special.i0e(self.concentration).log() + 2 * LOG_SQRT_2PI
        return -2 * self.concentration * ((value - self.loc) / 2).sin().square() - log_circle
