"""histc's kernel counts as the composed ops do, which serve under vmap."""

import math

import pytest

import varlib
from varlib._functions import _count_in_bins


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
@pytest.mark.parametrize("limits", [(0, 0), (-1, 1), (-0.7, 0.3), (0.1, 2.2)])
@pytest.mark.parametrize("bins", [1, 7, 10, 21])
def test_elements_on_edges_fall_alike(bins, limits, dtype):
    x = (varlib.arange(-300, 300, dtype=dtype) / 100).view(20, 30).T
    if limits != (0, 0):
        x[0, :3] = varlib.tensor([math.nan, math.inf, -math.inf])
    low, high = (x.min().item(), x.max().item()) if limits == (0, 0) else limits
    expected = varlib.vmap(lambda x: x.histc(bins, low, high))(x[None])[0]
    assert _count_in_bins(x, bins, *limits).equal(expected)


@pytest.mark.parametrize("values", [[1, 1], [0, math.nan, 1], [0, math.inf], [-3e38, 3e38], []])
def test_an_unsuitable_range_is_declined(values):
    assert _count_in_bins(varlib.tensor(values, dtype=varlib.float32), 4, 0, 0) is None


def test_a_replay_counts_afresh():
    count = varlib.compile(lambda x: x.histc(2, 0, 4), fullgraph=True)
    for ones in range(5):
        assert count(varlib.tensor([1.0] * ones + [3.0] * (4 - ones))).tolist() == [ones, 4 - ones]
