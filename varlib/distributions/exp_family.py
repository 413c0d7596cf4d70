"""Families whose log-densities are linear in their natural parameters."""

from collections.abc import Sequence
from typing import Any

import varlib
from varlib import Tensor
from varlib.distributions.distribution import Distribution
from varlib.distributions.utils import _required, _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """A family whose density is `exp(dot(statistics(x), theta) - F(theta) + k(x))`.

    A subclass gives theta as the tuple `_natural_params`, F as the method `_log_normalizer`, and
    the mean of k as `_mean_carrier_measure`. Its entropy and divergences follow from F's gradient.
    """

    _natural_params: Any = _required()
    _mean_carrier_measure: Any = _required()
    _log_normalizer: Any = _required()

    def _tangent_plane(self, offsets: Sequence[Tensor]) -> Tensor:
        """What F would be at `theta + offsets`, if it were linear from theta onwards."""
        height, pull_back = varlib.func.vjp(self._log_normalizer, *self._natural_params)
        total: Tensor = height
        for slope, offset in zip(pull_back(varlib.ones_like(height)), offsets, strict=True):
            total = total + _sum_rightmost(slope * offset, slope.ndim - height.ndim)
        return total

    def entropy(self) -> Tensor:
        carrier: Tensor = self._mean_carrier_measure
        return self._tangent_plane([-theta for theta in self._natural_params]) - carrier
