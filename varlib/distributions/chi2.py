"""The chi-squared distribution."""

from varlib import Tensor
from varlib.distributions import constraints
from varlib.distributions.gamma import Gamma
from varlib.distributions.utils import Parameter


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws, which is `Gamma(df / 2, 1 / 2)`."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(0.5 * df, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return self.concentration * 2
