"""Reading and assigning through integers, slices, None and the ellipsis."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import varlib

from .cases import seeded
from .compare import assert_matches, checking
from .dtypes import ALL_DTYPES
from .gradcheck import check_first_order, check_second_order
from .layouts import LAYOUTS, laid_out

ARRAY = np.arange(60.0).reshape(3, 4, 5)
INDICES = [
    np.s_[0],
    np.s_[-1],
    np.s_[np.int64(2)],
    np.s_[1, 2],
    np.s_[2, -4, 4],
    np.s_[:],
    np.s_[1:],
    np.s_[:-1],
    np.s_[::2],
    np.s_[1::7],
    np.s_[-100:100],
    np.s_[2:1],
    np.s_[3:],
    np.s_[-(2**62) : 2**62],
    np.s_[:, 1],
    np.s_[1:, ::3, 1:4:2],
    np.s_[0, 1:3, -1],
    np.s_[:, 4:, 0],
    np.s_[()],
    np.s_[...],
    np.s_[..., 1],
    np.s_[1, ..., ::2],
    np.s_[0, 1, 2, ...],
    np.s_[None],
    np.s_[:, None, 1],
    np.s_[..., None],
    np.s_[None, 1, None, ..., None, 2:],
]

for_each_index = pytest.mark.parametrize("index", INDICES, ids=repr)


def assigned(array, index, value):
    result = array.copy()
    result[index] = value
    return result


@for_each_index
def test_reading(index):
    for dtype in ALL_DTYPES:
        for layout in (np.copy, *LAYOUTS):
            with checking(dtype, layout.__name__):
                array = ARRAY.astype(dtype)
                assert_matches(laid_out(array, layout)[index], array[index])


@for_each_index
def test_the_result_is_a_view(index):
    x = varlib.tensor(ARRAY)
    x[index].fill_(-1)
    assert_matches(x, assigned(ARRAY, index, -1))
    assert x._version == x[index]._version == 1


@for_each_index
def test_assignment(index):
    shape = ARRAY[index].shape
    full = np.array(-1 - ARRAY[index])
    values = {
        "a number": 7,
        "a 0-d tensor": np.array(2.5),
        "the same shape": full,
        "another dtype": full.astype(np.int16),
        "a broadcast row": np.array(
            -np.arange(np.prod(shape[-1:]), dtype=float).reshape(shape[-1:])
        ),
        "leading ones": full[None, None],
    }
    for name, value in values.items():
        for layout in (np.copy, *LAYOUTS):
            with checking(name, layout.__name__):
                x = laid_out(ARRAY, layout)
                x[index] = varlib.tensor(value) if isinstance(value, np.ndarray) else value
                assert_matches(x, assigned(ARRAY, index, full if name == "leading ones" else value))
                assert x._version > 0


def test_assignment_converts_to_the_dtype():
    for dtype in ALL_DTYPES:
        with checking(dtype):
            x = varlib.tensor(np.zeros(4, dtype))
            x[0], x[1], x[2:] = 2.75, True, varlib.tensor([3.5, 0.0])
            assert_matches(x, np.array([2.75, 1, 3.5, 0]).astype(dtype))


def test_augmented_assignment():
    x = varlib.zeros(2, 3)
    x[0] += 2
    x[:, 1] -= varlib.tensor([1.0, 3.0])
    assert x.tolist() == [[2, 1, 2], [0, -3, 0]]


@pytest.mark.parametrize(
    ("target", "source"),
    [(np.s_[1:], np.s_[:-1]), (np.s_[:-1], np.s_[1:]), (np.s_[::2], np.s_[:50])],
    ids=repr,
)
def test_assignment_from_an_overlapping_view(target, source):
    array = np.arange(100.0)
    x = varlib.tensor(array)
    x[target] = x[source]
    assert_matches(x, assigned(array, target, array[source]))


@for_each_index
def test_gradients_of_reading(index):
    def function(tensors):
        return tensors[0][index] * tensors[0][index]

    check_first_order(function, [ARRAY / 60], seeded(index))
    check_second_order(function, [ARRAY / 60], seeded(index))


@for_each_index
@pytest.mark.parametrize("broadcast", [False, True])
def test_gradients_of_assignment(index, broadcast):
    def function(tensors):
        target = tensors[0].clone()
        target[index] = tensors[1]
        return target * target

    rng = seeded(index)
    arrays = [ARRAY / 60, rng.standard_normal(() if broadcast else ARRAY[index].shape)]
    check_first_order(function, arrays, rng)
    check_second_order(function, arrays, rng)


def test_an_assigned_number_cuts_the_gradient():
    x = varlib.ones(3, requires_grad=True)
    y = x * 2
    y[1] = 0
    y.sum().backward()
    assert x.grad.tolist() == [2, 0, 2]


def test_assignment_brings_a_plain_tensor_into_the_graph():
    x, buffer = varlib.tensor([2.0, 3.0], requires_grad=True), varlib.zeros(3)
    buffer[0] = x[0] * x[1]
    buffer[1:] = x
    buffer.sum().backward()
    assert x.grad.tolist() == [4, 3]


def test_a_leaf_that_requires_grad_is_assigned_to_only_under_no_grad():
    x = varlib.zeros(2, requires_grad=True)
    with pytest.raises(RuntimeError):
        x[0] = 1
    with varlib.no_grad():
        x[1] = 2
    assert (x.tolist(), x.grad_fn) == ([0, 2], None)


def test_assignment_to_a_saved_value_is_noticed():
    y = varlib.ones(2, requires_grad=True).exp()
    y[0] = 0
    with pytest.raises(RuntimeError, match=r"in-?place|in place"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("exception", "index"),
    [
        (IndexError, 3),
        (IndexError, -4),
        (IndexError, (0, 4)),
        (IndexError, (0, 0, 0, 0)),
        (IndexError, np.s_[..., 0, :, :, :]),
        (IndexError, 1.0),
        (IndexError, 2**62),
        (ValueError, np.s_[::0]),
        (ValueError, np.s_[::-1]),
        (TypeError, np.s_[1.0:]),
        ((IndexError, TypeError), "text"),
        ((IndexError, OverflowError, ValueError), 2**70),
    ],
    ids=repr,
)
def test_bad_indices(exception, index):
    x = varlib.tensor(ARRAY)
    with pytest.raises(exception):
        x[index]
    with pytest.raises(exception):
        x[index] = 0
    assert_matches(x, ARRAY)


def test_bad_assignments():
    x = varlib.tensor(ARRAY)
    for exception, value in [
        (RuntimeError, varlib.ones(4)),
        (RuntimeError, varlib.ones(2, 4, 5)),
        (TypeError, "text"),
        (TypeError, None),
    ]:
        with checking(value), pytest.raises(exception):
            x[0] = value
    with pytest.raises(TypeError):
        del x[0]
    assert_matches(x, ARRAY)


def test_a_0d_tensor_has_no_dimension_to_index():
    x = varlib.tensor(2.0)
    assert (x[...].tolist(), x[()].tolist(), x[None].tolist()) == (2, 2, [2])
    for index in (0, slice(None)):
        with pytest.raises(IndexError):
            x[index]


@st.composite
def shapes_and_indices(draw):
    shape = draw(st.lists(st.integers(0, 5), max_size=4))
    bound = st.none() | st.integers(-7, 7)
    slices = st.builds(slice, bound, bound, st.none() | st.integers(1, 4))
    index = [draw(slices | st.integers(-n, n - 1) if n else slices) for n in shape]
    if draw(st.booleans()):
        start = draw(st.integers(0, len(index)))
        index[start : draw(st.integers(start, len(index)))] = [...]
    else:
        del index[draw(st.integers(0, len(index))) :]
    for _ in range(draw(st.integers(0, 2))):
        index.insert(draw(st.integers(0, len(index))), None)
    return shape, tuple(index)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(shapes_and_indices())
def test_any_index_agrees_with_numpy(shape_and_index):
    shape, index = shape_and_index
    array = np.arange(np.prod(shape), dtype=float).reshape(shape)
    x = varlib.tensor(array, requires_grad=True)
    assert_matches(x[index], array[index])

    weights = np.array(array[index] + 1)
    x[index].backward(varlib.tensor(weights))
    assert_matches(x.grad, assigned(np.zeros(shape), index, weights))

    target = varlib.tensor(array)
    target[index] = varlib.tensor(weights)
    assert_matches(target, assigned(array, index, weights))
