"""The multinomial distribution."""

import math
from typing import Any

import varlib
from varlib import Size, Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import _OverCategories
from varlib.distributions.binomial import Binomial
from varlib.distributions.categorical import Categorical
from varlib.distributions.distribution import SCALAR, Shape


class Multinomial(_OverCategories):
    """How often each category comes up in `total_count` draws from `Categorical(probs, logits)`.

    `log_prob` takes the number of draws from its value, which may add up to less.
    """

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                f"Multinomial: total_count must be one int for the whole batch, not {total_count!r}"
            )
        if total_count < 0:
            raise ValueError(f"Multinomial: total_count must not be negative, but is {total_count}")
        self.total_count = total_count
        self._categorical = choice = Categorical(probs, logits, validate_args)
        super().__init__(choice.batch_shape, choice.param_shape[-1:], validate_args)

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new.total_count = self.total_count

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        """The vectors of counts that add up to no more than `total_count`."""
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        probs: Tensor = self.probs
        return probs * self.total_count

    @property
    def variance(self) -> Tensor:
        probs: Tensor = self.probs
        return probs * (1 - probs) * self.total_count

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        choices = self._categorical.sample((self.total_count, *Size(sample_shape))).movedim(0, -1)
        counts: Tensor = choices.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, choices, varlib.ones_like(choices)).to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        logits, counts = _broadcast_all(self.logits, value.double())  # the terms cancel
        powers = counts * logits.masked_fill((counts == 0) & logits.isneginf(), 0)
        exact = (counts.sum(-1) + 1).lgamma() + (powers - (counts + 1).lgamma()).sum(-1)
        return exact.to(varlib.result_type(logits, value))

    def entropy(self) -> Tensor:
        probs = self.probs.double()
        marginal = Binomial(self.total_count, probs, validate_args=False)
        counts = marginal.enumerate_support(expand=False)
        log_factorials = (marginal.log_prob(counts).exp() * (counts + 1).lgamma()).sum(0)
        terms = log_factorials - self.total_count * varlib.xlogy(probs, probs)
        return (terms.sum(-1) - math.lgamma(self.total_count + 1)).to(self._param.dtype)
