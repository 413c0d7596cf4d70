"""Solvers, factorizations and functions of matrices."""

from functools import partial

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import FLOAT64, FLOATS, INT32, NUMBERS, always, same
from ..record import Op
from ..samples import Domain, Holding, T, call


class Regular(T):
    """Well-conditioned matrices whose largest elements are off the diagonal, so rows must swap."""

    def make(self, rng, dtype, domain):
        n = self.shape[-1]
        x = rng.uniform(-1, 1, self.shape) / max(n, 1) + 2 * np.roll(np.eye(*self.shape[-2:]), 1, 0)
        return x.astype(self.dtype or dtype)


class Dominant(T):
    """Unsymmetric matrices, of which either triangle makes a positive-definite one."""

    def make(self, rng, dtype, domain):
        n = self.shape[-1]
        x = rng.uniform(-1, 1, self.shape) / max(n, 1) + np.diag(np.linspace(1, 4, n))
        return x.astype(self.dtype or dtype)


matrix_op = partial(Op, forms="function out", dtypes=FLOATS, tolerance=ACCUMULATED, full_rank=True)


def mT(x):
    return np.swapaxes(x, -1, -2)


def mH(x):
    return mT(x).conj()


def triangle(x, upper):
    return np.triu(x) if upper else np.tril(x)


def mirrored(x, upper):
    return triangle(x, upper) + mT(np.triu(x, 1) if upper else np.tril(x, -1))


def solve(a, b, left=True):
    if b.ndim == 1 or b.shape == a.shape[:-1]:
        return (np.linalg.inv(a) @ b[..., None])[..., 0]
    return np.linalg.inv(a) @ b if left else b @ np.linalg.inv(a)


def solve_triangular(a, b, upper, left=True, unitriangular=False):
    a = np.where(np.eye(a.shape[-1]) * unitriangular, 1, triangle(a, upper))
    return np.linalg.inv(a) @ b if left else b @ np.linalg.inv(a)


def cholesky(a, upper=False):
    factor = np.linalg.cholesky(mT(a) if upper else a)
    return mT(factor) if upper else factor


def cholesky_inverse(factor, upper=False):
    factor = np.tril(mH(factor) if upper else factor)
    return np.linalg.inv(factor @ mH(factor))


def with_info(reference):
    return lambda a, *args: (reference(a, *args), np.zeros(a.shape[:-2]))


def exponential(x):
    """By the eigenvalues, which are distinct in a random matrix."""
    values, vectors = np.linalg.eig(x)
    result = (vectors * np.exp(values)[..., None, :]) @ np.linalg.inv(vectors)
    return result if np.iscomplexobj(x) else result.real


# The order 23 is too large for the workspace on the stack.
SHAPES = [(3, 3), (2, 2, 4, 4), (1, 1), (23, 23), (0, 0), (0, 3, 3)]
REGULAR = [call(Regular(*shape)) for shape in SHAPES]
DOMINANT = [call(Dominant(*shape)) for shape in SHAPES]
NOT_SQUARE = [(RuntimeError, call(T(2, 3))), (RuntimeError, call(T(3)))]
SINGULAR = Holding([[1, 2], [2, 4]])
SMALL = Domain(floats=(-1, 1), integers=(-2, 2))
WITH_INFO = (same, always(INT32))

SYSTEMS = [
    call(Regular(3, 3), T(3)),
    call(Regular(5, 5), T(5, 31)),
    call(Regular(2, 3, 3), T(2, 3)),
    call(Regular(2, 3, 3), T(3)),
    call(Regular(2, 1, 3, 3), T(4, 3, 2)),
    call(Regular(3, 3), T(2, 4, 3), left=False),
    call(Regular(3, 3), T(3, 0)),
]
BAD_SYSTEMS = [
    (RuntimeError, call(T(2, 3), T(2))),
    (RuntimeError, call(T(3, 3), T(2, 3))),
    (RuntimeError, call(T(3, 3), T())),
    (RuntimeError, call(T(2, 3, 3), T(4, 3, 1))),
    (RuntimeError, call(T(3, 3), T(3), left=False)),
    (RuntimeError, call(T(3, 3), T(3, dtype=FLOAT64))),
    (RuntimeError, call(SINGULAR, T(2))),
]
POWERS = [
    call(T(2, 3, 3), 5),
    call(T(2, 2), 0),
    call(T(2, 2), 1),
    call(Regular(3, 3), -2).on(FLOATS),
]

OPS = [
    matrix_op("linalg.solve", solve, SYSTEMS, bad=BAD_SYSTEMS),
    matrix_op("linalg.solve_ex", with_info(solve), SYSTEMS[:3], result=WITH_INFO),
    matrix_op(
        "linalg.solve_triangular",
        solve_triangular,
        [
            call(Dominant(3, 3), T(3, 2), upper=False),
            call(Dominant(2, 5, 5), T(5, 13), upper=True),
            call(Dominant(3, 3), T(2, 2, 3), upper=True, left=False, unitriangular=True),
            call(Dominant(3, 3), T(3, 1), upper=True, unitriangular=True),
        ],
        bad=[(RuntimeError, call(T(3, 3), T(3), upper=True)), (TypeError, call(T(3, 3), T(3, 1)))],
    ),
    matrix_op(
        "linalg.inv", np.linalg.inv, REGULAR, bad=[*NOT_SQUARE, (RuntimeError, call(SINGULAR))]
    ),
    matrix_op("inverse", np.linalg.inv, REGULAR[:1], forms="function method out"),
    matrix_op("linalg.inv_ex", with_info(np.linalg.inv), REGULAR[:2], result=WITH_INFO),
    # test_linalg.py checks the gradients of those that read one triangle.
    matrix_op(
        "linalg.cholesky",
        cholesky,
        [*DOMINANT, call(Dominant(2, 3, 3), upper=True)],
        gradient=None,
        bad=[*NOT_SQUARE, (RuntimeError, call(SINGULAR))],
    ),
    matrix_op(
        "cholesky",
        cholesky,
        [call(Dominant(3, 3), True)],
        forms="function method out",
        gradient=None,
    ),
    matrix_op(
        "linalg.cholesky_ex", with_info(cholesky), DOMINANT[:2], result=WITH_INFO, gradient=None
    ),
    matrix_op(
        "cholesky_solve",
        lambda b, factor, upper=False: cholesky_inverse(factor, upper) @ b,
        [call(T(3, 2), Dominant(3, 3)), call(T(2, 1, 3, 5), Dominant(2, 3, 3), True)],
        forms="function method out",
        gradient=None,
        bad=[(RuntimeError, call(T(3), T(3, 3))), (RuntimeError, call(T(3, 1), T(3)))],
    ),
    matrix_op(
        "cholesky_inverse",
        cholesky_inverse,
        [call(Dominant(3, 3)), call(Dominant(2, 3, 3), True)],
        forms="function method out",
        gradient=None,
        bad=[*NOT_SQUARE, (RuntimeError, call(Holding([[1, 0], [1, 0]])))],
    ),
    matrix_op(
        "linalg.det", np.linalg.det, [*REGULAR[:3], *REGULAR[4:], call(SINGULAR)], bad=NOT_SQUARE
    ),
    matrix_op("det", np.linalg.det, REGULAR[:1], forms="function method"),
    matrix_op("linalg.slogdet", np.linalg.slogdet, [*REGULAR, call(SINGULAR)], bad=NOT_SQUARE),
    matrix_op("slogdet", np.linalg.slogdet, REGULAR[:1], forms="function method out"),
    matrix_op(
        "logdet",
        lambda a: np.log(np.linalg.det(a)),
        [*DOMINANT[:2], call(Regular(2, 2)), call(SINGULAR)],
        forms="function method",
    ),
    *[
        matrix_op(
            name,
            np.linalg.matrix_power,
            POWERS,
            forms=forms,
            dtypes=NUMBERS,
            domain=SMALL,
            bad=[(RuntimeError, call(T(2, 3), 2)), (RuntimeError, call(SINGULAR, -1))],
        )
        for name, forms in [
            ("matrix_power", "function method out"),
            ("linalg.matrix_power", "function out"),
        ]
    ],
    matrix_op(
        "linalg.matrix_exp",
        exponential,
        [call(T(3, 3)), call(T(4, 2, 2)), call(T(2, 1, 1))],
        forms="function",
        domain=SMALL,
        bad=NOT_SQUARE,
    ),
    matrix_op("matrix_exp", exponential, [call(T(2, 2))], forms="function method", domain=SMALL),
    Op(
        "linalg.diagonal",
        lambda x, offset=0: np.diagonal(x, offset, -2, -1),
        [call(T(2, 3, 4), offset=1)],
        forms="function",
        view=True,
    ),
]
