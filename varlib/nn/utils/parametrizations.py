"""Ready-made parametrizations of a layer's weight."""

from __future__ import annotations

from typing import Any

import varlib
from varlib._varext import Variable
from varlib.autograd import no_grad
from varlib.nn import functional
from varlib.nn.modules.module import Module
from varlib.nn.utils import _weights
from varlib.nn.utils._members import AnyModule, weight_of
from varlib.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


def _product_of_reflections(x: Variable) -> Variable:
    """Each column has a Householder vector below the diagonal, and a sign on it."""
    vectors, signs = x.tril(-1), x.detach().diagonal(0, -2, -1).trunc()
    product: Variable = varlib.linalg.householder_product(
        vectors, 2 / (1 + vectors.square().sum(-2))
    )
    return product * signs[..., None, :]


def _reflections_of(x: Variable) -> Variable:
    """What `_product_of_reflections` turns into the orthonormal factor of x."""
    reflections: Variable
    reflections, scales = varlib.geqrf(x)
    signs = reflections.diagonal(0, -2, -1)
    signs.sign_().mul_(varlib.where(scales == 0, -1, 1))  # where geqrf needs no reflection, we do
    return reflections


def _orthonormal_factor(x: Variable) -> Variable:
    q, r = varlib.linalg.qr(x)
    signs = r.diagonal(0, -2, -1).sgn()
    factor: Variable = q * signs.masked_fill(signs == 0, 1)[..., None, :]
    return factor


class _Orthogonal(Module):
    """A wide matrix is worked on as its transpose. `base` is the matrix that the map turns."""

    def __init__(self, shape: Any, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = shape, orthogonal_map
        self.use_trivialization = use_trivialization
        self.register_buffer("base", None)

    def _tall(self, x: Variable) -> Variable:
        return x.mT if self.shape[-2] < self.shape[-1] else x

    def forward(self, X: Variable) -> Variable:
        x = self._tall(X)
        rows, columns = x.shape[-2:]
        if self.orthogonal_map == "householder":
            q = _product_of_reflections(x)
        else:
            lower = functional.pad(x.tril(), (0, rows - columns))
            skew = lower - lower.mH
            if self.orthogonal_map == "cayley":
                identity = varlib.eye(rows, dtype=x.dtype, device=x.device)
                q = varlib.linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]
            else:
                q = skew.matrix_exp()[..., :columns]
        return self._tall(q if self.base is None else self.base @ q)

    @no_grad()
    def right_inverse(self, Q: Variable) -> Variable:
        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: expected shape {list(self.shape)}, not {list(Q.shape)}")
        q = self._tall(Q)
        if not self.use_trivialization:
            if self.orthogonal_map != "householder":
                raise NotImplementedError(f"orthogonal: {self.orthogonal_map} has no inverse here")
            return self._tall(_reflections_of(q))
        filling = q.new_empty(*q.shape[:-1], q.shape[-2] - q.shape[-1]).normal_()
        self.base = _orthonormal_factor(varlib.cat([q, filling], -1))
        start = varlib.zeros_like(Q)  # every map takes this to the identity
        start.diagonal(0, -2, -1).fill_(-1)
        return start


def orthogonal(
    module: AnyModule,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> AnyModule:
    """Keep the rows or the columns of a matrix, or of a batch of them, orthonormal.

    The map is 'matrix_exp', 'cayley' or 'householder', which is the default for a real matrix that
    is not square. With ``use_trivialization`` it turns a fixed first value (Lezcano-Casado, 2019).
    """
    weight = weight_of(module, name)
    if weight.ndim < 2:
        raise ValueError(f"orthogonal: expected matrices, not shape {list(weight.shape)}")
    maps = ["matrix_exp", "cayley", *([] if weight.is_complex() else ["householder"])]
    if orthogonal_map is None:
        is_square = weight.shape[-2] == weight.shape[-1]
        orthogonal_map = "matrix_exp" if is_square or weight.is_complex() else "householder"
    if orthogonal_map not in maps:
        raise ValueError(f"orthogonal: the map must be one of {maps}, not {orthogonal_map!r}")
    step = _Orthogonal(weight.shape, orthogonal_map, use_trivialization)
    return register_parametrization(module, name, step, unsafe=True)


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Variable, weight_v: Variable) -> Variable:
        return _weights.with_lengths(weight_g, weight_v, self.dim)

    def right_inverse(self, weight: Variable) -> tuple[Variable, Variable]:
        return _weights.lengths_along(weight, self.dim), weight


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Learn the length and the direction of each slice along ``dim`` apart (Salimans, 2016).

    None takes the whole weight as one. State dicts from the older ``utils.weight_norm`` load too.
    """
    weight_of(module, name)

    def rename_old_keys(_: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        keys = [f"{prefix}{name}_{part}" for part in "gv"]
        for i, key in enumerate(keys if all(key in state for key in keys) else ()):
            state[f"{prefix}parametrizations.{name}.original{i}"] = state.pop(key)

    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(rename_old_keys)
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Variable, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        _weights.check_iterations(n_power_iterations)
        self.n_power_iterations, self.dim, self.eps = n_power_iterations, dim, eps
        if weight.ndim > 1:
            matrix = _weights.as_matrix(weight, dim)
            u, v = _weights.random_directions(matrix, eps)
            _weights.iterate(matrix, u, v, 15, eps)
            self.register_buffer("_u", u)
            self.register_buffer("_v", v)

    def forward(self, weight: Variable) -> Variable:
        if weight.ndim == 1:
            return functional.normalize(weight, dim=0, eps=self.eps)
        matrix = _weights.as_matrix(weight, self.dim)
        if self.training:
            _weights.iterate(matrix, self._u, self._v, self.n_power_iterations, self.eps)
        return weight / _weights.largest_singular_value(matrix, self._u, self._v)

    def right_inverse(self, value: Variable) -> Variable:
        return value


def spectral_norm(
    module: AnyModule,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> AnyModule:
    """Divide a weight by its largest singular value (Miyato and others, 2018).

    In training, each read improves the estimate of that. ``dim`` counts the layer's outputs.
    """
    weight, dim = weight_of(module, name), _weights.output_dim(module, dim)
    return register_parametrization(
        module, name, _SpectralNorm(weight, n_power_iterations, dim, eps)
    )
