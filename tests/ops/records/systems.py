"""The LU and LDL families, reflections, and systems of tensors."""

import numpy as np

from ..dtypes import FLOAT64, INT32, NUMBERS, always, same, summed
from ..samples import Given, Holding, T, call
from .matrices import (
    SINGULAR,
    SMALL,
    Dominant,
    Regular,
    matrix_op,
    mH,
    mirrored,
    mT,
    solve_triangular,
)


def lu_factor(a, pivot=True):
    a, pivots = a.copy(), np.zeros((*a.shape[:-2], min(a.shape[-2:])))
    for at in np.ndindex(a.shape[:-2]):
        x = a[at]
        for j in range(min(x.shape)):
            best = j + np.argmax(abs(x[j:, j].real) + abs(x[j:, j].imag)) * pivot
            x[[j, best]], pivots[at][j] = x[[best, j]], best + 1
            x[j + 1 :, j] /= x[j, j] or 1
            x[j + 1 :, j + 1 :] -= np.outer(x[j + 1 :, j], x[j, j + 1 :])
    return a, pivots


def lu_factor_ex(a):
    factors, pivots = lu_factor(a)
    is_zero = np.diagonal(factors, 0, -2, -1) == 0
    return factors, pivots, (is_zero.argmax(-1) + 1) * is_zero.any(-1)


def lu_unpack(factors, pivots):
    m, k = factors.shape[-2], pivots.shape[-1]
    permutation = np.tile(np.eye(m, dtype=factors.dtype), (*pivots.shape[:-1], 1, 1))
    for *at, j in np.ndindex(pivots.shape):
        pair = [j, int(pivots[(*at, j)]) - 1]
        permutation[tuple(at)][:, pair] = permutation[tuple(at)][:, pair[::-1]]
    return permutation, np.tril(factors[..., :k], -1) + np.eye(m, k), np.triu(factors[..., :k, :])


def lu_solve(factors, pivots, b, left=True, adjoint=False):
    p, lower, upper = lu_unpack(factors, pivots)
    inverse = np.linalg.inv(p @ lower @ upper)
    inverse = mH(inverse) if adjoint else inverse
    return inverse @ b if left else b @ inverse


def triangular_solve(b, a, upper=True, transpose=False, unitriangular=False):
    x = solve_triangular(mT(a) if transpose else a, b, upper != transpose, True, unitriangular)
    return x, np.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))


def ldl_factor(a):
    """For matrices that need no swaps, whose U is D L.T."""
    factors, pivots = lu_factor(mirrored(a, False), pivot=False)
    return np.tril(factors), pivots


def ldl_solve(factors, _, b):
    eye = np.eye(factors.shape[-1])
    lower = np.tril(factors, -1) + eye
    return np.linalg.inv(lower @ (factors * eye) @ mT(lower)) @ b


def geqrf(a):
    transposed, tau = np.linalg.qr(a, "raw")
    return mT(transposed), tau


def reflected(packed, tau):
    q = eye = np.eye(packed.shape[-2])
    for j in range(tau.shape[-1]):
        v = np.tril(packed, -1)[..., j, None] + eye[:, j, None]
        q = q @ (eye - tau[..., j, None, None] * v * mH(v))
    return q


def householder_product(packed, tau):
    return reflected(packed, tau)[..., : packed.shape[-1]]


def ormqr(packed, tau, x, left=True, transpose=False):
    q = mH(reflected(packed, tau)) if transpose else reflected(packed, tau)
    return q @ x if left else x @ q


class RegularTensor(T):
    """A regular matrix, in a shape of more dimensions."""

    def make(self, rng, dtype, domain):
        order = round(np.prod(self.shape) ** 0.5)
        return Regular(order, order).make(rng, dtype, domain).reshape(self.shape)


def pivots(values):
    return Given(values, INT32)


# The order 9 is the first to be factored in blocks.
MATRICES = [call(Regular(*shape)) for shape in [(3, 3), (2, 4, 2), (2, 2, 4), (9, 9), (0, 2, 3)]]
VECTOR = (RuntimeError, call(T(3)))
PIVOTS = pivots([3, 3, 3])
WITH_PIVOTS = (same, always(INT32))
WITH_PIVOTS_AND_INFO = (*WITH_PIVOTS, always(INT32))
BAD_SOLVES = [
    (RuntimeError, call(T(3, 3), pivots([1, 4, 3]), T(3, 1))),
    (RuntimeError, call(T(3, 3), pivots([0, 2, 3]), T(3, 1))),
    (RuntimeError, call(T(3, 3), pivots([1, 2, -3]), T(3, 1))),
    (RuntimeError, call(T(3, 3), pivots([1, 2]), T(3, 1))),
    (RuntimeError, call(T(3, 3), T(3), T(3, 1))),
    (RuntimeError, call(T(3, 3), PIVOTS, T(2, 1))),
    (RuntimeError, call(T(3, 3), PIVOTS, T(3, 1, dtype=FLOAT64))),
]
REFLECTIONS = [call(T(4, 3), T(3)), call(T(2, 3, 3), T(2, 2))]
ALL_FORMS = "function method out"

OPS = [
    matrix_op(
        "linalg.lu_factor",
        lu_factor,
        MATRICES,
        result=WITH_PIVOTS,
        bad=[VECTOR, (RuntimeError, call(SINGULAR))],
    ),
    matrix_op(
        "linalg.lu_factor",
        lu_factor,
        [call(Dominant(3, 3), pivot=False)],
        variant="unpivoted",
        result=WITH_PIVOTS,
        in_pytorch=False,  # but for CUDA
    ),
    matrix_op(
        "linalg.lu_factor_ex",
        lu_factor_ex,
        [MATRICES[1], call(SINGULAR)],
        result=WITH_PIVOTS_AND_INFO,
        bad=[(RuntimeError, call(SINGULAR, check_errors=True))],
    ),
    matrix_op("lu", lu_factor, MATRICES[:1], result=WITH_PIVOTS, forms=ALL_FORMS),
    # P is a constant, so test_complex_linalg.py checks the gradients of the next two.
    matrix_op(
        "linalg.lu",
        lambda a: lu_unpack(*lu_factor(a)),
        [*MATRICES[1:3], call(SINGULAR)],
        gradient=None,
        bad=[VECTOR],
    ),
    matrix_op(
        "lu_unpack",
        lu_unpack,
        [call(T(3, 4), PIVOTS), call(T(2, 3, 2), pivots([[2, 3], [1, 2]]))],
        follows=0,
        gradient=None,
        bad=[(RuntimeError, call(T(2, 2), pivots([1, 3]))), (RuntimeError, call(T(2, 2), PIVOTS))],
    ),
    matrix_op(
        "linalg.lu_solve",
        lu_solve,
        [
            call(Dominant(3, 3), PIVOTS, T(2, 3, 2)),
            call(Dominant(2, 2, 2), pivots([[2, 2], [1, 2]]), T(3, 2), left=False),
            call(Dominant(3, 3), PIVOTS, T(3, 1), adjoint=True),
        ],
        follows=0,
        bad=BAD_SOLVES,
    ),
    matrix_op(
        "lu_solve",
        lambda b, factors, pivots: lu_solve(factors, pivots, b),
        [call(T(3, 2), Dominant(3, 3), PIVOTS)],
        forms=ALL_FORMS,
        follows=0,
    ),
    matrix_op(
        "triangular_solve",
        triangular_solve,
        [call(T(2, 3, 2), Dominant(3, 3)), call(T(3, 1), Dominant(3, 3), False, True, True)],
        forms=ALL_FORMS,
        bad=[(RuntimeError, call(T(3), T(3, 3)))],
    ),
    # test_complex_linalg.py has matrices that need swaps.
    matrix_op(
        "linalg.ldl_factor",
        ldl_factor,
        [call(Dominant(2, 4, 4))],
        result=WITH_PIVOTS,
        gradient=None,
        bad=[(RuntimeError, call(T(2, 3))), (RuntimeError, call(SINGULAR))],
    ),
    matrix_op(
        "linalg.ldl_factor_ex",
        lambda a: (*ldl_factor(a), 0),
        [call(Dominant(3, 3))],
        result=WITH_PIVOTS_AND_INFO,
        gradient=None,
    ),
    matrix_op(
        "linalg.ldl_solve",
        ldl_solve,
        [call(Dominant(3, 3), pivots([1, 2, 3]), T(2, 3, 2))],
        follows=0,
        gradient=None,
        bad=BAD_SOLVES,
    ),
    matrix_op("geqrf", geqrf, MATRICES[1:3], forms=ALL_FORMS, gradient=None, bad=[VECTOR]),
    matrix_op(
        "linalg.householder_product",
        householder_product,
        REFLECTIONS,
        domain=SMALL,
        bad=[(RuntimeError, call(T(2, 3), T(2))), (RuntimeError, call(T(3, 2), T(3)))],
    ),
    matrix_op("orgqr", householder_product, REFLECTIONS[:1], forms=ALL_FORMS, domain=SMALL),
    matrix_op(
        "ormqr",
        ormqr,
        [call(T(4, 3), T(3), T(4, 2)), call(T(3, 3), T(2), T(2, 3), False, True)],
        forms=ALL_FORMS,
        domain=SMALL,
        bad=[(RuntimeError, call(T(3, 3), T(3), T(2, 3, 3)))],
    ),
    matrix_op(
        "linalg.tensorinv",
        np.linalg.tensorinv,
        [call(RegularTensor(2, 3, 6)), call(RegularTensor(4, 2, 2), 1)],
        bad=[(RuntimeError, call(T(2, 3, 5))), (RuntimeError, call(T(1, 1), 0))],
    ),
    matrix_op(
        "linalg.tensorsolve",
        np.linalg.tensorsolve,
        [call(RegularTensor(2, 3, 6), T(2, 3)), call(RegularTensor(2, 2, 4), T(4), (1, 0))],
        bad=[(RuntimeError, call(T(2, 3, 5), T(2, 3)))],
    ),
    matrix_op(
        "linalg.vander",
        lambda x, N=None: x[..., None] ** np.arange(N or x.shape[-1]),
        [call(T(3)), call(T(2, 3), N=4), call(Holding([0, 2]))],
        forms="function",
        dtypes=NUMBERS,
        result=summed,
        domain=SMALL,
        bad=[(RuntimeError, call(T(3), N=1))],
    ),
]
