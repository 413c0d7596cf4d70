"""eigh, svd and qr, and what follows from the singular values."""

import numpy as np

from ..dtypes import INT64, always, same
from ..samples import Holding, T, call
from .matrices import NOT_SQUARE, SINGULAR, Dominant, Regular, matrix_op, mH

RECTANGLES = [
    call(Regular(3, 3)),
    call(Regular(2, 4, 2)),
    call(Regular(2, 4)),
    call(Regular(0, 2, 3)),
]
VECTOR = (RuntimeError, call(T(3)))
SYMMETRIC = [call(Dominant(3, 3)), call(Dominant(2, 4, 4), "U"), call(T(0, 0))]
BAD_SYMMETRIC = [*NOT_SQUARE, (RuntimeError, call(T(2, 2), "X"))]


def singular_values(a):
    return np.linalg.svd(a, compute_uv=False)


def old_svd(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u, s, mH(vh)


def least_squares(a, b, driver="gelsy"):
    solution, residuals, rank, values = np.linalg.lstsq(a, b, rcond=None)
    return (
        solution,
        [] if driver == "gelsy" else residuals,
        [] if driver == "gels" else rank,
        values if driver == "gelsd" else [],
    )


OPS = [
    # test_linalg.py checks the gradients of those that read one triangle.
    matrix_op("linalg.eigh", np.linalg.eigh, SYMMETRIC, gradient=None, bad=BAD_SYMMETRIC),
    matrix_op("linalg.eigvalsh", np.linalg.eigvalsh, SYMMETRIC, gradient=None, bad=BAD_SYMMETRIC),
    matrix_op(
        "linalg.svd",
        np.linalg.svd,
        [call(T(3, 3)), call(T(2, 4, 2), False), call(T(2, 4), False), call(Holding([[3, 4]]))],
        bad=[VECTOR, (RuntimeError, call(T(2, 2), driver="gesvd"))],
    ),
    matrix_op("svd", old_svd, [call(T(2, 4))], forms="function method out"),
    matrix_op("linalg.svdvals", singular_values, [call(T(2, 4, 3)), call(T(2, 0))], bad=[VECTOR]),
    matrix_op(
        "linalg.qr",
        np.linalg.qr,
        [*RECTANGLES, call(Holding([[3], [4]]), "complete")],
        bad=[VECTOR, (RuntimeError, call(T(2, 2), "raw"))],
    ),
    matrix_op("qr", np.linalg.qr, RECTANGLES[1:2], forms="function method out"),
    matrix_op(
        "linalg.pinv",
        np.linalg.pinv,
        [*RECTANGLES, call(SINGULAR)],
        bad=[VECTOR, (TypeError, call(T(2, 2), 0.1, rtol=0.1))],
    ),
    matrix_op("pinverse", np.linalg.pinv, RECTANGLES[1:2], forms="function method"),
    matrix_op(
        "linalg.matrix_rank",
        np.linalg.matrix_rank,
        [*RECTANGLES[:3], call(SINGULAR)],
        result=always(INT64),
        gradient=False,
        bad=[VECTOR],
    ),
    matrix_op(
        "linalg.cond",
        lambda *args: np.linalg.cond(*args).real,  # NumPy 1 keeps a complex dtype
        [call(Dominant(2, 3, 3), p) for p in (None, -2, 1, "fro")] + [call(SINGULAR, 1)],
        bad=[VECTOR, (RuntimeError, call(T(2, 3), 1)), (RuntimeError, call(T(2, 2), 3))],
    ),
    # Some of its results are constants, so test_linalg.py checks the gradients.
    matrix_op(
        "linalg.lstsq",
        least_squares,
        [
            call(Regular(5, 3), T(5)),
            call(Regular(2, 4), T(2, 3), driver="gelsd"),
            call(Regular(5, 3), T(5, 2), driver="gelsd"),
            call(Regular(5, 3), T(5), driver="gels"),
            call(SINGULAR, T(2)),
        ],
        result=(same, same, always(INT64), same),
        gradient=None,
        bad=[(RuntimeError, call(T(3, 2), T(2))), (RuntimeError, call(T(2, 2), T(2), driver="qr"))],
    ),
]
