"""The bases and helpers that several distributions share."""

import math

import varlib
from varlib import Size, Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter, lazy_property, probs_to_logits

LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """The distribution of `loc + scale * z`. A subclass describes z, which is symmetric about 0."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast_all(loc, scale)
        super().__init__(self.loc.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        blank = self.loc.new_empty((*Size(sample_shape), *self._batch_shape))
        return self.loc + self.scale * self._draw_standard(blank)

    def _draw_standard(self, blank: Tensor) -> Tensor:
        """Draws of z with the shape and dtype of `blank`, which may be used for them."""
        raise NotImplementedError

    def _offset(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value - self.loc


class _Folded(Distribution):
    """The magnitude of a draw from `_family(0, scale)`."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _family: type[_LocationScale]

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        (self.scale,) = _broadcast_all(scale)
        super().__init__(self.scale.shape, SCALAR, validate_args)

    @property
    def base_dist(self) -> _LocationScale:
        """The distribution about 0 whose magnitude this one is."""
        return self._family(varlib.zeros_like(self.scale), self.scale, validate_args=False)

    @property
    def mode(self) -> Tensor:
        return varlib.zeros_like(self.scale)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return varlib.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def _standardize(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value / self.scale

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)


def not_just_one(distribution: Distribution) -> ValueError:
    return ValueError(f"{type(distribution).__name__}: give exactly one of probs and logits")


def over_batch(values: Tensor, batch_shape: Size, expand: bool) -> Tensor:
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
