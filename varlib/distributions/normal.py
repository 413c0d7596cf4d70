"""The normal distribution."""

from varlib import Tensor, special
from varlib._functions import _normal_log_prob
from varlib._varext import _broadcast_all, _swap_grad_mode
from varlib.distributions._families import LOG_SQRT_2PI, _LocationScale
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.utils import Parameter


class Normal(_LocationScale, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    _mean_carrier_measure = 0

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    @staticmethod
    def _draw_standard(blank: Tensor) -> Tensor:
        return blank.normal_()

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        was_enabled = _swap_grad_mode(False)  # `without_history`, spared its call
        try:
            draws = _LocationScale.rsample(self, sample_shape)
            return draws if draws.dtype is self.loc.dtype else draws.to(self.loc.dtype)
        finally:
            _swap_grad_mode(was_enabled)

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

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.scale.square(), -0.5 / self.scale.square()

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return LOG_SQRT_2PI - x.square() / (4 * y) - (-2 * y).log() / 2
