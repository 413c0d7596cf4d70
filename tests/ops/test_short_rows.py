"""Many short rows have paths of their own, which give the bits that each row gets alone."""

import math

import numpy as np
import pytest

import varlib
from varlib.nn import functional as F

ROWS = 141


@pytest.fixture(params=[varlib.float32, varlib.float64], ids=str)
def normal(request):
    generator = varlib.Generator().manual_seed(0)
    return lambda *shape: varlib.randn(shape, dtype=request.param, generator=generator)


def assert_as_row_by_row(function, *operands):
    alone = [function(*rows)[0] for rows in zip(*(x.split(1) for x in operands), strict=True)]
    np.testing.assert_array_equal(function(*operands).numpy(), varlib.stack(alone).numpy())


@pytest.mark.parametrize("length", [2, 3, 5, 8, 9, 32, 33, 64])
def test_broadcasting(normal, length):
    matrix, column, row = normal(ROWS, length), normal(ROWS, 2)[:, :1], normal(length)
    spaced = normal(length, 3)[:, 1]
    assert_as_row_by_row(lambda x: x + row, matrix)
    assert_as_row_by_row(lambda x: x > spaced, matrix)
    assert_as_row_by_row(lambda x: x.atan2(row), column)
    assert_as_row_by_row(lambda x, y: x.clone().addcmul_(y, row[0]), matrix, column)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 6, 8, 12])
@pytest.mark.parametrize("function", [varlib.softmax, varlib.log_softmax, varlib.logsumexp])
def test_normalizing(normal, length, function):
    x = normal(ROWS, length) * 20
    x[::5, 0], x[::7, -1], x[::11, length // 2], x[3::13] = -math.inf, math.inf, math.nan, -math.inf
    assert_as_row_by_row(lambda rows: function(rows, 1), x)


@pytest.mark.parametrize("length", [1, 8, 19, 40, 63])
def test_standardizing(normal, length):
    x, grad, weight, bias = normal(37, length), normal(37, length), normal(length), normal(length)
    x[1], x[5, 0], x[18] = x[1] * 1e30, math.nan, x[18] + 1e6

    def with_gradient(norm, *parameters):
        def run(x, grad):
            y = norm(x := x.detach().requires_grad_(), (length,), *parameters)
            return varlib.cat([y.detach(), *varlib.autograd.grad(y, x, grad)], 1)

        return run

    assert_as_row_by_row(with_gradient(F.layer_norm, weight, bias), x, grad)
    assert_as_row_by_row(with_gradient(F.layer_norm), x, grad)
    assert_as_row_by_row(with_gradient(F.rms_norm, weight), x, grad)
    y = F.layer_norm(x[6:], (length,), weight.requires_grad_())
    expected = (F.layer_norm(x[6:], (length,)) * grad[6:]).sum(0)
    np.testing.assert_allclose(*varlib.autograd.grad(y, weight, grad[6:]), expected, atol=1e-5)


@pytest.mark.parametrize("length", [5, 15])
def test_summing(normal, length):
    assert_as_row_by_row(lambda x: varlib.stack([x.sum(1), x.var(1)], 1), normal(ROWS, length))


@pytest.mark.parametrize("name", ["sum", "nansum", "mean", "amax"])
def test_reducing_each_channel_of_a_batch(normal, name):
    x = normal(30, 5, 7, 9)
    huge = x.clone()  # where the sums of two images overflow, but not that of their channel
    huge[:2, 0, 0, :2] = varlib.tensor([[1], [-1]], dtype=x.dtype) * varlib.finfo(x.dtype).max
    x[2, 1, 3, 3] = math.nan
    reduce = getattr(varlib, name)
    expected = reduce(x.transpose(0, 1).reshape(5, -1), 1)
    np.testing.assert_allclose(reduce(x, (0, 2, 3)), expected, atol=1e-5)
    assert reduce(huge, (0, 2, 3)).isfinite().all()


@pytest.mark.parametrize(("m", "n", "k"), [(2, 2, 2), (3, 3, 3), (4, 4, 4), (3, 1, 3), (2, 5, 1)])
def test_tiny_products(normal, m, n, k):
    a, b = normal(29, m, k), normal(29, k, n)
    a[3, 0, 0] = math.inf
    assert_as_row_by_row(varlib.matmul, a, b)
    assert_as_row_by_row(varlib.matmul, normal(29, k, m).mT, normal(29, n, k + 1).mT[:, 1:])
    assert_as_row_by_row(varlib.matmul, a[:1].expand(29, m, k), b)


@pytest.mark.parametrize("shape", [(2, 7, 40, 16), (9, 5, 21)])
def test_pooling_channels_that_lie_side_by_side(normal, shape, cpu_target):
    x = normal(*shape).round().movedim(-1, -3)
    x[..., 3, 2, 1:3], x[..., 4, :, :] = math.nan, -math.inf
    for pool in [
        lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True),
        lambda x: F.adaptive_max_pool2d(x, 3, return_indices=True),
        lambda x: [F.max_pool2d(x, 2, 1, dilation=2), F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)],
    ]:
        for actual, expected in zip(pool(x), pool(x.contiguous()), strict=True):
            np.testing.assert_array_equal(actual, expected)


def test_ctc_loss_of_any_layout(normal):
    results = []
    strided = normal(5, 3, 12).log_softmax(0).permute(2, 1, 0)[::2]
    for x in [strided.contiguous().requires_grad_(), strided.requires_grad_()]:
        loss = F.ctc_loss(x, varlib.tensor([[1, 2], [4, 4], [3, 1]]), [6, 5, 4], [2, 2, 1])
        results.append([loss.item(), varlib.autograd.grad(loss, x)[0].tolist()])
    assert results[0] == results[1]


@pytest.mark.parametrize("taps", [2, 3])
def test_spreading_means_over_long_strips(normal, taps):
    x, grad = normal(2, 141).requires_grad_(), normal(2, 70)
    (expected,) = varlib.autograd.grad(x.unfold(1, taps, 2).mean(2), x, grad)
    (actual,) = varlib.autograd.grad(F.avg_pool1d(x, taps, 2), x, grad)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("length", [2, 4, 5, 8, 12, 17, 31])
def test_products_with_vectors(normal, length):
    matrix, weights, column = normal(ROWS, length), normal(length), normal(ROWS)
    by_columns = matrix.T.contiguous().T
    assert varlib.equal(matrix @ weights, by_columns @ weights)
    assert varlib.equal(column.addmv(matrix, weights), column.addmv(by_columns, weights))
    assert varlib.equal(column @ matrix, column @ by_columns)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("length", [2, 3, 9, 16, 17, 64])
def test_copying_between_longer_rows(dtype, length):
    source = np.arange(ROWS * 70).reshape(ROWS, 70).astype(dtype)
    wanted = np.zeros((ROWS, 67), dtype)
    target = varlib.tensor(wanted)
    wanted[:, 1 : 1 + length] = source[:, 3 : 3 + length]
    target[:, 1 : 1 + length] = varlib.tensor(source)[:, 3 : 3 + length]
    np.testing.assert_array_equal(target.numpy(), wanted)


@pytest.mark.parametrize("inner", [(3, 2), (2, 5), (10, 3), (2, 2, 3)])
def test_points_against_a_few_centres(normal, inner):
    points, centres = normal(ROWS, *[1] * (len(inner) - 1), inner[-1]), normal(*inner)
    assert_as_row_by_row(lambda rows: (rows - centres).atan2_(rows), points)


@pytest.mark.parametrize("length", [5, 12, 13])
def test_flipping(normal, length):
    assert_as_row_by_row(lambda x: x.flip(1), normal(ROWS, length))
