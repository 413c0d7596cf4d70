"""The normal distribution."""

from varlib import Tensor, special
from varlib._functions import _normal_log_prob
from varlib.distributions._families import LOG_SQRT_2PI, _LocationScale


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
