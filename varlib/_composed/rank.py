"""What follows from the singular values: rank, condition, pseudoinverse and least squares."""

from __future__ import annotations

import math

from varlib import _functions, _varext as ops
from varlib._composed.compose import FUNCTION, OUT, PLAIN, Operand, Tensor, composed, named
from varlib._composed.decompositions import eigh, eigvalsh, singular_values, svd, svdvals
from varlib._composed.factors import factors_of
from varlib._composed.matrices import check_matrices
from varlib._composed.operands import is_differentiated
from varlib._varext import LeastSquares
from varlib.autograd import Function

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any

_EPSILON = {ops.float32: 2.0**-23, ops.float64: 2.0**-52}
_TINY = {ops.float32: 2.0**-126, ops.float64: 2.0**-1022}


def _significant(a: Tensor, values: Tensor, atol: Operand | None, rtol: Operand | None) -> Tensor:
    """Which of a's singular values or eigenvalues exceed both atol and rtol times the largest."""

    def as_column(tolerance: Operand) -> Tensor:
        if isinstance(tolerance, Tensor):
            return tolerance.detach().unsqueeze(-1)
        return ops.tensor(tolerance, dtype=ops.float64, device=a.device)

    absolute = as_column(0 if atol is None else atol)
    if rtol is None:  # rounding error, unless atol takes its place
        relative = as_column(_EPSILON[values.dtype] * max(a.shape[-2:])) * (absolute <= 0)
    else:
        relative = as_column(rtol)
    sizes = values.abs()
    largest = sizes.amax(-1, True) if sizes.shape[-1] else sizes
    return sizes > ops.maximum(absolute, relative * largest)


def _one_of(old_name: str, old: Operand | None, atol: Operand | None, rtol: Operand | None) -> None:
    if old is not None and (atol is not None or rtol is not None):
        raise TypeError(f"{old_name} cannot be given together with atol or rtol")


@composed(FUNCTION | OUT, namespace="linalg")
def matrix_rank(
    input: Tensor,
    tol: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """How many singular values exceed both `atol` (or `tol`) and `rtol` times the largest.

    By default rtol is the dtype's epsilon times the larger of the two sizes.
    """
    _one_of("tol", tol, atol, rtol)
    values = (eigvalsh if hermitian else svdvals)(input.detach())
    if tol is not None:
        atol, rtol = tol, 0
    return _significant(input, values, atol, rtol).sum(-1)


def _size_of(p: Tensor) -> Tensor:
    """A divisor for each matrix that keeps p @ p.mH in range."""
    return p.detach().norm(2, (-2, -1), True).clamp_min(_TINY[p.dtype.to_real()])


class LinalgPinv(Function):
    """The derivative at constant rank (Golub and Pereyra). Unlike that of the singular vectors,
    it exists where singular values repeat."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, inverse: Tensor) -> Tensor:
        result = inverse.clone()
        ctx.save_for_backward(a, result)
        ctx.save_for_forward(a, result)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        a, p = ctx.saved_tensors
        is_wide = a.shape[-2] < a.shape[-1]
        if is_wide:  # so that every square product below has the smaller size
            a, p, grad = a.mH, p.mH, grad.mH
        inner = p @ grad.mH
        size = _size_of(p)
        outside = ((grad.mH - a @ inner) * size) @ (p / size @ p.mH)
        gradient = outside + p.mH @ (inner - inner @ (p @ a) - inner.mH)
        return gradient.mH if is_wide else gradient, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Tensor:
        a, p = ctx.saved_tensors
        is_wide = a.shape[-2] < a.shape[-1]
        if is_wide:
            a, p, tangent = a.mH, p.mH, tangent.mH
        inner = p @ tangent
        size = _size_of(p)
        outside = (p / size @ p.mH) @ ((tangent.mH - tangent.mH @ a @ p) * size)
        moved: Tensor = outside + (inner.mH - p @ a @ inner.mH - inner) @ p
        return moved.mH if is_wide else moved


def _from_factors(u: Tensor, s: Tensor, vh: Tensor, kept: Tensor) -> Tensor:
    return (vh.mH * ops.where(kept, 1 / s, 0).unsqueeze(-2)) @ u.mH


def _at_full_rank(a: Tensor, rtol: float | None) -> Tensor | None:
    """The pseudoinverse by LU or QR, which is several times quicker, if no singular value can be
    near the tolerance. The Frobenius norms of the two bound the condition number."""
    if not (a.is_cpu and a.numel()):
        return None
    m, n = a.shape[-2:]
    q, square = (None, a) if m == n else factors_of("qr", a if m > n else a.mH, False)
    inverse: Tensor = _functions.linalg_inv_ex(square)[0]
    limit = 0.5 / max(rtol or 0, _EPSILON[a.dtype.to_real()] * max(m, n))
    bound = square.norm(2, (-2, -1)) * inverse.norm(2, (-2, -1))
    if not _functions._known_within(bound, 0.5, limit):
        return None
    return inverse if q is None else inverse @ q.mH if m > n else q @ inverse.mH


def _as_function_of(a: Tensor, inverse: Tensor) -> Tensor:
    return LinalgPinv.apply(a, inverse) if is_differentiated(a) else inverse


@composed(FUNCTION | OUT, namespace="linalg")
def pinv(
    input: Tensor,
    rcond: Operand | None = None,
    hermitian: bool = False,
    *,
    atol: Operand | None = None,
    rtol: Operand | None = None,
) -> Tensor:
    """The Moore-Penrose pseudoinverse. The tolerances are matrix_rank's, and `rcond` is rtol."""
    _one_of("rcond", rcond, atol, rtol)
    check_matrices(input)
    rtol = rtol if rcond is None else rcond
    if not hermitian and atol is None and not isinstance(rtol, Tensor):
        inverse = _at_full_rank(input.detach(), rtol)
        if inverse is not None:
            return _as_function_of(input, inverse)
    if hermitian:
        s, u = eigh(input.detach())
        vh = u.mH
        if is_differentiated(input) and not _functions._known_finite(input):
            input = input.where(input.isfinite(), input.mH)  # the gradient reads both triangles
    else:
        u, s, vh = svd(input.detach(), False)
    return _as_function_of(input, _from_factors(u, s, vh, _significant(input, s, atol, rtol)))


@composed(FUNCTION | OUT, namespace="linalg")
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The smallest X that minimizes |input @ X - b|.

    `driver` says which other results are wanted: the rank ("gelsy", the default), the squared
    residuals ("gels", which takes the rank to be full), or both and the singular values ("gelsd"
    and "gelss"). Residuals exist only for tall matrices of full rank. The rest are empty.
    """
    driver = (driver or "gelsy").lower()
    if driver not in ("gels", "gelsy", "gelsd", "gelss"):
        raise RuntimeError(f"driver must be 'gels', 'gelsy', 'gelsd' or 'gelss', not {driver!r}")
    check_matrices(input)
    m, n = input.shape[-2:]
    is_vector = b.ndim == 1 or b.shape == input.shape[:-1]
    right = b.unsqueeze(-1) if is_vector else b
    if right.ndim < 2 or right.shape[-2] != m:
        raise RuntimeError(f"shapes {list(input.shape)} and {list(b.shape)} differ in their rows")
    if rcond is not None and rcond < 0:  # LAPACK's way to ask for the machine's precision
        rcond = None
    rtol, gives_values = 0 if driver == "gels" else rcond, driver in ("gelsd", "gelss")
    inverse = None if gives_values else _at_full_rank(input.detach(), rtol)
    values = kept = None
    if inverse is None:
        u, values, vh = svd(input.detach(), False)
        kept = _significant(input, values, None, rtol)
        inverse = _from_factors(u, values, vh, kept)
    solution = _as_function_of(input, inverse) @ right
    # One step of refinement wins back what multiplying by an explicit inverse loses.
    solution = solution + (inverse @ (right - input @ solution)).detach()

    if driver == "gels":
        rank = input.new_empty(0, dtype=ops.int64)
    elif kept is None:
        rank = input.new_full(input.shape[:-2], min(m, n), dtype=ops.int64)
    else:
        rank = kept.sum(-1)
    if (
        m > n
        and driver != "gelsy"
        and (driver == "gels" or rank.is_meta or ops._all_samples(rank == n).all())
    ):
        errors = input @ solution - right
        residuals = (errors * errors.conj()).real.sum(-2)
    elif is_differentiated(solution):  # empty, but in the graph all the same
        residuals = solution.flatten()[:0].real.clone()
    else:
        residuals = input.new_empty(0, dtype=input.dtype.to_real())
    values = values if gives_values else input.new_empty(0, dtype=residuals.dtype)
    return named(
        LeastSquares, solution.squeeze(-1) if is_vector else solution, residuals, rank, values
    )


def _condition_by_inverse(a: Tensor, p: float | str) -> Tensor:
    check_matrices(a, square=True)
    inverse, info = _functions.linalg_inv_ex(a)
    is_singular = info > 0
    norm: Any = _functions.linalg_matrix_norm
    product: Tensor = norm(a, p) * norm(inverse.masked_fill(is_singular[..., None, None], 0), p)
    return product.masked_fill(is_singular, math.inf)


@composed(FUNCTION | OUT, namespace="linalg", names="cond")
def _cond_by_number(input: Tensor, p: float | None = None) -> Tensor:
    """matrix_norm(input, p) * matrix_norm(inv(input), p), by default with p = 2.

    With 2 and -2 it is a ratio of singular values, and the matrices need not be square.
    """
    check_matrices(input)
    if not input.numel() and 0 in input.shape[-2:]:
        return input.real.sum((-2, -1))
    if p is not None and abs(p) != 2:
        return _condition_by_inverse(input, p)
    values = singular_values(input)
    largest, least = values[..., 0], values[..., -1]
    return least / largest if p == -2 else largest / least


@composed(FUNCTION | OUT, namespace="linalg")
def cond(input: Tensor, p: str) -> Tensor:
    return _condition_by_inverse(input, p)


@composed(PLAIN)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """linalg.pinv, with another default."""
    return pinv(input, rcond)
