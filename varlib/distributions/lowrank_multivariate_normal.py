"""The normal distribution whose covariance is `W @ W.mT + diag(D)`.

Woodbury's identity and the determinant lemma reduce its work to the small *capacitance* matrix,
`I + W.mT @ diag(1 / D) @ W`. The helpers have PyTorch's names, which libraries import.
"""

from typing import Any

import varlib
from varlib import Size, Tensor, linalg
from varlib._varext import _plain_common_shape
from varlib.distributions import constraints
from varlib.distributions._families import LOG_SQRT_2PI
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.multivariate_normal import _batch_mahalanobis, _batch_mv, _half_log_det
from varlib.distributions.utils import lazy_property


def _identity_plus_gram(x: Tensor) -> Tensor:
    return x.mT @ x + varlib.eye(x.shape[-1], dtype=x.dtype, device=x.device)


def _batch_capacitance_tril(W: Tensor, D: Tensor) -> Tensor:
    factor: Tensor = linalg.cholesky(_identity_plus_gram(W * D.rsqrt().unsqueeze(-1)))
    return factor


def _batch_lowrank_logdet(W: Tensor, D: Tensor, capacitance_tril: Tensor) -> Tensor:
    return 2 * _half_log_det(capacitance_tril) + D.log().sum(-1)


def _batch_lowrank_mahalanobis(W: Tensor, D: Tensor, x: Tensor, capacitance_tril: Tensor) -> Tensor:
    scaled = x / D
    return (x * scaled).sum(-1) - _batch_mahalanobis(capacitance_tril, _batch_mv(W.mT, scaled))


class LowRankMultivariateNormal(Distribution):
    """The normal distribution with covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        shapes = loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1]
        batch = _plain_common_shape(*shapes)
        if (
            batch is None
            or not event
            or not event == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]
        ):
            raise ValueError(
                f"LowRankMultivariateNormal: the shapes {list(loc.shape)} of loc, "
                f"{list(cov_factor.shape)} of cov_factor and {list(cov_diag.shape)} of cov_diag "
                "do not fit"
            )
        self._store(loc, cov_factor, cov_diag, batch + event)
        super().__init__(batch, event, validate_args)
        self._capacitance_tril = _batch_capacitance_tril(cov_factor, cov_diag)

    def _store(self, loc: Tensor, factor: Tensor, diag: Tensor, shape: tuple[int, ...]) -> None:
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = factor, diag
        self.loc, self.cov_diag = loc.expand(shape), diag.expand(shape)
        self.cov_factor = factor.expand(shape + factor.shape[-1:])

    def _expand_into(self, new: Any, shape: Size) -> None:
        new._store(self.loc, *self._parts, shape + self._event_shape)
        new._capacitance_tril = self._capacitance_tril

    @property
    def _parts(self) -> tuple[Tensor, Tensor]:
        return self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._batch_shape + matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of each covariance matrix."""
        # With the diagonal scaled to 1, no eigenvalue is below 1 and the factor always exists.
        factor, diag = self._parts
        root = diag.sqrt().unsqueeze(-1)
        return self._over_batch(root * linalg.cholesky(_identity_plus_gram((factor / root).mT)))

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariances among the elements of a draw, for each member of the batch."""
        factor, diag = self._parts
        return self._over_batch(factor @ factor.mT + diag.diag_embed())

    def _precision_deficit(self) -> Tensor:
        """A matrix A such that the precision is `diag(1 / cov_diag) - A.mT @ A`."""
        factor, diag = self._parts
        scaled = factor.mT / diag.unsqueeze(-2)
        deficit: Tensor = linalg.solve_triangular(self._capacitance_tril, scaled, upper=False)
        return deficit

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of each covariance matrix."""
        deficit = self._precision_deficit()
        return self._over_batch((1 / self._parts[1]).diag_embed() - deficit.mT @ deficit)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        factor, diag = self._parts
        return (factor.square().sum(-1) + diag).expand(self.loc.shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        (factor, diag), shape = self._parts, self._extended_shape(sample_shape)
        shared = self.loc.new_empty(shape[:-1] + factor.shape[-1:]).normal_()
        return (
            self.loc + _batch_mv(factor, shared) + diag.sqrt() * shared.new_empty(shape).normal_()
        )

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return _batch_lowrank_mahalanobis(*self._parts, offset, self._capacitance_tril)

    def _log_volume(self) -> Tensor:
        log_det = _batch_lowrank_logdet(*self._parts, self._capacitance_tril)
        return log_det / 2 + self._event_shape[0] * LOG_SQRT_2PI

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._squared_distance(value - self.loc) * -0.5 - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self._event_shape[0] / 2).expand(self._batch_shape)
