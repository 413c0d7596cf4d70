"""The normal distribution over vectors."""

import math
from typing import Any

import varlib
from varlib import Size, Tensor, linalg
from varlib.distributions import constraints
from varlib.distributions._families import LOG_SQRT_2PI
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import lazy_property

__all__ = ["MultivariateNormal"]


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    """The Cholesky factor of the inverse, found without forming the inverse."""
    # Reversing both dimensions gives an upper triangle U with U @ U.T == precision.
    upper = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1)
    identity = varlib.eye(upper.shape[-1], dtype=upper.dtype, device=upper.device)
    return linalg.solve_triangular(upper.mT, identity, upper=False)


def _half_log_det(factor: Tensor) -> Tensor:
    """That of each matrix with this Cholesky factor."""
    return factor.diagonal(0, -2, -1).log().sum(-1)


def _batch_mv(bmat: Tensor, bvec: Tensor) -> Tensor:
    """Each matrix times each vector."""
    return bvec @ bmat.mT if bmat.ndim == 2 else (bmat @ bvec.unsqueeze(-1)).squeeze(-1)


def _batch_mahalanobis(bL: Tensor, bx: Tensor) -> Tensor:
    """The squared length of each vector, in the standard deviations of a Cholesky factor."""
    if bL.ndim == 2:  # then one solve takes all the vectors
        columns = bx.reshape(math.prod(bx.shape[:-1]), bx.shape[-1]).mT
        whitened = linalg.solve_triangular(bL, columns, upper=False)
        return whitened.square().sum(0).view(bx.shape[:-1])
    whitened = linalg.solve_triangular(bL, bx.unsqueeze(-1), upper=False)
    return whitened.square().sum((-2, -1))


class _Spread(Distribution):
    """Holds a covariance in one of three forms, and derives the others when asked."""

    _forms = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def _given_form(
        self, covariance: object, precision: object, factor: object
    ) -> tuple[str, Tensor]:
        if (covariance is None) + (precision is None) + (factor is None) != 2:
            raise ValueError(f"{type(self).__name__}: give exactly one of {', '.join(self._forms)}")
        name, matrix = "scale_tril", factor
        if covariance is not None:
            name, matrix = "covariance_matrix", covariance
        elif precision is not None:
            name, matrix = "precision_matrix", precision
        if not isinstance(matrix, Tensor) or matrix.ndim < 2:
            raise ValueError(f"{type(self).__name__}: {name} must be a Variable of matrices")
        return name, matrix

    def _factorize(self, name: str, matrix: Tensor) -> None:
        """The checks and the factor come before broadcasting, so a shared matrix costs once."""
        factor = matrix
        if name == "covariance_matrix":
            factor = linalg.cholesky(matrix)
        elif name == "precision_matrix":
            factor = _precision_to_scale_tril(matrix)
        self._unbroadcasted_scale_tril = factor
        setattr(self, name, self._over_batch(matrix))

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new._unbroadcasted_scale_tril = self._unbroadcasted_scale_tril
        for name, matrix in vars(self).items():
            if name in self._forms:
                setattr(new, name, matrix.expand(shape + matrix.shape[-2:]))

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._batch_shape + matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of each covariance matrix."""
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariances among the elements of a draw, for each member of the batch."""
        factor = self._unbroadcasted_scale_tril
        return self._over_batch(factor @ factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of each covariance matrix."""
        return self._over_batch(varlib.cholesky_inverse(self._unbroadcasted_scale_tril))


class MultivariateNormal(_Spread):
    """The normal distribution with mean `loc`, and a spread given by one of three matrices.

    `precision_matrix` is the inverse of `covariance_matrix`, and `scale_tril`, the cheapest, is its
    lower Cholesky factor.
    """

    arg_constraints = {"loc": constraints.real_vector, **_Spread._forms}
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        if not isinstance(loc, Tensor):
            raise ValueError(f"MultivariateNormal: loc must be a Variable, not {loc!r}")
        if loc.ndim < 1 or loc.shape[-1] not in (1, matrix.shape[-1]):
            raise ValueError(
                f"MultivariateNormal: loc of shape {list(loc.shape)} does not fit "
                f"{name} of shape {list(matrix.shape)}"
            )
        self.loc = loc
        setattr(self, name, matrix)
        batch_shape = varlib.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        super().__init__(batch_shape, matrix.shape[-1:], validate_args)
        self._factorize(name, matrix)
        self.loc = loc.expand(batch_shape + self._event_shape)

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new.loc = self.loc.expand(shape + self._event_shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_factor" in state:  # from a pickle of 0.1.0
            state["_unbroadcasted_scale_tril"] = state.pop("_factor")
        getattr(super(), "__setstate__", vars(self).update)(state)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(self.loc.shape)

    @property
    def stddev(self) -> Tensor:
        return self._unbroadcasted_scale_tril.norm(2, -1).expand(self.loc.shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, offset)

    def _log_volume(self) -> Tensor:
        """The logarithm of the density's normalizer."""
        return _half_log_det(self._unbroadcasted_scale_tril) + self._event_shape[0] * LOG_SQRT_2PI

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        squares = _batch_mahalanobis(self._unbroadcasted_scale_tril, value - self.loc)
        return squares * -0.5 - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self._event_shape[0] / 2).expand(self._batch_shape)
