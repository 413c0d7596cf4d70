"""The Cauchy distribution."""

import math

from varlib import Tensor
from varlib._functions import _cauchy_quantile, _falloff
from varlib._varext import _broadcast_all
from varlib.distributions._families import _LocationScale
from varlib.distributions.distribution import SCALAR
from varlib.distributions.utils import Parameter


class Cauchy(_LocationScale):
    """The Cauchy distribution with median `loc` and quartiles `scale` to either side."""

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.new_full(self._batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.loc.new_full(self._batch_shape, math.inf)

    @staticmethod
    def _draw_standard(blank: Tensor) -> Tensor:
        return blank.cauchy_()

    def log_prob(self, value: Tensor) -> Tensor:
        return -math.log(math.pi) - self.scale.log() - _falloff(self._offset(value), self.scale)

    def cdf(self, value: Tensor) -> Tensor:
        return self.scale.atan2(-self._offset(value)) / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _cauchy_quantile(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)
