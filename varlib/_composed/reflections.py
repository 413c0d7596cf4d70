"""Products of Householder reflections I - tau v v.H, in the packed form that geqrf gives."""

from __future__ import annotations

from varlib import _functions, _varext as ops
from varlib._composed.compose import FUNCTION, OUT, WITH_OUT, Tensor, composed, named
from varlib._composed.factors import factors_of
from varlib._composed.matrices import check_matrices
from varlib._composed.operands import check_one_dtype, is_differentiated
from varlib._varext import Reflections
from varlib.autograd import Function

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


class Geqrf(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor) -> tuple[Tensor, ...]:
        return factors_of("raw", a, False)

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise NotImplementedError("geqrf has no derivative; use linalg.qr")


@composed(WITH_OUT)
def geqrf(input: Tensor) -> Reflections:
    """The QR factorization, with Q left as reflections below the diagonal. It has no derivative."""
    check_matrices(input)
    results = Geqrf.apply(input) if is_differentiated(input) else factors_of("raw", input, False)
    return named(Reflections, *results)


def _compact_form(packed: Tensor, tau: Tensor) -> tuple[Tensor, Tensor]:
    """The V and T for which the product is I - V T V.H (Schreiber and Van Loan, 1989)."""
    check_matrices(packed)
    if (
        tau.ndim == 0
        or tau.shape[:-1] != packed.shape[:-2]
        or tau.shape[-1] > min(packed.shape[-2:])
    ):
        raise RuntimeError(
            f"tau of shape {list(tau.shape)} does not suit shape {list(packed.shape)}"
        )
    check_one_dtype(packed, tau)
    m, k = packed.shape[-2], tau.shape[-1]
    v = packed[..., :k].tril(-1) + ops.eye(m, k, dtype=tau.dtype, device=tau.device)
    overlaps = tau.unsqueeze(-1) * (v.mH @ v)
    return v, _functions.linalg_solve_triangular(
        overlaps, tau.diag_embed(), upper=True, unitriangular=True
    )


@composed(FUNCTION | OUT, namespace="linalg")
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The product of the reflections that geqrf gives, with as many columns as the input."""
    v, t = _compact_form(input, tau)
    m, n = input.shape[-2:]
    if m < n:
        raise RuntimeError(f"shape {list(input.shape)} has more columns than rows")
    return ops.eye(m, n, dtype=v.dtype, device=v.device) - v @ (t @ v[..., :n, :].mH)


@composed(WITH_OUT)
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """Another name for linalg.householder_product."""
    return householder_product(input, input2)


@composed(WITH_OUT)
def ormqr(
    input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False
) -> Tensor:
    """Q @ input3, or input3 @ Q unless `left`, for the square Q whose reflections and tau are the
    first two arguments. With `transpose`, Q.mH takes the place of Q."""
    v, t = _compact_form(input, input2)
    if input3.ndim != input.ndim or input3.shape[:-2] != input.shape[:-2]:
        raise RuntimeError(f"shapes {list(input.shape)} and {list(input3.shape)} differ in batch")
    t = t.mH if transpose else t
    return input3 - (v @ (t @ (v.mH @ input3)) if left else input3 @ v @ t @ v.mH)
