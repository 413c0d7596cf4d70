"""Functions of square matrices."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import FUNCTION, KEEPS_HALVES, PLAIN, Tensor, composed
from varlib._composed.operands import check_floating


def check_matrices(x: Tensor, *, square: bool = False) -> None:
    if x.ndim < 2 or (square and x.size(-1) != x.size(-2)):
        kind = "square matrices" if square else "matrices"
        raise RuntimeError(f"expected {kind}, but got shape {list(x.shape)}")
    if not (x.is_floating_point() or x.is_complex()):
        check_floating(x, RuntimeError)


def refuse_singular(marks: Tensor, reason: str) -> None:
    """Raise if the mark of any matrix is not zero."""
    marks = ops._all_samples(marks)
    if not marks.is_meta and marks.any():
        position = marks.flatten().nonzero()[0].item()
        culprit = f"batch element {position}" if marks.ndim else "the matrix"
        raise ops.LinAlgError(f"{culprit} is singular: {reason}")


def identity_like(x: Tensor) -> Tensor:
    """One identity matrix, with as many columns as x."""
    return ops.eye(x.shape[-1], dtype=x.dtype, device=x.device)


def check_diagonals(diagonals: Tensor) -> None:
    """For the factors that cholesky_inverse is given."""
    refuse_singular((diagonals == 0).any(-1), "its factor has a zero on the diagonal")


# For a 1-norm up to this, the terms after the 16th are below double precision.
_TAYLOR_NORM = 0.78


def _taylor_exponential(x: Tensor) -> Tensor:
    """Horner's rule in x^4 over cubics in x, after Paterson and Stockmeyer: six products."""
    coefficients = [1.0]
    for k in range(1, 17):
        coefficients.append(coefficients[-1] / k)
    square = x @ x
    powers, fourth = (identity_like(x), x, square, square @ x), square @ square
    result = fourth * coefficients[16]
    for first in (12, 8, 4, 0):
        for k in (3, 2, 1, 0):
            result = result.add(powers[k], alpha=coefficients[first + k])
        result = result @ fourth if first else result
    return result


@composed(PLAIN)
def matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix, by scaling and squaring."""
    check_matrices(input, square=True)
    if input.numel() == 0 or input.is_meta or input.shape[-1] == 1:
        return input.exp().clone()  # exp saves its result, which the caller may write to
    x = input.cdouble() if input.is_complex() else input.double()
    norms = x.detach().abs().sum(-2, True).amax(-1, True)
    halvings = (norms / _TAYLOR_NORM).log2().ceil().clamp_min(0)
    halvings = halvings.masked_fill(~halvings.isfinite(), 0)
    result = _taylor_exponential(x * 0.5**halvings)
    every = ops._all_samples(halvings)
    fewest, most = (int(every.min()), int(every.max())) if every.numel() else (0, 0)
    for done in range(most):
        if done < fewest:
            result = result @ result
        else:  # those that are finished are multiplied by the identity
            result = result @ ops.where(halvings > done, result, identity_like(x))
    return result.to(input.dtype)


@composed(FUNCTION, namespace="linalg", names="matrix_exp")
def _linalg_matrix_exp(input: Tensor) -> Tensor:
    """The exponential of each matrix, by scaling and squaring."""
    return matrix_exp(input)


@composed(FUNCTION | KEEPS_HALVES, namespace="linalg")
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """varlib.diagonal, by default of the last two dimensions."""
    return A.diagonal(offset, dim1, dim2)
