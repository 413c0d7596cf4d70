"""The categorical distribution."""

import math
from typing import Any

import varlib
from varlib import Size, Tensor
from varlib._functions import _entropy_terms
from varlib._varext import _surely_within
from varlib.distributions import constraints
from varlib.distributions._families import not_just_one, over_batch
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import lazy_property, probs_to_logits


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
            raise not_just_one(self)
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

    def _expand_into(self, new: Any, shape: Size) -> None:
        new._num_events, new._has_clamped_logits = self._num_events, self._has_clamped_logits
        for name in ("probs", "logits"):
            if name in vars(self):
                setattr(new, name, getattr(self, name).expand((*shape, self._num_events)))

    @lazy_property
    def _param(self) -> Tensor:
        """Whichever of `probs` and `logits` was given."""
        return self.probs if self._has_clamped_logits else self.logits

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

    @constraints.dependent_property(is_discrete=True, event_dim=0)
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
        # One action of an unbatched policy, which needs only its range checked.
        if (
            not self._batch_shape
            and isinstance(value, Tensor)
            and value.ndim == 0
            and value.dtype is varlib.int64
            and _surely_within(value, 0, self._num_events - 1)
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
        return over_batch(values, self._batch_shape, expand)
