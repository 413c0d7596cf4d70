"""Categorical draws as vectors of zeros and a single 1."""

import varlib
from varlib import Tensor
from varlib.distributions import constraints
from varlib.distributions._families import _OverCategories
from varlib.distributions.categorical import Categorical
from varlib.distributions.distribution import SCALAR, Shape


class OneHotCategorical(_OverCategories):
    """A vector whose 1 stands at the index that `Categorical(probs, logits)` draws."""

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = choice = Categorical(probs, logits, validate_args)
        super().__init__(choice.batch_shape, choice.param_shape[-1:], validate_args)

    def _one_hot(self, index: Tensor) -> Tensor:
        places = varlib.arange(self._event_shape[0], device=index.device)
        return (index.unsqueeze(-1) == places).to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        probs: Tensor = self.probs
        return probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        probs: Tensor = self.probs
        return probs * (1 - probs)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        log_prob: Tensor = self._categorical.log_prob(value.max(-1).indices)
        return log_prob

    def entropy(self) -> Tensor:
        entropy: Tensor = self._categorical.entropy()
        return entropy

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = self._one_hot(self._categorical.enumerate_support(False))
        return values.expand(len(values), *self.param_shape) if expand else values


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """As `OneHotCategorical`, but `rsample` gives a draw the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        probs: Tensor = self.probs
        return self.sample(sample_shape) + (probs - probs.detach())
