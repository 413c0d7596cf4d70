"""Many short rows have paths of their own, which give the bits that each row gets alone."""

import math

import numpy as np
import pytest

import varlib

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


@pytest.mark.parametrize("length", [1, 2, 3, 4, 7, 8])
@pytest.mark.parametrize("function", [varlib.softmax, varlib.log_softmax, varlib.logsumexp])
def test_normalizing(normal, length, function):
    x = normal(ROWS, length) * 20
    x[::5, 0], x[::7, -1], x[::11, length // 2], x[3::13] = -math.inf, math.inf, math.nan, -math.inf
    assert_as_row_by_row(lambda rows: function(rows, 1), x)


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
