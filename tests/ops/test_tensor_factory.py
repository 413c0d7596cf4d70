"""`varlib.tensor`, which builds a tensor from Python and NumPy data."""

import numpy as np
import pytest

import varlib

from .compare import assert_matches, checking, raises_from, varlib_dtype
from .dtypes import ALL_DTYPES
from .layouts import LAYOUTS


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (True, np.array(True)),
        (3, np.int64(3)),
        (2.5, np.float32(2.5)),
        ([], np.float32([])),
        ([[], []], np.float32([[], []])),
        ([True, False], np.array([True, False])),
        ([True, 2], np.int64([1, 2])),
        ([1, 2.5, True], np.float32([1, 2.5, 1])),
        ([[1, 2], [3, 4.0]], np.float32([[1, 2], [3, 4]])),
        ([-(2**63), 2**63 - 1], np.int64([-(2**63), 2**63 - 1])),
        ([np.nan, -np.inf, -0.0], np.float32([np.nan, -np.inf, -0.0])),
        (((1, 2), [3, 4]), np.int64([[1, 2], [3, 4]])),
        ([[[1], [2]], [[3], [4]]], np.int64([[[1], [2]], [[3], [4]]])),
        (range(1, 7, 2), np.int64([1, 3, 5])),
        ([range(2), range(2, 4)], np.int64([[0, 1], [2, 3]])),
        (np.float64(0.1), np.float64(0.1)),
        (np.float32(0.5), np.float32(0.5)),
        (np.int16(3), np.int16(3)),
        (np.True_, np.array(True)),
        ([np.float64(0.1), 1.0], np.float64([0.1, 1])),
        ([np.int32(1), np.int32(2)], np.int32([1, 2])),
        ([np.int16([1, 2]), np.int16([3, 4])], np.int16([[1, 2], [3, 4]])),
    ],
    ids=repr,
)
def test_values_and_inferred_dtype(data, expected):
    assert_matches(varlib.tensor(data), expected)


def test_an_explicit_dtype_converts():
    values = [[0, 1.75, True], [100, 2, 3]]
    for dtype in ALL_DTYPES:
        for data in (values, np.array(values)):
            with checking(dtype, type(data)):
                actual = varlib.tensor(data, dtype=varlib_dtype(dtype))
                assert_matches(actual, np.array(values).astype(dtype))
    assert varlib.tensor([0.1], dtype=varlib.float64).item() == 0.1


def test_tolist_gives_back_python_numbers():
    for data in ([[True], [False]], [[1, -2]], [0.5, 2.0], 3, [[], []]):
        assert repr(varlib.tensor(data).tolist()) == repr(data)


def test_arrays_are_copied_with_their_dtype():
    for dtype in ALL_DTYPES:
        for layout in (np.copy, *LAYOUTS):
            with checking(dtype, layout.__name__):
                expected = np.arange(12).reshape(3, 4).astype(dtype)
                array = layout(expected)
                x = varlib.tensor(array)
                array[...] = 0
                assert_matches(x, expected)


def test_reversed_swapped_and_unaligned_arrays_are_read_correctly():
    values = np.arange(6.0)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), offset=1)
    assert_matches(varlib.tensor(unaligned), values)
    assert_matches(varlib.tensor(values[::-1]), values[::-1])
    assert_matches(varlib.tensor(values.astype(values.dtype.newbyteorder())), values)


def test_a_variable_is_copied_into_a_new_leaf():
    source = varlib.ones(3, dtype=varlib.float64, requires_grad=True) * 2
    with pytest.warns(UserWarning, match="from the graph"):
        copy = varlib.tensor(source)
    assert (copy.requires_grad, copy.grad_fn) == (False, None)
    source.zero_()
    assert_matches(copy, np.float64([2, 2, 2]))


def test_variables_may_stand_for_numbers_in_a_list():
    half = varlib.tensor(0.5, dtype=varlib.float64)
    assert_matches(varlib.tensor([half, 2]), np.float64([0.5, 2]))
    assert_matches(varlib.tensor([[varlib.tensor(1)], [varlib.tensor(2)]]), np.int64([[1], [2]]))


@pytest.mark.parametrize(
    ("exception", "data"),
    [
        (ValueError, [[1, 2], [3]]),
        (ValueError, [[1], [2, 3]]),
        (ValueError, [[[1, 2]], [[3]]]),
        (TypeError, [[1, 2], 3]),
        (TypeError, [1.0, [2.0]]),
        (TypeError, "text"),
        (RuntimeError, None),
        (RuntimeError, [1, None]),
        (RuntimeError, {1: 2}),
        ((TypeError, ValueError), ["text"]),
        ((OverflowError, RuntimeError, ValueError), [2**63]),
        (TypeError, np.array(["text"])),
        (TypeError, np.array([None])),
    ],
    ids=repr,
)
def test_bad_data(exception, data):
    with raises_from("tensor", exception):
        varlib.tensor(data)


def test_a_value_outside_the_dtype_is_refused():
    with raises_from("tensor", RuntimeError):
        varlib.tensor([300], dtype=varlib.int8)


def test_endless_nesting_is_refused():
    itself_first, itself_last, deep = [], [1.0], [1.0]
    itself_first.append(itself_first)
    itself_last.append(itself_last)
    for _ in range(1000):
        deep = [deep]
    for data in (itself_first, itself_last, deep):
        with raises_from("tensor", (TypeError, ValueError)):
            varlib.tensor(data)


def test_a_list_that_shrinks_while_it_is_read_is_not_overrun():
    class Shrinking:
        def __float__(self):
            data.clear()
            return 1.0

    data = [Shrinking(), *map(float, range(1000))]
    expected = [1.0, *range(1000)]
    try:
        values = varlib.tensor(data, dtype=varlib.float32).tolist()
    except (IndexError, RuntimeError, TypeError, ValueError):
        values = None
    assert values in (None, expected)
