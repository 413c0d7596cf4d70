"""Joint distributions of independent parts."""

import copy
from types import GenericAlias
from typing import Any

from varlib import Size, Tensor
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import _sum_rightmost

__all__ = ["Independent"]


class Independent(Distribution):
    """Takes the last `reinterpreted_batch_ndims` dimensions of a batch as part of the event.

    `Independent(Normal(loc, scale), 1)` is a multivariate normal with a diagonal covariance.
    A `validate_args` that is given overrides that of the base distribution.
    """

    arg_constraints = {}
    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch = base_distribution.batch_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(
                f"Independent: cannot take {reinterpreted_batch_ndims} dimensions "
                f"from batch shape {list(batch)}"
            )
        if validate_args is not None and validate_args != base_distribution._validate_args:
            base_distribution = copy.copy(base_distribution)
            base_distribution._set_validate_args(validate_args)
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    @property
    def has_rsample(self) -> Any:
        """Whether the base distribution has `rsample`."""
        return self.base_dist.has_rsample

    @property
    def has_enumerate_support(self) -> Any:
        """Whether the base distribution has `enumerate_support`, and no dimension was regrouped."""
        return self.reinterpreted_batch_ndims == 0 and self.base_dist.has_enumerate_support

    @constraints.dependent_property
    def support(self) -> constraints.Constraint | None:
        """The base distribution's support, with the regrouped dimensions as part of one event."""
        base: constraints.Constraint | None = self.base_dist.support
        if base is None or self.reinterpreted_batch_ndims == 0:
            return base
        return constraints.independent(base, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.stddev

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Independent: cannot enumerate a product of supports")
        return self.base_dist.enumerate_support(expand)

    def _set_validate_args(self, value: bool) -> None:
        self.base_dist, self._validate_args = copy.copy(self.base_dist), value
        self.base_dist._set_validate_args(value)

    def _expand_into(self, new: Any, shape: Size) -> None:
        count = new.reinterpreted_batch_ndims = self.reinterpreted_batch_ndims
        new.base_dist = self.base_dist.expand(shape + self._event_shape[:count])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
