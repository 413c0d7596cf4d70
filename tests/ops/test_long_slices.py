"""Ordering, indexing and scanning at the lengths where their kernels change method."""

import numpy as np
import pytest

import varlib

RANDOM = np.random.default_rng(0)
LANES = {
    "spread": RANDOM.standard_normal(3001).astype(np.float32),
    "ties": RANDOM.integers(-2, 3, 3000).astype(np.float64),
    "equal": np.ones(700),
    "outlier": np.append(1 + RANDOM.random(2000) * 1e-12, -1e300),
    "rising": np.arange(1000),
    "whole range": RANDOM.integers(-(2**63), 2**63 - 1, 999),
    "special": RANDOM.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1], 900),
}
each_slice = pytest.mark.parametrize("slice", LANES.values(), ids=LANES)


@each_slice
def test_selection_agrees_with_a_stable_sort(slice):
    x, order = varlib.tensor(slice), np.argsort(slice, kind="stable")
    for k in (1, 2, len(slice) // 2, len(slice)):
        assert x.kthvalue(k).indices == order[k - 1]
    for k in (1, 5, 64, 65):
        assert x.topk(k, largest=False).indices.tolist() == order[:k].tolist()


@each_slice
@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_for_many_values(slice, side):
    ordered = np.sort(slice)
    found = varlib.searchsorted(varlib.tensor(ordered), varlib.tensor(slice[:53]), side=side)
    assert found.tolist() == np.searchsorted(ordered, slice[:53], side).tolist()


@each_slice
@pytest.mark.parametrize("name", ["cummax", "cummin"])
def test_a_running_extreme_is_the_same_along_rows_and_columns(slice, name):
    x = varlib.tensor(slice)
    along_row, along_columns = getattr(x, name)(0), getattr(x[:, None].expand(-1, 2), name)(0)
    for row, columns in zip(along_row, along_columns, strict=True):
        np.testing.assert_array_equal(row.numpy(), columns[:, 0].numpy())


def test_replacing_nans():
    slice = LANES["special"]
    x = varlib.tensor(slice, requires_grad=True)
    assert x.nan_to_num(7).tolist() == np.nan_to_num(slice, nan=7).tolist()
    assert varlib.autograd.grad(x.nan_to_num().sum(), x)[0].tolist() == np.isfinite(slice).tolist()
    assert varlib.autograd.grad(x.nansum(), x)[0].tolist() == (slice == slice).tolist()
    assert x[x != -np.inf].nansum() == np.inf
    assert varlib.tensor([1.5, np.nan, 2.5]).nansum(dtype=varlib.int64).item() == 3


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("width", [64, 1100])
def test_gather_and_scatter_with_long_rows(dim, is_transposed, width):
    values = np.arange(3.0 * width).reshape(3, width)
    index = np.random.default_rng(1).integers(0, values.shape[dim], values.shape)
    x = varlib.tensor(values.T.copy()).T if is_transposed else varlib.tensor(values)
    gathered = x.gather(dim, varlib.tensor(index))
    assert gathered.tolist() == np.take_along_axis(values, index, dim).tolist()
    places = list(np.indices(values.shape))
    places[dim] = index
    np.add.at(values, tuple(places), gathered.numpy())
    assert x.scatter_add_(dim, varlib.tensor(index), gathered).tolist() == values.tolist()


@pytest.mark.parametrize("bad", [-1, 100, -(2**63), 2**63 - 1])
def test_a_long_index_is_checked_before_any_write(bad):
    x, index = varlib.zeros(100), varlib.arange(100)
    index[-1] = bad
    with pytest.raises(RuntimeError, match=f"index {bad} is out of bounds"):
        x.scatter_(0, index, 1.0)
    assert not x.any()


def test_a_long_index_may_be_the_target():
    x = varlib.arange(2000).flip(0)
    assert x.scatter_(0, x, varlib.arange(2000) + 5).tolist() == list(range(2004, 4, -1))


def test_a_long_index_may_change_before_the_backward_pass():
    x, index = varlib.ones(4, 100, requires_grad=True), varlib.full((1, 100), 2)
    total = x.gather(0, index).sum()
    index.fill_(1000)
    total.backward()
    assert x.grad.sum(1).tolist() == [0, 0, 100, 0]
