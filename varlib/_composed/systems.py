"""The LU and LDL families, and the systems that only rearrange their operands for a solver."""

from __future__ import annotations

from varlib import _functions, _varext as ops
from varlib._composed.compose import FUNCTION, OUT, WITH_OUT, Ints, Tensor, composed, named
from varlib._composed.matrices import check_matrices, refuse_singular
from varlib._composed.operands import check_one_dtype, wrap_dim
from varlib._functions import (
    _ldl,
    _ldl_solve,
    _lu,
    _swap_rows,
    linalg_solve_triangular as solve_triangular,
)
from varlib._varext import PLU, LDPivots, LDPivotsInfo, LUPivots, LUPivotsInfo, TriangularSolution
from varlib.functional import broadcast_shapes


@composed(FUNCTION | OUT, namespace="linalg")
def lu_factor_ex(A: Tensor, *, pivot: bool = True, check_errors: bool = False) -> LUPivotsInfo:
    """As lu_factor, but a singular matrix shows in `info`: where its zero pivot is, from 1."""
    factors, pivots, info = _lu(A, pivot)
    if check_errors:
        refuse_singular(info, "a pivot is zero, so lu_solve would divide by it")
    return named(LUPivotsInfo, factors, pivots, info)


@composed(FUNCTION | OUT, namespace="linalg")
def lu_factor(A: Tensor, *, pivot: bool = True) -> LUPivots:
    """The factors of linalg.lu in one matrix, and the row swaps, for lu_solve and lu_unpack.

    Raises LinAlgError if a pivot is zero.
    """
    return named(LUPivots, *lu_factor_ex(A, pivot=pivot, check_errors=True)[:2])


@composed(WITH_OUT, names="lu")
def _top_level_lu(A: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The results of linalg.lu_factor_ex, with `info` only if `get_infos`."""
    results: tuple[Tensor, ...] = _lu(A, pivot)
    return results if get_infos else results[:2]


def _check_pivots(factors: Tensor, pivots: Tensor) -> None:
    if pivots.shape != (*factors.shape[:-2], min(factors.shape[-2:])):
        raise RuntimeError(
            f"pivots of shape {list(pivots.shape)} do not suit shape {list(factors.shape)}"
        )


@composed(FUNCTION | OUT)
def lu_unpack(
    LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> PLU:
    """The matrices of linalg.lu, from the results of lu_factor. Those not asked for are empty."""
    check_matrices(LU_data)
    m, k = LU_data.shape[-2], min(LU_data.shape[-2:])
    eye = ops.eye(m, m if unpack_pivots else k, dtype=LU_data.dtype, device=LU_data.device)
    if unpack_pivots:
        _check_pivots(LU_data, LU_pivots)
    permutation = _swap_rows(eye, LU_pivots, True) if unpack_pivots else eye.new_empty(0)
    if not unpack_data:
        return named(PLU, permutation, eye.new_empty(0), eye.new_empty(0))
    lower = LU_data[..., :k].tril(-1) + eye[:, :k]
    return named(PLU, permutation, lower, LU_data[..., :k, :].triu())


@composed(FUNCTION | OUT, namespace="linalg")
def lu(A: Tensor, *, pivot: bool = True) -> PLU:
    """A = P @ L @ U, for a permutation P, a lower triangular L with ones on its diagonal and an
    upper triangular U. Each pivot is the largest in its column. Without `pivot`, P is empty."""
    factors, pivots, _ = _lu(A, pivot)
    return lu_unpack(factors, pivots, True, pivot)


def _solve_by_factors(factors: Tensor, pivots: Tensor, b: Tensor, adjoint: bool) -> Tensor:
    if adjoint:
        factors = factors.mH
        b = solve_triangular(factors, b, upper=False)
        return _swap_rows(
            solve_triangular(factors, b, upper=True, unitriangular=True), pivots, True
        )
    b = solve_triangular(factors, _swap_rows(b, pivots, False), upper=False, unitriangular=True)
    return solve_triangular(factors, b, upper=True)


def _check_system(a: Tensor, b: Tensor, *, left: bool = True) -> None:
    check_matrices(a, square=True)
    if b.ndim < 2 or b.shape[-2 if left else -1] != a.shape[-1]:
        raise RuntimeError(
            f"matrices of shape {list(a.shape)} do not suit a right side of shape {list(b.shape)}"
        )
    check_one_dtype(a, b)


@composed(FUNCTION | OUT, namespace="linalg")
def lu_solve(
    LU: Tensor, pivots: Tensor, B: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    """The X for which A @ X = B, or X @ A = B unless `left`, given the results of lu_factor(A).

    With `adjoint`, A.mH takes the place of A.
    """
    _check_system(LU, B, left=left)
    _check_pivots(LU, pivots)
    if left:
        return _solve_by_factors(LU, pivots, B, adjoint)
    return _solve_by_factors(LU, pivots, B.mH, not adjoint).mH.clone()


@composed(WITH_OUT, names="lu_solve")
def _top_level_lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """linalg.lu_solve, with the right side first."""
    return lu_solve(LU_data, LU_pivots, input)


@composed(FUNCTION | OUT, namespace="linalg")
def ldl_factor_ex(
    input: Tensor, *, hermitian: bool = False, check_errors: bool = False
) -> LDPivotsInfo:
    """As ldl_factor, but a singular matrix shows in `info`: where its zero pivot is, from 1."""
    factors, pivots, info = _ldl(input, hermitian)
    if check_errors:
        refuse_singular(info, "a pivot is zero, so ldl_solve would divide by it")
    return named(LDPivotsInfo, factors, pivots, info)


@composed(FUNCTION | OUT, namespace="linalg")
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> LDPivots:
    """The factors L @ D @ L.mT of symmetric matrices that may be indefinite, or with `hermitian`
    L @ D @ L.mH, in the form of LAPACK's sytrf. Reads the lower triangle, and has no derivative."""
    return named(LDPivots, *ldl_factor_ex(input, hermitian=hermitian, check_errors=True)[:2])


@composed(FUNCTION | OUT, namespace="linalg")
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """The X for which A @ X = B, given the results of ldl_factor(A). It has no derivative."""
    _check_system(LD, B)
    _check_pivots(LD, pivots)
    if pivots.dtype is ops.int64:  # a huge one must not wrap around to a valid int32
        pivots = pivots.clamp(-(2**31 - 1), 2**31 - 1)
    batch = broadcast_shapes(LD.shape[:-2], B.shape[:-2])
    factors, right = LD.expand(*batch, -1, -1), B.expand(*batch, -1, -1)
    return _ldl_solve(factors, pivots.expand(*batch, -1), right, hermitian)


@composed(WITH_OUT)
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> TriangularSolution:
    """linalg.solve_triangular, with the right side first. `transpose` solves with A.mT."""
    _check_system(A, input)
    matrices = A.mT if transpose else A
    x = solve_triangular(matrices, input, upper=upper != transpose, unitriangular=unitriangular)
    return named(TriangularSolution, x, A.expand(*x.shape[:-2], -1, -1).clone())


def _as_square(x: Tensor, ndim: int) -> Tensor:
    """The first `ndim` dimensions as rows, and the others as columns."""
    rows, columns = x.shape[:ndim].numel(), x.shape[ndim:].numel()
    if rows != columns:
        raise RuntimeError(
            f"the first {ndim} sizes of shape {list(x.shape)} multiply to {rows}, and the others "
            f"to {columns}"
        )
    return x.reshape(rows, columns)


@composed(FUNCTION | OUT, namespace="linalg")
def tensorinv(input: Tensor, ind: int = 2) -> Tensor:
    """The X for which tensordot(X, input, ind) is the identity."""
    if ind < 1:
        raise RuntimeError(f"ind must be positive, not {ind}")
    return _as_square(input, ind).inverse().reshape([*input.shape[ind:], *input.shape[:ind]])


@composed(FUNCTION | OUT, namespace="linalg")
def tensorsolve(input: Tensor, other: Tensor, dims: Ints | None = None) -> Tensor:
    """The X for which tensordot(input, X, X.ndim) = other, with the input's `dims` moved last."""
    if dims:
        moved = [wrap_dim(d, input.ndim) for d in dims]
        input = input.movedim(moved, tuple(range(-len(dims), 0)))
    solution = _functions.linalg_solve(_as_square(input, other.ndim), other.flatten())
    return solution.reshape(input.shape[other.ndim :])
