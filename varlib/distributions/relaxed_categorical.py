"""The concrete distribution of Maddison, Mnih and Teh (2017), also called Gumbel-softmax."""

import math
from typing import Any

from varlib import Size, Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import _OverCategories, _Relaxed
from varlib.distributions.categorical import Categorical
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.transforms import ExpTransform
from varlib.distributions.utils import Parameter, clamp_probs


class ExpRelaxedCategorical(_OverCategories):
    """The logarithm of a draw from `RelaxedOneHotCategorical`, which underflows less."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._categorical = choice = Categorical(probs, logits, validate_args)
        super().__init__(choice.batch_shape, choice.param_shape[-1:], validate_args)

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new.temperature = self.temperature

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        logits: Tensor = self.logits
        level = clamp_probs(logits.new_empty(self._extended_shape(sample_shape)).uniform_())
        return ((logits - (-level.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        logits, temperature = _broadcast_all(self.logits, self.temperature)
        count = self._event_shape[0]
        terms = (logits - value * temperature).log_softmax(-1) + temperature.log() * (1 - 1 / count)
        return terms.sum(-1) + math.lgamma(count)


class RelaxedOneHotCategorical(_Relaxed):
    """Draws on the simplex that have gradients, and approach `OneHotCategorical`'s as they cool."""

    arg_constraints = _OverCategories.arg_constraints
    support = constraints.simplex

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
