"""The normal distribution over vectors."""

import varlib
from varlib import Tensor, linalg
from varlib.distributions import constraints
from varlib.distributions._families import LOG_SQRT_2PI
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import lazy_property

__all__ = ["MultivariateNormal"]


def _factor_from_precision(precision: Tensor) -> Tensor:
    """The Cholesky factor of the inverse, found without forming the inverse."""
    # Reversing both dimensions gives an upper triangle U with U @ U.T == precision.
    upper = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1)
    identity = varlib.eye(upper.shape[-1], dtype=upper.dtype, device=upper.device)
    return linalg.solve_triangular(upper.mT, identity, upper=False)


class MultivariateNormal(Distribution):
    """The normal distribution with mean `loc`, and a spread given by one of three matrices.

    `precision_matrix` is the inverse of `covariance_matrix`, and `scale_tril`, the cheapest, is its
    lower Cholesky factor.
    """

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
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
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        given = [(name, matrix) for name, matrix in forms.items() if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"MultivariateNormal: give exactly one of {', '.join(forms)}")
        name, matrix = given[0]
        if not (isinstance(loc, Tensor) and isinstance(matrix, Tensor)):
            raise ValueError(f"MultivariateNormal: loc and {name} must be Variables")
        if loc.ndim < 1 or matrix.ndim < 2 or loc.shape[-1] not in (1, matrix.shape[-1]):
            raise ValueError(
                f"MultivariateNormal: loc of shape {list(loc.shape)} does not fit "
                f"{name} of shape {list(matrix.shape)}"
            )
        self.loc = loc
        setattr(self, name, matrix)
        batch_shape = varlib.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        super().__init__(batch_shape, matrix.shape[-1:], validate_args)

        # The checks and the factor come before broadcasting, so a shared matrix costs only once.
        if covariance_matrix is not None:
            self._factor = linalg.cholesky(matrix)
        else:
            self._factor = matrix if precision_matrix is None else _factor_from_precision(matrix)
        self.loc = loc.expand(self._extended_shape())
        setattr(self, name, self._over_batch(matrix))

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._batch_shape + matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of each covariance matrix."""
        return self._over_batch(self._factor)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariances among the elements of a draw, for each member of the batch."""
        return self._over_batch(self._factor @ self._factor.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of each covariance matrix."""
        return self._over_batch(varlib.cholesky_inverse(self._factor))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self.loc.shape)

    @property
    def stddev(self) -> Tensor:
        return self._factor.norm(2, -1).expand(self.loc.shape)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        if self._factor.ndim == 2:
            return self.loc + noise @ self._factor.mT
        return self.loc + (self._factor @ noise.unsqueeze(-1)).squeeze(-1)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        """The squared length of each vector, in standard deviations."""
        if self._factor.ndim == 2:  # then one solve takes all the vectors
            columns = offset.reshape(offset.shape[:-1].numel(), offset.shape[-1]).mT
            whitened = linalg.solve_triangular(self._factor, columns, upper=False)
            return whitened.square().sum(0).view(offset.shape[:-1])
        whitened = linalg.solve_triangular(self._factor, offset.unsqueeze(-1), upper=False)
        return whitened.square().sum((-2, -1))

    def _log_normalizer(self) -> Tensor:
        half_log_det = self._factor.diagonal(0, -2, -1).log().sum(-1)
        return half_log_det + self._event_shape[0] * LOG_SQRT_2PI

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._squared_distance(value - self.loc) * -0.5 - self._log_normalizer()

    def entropy(self) -> Tensor:
        return (self._log_normalizer() + self._event_shape[0] / 2).expand(self._batch_shape)
