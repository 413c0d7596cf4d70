"""The F distribution."""

import varlib
from varlib import Tensor
from varlib._functions import _gamma_log_prob, _lgamma_rest
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions._families import nan_unless
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.gamma import Gamma
from varlib.distributions.utils import Parameter


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared draws, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    _batched = ("df1", "df2")

    def __init__(self, df1: Parameter, df2: Parameter, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = _broadcast_all(df1, df2)
        super().__init__(self.df1.shape, SCALAR, validate_args)

    @property
    def mean(self) -> Tensor:
        n = nan_unless(self.df2 > 2, self.df2)
        return n / (n - 2)

    @property
    def mode(self) -> Tensor:
        return nan_unless(self.df1 > 2, (1 - 2 / self.df1) * self.df2 / (self.df2 + 2))

    @property
    def variance(self) -> Tensor:
        m, n = self.df1, nan_unless(self.df2 > 4, self.df2)
        return 2 * (n / (n - 2)).square() * ((m + n - 2) / m) / (n - 4)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        top, bottom = (
            Gamma(df / 2, df, False).rsample(sample_shape) for df in (self.df1, self.df2)
        )
        return (top / bottom).clamp(min=varlib.finfo(top.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        # A share of the two draws' sum has a beta density, whose large terms cancel on paper.
        a, b = self.df1 / 2, self.df2 / 2
        total, whole = a + b, a * value + b
        share, rest = a * value / whole, b / whole
        beta = _gamma_log_prob(a, total, share) + _gamma_log_prob(b, total, rest)
        return beta + _lgamma_rest(total) + (a / whole).log() + rest.log()
