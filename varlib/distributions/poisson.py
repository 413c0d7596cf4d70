"""The Poisson distribution."""

import varlib
from varlib import Tensor
from varlib._functions import _poisson_log_prob
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.utils import Parameter


class Poisson(ExponentialFamily):
    """The number of independent events that occur, when `rate` of them are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    _batched = ("rate",)

    def __init__(self, rate: Parameter, validate_args: bool | None = None) -> None:
        (self.rate,) = _broadcast_all(rate)
        super().__init__(self.rate.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return varlib.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        if not isinstance(value, Tensor):
            value, _ = _broadcast_all(value, self.rate)
        return _poisson_log_prob(value, self.rate)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()
