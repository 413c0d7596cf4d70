"""What distributions share, including those that users write."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import varlib
from varlib import Tensor
from varlib._varext import _broadcast_all, is_grad_enabled

__all__ = [
    "broadcast_all",
    "clamp_probs",
    "lazy_property",
    "logits_to_probs",
    "probs_to_logits",
    "tril_matrix_to_vec",
    "vec_to_tril_matrix",
]
Parameter = Tensor | float
T = TypeVar("T")


def broadcast_all(*values: Parameter) -> tuple[Tensor, ...]:
    """The values as Variables of one shape. Numbers take the first floating-point dtype."""
    return _broadcast_all(*values)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities far enough from 0 and 1 for their logarithms to be finite."""
    eps = varlib.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Log-odds if `is_binary`, and otherwise log-probabilities. Both are finite."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """The inverse of `probs_to_logits`."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """Sums over the last `dim` dimensions, which may be none."""
    if dim == 0:
        return value
    # A value with no dimensions stands for one term, as it does in PyTorch.
    return value.sum(-1 if dim == 1 else tuple(range(-min(dim, value.ndim), 0)))


def _standard_normal(shape: Sequence[int], dtype: varlib.dtype, device: varlib.device) -> Tensor:
    return varlib.empty(shape, dtype=dtype, device=device).normal_()


def _tril_places(side: int, diag: int, device: varlib.device) -> Tensor:
    """Where a lower triangle's elements lie in the flattened matrix, row by row."""
    rows, columns = varlib.tril_indices(side, side, diag, device=device)
    return rows * side + columns


def _tril_side(count: int, diag: int) -> int | None:
    """The side of the matrix whose triangle up to the diagonal `diag` has `count` elements."""
    # Above the main diagonal, the triangle is a larger one that has lost two of its corners.
    whole = count + diag * (diag + 1) if diag > 0 else count
    rows = (math.isqrt(8 * whole + 1) - 1) // 2
    return rows - diag if rows * (rows + 1) // 2 == whole and rows > 2 * diag else None


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements of each matrix up to the diagonal `diag`, row by row."""
    side = mat.shape[-1]
    if not -side <= diag < side:
        raise ValueError(f"tril_matrix_to_vec: a matrix of side {side} has no diagonal {diag}")
    return mat.flatten(-2).index_select(-1, _tril_places(side, diag, mat.device))


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    count = vec.shape[-1]
    side = _tril_side(count, diag) if count or diag else 0
    if side is None:
        raise ValueError(
            f"vec_to_tril_matrix: {count} elements do not fill a triangle up to diagonal {diag}"
        )
    flat = vec.new_zeros((*vec.shape[:-1], side * side))
    return flat.index_copy(-1, _tril_places(side, diag, vec.device), vec).unflatten(
        -1, (side, side)
    )


class lazy_property(Generic[T]):
    """An attribute that is computed on first use, and then kept.

    It records its history even under `no_grad`, since a later use may need the gradient.
    """

    def __init__(self, wrapped: Callable[[Any], T]) -> None:
        self.wrapped = wrapped
        self.__name__ = wrapped.__name__
        self.__doc__ = wrapped.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        if is_grad_enabled():
            value = self.wrapped(instance)
        else:
            with varlib.enable_grad():
                value = self.wrapped(instance)
        setattr(instance, self.__name__, value)
        return value


class _Placeholder:
    """A class attribute that, unlike a property, gives way to an instance's own."""

    def __new__(cls) -> Any:  # so that type checkers take it for whatever it stands for
        return super().__new__(cls)

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name


class _required(_Placeholder):
    """An attribute that a subclass must supply."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        raise NotImplementedError(f"{type(instance).__name__} does not define {self.name}")


class _of_base_dist(_Placeholder):
    """A parameter that is read from `base_dist`, once the instance has handed it over."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if "base_dist" not in vars(instance):
            raise AttributeError(f"{type(instance).__name__} has no {self.name} yet")
        return getattr(instance.base_dist, self.name)
