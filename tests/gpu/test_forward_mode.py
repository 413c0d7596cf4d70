"""Tangents on a device, alone and under vmap."""

import pytest

import varlib
from varlib.func import hessian, jacfwd
from varlib.testing import assert_close

pytestmark = pytest.mark.usefixtures("either_allocator")


def cost(x):
    y = x.outer(x).sin()
    y[1] *= x
    return ((y @ x).softmax(0) * x.cpu().to(x.device)).sum()


@pytest.mark.parametrize("transform", [jacfwd, hessian])
def test_derivatives_match_the_cpus(transform):
    x = varlib.tensor([0.5, -1.0, 2.0], dtype=varlib.float64)
    result = transform(cost)(x.cuda())
    assert result.is_cuda
    assert_close(result.cpu(), transform(cost)(x))
