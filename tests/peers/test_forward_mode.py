"""Forward mode against PyTorch's, through forward_ad."""

import operator

import numpy as np
import pytest
import torch
from func.forward_programs import PROGRAMS
from ops.cases import for_each_op, seeded, smooth_cases
from ops.compare import as_tuple, checking
from ops.dtypes import FLOAT64

import varlib

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch warns of its own internals


def dual_result(library, program):
    forward_ad = library.autograd.forward_ad
    x = library.arange(1.0, 13, dtype=library.float64).sin().view(3, 4)
    with forward_ad.dual_level():
        result = program(library, forward_ad.make_dual(x, x.flip(0) + 0.5))
        return [y.flatten().tolist() for y in forward_ad.unpack_dual(result)]


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs(program):
    for ours, theirs in zip(dual_result(varlib, program), dual_result(torch, program), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6)


EDGES = [0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 1e300, -1e300, 800.0, -800.0]


def tangents_at(library, case, arrays, size):
    forward_ad = library.autograd.forward_ad
    with forward_ad.dual_level():
        duals = [library.tensor(x) for x in arrays]
        duals = [
            forward_ad.make_dual(x, library.full_like(x, size)) if x.is_floating_point() else x
            for x in duals
        ]
        function = operator.attrgetter(case.op.name)(library)
        result = function(*case._args_with(duals), **case.sample.kwargs)
        pairs = [forward_ad.unpack_dual(y) for y in as_tuple(result) if y.is_floating_point()]
        return [
            (np.array(y.tolist()), np.array(0.0 if t is None else t.tolist())) for y, t in pairs
        ]


@for_each_op(lambda op: op.gradient and op.in_pytorch and op.has("function"))
def test_no_nan_where_pytorch_has_a_number(op):
    """At kinks, poles and the ends of the range, wherever the value itself is finite."""
    if op.name == "special.airy_ai":
        pytest.skip("at -1e300 its slope swings without bound, and PyTorch has none at all")
    compared = False
    for case in smooth_cases(op):
        rng = seeded(case)
        arrays = [
            np.array(rng.choice(EDGES, x.shape)) if x.dtype == FLOAT64 else x for x in case.arrays
        ]
        for size in 0.0, 1.0:
            try:
                expected = tangents_at(torch, case, arrays, size)
            except (RuntimeError, TypeError, ValueError, IndexError):  # no rule, or a refusal
                continue
            with checking(case, size):
                found = tangents_at(varlib, case, arrays, size)
                for (y, ours), (_, theirs) in zip(found, expected, strict=True):
                    assert not (np.isnan(ours) & np.isfinite(theirs) & np.isfinite(y)).any()
                    compared = True
    if not compared:
        pytest.skip("PyTorch gives no tangent")
