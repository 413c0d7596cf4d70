"""The paths for tiny operands and plain arguments give what the general ones give."""

import itertools

import numpy as np
import pytest

import varlib

SHAPES = [(), (1,), (3,), (1, 3), (2, 1), (2, 3), (1, 2, 3), (5, 2, 3), (85, 2, 3), (171, 2, 3)]
DTYPES = [np.float32, np.float64, np.complex128]


def numbered(shape, dtype, start=1):
    return (start + np.arange(np.prod(shape, dtype=int))).astype(dtype).reshape(shape)


def check(got, want):
    np.testing.assert_array_equal(got.numpy(), want, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_operands_that_broadcast(dtype):
    for left, right in itertools.product(SHAPES, repeat=2):
        if len(left) == len(right) == 3 and 1 != left[0] != right[0] != 1:
            continue
        a, b = numbered(left, dtype), numbered(right, dtype, start=7)
        mask = numbered(right, np.int64) % 3 == 0
        x, y, condition = map(varlib.from_numpy, map(np.asarray, (a, b, mask)))
        check(x - y, a - b)
        check(x * condition, a * mask)
        check(varlib.where(condition, x, y), np.where(mask, a, b))
        check(varlib.where(condition, 2.0, x), np.where(mask, dtype(2), a))
        check(varlib.addcmul(y, x, y), b + a * b)


@pytest.mark.parametrize("position", [0, 1, 3])
def test_a_write_reads_an_element_of_its_target_first(position):
    x = varlib.tensor([1.0, 2.0, 3.0, 4.0] * 8)
    want = x.numpy() * (1 + position)
    assert x.mul_(x[position]).tolist() == want.tolist()


def test_a_variable_with_no_dimensions_keeps_its_rank_in_promotion():
    single, double = varlib.ones(3), varlib.tensor(0.1, dtype=varlib.float64)
    assert (single * double).dtype == (double * single).dtype == varlib.float32
    assert (single[0] * double).dtype == varlib.float64


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "sum", "mean"])
def test_a_short_row_gives_the_same_bits_among_few_and_many(name, dtype):
    generator = varlib.Generator().manual_seed(0)
    for length in range(1, 19):
        rows = varlib.randn(40, length, dtype=dtype, generator=generator) * 9
        rows[1, 0], rows[2, -1], rows[3] = -np.inf, np.nan, varlib.finfo(dtype).max
        whole = getattr(rows, name)(1).numpy()
        for start, count in itertools.product([0, 3, 4], [1, 2, 4, 8]):
            check(getattr(rows[start : start + count], name)(1), whole[start : start + count])


def test_a_short_column_gives_the_same_bits_among_few_and_many():
    for length in range(1, 10):
        columns = varlib.randn(length, 9, generator=varlib.Generator().manual_seed(length))
        check(columns[:, :3].contiguous().sum(0), columns.sum(0).numpy()[:3])


def test_keywords_in_any_order():
    x = varlib.arange(6.0).view(2, 3)
    want = [[3.0], [12.0]]
    assert x.sum(dim=1, keepdim=True).tolist() == x.sum(keepdim=True, dim=1).tolist() == want
    assert varlib.sum(input=x, dim=(1,), keepdim=True, dtype=None).tolist() == want
    with pytest.raises(TypeError, match="missing argument 'dim0'"):
        x.transpose(dim1=0)
    with pytest.raises(TypeError, match="multiple values for argument 'dim'"):
        x.softmax(1, dim=1)
    with pytest.raises(TypeError, match="too many positional"):
        x.exp(x)


def test_lists_of_integers_longer_than_any_shape_together():
    x = varlib.ones(1)
    assert x.as_strided((1,) * 40, (1,) * 40).shape == (1,) * 40


def test_the_items_of_a_list_outlive_changes_to_it():
    class Emptying:
        def __index__(self):
            pieces.clear()
            return 0

    pieces = [varlib.full((2,), float(i)) for i in range(40)]
    assert varlib.stack(pieces, Emptying())[:, 0].tolist() == list(range(40))
