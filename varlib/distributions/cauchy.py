"""The Cauchy distribution."""

import math

from varlib import Tensor
from varlib._functions import _cauchy_quantile, _falloff
from varlib.distributions._families import _LocationScale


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
