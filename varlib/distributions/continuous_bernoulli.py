"""The continuous Bernoulli distribution of Loaiza-Ganem and Cunningham (2019).

Its formulas are 0 / 0 where the logits are 0. They are computed in float64, with series nearby.
"""

from typing import Any

import varlib
from varlib import Size, Tensor
from varlib.distributions import constraints
from varlib.distributions._families import _Trials, series_near_zero
from varlib.distributions.bernoulli import Bernoulli
from varlib.distributions.distribution import SCALAR, Shape, without_history
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.utils import Parameter, clamp_probs


def _log_partition(logits: Tensor) -> Tensor:
    """The logarithm of the integral of exp(logits * x) from 0 to 1."""
    return series_near_zero(
        logits.double(),
        0.05,
        lambda t: t / 2 + t**2 / 24 - t**4 / 2880 + t**6 / 181440,
        lambda t: t.relu() + (-(-t.abs()).expm1() / t.abs()).log(),
    )


def _mean(logits: Tensor) -> Tensor:
    def formula(t: Tensor) -> Tensor:
        size = t.abs()
        from_nearer_end = 1 / size + (-size).exp() / (-size).expm1()
        return varlib.where(t < 0, from_nearer_end, 1 - from_nearer_end)

    return series_near_zero(
        logits.double(), 0.05, lambda t: 0.5 + t / 12 - t**3 / 720 + t**5 / 30240, formula
    )


def _quantile(logits: Tensor, level: Tensor) -> Tensor:
    u = level.double()

    def formula(t: Tensor) -> Tensor:
        is_mirrored = t > 1  # where expm1 could overflow
        t, tail = varlib.where(is_mirrored, -t, t), varlib.where(is_mirrored, 1 - u, u)
        x = ((tail * t.expm1()).log1p() / t).clamp(max=1)
        return varlib.where(is_mirrored, 1 - x, x)

    return series_near_zero(
        logits.double(), 1e-4, lambda t: u + u * (1 - u) * (t / 2 + t**2 * (1 - 2 * u) / 6), formula
    ).to(varlib.result_type(logits, level))


class ContinuousBernoulli(_Trials, ExponentialFamily):
    """The density on [0, 1] that goes as `probs ** x * (1 - probs) ** (1 - x)`.

    PyTorch approximates its results for `probs` within `lims`. Here they are exact for any.
    """

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        (given,) = self._store_chance(probs, logits)
        self._lims = lims
        super().__init__(given.shape, SCALAR, validate_args)
        if probs is not None:
            self.probs = clamp_probs(given)

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new._lims = self._lims

    @property
    def mean(self) -> Tensor:
        return _mean(self.logits).to(self.logits.dtype)

    @property
    def variance(self) -> Tensor:
        return series_near_zero(
            self.logits.double(),
            0.1,
            lambda t: 1 / 12 - t**2 / 240 + t**4 / 6048 - t**6 / 172800,
            lambda t: 1 / t**2 - (-t.abs()).exp() / (-t.abs()).expm1() ** 2,
        ).to(self.logits.dtype)

    def _draw(self, sample_shape: Shape) -> Tensor:
        logits = self.logits
        return _quantile(logits, logits.new_empty(self._extended_shape(sample_shape)).uniform_())

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return without_history(self._draw, sample_shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self._draw(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        logits = self.logits
        exact = logits.double() * value - _log_partition(logits)
        return exact.to(varlib.result_type(logits, value))

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        x = value.double().clamp(0, 1)
        return series_near_zero(
            self.logits.double(),
            1e-4,
            lambda t: x + x * (x - 1) * (t / 2 + t**2 * (2 * x - 1) / 12),
            lambda t: (t.relu() * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1(),
        ).to(varlib.result_type(self.logits, value))

    def icdf(self, value: Tensor) -> Tensor:
        return _quantile(self.logits, value)

    def entropy(self) -> Tensor:
        falling = -self.logits.abs()  # the mirror image has the same entropy, and cancels less
        return (_log_partition(falling) - falling * _mean(falling)).to(falling.dtype)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return _log_partition(x).to(x.dtype)
