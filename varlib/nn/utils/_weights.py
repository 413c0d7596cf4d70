"""The arithmetic of weight and spectral normalization, for both of their interfaces."""

from __future__ import annotations

import varlib
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.modules.module import Module


def lengths_along(weight: Variable, dim: int) -> Variable:
    """The norm of each slice along `dim`. As in PyTorch, -1 stands for that of the whole."""
    if dim == -1:
        return varlib.linalg.vector_norm(weight)
    shape = [1] * weight.ndim
    shape[dim] = weight.shape[dim]
    return varlib.linalg.vector_norm(as_matrix(weight, dim), dim=1).view(shape)


def with_lengths(lengths: Variable, direction: Variable, dim: int) -> Variable:
    return direction * (lengths / lengths_along(direction, dim))


def as_matrix(weight: Variable, dim: int) -> Variable:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def output_dim(module: Module, dim: int | None) -> int:
    """Unless it is given: the dimension of a layer's weight that counts its outputs."""
    return int(getattr(module, "transposed", False) is True) if dim is None else dim


def check_iterations(count: int) -> None:
    if count < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, not {count}")


def random_directions(matrix: Variable, eps: float) -> list[Variable]:
    return [
        functional.normalize(matrix.new_empty(n).normal_(), dim=0, eps=eps) for n in matrix.shape
    ]


def iterate(matrix: Variable, u: Variable, v: Variable, count: int, eps: float) -> None:
    """The power method moves u and then v towards the first singular vectors, in place."""
    matrix = matrix.detach()
    for _ in range(count):
        u.copy_(functional.normalize(matrix @ v, dim=0, eps=eps))
        v.copy_(functional.normalize(matrix.mH @ u, dim=0, eps=eps))


def largest_singular_value(matrix: Variable, u: Variable, v: Variable) -> Variable:
    """The graph gets copies, since the next call may move the vectors before the backward pass."""
    return u.clone().conj() @ (matrix @ v.clone())
