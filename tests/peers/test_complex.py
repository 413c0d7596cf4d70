"""The records with complex input, run through PyTorch too."""

import contextlib

import numpy as np
import pytest
import torch
from ops.cases import seeded
from ops.compare import checking
from ops.complex_cases import assert_near, candidates, refuses
from ops.records import OPS

import varlib

from .test_records import (
    OTHER_GRADIENT,
    OTHER_VALUE,
    UNSPECIFIED,
    Refused,
    read,
    run,
    unless_refused,
)

# Their results are fixed only up to a phase or an order.
AMBIGUOUS = UNSPECIFIED | OTHER_VALUE | {"linalg.eig", "linalg.eigvals", "linalg.qr", "qr"}
# The samples have a complex diagonal, which LAPACK takes to be real in a Cholesky factor.
AMBIGUOUS |= {"cholesky_inverse"}
# PyTorch takes complex input for some samples of these, but only by accident: it returns it as it
# is, casts it to real, or gives a complex loss.
NO_MEANING = "cummax cummin bincount mse_loss poisson_nll_loss soft_margin_loss affine_grid"
# PyTorch leaves out the conjugate of a complex alpha.
WRONG_GRADIENT = OTHER_GRADIENT | {"index_add"}
COMPARABLE = [
    op
    for op in OPS
    if op.in_pytorch and op.name.rpartition(".")[2] not in NO_MEANING.split() and candidates(op)
]

pytestmark = pytest.mark.filterwarnings("ignore")


def gradients(library, inputs, results, key):
    total = library.zeros((), dtype=library.float64)
    for i, y in enumerate(results):
        weights = seeded(key, i).uniform(0.5, 1.5, (*y.shape, 2)) @ [1, 1j]
        total = total + (y * library.tensor(np.asarray(weights))).real.sum()
    inputs = [x for x in inputs if x.requires_grad]
    return library.autograd.grad(total, inputs, materialize_grads=True)


@pytest.mark.parametrize("op", COMPARABLE, ids=repr)
def test_what_pytorch_takes_gives_its_values_and_gradients(op):
    for case in candidates(op):
        with checking(case), contextlib.suppress(Refused):
            theirs = unless_refused(run, torch, case)[1]
            if not all(x.size for x in case.arrays):  # it has no kernel to lack for those
                continue
            assert not refuses(case), "PyTorch takes this"
            if op.name in AMBIGUOUS:
                continue
            assert_near([*map(read, run(varlib, case)[1])], [*map(read, theirs)], 1e7)
            if op.gradient and op.name not in WRONG_GRADIENT:
                inputs, results = unless_refused(run, torch, case, True)
                expected = unless_refused(gradients, torch, inputs, results, op)
                ours = gradients(varlib, *run(varlib, case, True), op)
                assert_near([*map(read, ours)], [*map(read, expected)], 1e7)
