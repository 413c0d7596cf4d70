"""The geometric distribution."""

import varlib
from varlib import Tensor
from varlib._functions import nn_functional_logsigmoid as logsigmoid
from varlib.distributions import constraints
from varlib.distributions._families import _Trials
from varlib.distributions.bernoulli import Bernoulli
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.utils import Parameter


class Geometric(_Trials):
    """How many draws from `Bernoulli(probs, logits)` fail before the first succeeds."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (given,) = self._store_chance(probs, logits)
        super().__init__(given.shape, SCALAR, validate_args)
        if self._validate_args and probs is not None and not constraints.positive._holds(given):
            raise self._outside("probs", constraints.positive, given)

    @property
    def mean(self) -> Tensor:
        return self._failure_probs / self.probs

    @property
    def mode(self) -> Tensor:
        return varlib.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self._failure_probs / self.probs / self.probs

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        probs = self.probs.detach()
        blank = probs.new_empty(self._extended_shape(sample_shape))
        return (blank.uniform_(varlib.finfo(probs.dtype).tiny, 1).log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._log_mass(value)

    def _log_mass(self, failures: Tensor) -> Tensor:
        if self._has_clamped_logits:
            is_certain = (self.probs == 1) & (failures == 0)
            log_failure = (-varlib.where(is_certain, 0.0, self.probs)).log1p()
            return failures * log_failure + self.probs.log()
        is_certain = self.logits.isposinf() & (failures == 0)
        log_failure = varlib.where(is_certain, 0.0, logsigmoid(-self.logits))
        return failures * log_failure + logsigmoid(self.logits)

    def entropy(self) -> Tensor:
        return -self._log_mass(self.mean)
