"""varlib.testing.assert_close."""

from math import inf, nan

import numpy as np
import pytest

from varlib import ones, tensor
from varlib.testing import assert_close


@pytest.mark.parametrize(
    ("actual", "expected", "problem", "remedy"),
    [
        (tensor([1.0]), tensor([1.0001]), "not close", {"rtol": 1e-3, "atol": 0}),
        (1.0, 1.000001, "not close", {"rtol": 0, "atol": 1e-5}),
        (np.array([2**62]), np.array([2**62 + 1]), "not equal", {"rtol": 0, "atol": 1}),
        (tensor([nan, inf]), tensor([nan, inf]), "1 / 2", {"equal_nan": True}),
        (ones(2), ones(2).double() + 1e-6, "dtype is varlib.float32", {"check_dtype": False}),
        (ones(2), ones(2, device="meta"), "device is cpu", {"check_device": False}),
    ],
)
def test_a_mismatch_and_the_argument_that_allows_it(actual, expected, problem, remedy):
    with pytest.raises(AssertionError, match=problem):
        assert_close(actual, expected)
    assert_close(actual, expected, **remedy)


@pytest.mark.parametrize(
    ("actual", "expected", "problem"),
    [
        (ones(2), ones(1, 2), r"shape is \(2,\), but \(1, 2\)"),
        (ones(2, 2).t(), ones(2, 2), "stride"),
        (tensor(1.0), tensor(inf), "not close"),
        (tensor([True]), tensor([False]), "not equal"),
        ([1, 2], (1,), "length is 2"),
        ({"a": 1}, {"b": 1}, "keys"),
        ({"a": [None, 1.0]}, {"a": [None, 2.0]}, r"At \['a'\]\[1\]: "),
        (ones(2, 2), tensor([[1.0, 1], [4, 1]]), r"3 at index \(1, 0\).* is 1.0 and 4.0 was"),
    ],
)
def test_messages(actual, expected, problem):
    assert_close(actual, actual, check_stride=True)
    with pytest.raises(AssertionError, match=problem):
        assert_close(actual, expected, check_stride=True)


def test_own_message_and_misuse():
    with pytest.raises(AssertionError, match=r"^step 3: The values"):
        assert_close(1, 2, msg=lambda text: f"step 3: {text}")
    with pytest.raises(ValueError, match="both"):
        assert_close(1, 1, rtol=1)
    with pytest.raises(TypeError, match="Variable with float"):
        assert_close(ones(()), 1.0)
