"""einsum and the other products that are built on matmul, and distances and covariances."""

from functools import partial

import numpy as np

from ..compare import ACCUMULATED
from ..dtypes import ALL_DTYPES, FLOAT64, FLOATS, NUMBERS, floating
from ..record import Op
from ..samples import FEW_INTEGERS, Holding, T, call

product = partial(Op, forms="function method out", dtypes=NUMBERS, tolerance=ACCUMULATED)


def refused(*calls):
    return [(RuntimeError, sample) for sample in calls]


def add_product(name, multiply, left, right, shape, bad=()):
    def reference(x, a, b, beta=1, alpha=1):
        return (beta * x if beta else 0) + alpha * multiply(a, b)

    operands = T(*left), T(*right)
    samples = [
        call(T(*shape), *operands),
        call(T(shape[-1]), *operands, beta=3, alpha=2),
        call(Holding(np.full(shape, np.nan)), *operands, beta=0).on(FLOATS),
    ]
    bad = refused(call(T(7), *operands), call(T(*shape), T(*left, 1), T(*right)), *bad)
    return product(name, reference, samples, forms="function method inplace out", bad=bad)


def einsum(*args):
    """NumPy's, which however cannot sum over an ellipsis."""
    if isinstance(args[0], str) and args[0] == "...i->i":
        return args[1].sum((0, 1))
    return np.einsum(args[0], *args[1]) if isinstance(args[1], list) else np.einsum(*args)


def block_diag(*blocks):
    blocks = [np.atleast_2d(x) for x in blocks]
    return np.block(
        [[x if x is y else np.zeros((len(x), y.shape[1]), x.dtype) for y in blocks] for x in blocks]
    )


def cross(a, b, dim=-1):
    return np.cross(a, b, axis=dim)


def cdist(a, b, p=2, compute_mode=None):
    return np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], p, axis=-1)


OPS = [
    add_product(
        "addmm", np.matmul, (3, 4), (4, 5), (3, 5), [call(T(5, dtype=FLOAT64), T(3, 4), T(4, 5))]
    ),
    add_product("addmv", np.matmul, (3, 4), (4,), (3,)),
    add_product("baddbmm", np.matmul, (2, 3, 4), (2, 4, 5), (2, 3, 5)),
    add_product("addbmm", lambda a, b: (a @ b).sum(0), (2, 3, 4), (2, 4, 5), (3, 5)),
    product(
        "addr",
        lambda x, a, b, beta=1, alpha=1: beta * x + alpha * np.outer(a, b),
        [call(T(2, 3), T(2), T(3)), call(T(3), T(2), T(3), beta=0, alpha=2).on(NUMBERS)],
        forms="function method inplace out",
        dtypes=ALL_DTYPES,
        domain=FEW_INTEGERS,
        complex_samples=[call(T(3), T(2), T(3), beta=1j, alpha=2 - 1j)],
        bad=refused(call(T(3, 2), T(2), T(3)), call(T(3), T(2), T(3), alpha=1j)),
    ),
    product("vdot", np.vdot, [call(T(5), T(5))], bad=refused(call(T(2, 2), T(2, 2)))),
    *[
        product(
            name,
            np.outer,
            [call(T(3), T(4)), call(T(0), T(2))],
            dtypes=ALL_DTYPES,
            bad=refused(call(T(2, 2), T(2))),
        )
        for name in ("outer", "ger")
    ],
    product(
        "einsum",
        einsum,
        [
            call("ij,jk->ik", T(3, 4), T(4, 5)),
            call("bAj, bkj", [T(2, 3, 4), T(2, 5, 4)]),
            call("...ij,...j->i...", T(2, 1, 3, 4), T(5, 4)),
            call("ij,ij->j", T(3, 4), T(3, 4)),
            call("iji,k->kj", T(3, 2, 3), T(4)),
            call("ij,jk->ki", T(3, 1), T(4, 5)),
            call("ij,jk,k,,i->i", T(3, 4), T(4, 5), T(5), T(), T(3)),
            call("ij,jk", T(3, 0), T(0, 2)),
            call("...i->i", T(2, 3, 4)).on(FLOATS),
        ],
        forms="function",
        bad=[
            *refused(
                call("ij,jk", T(3, 4), T(5, 6)),
                call("ii", T(1, 3)),
                call("ij", T(3)),
                call("i", T(3, 3)),
                call("i,i", T(3)),
                call("i", T(3), T(3)),
                call("i->j", T(3)),
                call("i->ii", T(3)),
                call("i->i->i", T(3)),
                call("i-", T(3)),
                call("..i", T(3)),
                call("...i...", T(3)),
                call("é", T(3)),
                call("i" * 100, T(3)),
                call("i,i", T(3), T(3, dtype=FLOAT64)),
            ),
            (ValueError, call("i")),
            (ValueError, call("i", [])),
            (ValueError, call(T(3), (52,))),
            (TypeError, call("i", 3)),
        ],
    ),
    product(
        "einsum",
        lambda *args: np.einsum(*[list(x) if isinstance(x, tuple) else x for x in args]),
        [
            call(T(2, 3, 4), (..., 30, 1), T(4, 5), (1, 2)),
            call(T(3), (0,), T(4), (1,), (1, 0)),
        ],
        variant="sublists",
        forms="function",
    ),
    product(
        "tensordot",
        lambda a, b, dims=2: np.tensordot(a, b, dims),
        [
            call(T(2, 3, 4), T(3, 4, 5)),
            call(T(2), T(3), 0),
            call(T(2, 3, 4), T(4, 2), ((0, -1), (1, 0))),
        ],
        forms="function out",
        bad=refused(
            call(T(2, 3), T(3, 2)), call(T(2), T(2), 3), call(T(2, 2), T(2, 2), ((0, 0), (0, 1)))
        ),
    ),
    product(
        "inner", np.inner, [call(T(2, 4), T(3, 4)), call(T(), T(3))], bad=refused(call(T(1), T(3)))
    ),
    product("kron", np.kron, [call(T(2, 3), T(4, 2)), call(T(2), T(2, 1, 3))], dtypes=ALL_DTYPES),
    product(
        "linalg.vecdot",
        lambda x, y, dim=-1: (x.conj() * y).sum(dim),
        [call(T(2, 3), T(3)), call(T(2, 3), T(2, 3), dim=0)],
        forms="function out",
        dtypes=FLOATS,
    ),
    product(
        "linalg.cross",
        cross,
        [call(T(3, 3), T(1, 3)), call(T(3, 2), T(3, 2), dim=0)],
        forms="function out",
        bad=refused(call(T(2), T(2)), call(T(2, 3), T(3))),
    ),
    product(
        "cross",
        partial(cross, dim=1),
        [call(T(2, 3, 3), T(2, 3, 3), dim=1), call(T(2, 3), T(2, 3))],
        bad=refused(call(T(2), T(2))),
    ),
    product(
        "linalg.multi_dot",
        np.linalg.multi_dot,
        [call([T(4, 2), T(2, 5), T(5, 1)]), call([T(2), T(2, 3), T(3, 2), T(2)])],
        forms="function out",
        domain=FEW_INTEGERS,
        bad=refused(call([T(2, 2)]), call([T(2, 3), T(2, 3)]), call([T(2, 2), T(2), T(2)])),
    ),
    Op(
        "block_diag",
        block_diag,
        [call(T(2, 3), T(2), T(), T(0, 2), T(1, 2))],
        forms="function",
        bad=refused(call(T(2, 2, 2))),
    ),
    product(
        "dist",
        lambda a, b, p=2: np.linalg.norm((a - b).ravel(), p),
        [call(T(2, 3), T(3)), call(T(4), T(4), 3)],
        forms="function method",
        dtypes=FLOATS,
    ),
    product(
        "cdist",
        cdist,
        [
            call(T(2, 3, 4), T(5, 4)),
            call(T(3, 4), T(5, 4), 1),
            call(T(2, 3, 4), T(5, 4), compute_mode="use_mm_for_euclid_dist"),
        ],
        forms="function",
        dtypes=FLOATS,
        bad=[
            *refused(call(T(2, 1), T(2, 3)), call(T(3), T(3)), call(T(2, 3), T(2, 3), -1)),
            (ValueError, call(T(2, 3), T(2, 3), 2, "fast")),
        ],
    ),
    product(
        "cov",
        lambda x, correction=1: np.cov(x, ddof=correction),
        [call(T(3, 6)), call(T(5), correction=0)],
        forms="function method",
        result=floating,
        domain=FEW_INTEGERS,
        bad=refused(call(T(2, 2, 2))),
    ),
    product(
        "corrcoef",
        np.corrcoef,
        [call(T(3, 9)), call(T(5))],
        forms="function method",
        result=floating,
    ),
]
