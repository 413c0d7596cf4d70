"""The Dirichlet distribution. Its large terms cancel on paper, as those of `gamma.py` do."""

from typing import Any

import varlib
from varlib import Size, Tensor
from varlib._functions import (
    _as_dirichlet_draws,
    _gamma_log_prob,
    _known_within,
    _lgamma_rest,
    _log_gamma_draws,
)
from varlib.distributions import constraints
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.gamma import gamma_entropy


def suits_plain_formula(total: Tensor, value: Tensor) -> bool:
    """Whether lgamma itself is quicker, and the concentrations too small for it to cancel much."""
    return isinstance(value, Tensor) and value.numel() > 256 and _known_within(total, 0, 32)


class Dirichlet(ExponentialFamily):
    """Vectors that sum to 1, with a density that goes as `prod(x ** (concentration - 1))`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not isinstance(concentration, Tensor) or concentration.ndim == 0:
            raise ValueError("Dirichlet: concentration must be a Variable with a dimension or more")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    def _expand_into(self, new: Any, shape: Size) -> None:
        new.concentration = self.concentration.expand(shape + self._event_shape)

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
        if suits_plain_formula(total, value):
            return varlib.xlogy(a - 1, value).sum(-1) - (a.lgamma().sum(-1) - total.lgamma())
        # At the rate `total`, the gamma densities leave this of the normalizer. The last term is
        # what a sum of the value that is not quite 1 adds, and it undoes their gradient's shift.
        gammas = _gamma_log_prob(a, total.unsqueeze(-1), value).sum(-1)
        excess = (value.sum(-1, dtype=varlib.float64) - 1).to(gammas.dtype)
        return (gammas + _lgamma_rest(total)).addcmul(total, excess)

    def entropy(self) -> Tensor:
        a = self.concentration
        return gamma_entropy(a).sum(-1) - gamma_entropy(a.sum(-1), a.shape[-1])

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.lgamma().sum(-1) - x.sum(-1).lgamma()
