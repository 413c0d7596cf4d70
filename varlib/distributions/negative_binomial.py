"""The negative binomial distribution."""

import varlib
from varlib import Tensor
from varlib._functions import _binomial_log_prob
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import _Trials
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.gamma import Gamma
from varlib.distributions.utils import Parameter


class NegativeBinomial(_Trials):
    """How many draws from `Bernoulli(probs, logits)` succeed before `total_count` have failed."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _batched = ("total_count",)

    def __init__(
        self,
        total_count: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given, count = self._store_chance(probs, logits, total_count)
        self.total_count = count.to(given.dtype)
        super().__init__(count.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        rates = Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape)
        return varlib.poisson(rates)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        # The last trial fails, and those before it are binomial. float64 keeps the smaller of the
        # two counts in their sum.
        failures, successes = _broadcast_all(self.total_count.double(), value)
        successes, logits = successes.double(), self.logits.double()
        trials = failures + successes
        is_empty = trials == 0
        share = (failures.masked_fill(is_empty, 1) / trials.masked_fill(is_empty, 1)).log()
        exact = _binomial_log_prob(successes, trials, logits) + share
        return exact.to(varlib.result_type(self.logits, value))
