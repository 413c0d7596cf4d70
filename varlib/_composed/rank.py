"""What follows from the singular values: rank, condition, pseudoinverse and least squares."""

from __future__ import annotations

from varlib import _functions, _varext as ops
from varlib._composed.compose import FUNCTION, OUT, PLAIN, Operand, Tensor, composed, named
from varlib._composed.decompositions import eigh, eigvalsh, is_differentiated, svd, svdvals
from varlib._composed.matrices import check_matrices
from varlib._varext import LeastSquares
from varlib.autograd import Function

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any

_INFINITY = float("inf")
_TINY = {ops.float32: 2.0**-126, ops.float64: 2.0**-1022}


def _significant(a: Tensor, values: Tensor, atol: Operand | None, rtol: Operand | None) -> Tensor:
    """Which of a's singular values or eigenvalues exceed both atol and rtol times the largest."""

    def as_column(tolerance: Operand) -> Tensor:
        if isinstance(tolerance, Tensor):
            return tolerance.detach().unsqueeze(-1)
        return ops.tensor(tolerance, dtype=ops.float64, device=a.device)

    absolute = as_column(0 if atol is None else atol)
    if rtol is None:  # rounding error, unless atol takes its place
        epsilon = 2**-23 if values.dtype == ops.float32 else 2**-52
        relative = as_column(epsilon * max(a.shape[-2:])) * (absolute <= 0)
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
    def forward(ctx: Any, a: Tensor, u: Tensor, s: Tensor, vh: Tensor, kept: Tensor) -> Tensor:
        result = (vh.mH * ops.where(kept, 1 / s, 0).unsqueeze(-2)) @ u.mH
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
        return gradient.mH if is_wide else gradient, None, None, None, None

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
    if hermitian:
        s, u = eigh(input.detach())
        vh = u.mH
        if is_differentiated(input) and not _functions._known_finite(input):
            input = input.where(input.isfinite(), input.mH)  # the gradient reads both triangles
    else:
        u, s, vh = svd(input.detach(), False)
    kept = _significant(input, s, atol, rtol if rcond is None else rcond)
    result: Tensor = LinalgPinv.apply(input, u, s, vh, kept)
    return result


@composed(FUNCTION | OUT, namespace="linalg")
def lstsq(
    input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None
) -> LeastSquares:
    """The smallest X that minimizes |input @ X - b|, by the singular value decomposition.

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
    u, s, vh = svd(input.detach(), False)
    if rcond is not None and rcond < 0:  # LAPACK's way to ask for the machine's precision
        rcond = None
    kept = _significant(input, s, None, 0 if driver == "gels" else rcond)
    inverse = LinalgPinv.apply(input, u, s, vh, kept)
    solution = inverse @ right
    # One step of refinement wins back what multiplying by an explicit inverse loses.
    solution = solution + (inverse @ (right - input @ solution)).detach()

    def nothing(dtype: ops.dtype) -> Tensor:
        return ops.empty(0, dtype=dtype, device=input.device)

    if (
        m > n
        and driver != "gelsy"
        and (driver == "gels" or s.is_meta or ops._all_samples(kept).all())
    ):
        errors = input @ solution - right
        residuals = (errors * errors.conj()).real.sum(-2)
    else:  # empty, but in the graph all the same
        residuals = solution.flatten()[:0].real.clone()
    return named(
        LeastSquares,
        solution.squeeze(-1) if is_vector else solution,
        residuals,
        nothing(ops.int64) if driver == "gels" else kept.sum(-1),
        s if driver in ("gelsd", "gelss") else nothing(s.dtype),
    )


def _condition_by_inverse(a: Tensor, p: float | str) -> Tensor:
    check_matrices(a, square=True)
    inverse, info = _functions.linalg_inv_ex(a)
    is_singular = info > 0
    norm: Any = _functions.linalg_matrix_norm
    product: Tensor = norm(a, p) * norm(inverse.masked_fill(is_singular[..., None, None], 0), p)
    return product.masked_fill(is_singular, _INFINITY)


@composed(FUNCTION | OUT, namespace="linalg", names="cond")
def _cond_by_number(input: Tensor, p: float | None = None) -> Tensor:
    """matrix_norm(input, p) * matrix_norm(inv(input), p), by default with p = 2.

    With 2 and -2 it is a ratio of singular values, and the matrices need not be square.
    """
    check_matrices(input)
    if 0 in input.shape[-2:]:
        return input.real.sum((-2, -1))
    if p is not None and abs(p) != 2:
        return _condition_by_inverse(input, p)
    values = svdvals(input)
    return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]


@composed(FUNCTION | OUT, namespace="linalg")
def cond(input: Tensor, p: str) -> Tensor:
    return _condition_by_inverse(input, p)


@composed(PLAIN)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """linalg.pinv, with another default."""
    return pinv(input, rcond)
