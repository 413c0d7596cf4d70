"""The Gumbel distribution."""

import math

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import EULER
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.normal import Normal
from varlib.distributions.transformed_distribution import _ClosedForm
from varlib.distributions.transforms import AffineTransform, ExpTransform, Transform
from varlib.distributions.uniform import Uniform
from varlib.distributions.utils import Parameter, lazy_property


class Gumbel(_ClosedForm):
    """The distribution of maxima, whose `cdf` is `exp(-exp((loc - x) / scale))`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.real
    _batched = ("loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        Distribution.__init__(self, self.loc.shape, SCALAR, validate_args)

    def _make_base(self) -> Uniform:
        limits = varlib.finfo(self.loc.dtype)
        return Uniform(varlib.full_like(self.loc, limits.tiny), 1 - limits.eps, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        log = ExpTransform().inv
        return [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)]

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * EULER

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (math.pi**2 / 6)

    def _draw(self, sample_shape: Shape) -> Tensor:
        limits = varlib.finfo(self.loc.dtype)
        level = self._blank(self.loc, sample_shape).uniform_() * (1 - limits.eps) + limits.tiny
        return Gumbel.icdf(self, level)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        z = (self.loc - value) / self.scale
        return z - z.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return (-((self.loc - value) / self.scale).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + EULER)
