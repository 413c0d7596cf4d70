"""The softmax family at the sizes where its loops change: blocks, groups, runs and strips."""

import numpy as np
import pytest

import varlib

from .cases import seeded
from .compare import read
from .dtypes import FLOAT64, FLOATS

pytestmark = [
    pytest.mark.usefixtures("cpu_target"),
    pytest.mark.parametrize("dtype", FLOATS, ids=str),
    pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"]),
]

ROWS = [(19, length, 1) for length in (*range(1, 35), 129, 512, 513, 2049)]
COLUMNS = [(2, length, width) for length in (1, 5, 32, 33, 64) for width in (2, 7, 16, 19, 530)]


def value_and_gradient(name, array, grad):
    x = varlib.tensor(array, requires_grad=True)
    y = getattr(x, name)(1)
    y.backward(varlib.tensor(grad[:, 0] if name == "logsumexp" else grad))
    return read(y.detach()), read(x.grad)


def reference(name, x, grad):
    peak = x.max(1, keepdims=True)
    total = np.exp(x - peak).sum(1, keepdims=True)
    shares = np.exp(x - peak) / total
    if name == "softmax":
        return shares, shares * (grad - (grad * shares).sum(1, keepdims=True))
    if name == "log_softmax":
        return x - peak - np.log(total), grad - shares * grad.sum(1, keepdims=True)
    return (peak + np.log(total))[:, 0], shares * grad[:, :1]


def test_values_and_gradients(name, dtype):
    tolerance = 32 * np.finfo(dtype).eps
    for shape in ROWS + COLUMNS:
        x, grad = seeded(shape).standard_normal((2, *shape)).astype(dtype)
        x -= 8  # so that a padding of zeros would show
        expected = reference(name, x.astype(FLOAT64), grad.astype(FLOAT64))
        for actual, exact in zip(value_and_gradient(name, x, grad), expected, strict=True):
            assert np.abs(actual - exact).max() <= tolerance * max(np.abs(exact).max(), 0.1), shape


@pytest.mark.parametrize("shape", [(20, 3, 1), (20, 37, 1), (1, 3, 20), (1, 37, 20)], ids=str)
def test_a_slice_does_not_depend_on_its_neighbours(name, dtype, shape):
    x, grad = seeded(shape).standard_normal((2, *shape)).astype(dtype)
    axis = 0 if shape[0] > 1 else 2
    clean = value_and_gradient(name, x, grad)
    slices = np.moveaxis(x, axis, 0)
    slices[0], slices[1].flat[-1], slices[2].flat[-1], slices[3].flat[0] = (
        -np.inf,
        np.nan,
        np.inf,
        np.nan,
    )
    spoiled = value_and_gradient(name, x, grad)
    fewer = value_and_gradient(name, *(a.take(range(5, 8), axis) for a in (x, grad)))
    for before, after, part in zip(clean, spoiled, fewer, strict=True):
        along = min(axis, before.ndim - 1)
        assert np.array_equal(before.take(range(4, 20), along), after.take(range(4, 20), along))
        assert np.array_equal(before.take(range(5, 8), along), part)
    if name == "logsumexp":
        np.testing.assert_array_equal(spoiled[0].ravel()[:4], [-np.inf, np.nan, np.inf, np.nan])
    else:
        assert np.isnan(spoiled[0].take(range(4), axis)).all()


@pytest.mark.parametrize("shape", [(1, 300_001, 1), (1, 100_001, 2)], ids=str)
def test_long_slices_do_not_drift(name, dtype, shape):
    x = (seeded(shape).random(shape) * 0.001).astype(dtype)
    x[:, 0] = 2
    exact = reference(name, x.astype(np.longdouble), x)[0]
    tolerance = np.finfo(dtype).eps * (16 if dtype != FLOAT64 else 256)
    assert np.abs(read(getattr(varlib.tensor(x), name)(1)) / exact - 1).max() < tolerance
