"""Maps of vectors and matrices."""

from __future__ import annotations

import varlib
from varlib import Size, Tensor
from varlib._functions import nn_functional_logsigmoid as logsigmoid
from varlib.distributions import constraints
from varlib.distributions.constraints import Constraint
from varlib.distributions.distribution import Shape
from varlib.distributions.transforms._base import Transform, _Fixed
from varlib.distributions.transforms._elementwise import _inside_unit_interval, _log_tanh_slope
from varlib.distributions.utils import _tril_side, tril_matrix_to_vec, vec_to_tril_matrix


class ReshapeTransform(Transform):
    """Gives each event of shape `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: cannot make {list(in_shape)} {list(out_shape)}")
        super().__init__(cache_size)

    @constraints.dependent_property
    def domain(self) -> Constraint:
        """The constraint that inputs meet."""
        return constraints.independent(constraints.real, len(self.in_shape))

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        """The constraint that results meet."""
        return constraints.independent(constraints.real, len(self.out_shape))

    def _remake(self, cache_size: int) -> Transform:
        return ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[: x.ndim - len(self.in_shape)] + self.out_shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(y.shape[: y.ndim - len(self.out_shape)] + self.in_shape)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.ndim - len(self.in_shape)])

    def _with_ending(self, shape: Shape, old: Size, new: Size) -> Size:
        cut = len(shape) - len(old)
        if cut < 0 or tuple(shape[cut:]) != old:
            raise ValueError(f"ReshapeTransform: shape {list(shape)} does not end in {list(old)}")
        return Size((*shape[:cut], *new))

    def forward_shape(self, shape: Shape) -> Shape:
        return self._with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._with_ending(shape, self.out_shape, self.in_shape)


class SoftmaxTransform(_Fixed):
    """`y = softmax(x, -1)`. It suits optimization, but is no bijection."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        return shape

    inverse_shape = forward_shape


def _ones_column(x: Tensor) -> Tensor:
    return x.new_ones((*x.shape[:-1], 1))


def _log_pieces_left(x: Tensor) -> Tensor:
    """The offsets that make zeros break a stick into equal pieces."""
    return varlib.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class StickBreakingTransform(_Fixed):
    """A bijection onto the simplex of one more element. Each number takes a share of the rest."""

    domain = constraints.real_vector
    codomain = constraints.simplex
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        shares, one = _inside_unit_interval((x - _log_pieces_left(x)).sigmoid()), _ones_column(x)
        return varlib.cat([shares, one], -1) * varlib.cat([one, (1 - shares).cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        rests = (1 - pieces.cumsum(-1)).clamp(min=varlib.finfo(y.dtype).tiny)
        return pieces.log() - rests.log() + _log_pieces_left(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (logsigmoid(_log_pieces_left(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        return Size((*shape[:-1], shape[-1] - 1))


class CorrCholeskyTransform(Transform):
    """A bijection from `n * (n - 1) / 2` numbers onto the Cholesky factors of correlation matrices.

    The tanh of each number takes a signed share of the length that is left in its row.
    """

    domain = constraints.real_vector
    codomain = constraints.corr_cholesky
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        most = 1 - varlib.finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(-most, most), -1)
        rests = (1 - shares[..., :-1].square()).sqrt().cumprod(-1)
        identity = varlib.eye(shares.shape[-1], dtype=x.dtype, device=x.device)
        return (shares + identity) * varlib.cat([_ones_column(shares), rests], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        squared_rests = varlib.cat([_ones_column(y), 1 - y[..., :-1].square().cumsum(-1)], -1)
        return (tril_matrix_to_vec(y, -1) / tril_matrix_to_vec(squared_rests, -1).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        # Each number's tanh counts once, and shrinks the later ones of its row by half a power.
        side = y.shape[-1]
        rows, columns = varlib.tril_indices(side, side, -1, device=x.device)
        return (_log_tanh_slope(x) * (rows - columns + 1)).sum(-1) / 2

    def forward_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        side = _tril_side(shape[-1], -1)
        if side is None:
            raise ValueError(f"CorrCholeskyTransform: {shape[-1]} numbers do not fill a triangle")
        return Size((*shape[:-1], side, side))

    def inverse_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"CorrCholeskyTransform: shape {list(shape)} is not square")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


class LowerCholeskyTransform(_Fixed):
    """Keeps the lower triangle of each matrix, and takes the exponential of its diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(_Fixed):
    """`y = L @ L.mT`, where L is the result of `LowerCholeskyTransform`."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform()._inverse(varlib.linalg.cholesky(y))
