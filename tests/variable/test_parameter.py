"""nn.Parameter, and the ways to a Variable of another class."""

import copy
import pickle

import pytest

import varlib
from variable.helpers import constant, leaf
from varlib.nn import Parameter


class Tagged(varlib.Tensor):
    pass


def test_a_parameter_is_a_leaf_over_the_same_memory():
    data = leaf([1.0, 2.0]) * 2
    p = Parameter(data)
    assert (p.is_leaf, p.requires_grad, p.const_data_ptr()) == (True, True, data.const_data_ptr())
    assert {type(y) for y in (p * 2, p[0], p.data, p.detach(), p.clone())} == {varlib.Variable}
    (p * p).sum().backward()
    assert p.grad.tolist() == [4, 8]
    assert Parameter().shape == (0,)
    assert not Parameter(varlib.arange(2), requires_grad=False).requires_grad


def test_repr():
    expected = "Parameter containing:\ntensor([1., 1.], requires_grad=True)"
    assert repr(Parameter(varlib.ones(2))) == str(Parameter(varlib.ones(2))) == expected


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))])
@pytest.mark.parametrize("requires_grad", [True, False])
def test_copies_keep_class_and_attributes(duplicate, requires_grad):
    p = Parameter(constant([1.0]), requires_grad)
    p.tags = ["bias"]
    q = duplicate(p)
    q.data += 1
    assert (type(q), q.requires_grad, q.tags, p.item()) == (Parameter, requires_grad, ["bias"], 1)
    assert q.tags is not p.tags


def test_as_subclass_is_a_view_in_the_graph():
    x = leaf([1.0, 2.0])
    base = x.clone()
    tagged = base.as_subclass(Tagged)
    assert type(tagged) is Tagged and tagged._base is base
    tagged.mul_(3)
    base.sum().backward()
    assert (base.tolist(), x.grad.tolist()) == ([3, 6], [3, 3])


def test_bad_arguments():
    with pytest.raises(TypeError, match="list"):
        Parameter([1.0])
    with pytest.raises(RuntimeError, match="int64"):
        Parameter(varlib.arange(2))
    with pytest.raises(TypeError, match="subclass"):
        leaf([1.0]).as_subclass(int)
    with pytest.raises(TypeError, match="subclass"):
        varlib.Tensor._make_subclass(None, leaf([1.0]))


def test_detach_in_place():
    x = leaf([2.0])
    y = x * x
    earlier = y * 3
    assert y.detach_() is y and y.is_leaf and not y.requires_grad
    earlier.backward()
    assert x.grad.item() == 12
    with pytest.raises(RuntimeError, match="view"):
        x[0].detach_()
    assert not x.detach_().requires_grad
