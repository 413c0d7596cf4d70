"""The bases and helpers that several distributions share.

No base has an `__init__`, since subclasses skip a family's with `super(Normal, self).__init__`.
"""

import math
from collections.abc import Callable
from typing import Any

import varlib
from varlib import Size, Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.transformed_distribution import TransformedDistribution, _ClosedForm
from varlib.distributions.transforms import AbsTransform, Transform
from varlib.distributions.utils import Parameter, _of_base_dist, lazy_property, probs_to_logits

EULER = 0.5772156649015329  # the Euler-Mascheroni constant
LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class _LocationScale(Distribution):
    """The distribution of `loc + scale * z`. A subclass describes z, which is symmetric about 0."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True
    _batched: tuple[str, ...] = ("loc", "scale")
    loc: Tensor
    scale: Tensor

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        blank = self.loc.new_empty(Size(sample_shape) + self._batch_shape)
        return self.loc + self.scale * self._draw_standard(blank)

    def _draw_standard(self, blank: Tensor) -> Tensor:
        """Draws of z with the shape and dtype of `blank`, which may be used for them."""
        raise NotImplementedError

    def _offset(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value - self.loc


class _Folded(_ClosedForm):
    """The magnitude of a draw from `_family(0, scale)`."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    scale: Tensor = _of_base_dist()
    _batched = _handed_over = ("scale",)
    _family: Any

    def _make_base(self) -> Any:
        return self._family(varlib.zeros_like(self.scale), self.scale, False)

    @lazy_property
    def transforms(self) -> list[Transform]:
        """What leads from `base_dist` to this distribution."""
        return [AbsTransform()]

    @property
    def mode(self) -> Tensor:
        return varlib.zeros_like(self.scale)

    def _draw(self, sample_shape: Shape) -> Tensor:
        standard: Tensor = self._family._draw_standard(self._blank(self.scale, sample_shape))
        return self.scale * standard.abs_()

    def _log_density(self, value: Tensor) -> Tensor:
        """That of the distribution before it is folded."""
        raise NotImplementedError

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        elif not isinstance(value, Tensor):
            value, _ = _broadcast_all(value, self.scale)
        return varlib.where(value >= 0, self._log_density(value) + math.log(2), -math.inf)

    def _standardize(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value / self.scale

    def entropy(self) -> Tensor:
        unfolded: Tensor = self._make_base().entropy()
        return unfolded - math.log(2)


def not_just_one(distribution: Distribution) -> ValueError:
    return ValueError(f"{type(distribution).__name__}: give exactly one of probs and logits")


def over_batch(values: Tensor, batch_shape: Size, expand: bool) -> Tensor:
    """The result of `enumerate_support`, from the vector of possible values."""
    values = values.view(len(values), *[1] * len(batch_shape))
    return values.expand(len(values), *batch_shape) if expand else values


class _Trials(Distribution):
    """Holds a chance of success as `probs` or as `logits`, and derives the other when asked."""

    def _store_chance(
        self, probs: Parameter | None, logits: Parameter | None, *others: Parameter
    ) -> tuple[Tensor, ...]:
        """Stores the one that was given, and gives it and the others, all of one shape."""
        if probs is not None and logits is None:
            values = _broadcast_all(probs, *others)
            self.probs = values[0]
        elif logits is not None and probs is None:
            values = _broadcast_all(logits, *others)
            self.logits = values[0]
        else:
            raise not_just_one(self)
        return values

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        for name, value in vars(self).items():  # in order, which tells which of them was given
            if name in ("probs", "logits"):
                setattr(new, name, value.expand(shape))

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

    @lazy_property
    def _param(self) -> Tensor:
        """Whichever of the two was given."""
        return self.probs if self._has_clamped_logits else self.logits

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


class _OverCategories(Distribution):
    """Holds a `Categorical`, which keeps and checks its `probs` and `logits`."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _categorical: Any

    def _expand_into(self, new: Any, shape: Size) -> None:
        new._categorical = self._categorical.expand(shape)

    @lazy_property
    def probs(self) -> Any:
        """The chance of each category, along the last dimension."""
        return self._categorical.probs

    @lazy_property
    def logits(self) -> Any:
        """The logarithms of `probs`."""
        return self._categorical.logits

    @property
    def _param(self) -> Any:
        return self._categorical._param

    @property
    def param_shape(self) -> Size:
        """The shape of `probs` and of `logits`."""
        return Size((*self._batch_shape, *self._event_shape))


class _Relaxed(TransformedDistribution):
    """A smooth stand-in for a discrete distribution, whose parameters `base_dist` holds."""

    has_rsample = True

    @property
    def temperature(self) -> Any:
        """The lower this is, the closer the draws come to those of the discrete distribution."""
        return self.base_dist.temperature

    @lazy_property
    def probs(self) -> Any:
        """The `probs` of the discrete distribution."""
        return self.base_dist.probs

    @lazy_property
    def logits(self) -> Any:
        """The `logits` of the discrete distribution."""
        return self.base_dist.logits


def nan_unless(is_defined: Tensor, value: Tensor) -> Tensor:
    return varlib.where(is_defined, value, math.nan)


def series_near_zero(
    x: Tensor,
    radius: float,
    series: Callable[[Tensor], Tensor],
    formula: Callable[[Tensor], Tensor],
) -> Tensor:
    """A function whose formula is 0 / 0 at 0. Each branch sees only values that it can take."""
    is_near = x.abs() < radius
    near, far = x.masked_fill(~is_near, 0), x.masked_fill(is_near, radius)
    return varlib.where(is_near, series(near), formula(far))
