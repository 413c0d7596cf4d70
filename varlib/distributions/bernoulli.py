"""The Bernoulli distribution."""

import math

from varlib import Tensor
from varlib._functions import (
    _binary_entropy,
    nn_functional_binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
    nn_functional_logsigmoid as logsigmoid,
)
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import _Trials, over_batch
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.utils import Parameter


class Bernoulli(_Trials, ExponentialFamily):
    """1 with probability `probs`, or with log-odds `logits`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = self._store_chance(probs, logits)
        super().__init__(given.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * self._failure_probs

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        logits, value = _broadcast_all(self.logits, value)
        return -binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        if self._has_clamped_logits:
            return binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")
        return _binary_entropy(self.logits)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return over_batch(self._param.new_tensor([0, 1]), self._batch_shape, expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -logsigmoid(-x)
