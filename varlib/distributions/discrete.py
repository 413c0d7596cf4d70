"""Distributions over whole numbers."""

import math

import varlib
from varlib import Size, Tensor
from varlib._functions import _binary_entropy, _binomial_log_prob, _entropy_terms, _poisson_log_prob
from varlib._functions import (
    nn_functional_binary_cross_entropy_with_logits as binary_cross_entropy_with_logits,
)
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter, clamp_probs, lazy_property, probs_to_logits

__all__ = ["Bernoulli", "Binomial", "Categorical", "Poisson"]
_UNCERTAIN = constraints.half_open_interval(2.0**-126, 1)


def _not_just_one(distribution: Distribution) -> ValueError:
    return ValueError(f"{type(distribution).__name__}: give exactly one of probs and logits")


def _over_batch(values: Tensor, batch_shape: Size, expand: bool) -> Tensor:
    """The result of `enumerate_support`, from the vector of possible values."""
    values = values.view(len(values), *[1] * len(batch_shape))
    return values.expand(len(values), *batch_shape) if expand else values


class _Trials(Distribution):
    """Holds a chance of success as `probs` or as `logits`, and derives the other when asked."""

    has_enumerate_support = True

    @lazy_property
    def probs(self) -> Tensor:
        """The chance that one trial succeeds."""
        return self.logits.sigmoid()

    @lazy_property
    def logits(self) -> Tensor:
        """The log-odds that one trial succeeds."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return self._batch_shape

    @property
    def _given(self) -> Tensor:
        """Whichever of the two is at hand, for its dtype and device."""
        return self.probs if "probs" in vars(self) else self.logits

    @property
    def _has_clamped_logits(self) -> bool:
        """Whether `probs` was given. If both are stored by now, that one was stored first."""
        for name in vars(self):
            if name in ("probs", "logits"):
                break
        return name == "probs"

    @property
    def _failure_probs(self) -> Tensor:
        return 1 - self.probs if self._has_clamped_logits else (-self.logits).sigmoid()


class Bernoulli(_Trials):
    """1 with probability `probs`, or with log-odds `logits`, and otherwise 0."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if probs is not None and logits is None:
            (self.probs,) = _broadcast_all(probs)
        elif logits is not None and probs is None:
            (self.logits,) = _broadcast_all(logits)
        else:
            raise _not_just_one(self)
        super().__init__(self._given.shape, SCALAR, validate_args)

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
        return _over_batch(self._given.new_tensor([0, 1]), self._batch_shape, expand)


class Binomial(_Trials):
    """The sum of `total_count` draws from `Bernoulli(probs, logits)`."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **Bernoulli.arg_constraints}

    def __init__(
        self,
        total_count: Parameter = 1,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if probs is not None and logits is None:
            count, self.probs = _broadcast_all(total_count, probs)
        elif logits is not None and probs is None:
            count, self.logits = _broadcast_all(total_count, logits)
        else:
            raise _not_just_one(self)
        self.total_count = count.to(self._given.dtype)
        super().__init__(count.shape, SCALAR, validate_args)

    @property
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
        return _over_batch(values, self._batch_shape, expand)


class Poisson(Distribution):
    """The number of independent events that occur, when `rate` of them are expected."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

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


class Categorical(Distribution):
    """An index along the last dimension of `probs` or `logits`, which need not be normalized."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _has_clamped_logits = True  # as those that come from probs are

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if (probs is None) == (logits is None):
            raise _not_just_one(self)
        given = logits if probs is None else probs
        if not isinstance(given, Tensor) or given.ndim == 0:
            raise ValueError("Categorical: expected a Variable with a dimension or more")
        if probs is not None:
            self.probs = given / given.sum(-1, True)
        elif given.dtype.is_floating_point:
            self.logits = given.log_softmax(-1)
        else:
            self.logits = given.log_softmax(-1, dtype=varlib.get_default_dtype())
        self._has_clamped_logits = probs is not None
        shape = given.shape
        self._num_events = shape[-1]
        super().__init__(shape[:-1] if len(shape) > 1 else SCALAR, SCALAR, validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The chance of each category, along the last dimension."""
        return self.logits.softmax(-1)

    @lazy_property
    def logits(self) -> Tensor:
        """The logarithms of `probs`."""
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`: the batch's, and then the number of categories."""
        return Size((*self._batch_shape, self._num_events))

    @property
    def support(self) -> constraints.Constraint:
        """The indices of the categories."""
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self._batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.probs.new_full(self._batch_shape, math.nan)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        if not self._batch_shape and len(sample_shape) == 0:
            return self.probs.multinomial(1).squeeze_(0)
        shape = self._extended_shape(sample_shape)
        if shape.numel() == 0:
            return self.probs.new_empty(shape, dtype=varlib.int64)
        rows = self.probs.detach().reshape(-1, self._num_events)
        return rows.multinomial(math.prod(sample_shape), True).t().reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        # One action of an unbatched policy, which is checked fastest as a Python number.
        if (
            not self._batch_shape
            and isinstance(value, Tensor)
            and value.ndim == 0
            and value.dtype is varlib.int64
            and 0 <= value.item() < self._num_events
        ):
            return self.logits.gather(0, value)
        if self._validate_args:
            self._validate_sample(value)
        logits, index = self.logits, value.long()
        if not self._batch_shape:
            return logits.gather(0, index.reshape(-1)).view(index.shape)
        if index.shape != self._batch_shape:
            index = index.expand(varlib.broadcast_shapes(index.shape, self._batch_shape))
            logits = logits.expand(*index.shape, self._num_events)
        return logits.gather(-1, index.unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        logits = self.logits
        if not self._has_clamped_logits:
            return _entropy_terms(logits).sum(-1)
        return -(self.probs * logits.masked_fill(logits.isneginf(), 0)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        values = varlib.arange(self._num_events, device=self.probs.device)
        return _over_batch(values, self._batch_shape, expand)
