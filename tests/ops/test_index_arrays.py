"""Reading and assigning through integer arrays and masks."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import varlib
from varlib.nn.functional import embedding, one_hot

from .cases import seeded
from .compare import assert_matches, checking
from .gradcheck import check_first_order, check_second_order
from .layouts import LAYOUTS, laid_out
from .test_indexing import ARRAY, assigned

ROWS = np.array([True, False, True])
# None of these names an element twice.
INDICES = [
    np.s_[[2, -3]],
    np.s_[[]],
    np.s_[range(1, 3)],
    np.s_[(0, 2), :],
    np.s_[np.array([[1], [2]], np.int16), [3, 0]],
    np.s_[:, [1, 0]],
    np.s_[np.array([2, 0], np.uint32)],
    np.s_[..., [4, 1]],
    np.s_[1:, [1, 0], [2, 2]],
    np.s_[[0, 2], ::2, [1, 4]],
    np.s_[:, [0, 2], None, [1, 4]],
    np.s_[None, 1, [3, 1]],
    np.s_[np.array(1), [0, 1]],
    np.s_[np.array(1)],
    np.s_[ROWS],
    np.s_[[True, False, True], 1:, [0, 3]],
    np.s_[ARRAY % 7 == 0],
    np.s_[ARRAY < 0],
    np.s_[1:, ARRAY[0] % 3 == 0],
    np.s_[True],
    np.s_[False],
    np.s_[:, True, [0, 1]],
    np.s_[..., np.array(True)],
]

for_each_index = pytest.mark.parametrize("index", INDICES, ids=range(len(INDICES)))


def with_variables(index):
    def convert(item):
        if not isinstance(item, np.ndarray | list):
            return item
        array = np.array(item)
        return varlib.tensor(array if array.dtype == bool else array.astype(np.int64))

    return tuple(map(convert, index)) if isinstance(index, tuple) else convert(index)


@for_each_index
def test_reading_and_assigning(index):
    full = np.array(-1 - ARRAY[index])
    for layout in (np.copy, *LAYOUTS):
        for form in (index, with_variables(index)):
            with checking(layout.__name__, form):
                x = laid_out(ARRAY, layout)
                assert_matches(x[form], ARRAY[index])
                x[form] = varlib.tensor(full)[None]
                assert_matches(x, assigned(ARRAY, index, full))
                x[form] = 7
                assert_matches(x, assigned(ARRAY, index, 7))
                assert x._version == 2


@for_each_index
def test_gradients(index):
    def function(tensors):
        target = tensors[0].clone()
        target[index] = tensors[1] * tensors[0][index]
        return target * target

    rng = seeded(repr(index))
    arrays = [ARRAY / 60, rng.standard_normal(ARRAY[index].shape[-1:])]
    check_first_order(function, arrays, rng)
    check_second_order(function, arrays, rng)


@st.composite
def shapes_and_indices(draw):
    shape = draw(st.lists(st.integers(1, 4), min_size=1, max_size=4))
    index = []
    for size in shape:
        position = st.integers(-size, size - 1)
        pair = st.lists(position, min_size=2, max_size=2).map(np.array)
        column = pair.map(lambda x: x[:, None])
        index += draw(st.sampled_from([[], [], [None]]))
        index += [draw(pair | column | st.builds(slice, position) | st.just(slice(None)))]
    return shape, tuple(index)


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(shapes_and_indices())
def test_any_mixture_agrees_with_numpy_and_repeats_add_up(shape_and_index):
    shape, index = shape_and_index
    array = np.arange(np.prod(shape), dtype=float).reshape(shape)
    x = varlib.tensor(array, requires_grad=True)
    assert_matches(x[index], array[index])

    weights, expected = np.array(array[index] + 1), np.zeros(shape)
    x[index].backward(varlib.tensor(weights))
    np.add.at(expected, index, weights)
    assert_matches(x.grad, expected)


def test_integers_apply_before_arrays_unlike_in_numpy():
    assert_matches(varlib.tensor(ARRAY)[0, :, [1, 2]], ARRAY[0][:, [1, 2]])


def test_the_last_of_repeated_assignments_wins_and_each_gets_the_gradient():
    values, x = varlib.tensor([1.0, 2.0, 3.0], requires_grad=True), varlib.zeros(2)
    x[[0, 0, 1]] = values
    x.backward(varlib.tensor([10.0, 20.0]))
    assert (x.tolist(), values.grad.tolist()) == ([2, 3], [10, 10, 20])


def test_the_source_or_the_index_may_overlap_the_target():
    x = varlib.tensor([1, 2, 3, 0])
    x[[3, 2, 1, 0]] = x
    assert x.tolist() == [0, 3, 2, 1]
    x[x] = varlib.tensor([100, 200, 300, 400])
    assert x.tolist() == [100, 400, 300, 200]


def test_assignment_leaves_a_lazy_clone_alone():
    x = varlib.zeros(3)
    clone = varlib._lazy_clone(x)
    x[[1]] = 5
    assert (x.tolist(), clone.tolist()) == ([0, 5, 0], [0, 0, 0])


def test_changing_the_index_afterwards_does_not_change_the_gradient():
    x, index = varlib.zeros(3, requires_grad=True), varlib.tensor([1, 1])
    y = x[index]
    index.fill_(10**9)
    y.sum().backward()
    assert x.grad.tolist() == [0, 2, 0]


def test_a_volatile_index_gives_a_volatile_result():
    index = varlib.Variable(varlib.tensor([0]), volatile=True)
    assert varlib.zeros(2, requires_grad=True)[index].volatile


def test_deprecated_forms_work_with_a_warning():
    x = varlib.tensor(ARRAY)
    with pytest.warns(UserWarning, match="one index per dimension"):
        assert_matches(x[[[0, 1], [2, 3]]], ARRAY[[0, 1], [2, 3]])
    with pytest.warns(UserWarning, match="uint8"):
        assert_matches(x[varlib.tensor(ROWS).byte()], ARRAY[ROWS])


@pytest.mark.parametrize(
    "index",
    [
        [0, 3],
        [0, -4],
        [-(2**63)],
        [0.5],
        np.zeros(1, np.float16),
        ([0, 1], [0, 4]),
        ([0, 1], [0, 1, 2]),
        ([0],) * 4,
        [True, False],
        (0, ARRAY > 0),
        varlib.tensor([0.0]),
        varlib.tensor([0]).short(),
        (True,) * 200,
        (None,) * 61 + ([[0]],),
    ],
    ids=lambda index: None,
)
def test_a_bad_index_raises_before_anything_is_written(index):
    x = varlib.tensor(ARRAY)
    with pytest.raises((IndexError, RuntimeError) if len(index) > 60 else IndexError):
        x[index]
    with pytest.raises((IndexError, RuntimeError)):
        x[index] = -1
    assert_matches(x, ARRAY)
    assert x._version == 0


def test_bad_values():
    x = varlib.zeros(3, dtype=varlib.int8)
    for value in (1000, varlib.ones(2), varlib.ones(3, dtype=varlib.int8)):
        with checking(value), pytest.raises(RuntimeError):
            x[[0, 1]] = value
    assert x.tolist() == [0, 0, 0]


def test_indices_on_the_cpu_work_on_meta():
    x = varlib.zeros(3, 4, device="meta")
    assert (x[[0, 1, 1]].shape, x[:, [True, False] * 2].shape) == ((3, 4), (3, 2))
    with pytest.raises(RuntimeError, match="one device"):
        varlib.zeros(3)[x[0].long()]


def test_products_with_zeros_have_both_derivatives():
    index = varlib.tensor([0, 0, 1, 1, 1, 2, 2, 2])

    def function(tensors):
        return tensors[0].scatter_reduce(0, index, tensors[1], "prod")

    arrays = [np.array([2.0, 3, 4]), np.array([0.0, 2, 0, 0, 3, 0, 0, 0])]
    check_first_order(function, arrays, seeded("prod"))
    check_second_order(function, arrays, seeded("prod"))


def test_ties_share_the_gradient_of_a_median():
    x = varlib.tensor([2.0, 1.0, 2.0, np.nan, 5.0], requires_grad=True)
    x.nanmedian().backward()
    assert x.grad.tolist() == [0.5, 0, 0.5, 0, 0]


def test_searching_through_a_sorter():
    x = varlib.tensor([5, 1, 3])
    found = varlib.searchsorted(x, varlib.tensor([2, 6]), sorter=x.argsort(), out_int32=True)
    assert_matches(found, np.array([1, 3], np.int32))
    with pytest.raises(RuntimeError, match="out of bounds"):
        varlib.searchsorted(x, 2, sorter=x)


def test_repeat_interleave_of_counts_alone():
    assert_matches(varlib.repeat_interleave(varlib.tensor([2, 0, 1]).int()), np.int32([0, 0, 2]))


def test_embedding_options_shape_the_gradient():
    def gradient(**options):
        weight = varlib.ones(4, 1, requires_grad=True)
        embedding(varlib.tensor([0, 0, 3, 1]), weight, **options).sum().backward()
        return weight.grad.view(-1).tolist()

    assert gradient() == [2, 1, 0, 1]
    assert gradient(padding_idx=-1) == [2, 1, 0, 0]
    assert gradient(padding_idx=1, scale_grad_by_freq=True) == [1, 0, 0, 1]
    with pytest.raises(AssertionError, match="padding_idx"):
        gradient(padding_idx=4)


def test_max_norm_scales_the_long_rows_that_are_used():
    weight = varlib.tensor([[3.0, 4.0], [0.3, 0.4], [6.0, 8.0]], requires_grad=True)
    rows = embedding(varlib.tensor([0, 1, 0]), weight, max_norm=1)
    np.testing.assert_allclose(weight.tolist(), [[0.6, 0.8], [0.3, 0.4], [6, 8]], rtol=1e-6)
    assert rows.tolist() == weight[[0, 1, 0]].tolist()


def test_one_hot_infers_the_number_of_classes():
    assert one_hot(varlib.tensor([2, 0])).tolist() == [[0, 0, 1], [1, 0, 0]]
