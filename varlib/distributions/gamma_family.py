"""The gamma distribution, its special case the exponential, and ratios of gamma draws.

The formulas use what is left of lgamma and digamma once their large terms have cancelled on paper,
so that they hold for any concentration.
"""

import varlib
from varlib import Tensor
from varlib._functions import (
    _as_dirichlet_draws,
    _digamma_rest,
    _gamma_cdf,
    _gamma_log_prob,
    _known_within,
    _lgamma_rest,
    _log_gamma_draws,
    _standard_gamma,
)
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter

__all__ = ["Beta", "Dirichlet", "Exponential", "Gamma"]


class Exponential(Distribution):
    """The distribution whose density is `rate * exp(-rate * x)`."""

    arg_constraints = {"rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(self, rate: Parameter, validate_args: bool | None = None) -> None:
        (self.rate,) = _broadcast_all(rate)
        super().__init__(self.rate.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def mode(self) -> Tensor:
        return varlib.zeros_like(self.rate)

    @property
    def stddev(self) -> Tensor:
        return self.rate.reciprocal()

    @property
    def variance(self) -> Tensor:
        return self.rate.pow(-2)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self.rate.new_empty(self._extended_shape(sample_shape)).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self.rate.log() - self.rate * value

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return -(-self.rate * value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return -(-value).log1p() / self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()


class Gamma(Distribution):
    """The distribution whose density goes as `x ** (concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True

    def __init__(
        self, concentration: Parameter, rate: Parameter, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = _broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return ((self.concentration - 1) / self.rate).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.concentration / self.rate / self.rate

    @property
    def stddev(self) -> Tensor:
        return self.concentration.sqrt() / self.rate

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        standard = _standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
        draws = standard / self.rate
        draws.data.clamp_(min=varlib.finfo(draws.dtype).tiny)  # which leaves the gradient as it is
        return draws

    def log_prob(self, value: Parameter) -> Tensor:
        a, rate = self.concentration, self.rate
        value = varlib.as_tensor(value, dtype=rate.dtype, device=rate.device)
        if self._validate_args:
            self._validate_sample(value)
        return _gamma_log_prob(a, rate, value)

    def cdf(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return _gamma_cdf(self.concentration, self.rate * value)

    def entropy(self) -> Tensor:
        return _gamma_entropy(self.concentration) - self.rate.log()


def _gamma_entropy(a: Tensor, count: int = 1) -> Tensor:
    """That of `Gamma(a, 1)`. With a `count`, what a Dirichlet's lacks of its gammas' sum."""
    return _lgamma_rest(a).add(a.log(), alpha=count).addcmul(a - count, _digamma_rest(a))


def _suits_plain_formula(total: Tensor, value: Tensor) -> bool:
    """Whether lgamma itself is quicker, and the concentrations too small for it to cancel much."""
    return isinstance(value, Tensor) and value.numel() > 256 and _known_within(total, 0, 32)


class Dirichlet(Distribution):
    """Vectors that sum to 1, with a density that goes as `prod(x ** (concentration - 1))`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not isinstance(concentration, Tensor) or concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration must be a Variable with a dimension or more")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.concentration.sum(-1, True)

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        # With every concentration below 1, each corner is a mode. This takes the first.
        corner = varlib.zeros_like(excess)
        corner[..., 0] = 1
        excess = varlib.where((self.concentration < 1).all(-1, True), corner, excess)
        return excess / excess.sum(-1, True)

    @property
    def variance(self) -> Tensor:
        a = self.concentration.double()  # one that dwarfs the others would leave them no digits
        total = a.sum(-1, True)
        variance = (a / total) * ((total - a) / total) / (total + 1)
        return variance.to(varlib.result_type(self.concentration, 1.0))

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        a = self.concentration
        limits = varlib.finfo(a.dtype)
        # Gamma draws over their sum. They stay as logarithms, since small ones could all underflow.
        logs = _log_gamma_draws(a.expand(self._extended_shape(sample_shape)))
        shares = logs.softmax(-1).to(a.dtype).clamp_(limits.tiny, 1 - limits.eps / 2)
        return _as_dirichlet_draws(a, shares)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        a = self.concentration
        total = a.sum(-1)
        if _suits_plain_formula(total, value):
            return varlib.xlogy(a - 1, value).sum(-1) - (a.lgamma().sum(-1) - total.lgamma())
        # At the rate `total`, the gamma densities leave this of the normalizer. The last term is
        # what a sum of the value that is not quite 1 adds, and it undoes their gradient's shift.
        gammas = _gamma_log_prob(a, total.unsqueeze(-1), value).sum(-1)
        excess = (value.sum(-1, dtype=varlib.float64) - 1).to(gammas.dtype)
        return (gammas + _lgamma_rest(total)).addcmul(total, excess)

    def entropy(self) -> Tensor:
        a = self.concentration
        return _gamma_entropy(a).sum(-1) - _gamma_entropy(a.sum(-1), a.shape[-1])


class Beta(Distribution):
    """The density that goes as `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True

    def __init__(
        self,
        concentration1: Parameter,
        concentration0: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = _broadcast_all(concentration1, concentration0)
        super().__init__(self.concentration1.shape, SCALAR, validate_args)

    @property
    def _dirichlet(self) -> Dirichlet:
        """The distribution of the pair (x, 1 - x)."""
        pairs = varlib.stack([self.concentration1, self.concentration0], -1)
        return Dirichlet(pairs, validate_args=False)

    @property
    def mean(self) -> Tensor:
        return self.concentration1 / (self.concentration1 + self.concentration0)

    @property
    def mode(self) -> Tensor:
        return self._dirichlet.mode.select(-1, 0)

    @property
    def variance(self) -> Tensor:
        total = self.concentration1 + self.concentration0
        return (self.concentration1 / total) * (self.concentration0 / total) / (total + 1)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        return self._dirichlet.rsample(sample_shape).select(-1, 0)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        a, b = self.concentration1, self.concentration0
        total = a + b
        if _suits_plain_formula(total, value):
            log_beta = a.lgamma() + b.lgamma() - total.lgamma()
            return varlib.xlogy(a - 1, value) + varlib.xlogy(b - 1, 1 - value) - log_beta
        gammas = _gamma_log_prob(a, total, value) + _gamma_log_prob(b, total, 1 - value)
        return gammas + _lgamma_rest(total)

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()
