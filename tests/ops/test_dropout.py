"""Dropout, whose random results a record cannot describe."""

import pytest

import varlib
import varlib.nn.functional as F

from .compare import raises_from


@pytest.mark.parametrize("inplace", [False, True])
def test_a_share_p_is_zeroed_and_the_gradient_follows_the_same_mask(inplace):
    varlib.manual_seed(0)
    leaf = varlib.ones(10_000, dtype=varlib.float64, requires_grad=True)
    x = leaf * 1
    result = F.dropout(x, 0.75, inplace=inplace)
    result.sum().backward()
    assert (result is x) == inplace
    assert set(result.tolist()) == {0, 4}
    assert result.mean().item() == pytest.approx(1, abs=0.07)  # four standard deviations
    assert varlib.equal(leaf.grad, result)


def test_the_seed_decides_the_mask():
    def draw(seed):
        varlib.manual_seed(seed)
        return F.dropout(varlib.ones(64)).tolist()

    assert draw(1) == draw(1) != draw(2)


def test_the_extremes():
    x = varlib.ones(3)
    assert F.dropout(x, 0) is x
    assert F.dropout(x, training=False) is x
    assert F.dropout(x, 1).tolist() == [0, 0, 0]
    assert F.dropout(x.to("meta")).is_meta


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (F.dropout1d, (8, 8, 3)),
        (F.dropout1d, (64, 3)),
        (F.dropout2d, (8, 8, 3, 2)),
        (F.dropout3d, (8, 8, 2, 2, 2)),
        (F.dropout3d, (64, 2, 2, 2)),
    ],
)
def test_channels_are_dropped_whole_and_independently(function, shape):
    varlib.manual_seed(0)
    rows = function(varlib.ones(shape)).view(64, -1)
    assert (rows == rows[:, :1]).all()
    by_batch = rows[:, 0].view(8, 8)
    assert (by_batch != by_batch[:1]).any()
    assert (by_batch != by_batch[:, :1]).any()


@pytest.mark.parametrize(
    ("function", "shape"),
    [(F.dropout2d, (8, 8, 3)), (F.dropout2d, (8, 8)), (F.dropout3d, (64, 2, 2))],
)
def test_channels_of_another_rank_are_dropped_with_a_warning(function, shape):
    with pytest.warns(UserWarning, match="taken as the channels"):
        test_channels_are_dropped_whole_and_independently(function, shape)


@pytest.mark.parametrize("p", [-0.1, 1.1, float("nan")])
def test_p_must_be_a_probability(p):
    with raises_from("nn.functional.dropout", ValueError):
        F.dropout(varlib.ones(2), p, training=False)


def test_integers_cannot_be_scaled():
    with raises_from("nn.functional.dropout", RuntimeError):
        F.dropout(varlib.tensor([1, 2]))
