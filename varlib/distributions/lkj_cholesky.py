"""The distribution over correlations of Lewandowski, Kurowicka and Joe (2009)."""

import math
from typing import Any

import varlib
from varlib import Size, Tensor
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.beta import Beta
from varlib.distributions.distribution import SCALAR, Distribution, Shape
from varlib.distributions.utils import Parameter


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix M of side `dim`.

    The density of M goes as `det(M) ** (concentration - 1)`.
    """

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _batched = ("concentration",)

    def __init__(
        self, dim: int, concentration: Parameter = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, not {dim}")
        self.dim = dim
        (self.concentration,) = _broadcast_all(concentration)
        super().__init__(self.concentration.shape, Size((dim, dim)), validate_args)

    def _expand_into(self, new: Any, shape: Size) -> None:
        super()._expand_into(new, shape)
        new.dim = self.dim

    def _rows(self) -> Tensor:
        like = self.concentration
        return varlib.arange(self.dim, dtype=varlib.result_type(like, 1.0), device=like.device)

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        # The onion method: each row below the diagonal is a direction times the root of a share.
        # The first concentration is PyTorch's, so that a seed gives its draws. The paper has
        # (earlier + 1) / 2, so from the third row on the correlations are too wide.
        earlier = (self._rows() - 1).clamp(min=0)
        rest = self.concentration.detach().unsqueeze(-1) + (self.dim - 2 - earlier) / 2
        shares = Beta(earlier + 0.5, rest, False).sample(sample_shape)
        noise = shares.new_empty(self._extended_shape(sample_shape)).normal_().tril(-1)
        tiny = varlib.finfo(noise.dtype).tiny
        below = noise / noise.norm(2, -1, True).clamp(min=tiny) * shares.sqrt().unsqueeze(-1)
        return below + (1 - below.square().sum(-1)).clamp(min=tiny).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        rows = self._rows()[1:]
        b = self.concentration.unsqueeze(-1) + (self.dim - 1 - rows) / 2
        log_normalizers = rows * (math.log(math.pi) / 2) + b.lgamma() - (b + rows / 2).lgamma()
        diagonal = value.diagonal(0, -2, -1)[..., 1:]
        return ((2 * b - 2) * diagonal.log() - log_normalizers).sum(-1)
