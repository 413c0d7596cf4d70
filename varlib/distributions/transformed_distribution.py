"""The distribution of a function of a draw."""

from typing import Any

from varlib import Size, Tensor
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape, without_history
from varlib.distributions.independent import Independent
from varlib.distributions.transforms import Transform
from varlib.distributions.transforms._combinations import _event_dims, _over_events
from varlib.distributions.utils import _sum_rightmost, lazy_property

__all__ = ["TransformedDistribution"]


class TransformedDistribution(Distribution):
    """The distribution of a draw from `base_distribution` after a transform, or a list of them.

    The base is expanded where a transform broadcasts, and made `Independent` where one takes
    more dimensions as an event.
    """

    arg_constraints = {}
    base_dist: Any
    transforms: Any

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        if isinstance(transforms, Transform):
            transforms = [transforms]
        elif not (
            isinstance(transforms, list) and all(isinstance(t, Transform) for t in transforms)
        ):
            raise ValueError(
                f"{type(self).__name__}: expected a Transform or a list of them, not {transforms!r}"
            )
        base, base_event = base_distribution, base_distribution.event_shape
        base_shape = base.batch_shape + base_event
        needed, event_dim = _event_dims(transforms, len(base_event))
        if needed > len(base_shape):
            raise ValueError(
                f"{type(self).__name__}: the transforms need {needed} dimensions, "
                f"but a draw has shape {list(base_shape)}"
            )
        shape: Shape = base_shape
        for transform in transforms:
            shape = transform.forward_shape(shape)
        full_shape = shape
        for transform in reversed(transforms):
            full_shape = transform.inverse_shape(full_shape)
        if full_shape != base_shape:
            base = base.expand(full_shape[: len(full_shape) - len(base_event)])
        if needed > len(base_event):
            base = Independent(base, needed - len(base_event))
        self.transforms, self.base_dist = transforms, base
        if event_dim:
            super().__init__(shape[:-event_dim], shape[-event_dim:], validate_args)
        else:
            super().__init__(shape, SCALAR, validate_args)

    def _expand_into(self, new: Any, shape: Size) -> None:
        full_shape: Shape = shape + self._event_shape
        for transform in reversed(self.transforms):
            full_shape = transform.inverse_shape(full_shape)
        batch_dims = len(full_shape) - len(self.base_dist.event_shape)
        new.transforms = self.transforms
        new.base_dist = self.base_dist.expand(full_shape[:batch_dims])

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        """The codomain of the last transform."""
        if not self.transforms:
            return self.base_dist.support
        return _over_events(self.transforms[-1].codomain, len(self._event_shape))

    @property
    def has_rsample(self) -> Any:
        """Whether the base distribution has `rsample`."""
        return self.base_dist.has_rsample

    def _transformed(self, x: Tensor) -> Tensor:
        for transform in self.transforms:
            x = transform(x)
        return x

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return without_history(self._transformed, self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        event_dim, y, growth = len(self._event_shape), value, None
        for transform in reversed(self.transforms):
            x = transform.inv(y)
            extra = event_dim - transform.codomain.event_dim
            term = _sum_rightmost(transform.log_abs_det_jacobian(x, y), extra)
            growth = term if growth is None else growth + term
            y, event_dim = x, extra + transform.domain.event_dim
        base = self.base_dist
        log_prob = _sum_rightmost(base.log_prob(y), event_dim - len(base.event_shape))
        return log_prob if growth is None else log_prob - growth

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """Exchanges the tails wherever the transforms fall."""
        sign: Any = 1
        for transform in self.transforms:
            sign = sign * transform.sign
        flipped: Tensor = sign * value + (1 - sign) / 2
        return flipped

    def cdf(self, value: Tensor) -> Tensor:
        for transform in reversed(self.transforms):
            value = transform.inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._transformed(self.base_dist.icdf(self._monotonize_cdf(value)))


class _ClosedForm(TransformedDistribution):
    """A family with formulas of its own, which makes `base_dist` and `transforms` only if asked.

    Its constructor stores the parameters and calls that of `Distribution`.
    """

    has_rsample = True
    _handed_over: tuple[str, ...] = ()  # the parameters that `base_dist` takes over

    def _make_base(self) -> Distribution:
        raise NotImplementedError

    def _draw(self, sample_shape: Shape) -> Tensor:
        raise NotImplementedError

    def _blank(self, like: Tensor, sample_shape: Shape) -> Tensor:
        return like.new_empty((*Size(sample_shape), *self._batch_shape))

    @lazy_property
    def base_dist(self) -> Distribution:
        """The distribution that `transforms` turn into this one."""
        base = vars(self)["base_dist"] = self._make_base()
        for name in self._handed_over:  # libraries assign to the base's, and read these
            vars(self).pop(name, None)
        return base

    def _expand_into(self, new: Any, shape: Size) -> None:
        if self._batched[0] in vars(self):
            Distribution._expand_into(self, new, shape)
        else:
            super()._expand_into(new, shape)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return without_history(self._draw, sample_shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self._draw(sample_shape)
