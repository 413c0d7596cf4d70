"""The Wishart distribution."""

import math

import varlib
from varlib import Tensor, linalg
from varlib._support.mistakes import warn
from varlib._varext import _all_samples
from varlib.distributions import constraints
from varlib.distributions._families import nan_unless
from varlib.distributions.distribution import SCALAR, Shape
from varlib.distributions.exp_family import ExponentialFamily
from varlib.distributions.gamma import Gamma
from varlib.distributions.multivariate_normal import _half_log_det, _Spread
from varlib.distributions.utils import Parameter, vec_to_tril_matrix


def _steps_down(x: Tensor, count: int) -> Tensor:
    """x, x - 1 / 2, x - 1 and so on, along a new last dimension."""
    return x.unsqueeze(-1) - varlib.arange(count, dtype=x.dtype, device=x.device) / 2


def _multi_lgamma(x: Tensor, count: int) -> Tensor:
    return _steps_down(x, count).lgamma().sum(-1) + count * (count - 1) / 4 * math.log(math.pi)


class Wishart(_Spread, ExponentialFamily):
    """The sum of `df` outer products of normal vectors, with a spread in one of three forms."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0
    _batched = ("df",)

    def __init__(
        self,
        df: Parameter,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        self.df = df = df if isinstance(df, Tensor) else matrix.new_tensor(df)
        side = matrix.shape[-1]
        if not constraints.greater_than(side - 1)._holds(df):
            raise self._outside("df", constraints.greater_than(side - 1), df)
        setattr(self, name, matrix)
        batch_shape = varlib.broadcast_shapes(df.shape, matrix.shape[:-2])
        super().__init__(batch_shape, matrix.shape[-2:], validate_args)
        self._factorize(name, matrix)
        self.df = df.expand(batch_shape)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:
        return {**self._forms, "df": constraints.greater_than(self._event_shape[-1] - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._event_shape[-1] - 1
        return nan_unless(excess > 0, excess)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        covariance = self.covariance_matrix
        diagonal = covariance.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (covariance.square() + products)

    def _bartlett_sampling(self, sample_shape: Shape = SCALAR) -> Tensor:
        """Bartlett's factor has chi draws on its diagonal, and normal ones below."""
        side, factor = self._event_shape[-1], self._unbroadcasted_scale_tril
        half_df = _steps_down(self.df.to(factor.dtype) / 2, side)
        squares = Gamma(half_df, 0.5, False).rsample(sample_shape)
        diagonal = squares.sqrt().clamp(min=varlib.finfo(factor.dtype).eps)
        noise = factor.new_empty((*squares.shape[:-1], side * (side - 1) // 2)).normal_()
        root = factor @ (vec_to_tril_matrix(noise, -1) + diagonal.diag_embed())
        return root @ root.mT

    def rsample(
        self, sample_shape: Shape = SCALAR, max_try_correction: int | None = None
    ) -> Tensor:
        """Draws that rounding has made singular are made again, in up to 10 tries by default."""
        tries = 10 if max_try_correction is None else max_try_correction
        draws = self._bartlett_sampling(sample_shape)
        if tries <= 0 or draws.numel() == 0:
            return draws
        draws = self._bartlett_sampling(sample_shape)  # PyTorch's stream drops the first try
        for tried in range(1, tries + 1):
            is_sound = self.support.check(draws)
            if _all_samples(is_sound).all():
                return draws
            if tried < tries:
                again = self._bartlett_sampling(sample_shape)
                draws = varlib.where(is_sound[..., None, None], draws, again)
        warn("Wishart: a draw is singular; raise df or max_try_correction, or use float64")
        return draws

    def _log_volume(self) -> Tensor:
        """Half the log-determinant of twice the covariance."""
        half_log_det = _half_log_det(self._unbroadcasted_scale_tril)
        return half_log_det + self._event_shape[-1] * math.log(2) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        side, df = self._event_shape[-1], self.df
        solved = varlib.cholesky_solve(value, self._unbroadcasted_scale_tril)
        log_det: Tensor = linalg.slogdet(value).logabsdet
        kernel = ((df - side - 1) * log_det - solved.diagonal(0, -2, -1).sum(-1)) / 2
        return kernel - df * self._log_volume() - _multi_lgamma(df / 2, side)

    def entropy(self) -> Tensor:
        side, df = self._event_shape[-1], self.df
        digammas = _steps_down(df / 2, side).digamma().sum(-1)
        of_df = _multi_lgamma(df / 2, side) - (df - side - 1) / 2 * digammas + df * (side / 2)
        return (side + 1) * self._log_volume() + of_df

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self._event_shape[-1] - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        side = self._event_shape[-1]
        half_df = y + (side + 1) / 2
        log_det: Tensor = linalg.slogdet(-x).logabsdet
        return _multi_lgamma(half_df, side) - half_df * log_det
