"""The beta distribution."""

import varlib
from varlib import Tensor
from varlib._functions import _gamma_log_prob, _lgamma_rest
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.dirichlet import Dirichlet, suits_plain_formula
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.utils import Parameter


class Beta(ExponentialFamily):
    """The density that goes as `x ** (concentration1 - 1) * (1 - x) ** (concentration0 - 1)`."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    _batched = ("concentration1", "concentration0")

    def __init__(
        self,
        concentration1: Parameter,
        concentration0: Parameter,
        validate_args: bool | None = None,
    ) -> None:
        # Copies, as in PyTorch, so that a prior stays as it is when its counts are added to.
        ones, zeros = _broadcast_all(concentration1, concentration0)
        self.concentration1, self.concentration0 = ones.clone(), zeros.clone()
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
        if total.requires_grad:  # the graph saves it, and an action may be rescaled in place
            value = value.clone()
        if suits_plain_formula(total, value):
            log_beta = a.lgamma() + b.lgamma() - total.lgamma()
            return varlib.xlogy(a - 1, value) + varlib.xlogy(b - 1, 1 - value) - log_beta
        gammas = _gamma_log_prob(a, total, value) + _gamma_log_prob(b, total, 1 - value)
        return gammas + _lgamma_rest(total)

    def entropy(self) -> Tensor:
        return self._dirichlet.entropy()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration1, self.concentration0

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return x.lgamma() + y.lgamma() - (x + y).lgamma()
