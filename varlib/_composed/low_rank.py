"""Approximations of low rank, by algorithms 4.4 and 5.1 of Halko, Martinsson and Tropp, "Finding
Structure with Randomness" (2011)."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import FUNCTION, Tensor, composed
from varlib._functions import linalg_qr, linalg_svd


def _range_basis(A: Tensor, q: int, niter: int) -> Tensor:
    """q orthonormal columns that nearly span those of A."""
    basis = linalg_qr(A @ ops.randn(A.shape[-1], q, dtype=A.dtype, device=A.device)).Q
    for _ in range(niter):
        basis = linalg_qr(A @ linalg_qr(A.mH @ basis).Q).Q
    return basis


@composed(FUNCTION)
def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and V for about the q largest singular values of A - M, from random projections."""
    if A.ndim < 2:
        raise RuntimeError(f"expected matrices, not shape {list(A.shape)}")
    A = A if M is None else A - M
    is_wide = A.shape[-2] < A.shape[-1]
    tall = A.mH if is_wide else A
    basis = _range_basis(tall, 6 if q is None else q, 2 if niter is None else niter)
    U, S, Vh = linalg_svd(basis.mH @ tall, full_matrices=False)
    return (Vh.mH, S, basis @ U) if is_wide else (basis @ U, S, Vh.mH)


@composed(FUNCTION)
def pca_lowrank(
    A: Tensor, q: int | None = None, center: bool = True, niter: int = 2
) -> tuple[Tensor, Tensor, Tensor]:
    """svd_lowrank of A less its mean row. The columns of V are the principal directions."""
    most = min(A.size(-2), A.size(-1))
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"expected q from 0 to {most} and niter >= 0, but got {q} and {niter}")
    return svd_lowrank(A, q, niter, A.mean(-2, keepdim=True) if center else None)
