"""eig, eigh, svd and qr: the factors come from factors.py, and the derivatives are made of ops.

The derivatives are those of Seeger et al., "Auto-differentiating linear algebra", and Townsend,
"Differentiating the singular value decomposition". Vectors have none where values repeat, unless
the loss does not tell those vectors apart. Those of eig are in src/ops/linalg/eigen.c.
"""

from __future__ import annotations

import math

from varlib import _functions, _varext as ops
from varlib._composed.compose import FUNCTION, OUT, WITH_OUT, Tensor, composed, named
from varlib._composed.factors import factors_of
from varlib._composed.matrices import check_matrices
from varlib._composed.operands import is_differentiated
from varlib._functions import _decompose, _known_finite, _known_within
from varlib._varext import QR, USV, Eigenpairs, USVh
from varlib.autograd import Function

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


def _noise_level(values: Tensor) -> float:
    """The rounding error of a sum with a term for each value, as a share of the largest."""
    return values.size(-1) * (2**-21 if values.dtype is ops.float32 else 2**-50)


def _gaps(values: Tensor) -> Tensor:
    """values[j] - values[i] at (i, j), with infinity on the diagonal so that it can divide."""
    gaps = values.unsqueeze(-2) - values.unsqueeze(-1)
    gaps.detach().diagonal(0, -2, -1).fill_(math.inf)
    return gaps


def _are_distinct(values: Tensor, gaps: Tensor) -> bool:
    """Whether every gap is known to be more than rounding, even for the batch's largest value."""
    size = ops._all_samples(values).norm() if values.is_cpu else None
    return size is not None and _known_within(gaps / size, _noise_level(values), math.inf)


def _is_unused(of_vectors: Tensor) -> Tensor:
    return (of_vectors == 0).all(-2)


def _quotients(terms: Tensor, divisors: Tensor, is_void: Tensor) -> Tensor:
    """0 where void, at every order."""
    return (terms / divisors.masked_fill(is_void, 1)).masked_fill(is_void, 0)


def _rotations(
    terms: Tensor, divisors: Tensor, values: Tensor, of_values: Tensor | None, *uses: Tensor
) -> Tensor:
    """terms / divisors for each pair of vectors, where `uses` are the gradients of the vectors.

    0 / 0 is 0 if the loss is known not to care how the pair is turned. Otherwise it stays NaN: for
    V f(values) V.T the limit holds f', which the gradients do not reveal.
    """
    if values.shape[-1] == 0:
        return terms
    if of_values is None:  # then only rounding keeps a repeated pair from 0 / 0
        level = _noise_level(values)
        is_close = divisors.abs() <= level * values.abs().amax(-1, True).unsqueeze(-1)
        noise = level * sum(use.norm(2, (-2, -1), True) for use in uses)
        return _quotients(terms, divisors, is_close & (terms.abs() <= noise))
    # A vector also looks unused if the loss multiplies it by a value of 0.
    is_idle = _is_unused(ops.cat(uses, -2)) & ((values != 0) | (of_values == 0))
    are_alike = of_values.unsqueeze(-2) == of_values.unsqueeze(-1)
    is_void = is_idle.unsqueeze(-2) & is_idle.unsqueeze(-1) & are_alike & (divisors == 0)
    return _quotients(terms, divisors, is_void)


def _skew(x: Tensor) -> Tensor:
    return x - x.mH


def _turns(terms: Tensor, divisors: Tensor) -> Tensor:
    """terms / divisors / 2, where a pair of vectors that the tangent does not mix gives 0."""
    return _quotients(terms, divisors, (terms == 0) & (divisors == 0)) / 2


def _check_ignores_phases(name: str, turns: Tensor) -> None:
    """`turns` is the gradient for rotating the vectors, whose diagonal is for their phases.

    A backward pass that is to be differentiated is not checked, since its gradients may be probes.
    """
    if not turns.is_complex() or turns.is_meta or is_differentiated(turns):
        return
    sizes = turns.abs()
    if ops._all_samples(sizes.diagonal(0, -2, -1) > 0.01 * (1 + sizes.sum(-2))).any():
        raise RuntimeError(
            f"linalg.{name}: the loss depends on the phases of the vectors, which are arbitrary"
        )


class LinalgEigh(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, upper: bool, any_signs: bool) -> tuple[Tensor, ...]:
        results = factors_of("eigh", a, upper, any_signs)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*results)
        ctx.save_for_forward(*results)
        return results

    @staticmethod
    def backward(ctx: Any, of_values: Tensor | None, of_vectors: Tensor | None) -> Any:
        values, vectors = ctx.saved_tensors
        if of_vectors is None:
            scaled = vectors * (0 if of_values is None else of_values.unsqueeze(-2))
            return scaled @ vectors.mH, None, None
        turns, gaps = _skew(vectors.mH @ of_vectors) / 2, _gaps(values)
        _check_ignores_phases("eigh", turns)
        if _are_distinct(values, gaps):
            core = turns / gaps
        else:
            core = _rotations(turns, gaps, values, of_values, of_vectors)
        if of_values is not None:
            core = core + of_values.diag_embed()
        return vectors @ core @ vectors.mH, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> tuple[Tensor, ...]:
        values, vectors = ctx.saved_tensors
        core = vectors.mH @ tangent @ vectors
        return core.diagonal(0, -2, -1).real, vectors @ _turns(core + core.mH, _gaps(values))


def _reads_upper(x: Tensor, triangle: str) -> bool:
    check_matrices(x, square=True)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return triangle in "Uu"


@composed(FUNCTION | OUT, namespace="linalg")
def eigh(input: Tensor, UPLO: str = "L") -> Eigenpairs:
    """The eigenvalues of each Hermitian matrix, ascending, and its eigenvectors as columns.

    Reads the lower ("L") or the upper ("U") triangle alone. The gradient is Hermitian.
    """
    upper = _reads_upper(input, UPLO)
    if is_differentiated(input):
        return Eigenpairs(LinalgEigh.apply(input, upper, False))
    return Eigenpairs(factors_of("eigh", input, upper))


@composed(FUNCTION | OUT, namespace="linalg")
def eigvalsh(input: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of eigh."""
    if is_differentiated(input):
        pairs: tuple[Tensor, ...] = LinalgEigh.apply(input, _reads_upper(input, UPLO), True)
        return pairs[0]
    values: tuple[Tensor] | None = _decompose(input, "eigvalsh", False) if UPLO == "L" else None
    return (values or factors_of("eigvalsh", input, _reads_upper(input, UPLO)))[0]


@composed(FUNCTION | OUT, namespace="linalg")
def eig(input: Tensor) -> Eigenpairs:
    """The eigenvalues of each matrix, in no set order, and its unit eigenvectors as columns.

    Both are complex, whatever the input is.
    """
    check_matrices(input, square=True)
    values, vectors = factors_of("eig", input.detach(), False)
    if not is_differentiated(input):
        return named(Eigenpairs, values, vectors)
    packed = ops.cat([values.unsqueeze(-2), vectors], -2)
    packed = _functions._as_eigenpairs(input.to(packed.dtype), packed)
    return named(Eigenpairs, packed[..., 0, :].clone(), packed[..., 1:, :].clone())


@composed(FUNCTION | OUT, namespace="linalg")
def eigvals(input: Tensor) -> Tensor:
    """The eigenvalues of eig."""
    if is_differentiated(input):
        return eig(input).eigenvalues
    check_matrices(input, square=True)
    return factors_of("eigvals", input, False)[0]


class LinalgSvd(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, full: bool, any_signs: bool) -> tuple[Tensor, ...]:
        results = factors_of("svd", a, full, any_signs)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*results)
        ctx.save_for_forward(*results)
        return results

    @staticmethod
    def backward(ctx: Any, of_u: Tensor | None, of_s: Tensor | None, of_vh: Tensor | None) -> Any:
        all_u, s, all_vh = ctx.saved_tensors
        k, m, n = s.size(-1), all_u.size(-2), all_vh.size(-1)
        u = all_u if m == k else all_u[..., :k]
        vh = all_vh if n == k else all_vh[..., :k, :]
        if of_u is None and of_vh is None:
            return (u * (0 if of_s is None else of_s.unsqueeze(-2))) @ vh, None, None
        left = None if of_u is None else u.mH @ (of_u if m == k else of_u[..., :k])
        right = None if of_vh is None else vh @ (of_vh if n == k else of_vh[..., :k, :]).mH
        gradient = u @ _svd_core(s, of_s, left, right) @ vh
        if of_u is not None and m > k:
            gradient = gradient + _out_of_span(all_u, s, of_u, of_s) @ vh
        if of_vh is not None and n > k:
            gradient = gradient + u @ _out_of_span(all_vh.mH, s, of_vh.mH, of_s).mH
        return gradient, None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> tuple[Tensor, ...]:
        all_u, s, all_vh = ctx.saved_tensors
        k = s.shape[-1]
        u, v = all_u[..., :k], all_vh.mH[..., :k]
        moved = tangent @ v
        core, gaps = u.mH @ moved, _gaps(s)
        together = _turns(core + core.mH, gaps)
        apart = _turns(_skew(core), s.unsqueeze(-1) + s.unsqueeze(-2))
        of_u, of_v = u @ (together + apart), v @ (together - apart)
        if u.shape[-2] > k:
            of_u = _with_out_of_span(all_u, of_u, (moved - u @ core) / s.unsqueeze(-2))
        if v.shape[-2] > k:
            outside = (tangent.mH @ u - v @ core.mH) / s.unsqueeze(-2)
            of_v = _with_out_of_span(all_vh.mH, of_v, outside)
        return of_u, core.diagonal(0, -2, -1).real, of_v.mH


def _with_out_of_span(vectors: Tensor, within: Tensor, outside: Tensor) -> Tensor:
    """The tangent of all the vectors, from the two parts of that of the first k."""
    k = within.shape[-1]
    return ops.cat([within + outside, -vectors[..., :k] @ (outside.mH @ vectors[..., k:])], -1)


def _svd_core(s: Tensor, of_s: Tensor | None, left: Tensor | None, right: Tensor | None) -> Tensor:
    """The gradient of U.H A V, given those of U and V in their own bases. The two turn together by
    the gaps between the values, and against each other by their sums, so no value is squared."""
    if left is not None and right is not None:
        together, apart = _skew(left + right), _skew(left - right)
    elif left is not None:
        together = apart = _skew(left)
    elif right is not None:
        together = _skew(right)
        apart = -together
    _check_ignores_phases("svd", together)
    gaps = _gaps(s)
    sums = gaps.add(s.unsqueeze(-1), alpha=2)
    if _are_distinct(s, gaps):
        core = (together / gaps).addcdiv(apart, sums) / 2
    else:
        uses = [side for side in (left, right) if side is not None]
        core = _rotations(together, gaps, s, of_s, *uses) / 2
        core = core + _rotations(apart, sums, s, of_s, *uses) / 2
    if core.is_complex() and left is not None and right is not None:  # their phases part
        phases = apart.diagonal(0, -2, -1)
        core = core + (_turns(phases, s) / 2).diag_embed()
    return core if of_s is None else core + of_s.diag_embed()


def _out_of_span(vectors: Tensor, s: Tensor, of_vectors: Tensor, of_s: Tensor | None) -> Tensor:
    """What the gradient of A V gains as the first k columns of U leave their span. Any further
    columns stay orthogonal to them, and turn no more than that takes."""
    k = s.shape[-1]
    first, of_first = vectors[..., :k], of_vectors[..., :k]
    terms = of_first - first @ (first.mH @ of_first)
    if vectors.shape[-1] > k:
        terms = terms - vectors[..., k:] @ (of_vectors[..., k:].mH @ first)
    plain = terms / s.unsqueeze(-2)
    if _known_finite(plain):
        return plain
    is_void = _is_unused(terms) & (s == 0)
    is_void = is_void if of_s is None else is_void & (of_s == 0)
    return _quotients(terms, s.unsqueeze(-2), is_void.unsqueeze(-2))


def _check_no_driver(driver: str | None) -> None:
    if driver is not None:
        raise RuntimeError(f"driver={driver!r} is for CUDA's solvers, which are not in use")


@composed(FUNCTION | OUT, namespace="linalg")
def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> USVh:
    """The singular value decomposition A = U @ diag(S) @ Vh, with S descending.

    With `full_matrices`, U and Vh are square.
    """
    check_matrices(A)
    _check_no_driver(driver)
    if is_differentiated(A):
        return USVh(LinalgSvd.apply(A, full_matrices, False))
    return USVh(factors_of("svd", A, full_matrices))


@composed(FUNCTION | OUT, namespace="linalg")
def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values of each matrix, descending."""
    values: tuple[Tensor] | None = _decompose(A, "svdvals", False) if driver is None else None
    if values:
        return values[0]
    check_matrices(A)
    _check_no_driver(driver)
    return singular_values(A)


def singular_values(a: Tensor) -> Tensor:
    """svdvals, for matrices that are already checked."""
    if is_differentiated(a):
        factors: tuple[Tensor, ...] = LinalgSvd.apply(a, False, True)
        return factors[1]
    return factors_of("svdvals", a, False)[0]


def _qr_factors(a: Tensor, mode: str) -> tuple[Tensor, ...]:
    if mode == "r":
        return (a.new_empty(0), *factors_of("r", a, False))
    return factors_of("qr", a, mode == "complete")


def _differentiable_factors(ctx: Any) -> tuple[Tensor, Tensor]:
    q, r = ctx.saved_tensors
    if ctx.mode == "r" or r.shape[-2] > r.shape[-1]:
        raise RuntimeError(f"linalg.qr: mode {ctx.mode!r} has no derivative; use 'reduced'")
    return q, r


def _square_qr_gradient(q: Tensor, r: Tensor, of_q: Tensor, of_r: Tensor) -> Tensor:
    """For an R that is square."""
    core = r @ of_r.mH - of_q.mH @ q
    hermitian = core.tril(-1) + core.mH.triu()
    if hermitian.is_complex():
        hermitian = (hermitian + hermitian.mH) / 2
    right = of_q + q @ hermitian
    return _functions.linalg_solve_triangular(r.mH, right, upper=False, left=False)


class LinalgQr(Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, mode: str) -> tuple[Tensor, ...]:
        results = _qr_factors(a, mode)
        ctx.mode = mode
        ctx.save_for_backward(*results)
        ctx.save_for_forward(*results)
        return results

    @staticmethod
    def backward(ctx: Any, of_q: Tensor, of_r: Tensor) -> Any:
        """Columns beyond the first k are Q times those of R, and take no part in choosing Q."""
        q, r = _differentiable_factors(ctx)
        k, n = r.shape[-2:]
        if k == n:
            return _square_qr_gradient(q, r, of_q, of_r), None
        of_q = of_q + q @ (r[..., k:] @ of_r[..., k:].mH)
        of_first = _square_qr_gradient(q, r[..., :k], of_q, of_r[..., :k])
        return ops.cat([of_first, q @ of_r[..., k:]], -1), None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, _: None) -> tuple[Tensor, ...]:
        q, r = _differentiable_factors(ctx)
        k = q.shape[-1]
        moved = _functions.linalg_solve_triangular(
            r[..., :k], tangent[..., :k], upper=True, left=False
        )
        core = q.mH @ moved
        turns = _skew(core.tril(-1) + core.tril()) / 2
        return moved - q @ (core - turns), (q.mH @ tangent - turns @ r).triu()


@composed(FUNCTION | OUT, namespace="linalg")
def qr(A: Tensor, mode: str = "reduced") -> QR:
    """A = Q @ R, where Q has orthonormal columns and R is upper triangular.

    In the mode "complete" Q is square, and in "r" it is left empty.
    """
    if mode == "reduced" and (factors := _decompose(A, "qr", False)):
        return QR(factors)
    check_matrices(A)
    if mode not in ("reduced", "complete", "r"):
        raise RuntimeError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    return named(QR, *(LinalgQr.apply(A, mode) if is_differentiated(A) else _qr_factors(A, mode)))


@composed(WITH_OUT, names="qr")
def _top_level_qr(input: Tensor, some: bool = True) -> QR:
    """linalg.qr, in the mode "reduced" if `some` and otherwise "complete"."""
    return qr(input, "reduced" if some else "complete")


@composed(WITH_OUT, names="svd")
def _top_level_svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> USV:
    """As linalg.svd, but gives V and not Vh. Without `compute_uv`, U and V are zeros."""
    if compute_uv:
        u, s, vh = svd(input, not some)
        return named(USV, u, s, vh.mH)
    s = svdvals(input)
    u, v = (
        ops.zeros([*s.shape[:-1], n, n], dtype=input.dtype, device=s.device)
        for n in input.shape[-2:]
    )
    return named(USV, u, s, v)
