"""Forward mode against PyTorch's, through forward_ad."""

import pytest
import torch
from func.forward_programs import PROGRAMS

import varlib


def dual_result(library, program):
    forward_ad = library.autograd.forward_ad
    x = library.arange(1.0, 13, dtype=library.float64).sin().view(3, 4)
    with forward_ad.dual_level():
        result = program(library, forward_ad.make_dual(x, x.flip(0) + 0.5))
        return [y.flatten().tolist() for y in forward_ad.unpack_dual(result)]


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.filterwarnings("ignore:::torch")  # of its own internals
def test_programs(program):
    for ours, theirs in zip(dual_result(varlib, program), dual_result(torch, program), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-5, abs=1e-6)
