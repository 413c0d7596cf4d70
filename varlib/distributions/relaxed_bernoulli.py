"""The binary concrete distribution of Maddison, Mnih and Teh (2017)."""

from typing import Any

from varlib import Size, Tensor
from varlib._functions import nn_functional_logsigmoid as logsigmoid
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import _Relaxed, _Trials
from varlib.distributions.bernoulli import Bernoulli
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.transforms import SigmoidTransform
from varlib.distributions.utils import Parameter, clamp_probs


class LogitRelaxedBernoulli(_Trials):
    """The logit of a `RelaxedBernoulli`: `logits` and logistic noise, over `temperature`."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.real

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        (given,) = self._store_chance(probs, logits)
        super().__init__(given.shape, SCALAR, validate_args)

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new.temperature = self.temperature

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        level = self.logits.new_empty(self._extended_shape(sample_shape)).uniform_()
        return (self.logits + clamp_probs(level).logit()) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        logits, temperature = _broadcast_all(self.logits, self.temperature)
        noise = value * temperature - logits
        return temperature.log() + logsigmoid(noise) + logsigmoid(-noise)


class RelaxedBernoulli(_Relaxed):
    """Draws between 0 and 1 that have gradients, and approach `Bernoulli`'s as they cool."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)
