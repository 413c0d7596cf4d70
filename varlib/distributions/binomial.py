"""The binomial distribution."""

import varlib
from varlib import Tensor
from varlib._functions import _binomial_log_prob, _entropy_terms
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import _Trials, over_batch
from varlib.distributions.bernoulli import Bernoulli
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.utils import Parameter, clamp_probs

_UNCERTAIN = constraints.half_open_interval(2.0**-126, 1)


class Binomial(_Trials):
    """The sum of `total_count` draws from `Bernoulli(probs, logits)`."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Bernoulli.arg_constraints}
    has_enumerate_support = True
    _batched = ("total_count",)

    def __init__(
        self,
        total_count: Parameter = 1,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given, count = self._store_chance(probs, logits, total_count)
        self.total_count = count.to(given.dtype)
        super().__init__(count.shape, SCALAR, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        """The whole numbers from 0 to `total_count`."""
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().clamp(max=self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.total_count * self.probs * self._failure_probs

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        counts = self.total_count.detach().expand(self._extended_shape(sample_shape))
        return varlib.binomial(counts, self.probs.detach())

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        if not isinstance(value, Tensor):
            value, _ = _broadcast_all(value, self.total_count)
        if not self._has_clamped_logits:
            return _binomial_log_prob(value, self.total_count, self.logits)
        # Many trials would multiply the error of the clamp in `logits`, so here it serves only to
        # give an impossible count the finite result that PyTorch gives.
        probs = self.probs
        if _UNCERTAIN._holds(probs):
            return _binomial_log_prob(value, self.total_count, probs.logit())
        is_certain = (probs == 0) | (probs == 1)
        logits = varlib.where(is_certain, clamp_probs(probs), probs).logit()
        log_probs = _binomial_log_prob(value, self.total_count, logits)
        return log_probs.masked_fill(is_certain & (value == self.mean), 0)

    def entropy(self) -> Tensor:
        return _entropy_terms(self.log_prob(self.enumerate_support(expand=False))).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        counts = self.total_count
        if counts.min() != counts.max():
            raise NotImplementedError("Binomial: this needs one total_count for the whole batch")
        values = varlib.arange(int(counts.max()) + 1, dtype=counts.dtype, device=counts.device)
        return over_batch(values, self._batch_shape, expand)
