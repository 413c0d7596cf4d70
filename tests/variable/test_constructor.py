"""Variable(data, creator=None, volatile=False, requires_grad=False)."""

import gc
import weakref

import numpy as np
import pytest

import varlib
from variable.helpers import constant, furnished, leaf, refused
from varlib import Variable


def by_slots(*args, **kwargs):
    return type.__call__(Variable, *args, **kwargs)


def by_init(*args, **kwargs):
    x = Variable.__new__(Variable)
    x.__init__(*args, **kwargs)
    return x


@pytest.fixture(params=[Variable, by_slots, by_init])
def make(request):
    return request.param


def test_tensor_is_the_same_type():
    assert varlib.Tensor is Variable is type(varlib.ones(1))


def test_a_variable_alone_gives_a_view_that_stays_in_the_graph(make):
    w = leaf([1.0, 2.0])
    source = w * 3
    x = make(source)
    assert x is not source and x._base is source and x.dtype == varlib.float64
    x[0] = 9
    (x + source + w).sum().backward()
    assert (source.tolist(), w.grad.tolist()) == ([9, 6], [1, 7])
    with pytest.raises(RuntimeError, match="view of a leaf"):
        make(w).zero_()


def test_a_subclass_stays_in_the_graph_too():
    class Tagged(Variable):
        pass

    w = leaf([1.0])
    x = Tagged(w * 3)
    x.backward()
    assert (type(x), w.grad.tolist()) == (Tagged, [3])


@pytest.mark.parametrize(
    "alias",
    [
        by_init,
        lambda x: type("Tagged", (Variable,), {})(x),
        lambda x: x.as_subclass(varlib.nn.Parameter),
        lambda x: x.__init__(x[1:]),
    ],
)
def test_the_source_of_an_alias_is_freed(alias):
    source = leaf([1.0, 2.0]) * 3
    reference = weakref.ref(source)
    alias(source)
    del source
    gc.collect()
    assert reference() is None


def test_the_view_of_volatile_data_is_volatile(make):
    assert make(Variable([1.0], volatile=True)).volatile


def test_a_variable_can_become_a_view_of_itself():
    w = leaf([1.0, 2.0])
    x = w * 3
    x.__init__(x[1:])
    x.backward()
    assert (x._base, x.tolist(), w.grad.tolist()) == (None, [6], [0, 3])


def test_the_constructor_in_autograd_always_makes_a_leaf():
    old_style = varlib.autograd.Variable
    source = leaf([1.0]) * 3
    for x in old_style(source), old_style(data=source), old_style(source, volatile=True):
        assert (type(x), x.is_leaf, x.requires_grad) == (Variable, True, False)
        assert x.untyped_storage() is source.untyped_storage()
    assert old_style(source, requires_grad=True).requires_grad
    assert isinstance(source, old_style) and issubclass(varlib.nn.Parameter, old_style)

    class Derived(old_style):
        pass

    assert type(Derived(source)) is Derived and Derived(source).is_leaf
    assert not isinstance(source, Derived) and not isinstance([1.0], old_style)


@pytest.mark.parametrize(
    "other", [{"requires_grad": False}, {"volatile": False}, {"creator": None}]
)
def test_with_another_argument_a_variable_is_shared_as_a_new_leaf(make, other):
    source = (leaf([[1.0, 2.0], [3.0, 4.0]]) * 1).t()
    x = make(source, **other)
    assert (x.is_leaf, x.requires_grad, x.volatile, x.grad_fn) == (True, False, False, None)
    assert (x.dtype, x.stride()) == (varlib.float64, (1, 2))
    x[0, 1] = 9
    assert source.tolist() == [[1, 9], [2, 4]]


def test_the_new_leaf_takes_only_the_data(make):
    source = furnished()
    x = make(source, requires_grad=True)
    assert (x.grad, x.backward_hooks, vars(x)) == (None, None, {})
    x.sum().backward()
    assert (x.grad.tolist(), source.grad.tolist()) == ([1, 1], [3, 4])


@pytest.mark.parametrize("data", [[1, 2], (1.0, 2.0), [[True], [False]], []])
def test_a_list_gives_the_default_dtype(make, data):
    x = make(data)
    assert (x.dtype, x.tolist()) == (varlib.float32, list(data))


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float16", "float32", "float64"])
def test_an_array_is_copied_to_the_default_dtype(make, dtype):
    array = np.array([1, 2], dtype)
    x = make(array)
    array[0] = 7
    assert (x.dtype, x.tolist()) == (varlib.float32, [1, 2])


@pytest.mark.parametrize("sizes", [(3,), (2, 3), (0, 2), (1, 2, 1, 2, 1, 2), (np.int64(2), 3)])
def test_integers_are_sizes(make, sizes):
    x = make(*sizes, requires_grad=True)
    assert (x.shape, x.dtype, x.requires_grad) == (sizes, varlib.float32, True)
    assert make(varlib.Size(sizes)).shape == sizes


def test_no_arguments_give_no_elements(make):
    assert (make().shape, (make() + 1).tolist()) == ((0,), [])


def test_flags_by_position_and_by_name(make):
    assert make([1.0], None, True).volatile
    assert make([1.0], None, False, True).requires_grad
    assert make(data=[1.0], creator=None, volatile=False, requires_grad=True).is_leaf


def test_a_creator_receives_the_gradient(make):
    x = leaf([1.0, 2.0])
    node = (x * 3).grad_fn
    y = make(constant([0.0, 0.0]), node)
    assert (y.creator, y.is_leaf, y.requires_grad) == (node, False, True)
    y.sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_creator_of_another_shape_cannot_run(make):
    x = leaf([1.0, 2.0])
    with pytest.raises(RuntimeError, match="shape"):
        make(constant([0.0] * 5), x.exp().grad_fn).sum().backward()
    assert x.grad is None


BAD_ARGUMENTS = [
    (TypeError, (None,), {}),
    (TypeError, ("12",), {}),
    (TypeError, (1.5,), {}),
    (TypeError, (2, 1.5), {}),
    (TypeError, ([1.0], "node"), {}),
    (TypeError, ([1.0], None, 1), {}),
    (TypeError, ([1.0], None, False, False, False), {}),
    (TypeError, ([1.0],), {"requires_grad": "yes"}),
    (TypeError, ([1.0],), {"data": [2.0]}),
    (TypeError, ([1.0],), {"colour": 1}),
    (ValueError, ([[1.0], [2.0, 3.0]],), {}),
    (ValueError, ([1.0],), {"volatile": True, "requires_grad": True}),
    (ValueError, ([1.0], leaf([1.0]).exp().grad_fn, True), {}),
    (RuntimeError, (varlib.arange(2),), {"requires_grad": True}),
    (RuntimeError, (-1,), {}),
    (RuntimeError, (2**40, 2**40), {}),
    (RuntimeError, (1,) * 100, {}),
]


@pytest.mark.parametrize(("error", "args", "kwargs"), BAD_ARGUMENTS)
def test_bad_arguments_raise_and_change_nothing(error, args, kwargs):
    with pytest.raises(error, match="Variable"):
        Variable(*args, **kwargs)
    x = furnished()
    with refused(x, error):
        x.__init__(*args, **kwargs)


def test_a_second_init_starts_afresh():
    x = furnished()
    old_graph = (x * x).sum()
    x.__init__([1.0, 2.0, 3.0], requires_grad=True)
    assert (x.grad, x.backward_hooks, x._version) == (None, None, 0)
    (x * x).sum().backward()
    assert (x.grad.tolist(), old_graph.item()) == ([2, 4, 6], 5)
