"""__torch_function__, for subclasses, for other objects and for modes."""

import copy
import gc
import inspect
import operator
import pickle
import sys
import threading

import numpy as np
import pytest

import varlib
import varlib.nn.functional as F
from varlib import Tensor, overrides
from varlib.overrides import TorchFunctionMode


class Tagged(Tensor):
    pass


class Child(Tagged):
    pass


class Spy:
    """Not a Variable. A call that it takes gives what it was handed."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        return func, types, args, kwargs


class Log(TorchFunctionMode):
    def __init__(self):
        self.names = []

    def __torch_function__(self, func, types, args=(), kwargs=None):
        self.names.append(overrides.resolve_name(func))
        return func(*args, **kwargs)


def matrix():
    return varlib.tensor([[2.0, 1.0], [1.0, 3.0]])


@pytest.fixture(params=[False, True], ids=["alone", "beside_a_subclass"])
def spy(request):
    """A living subclass instance makes calls look at their arguments before binding them."""
    gc.collect(1)
    bystander = Tagged(1) if request.param else None
    yield Spy()
    del bystander


CALLS = [
    lambda x: x.sin(),
    lambda x: varlib.add(matrix(), other=x),
    lambda x: matrix() @ x,
    lambda x: 2 - x,
    lambda x: 2**x,
    lambda x: x // 2,
    lambda x: -x,
    lambda x: +x,
    lambda x: x == 1,
    lambda x: 1 | ~(x > 1),
    lambda x: x * np.ones(2, np.float32),
    lambda x: operator.iadd(x.clone(), 1),
    lambda x: x[0],
    lambda x: x[..., None],
    lambda x: matrix()[x.argmin()],
    lambda x: matrix()[:, x.argmin(0)],
    lambda x: x.T,
    lambda x: x.data,
    lambda x: x.max(0).values,
    lambda x: next(iter(x)),
    lambda x: x.split(1)[1],
    lambda x: x.new_zeros(2),
    lambda x: varlib.cat([matrix(), x]),
    lambda x: varlib.linalg.matrix_exp(x),
    lambda x: varlib.einsum("ij,jk", matrix(), x),
    lambda x: F.softmin(x, 1),
    lambda x: varlib.nn.ReLU()(x),
    lambda x: varlib.vmap(varlib.sum)(x),
    lambda x: varlib.func.jvp(varlib.sin, (x,), (matrix(),))[1].as_subclass(type(x)),
    copy.copy,
    copy.deepcopy,
    lambda x: pickle.loads(pickle.dumps(x)),
]


@pytest.mark.parametrize("call", CALLS)
def test_ops_keep_a_subclass(call):
    result, expected = call(matrix().as_subclass(Tagged)), call(matrix())
    assert (type(result), type(expected)) == (Tagged, Tensor)
    assert result.tolist() == expected.tolist()


def test_gradients_and_tangents_pass_through_a_subclass():
    x = Tensor._make_subclass(Tagged, matrix(), True)
    (x * x).sum().backward()
    assert type(x.grad) is Tensor and x.grad is x.grad and x.grad.equal(2 * matrix())
    _, tangent = varlib.func.jvp(lambda y: y.as_subclass(Tagged) * 3, (matrix(),), (matrix(),))
    assert tangent.equal(3 * matrix())
    varlib.optim.SGD([x], 0.5).step()
    assert x.equal(varlib.zeros(2, 2))


def test_what_does_not_keep_a_subclass():
    class Weight(varlib.nn.Parameter):
        pass

    x = matrix().as_subclass(Tagged)
    results = [Weight(matrix()) * 2, varlib.nn.Buffer(matrix())[0], varlib.tensor(x), Tensor(x)]
    assert {type(result) for result in [*results, x.as_subclass(Tensor)]} == {Tensor}
    assert varlib.as_tensor(x) is x
    assert (x == "text") is False


def test_assigning_a_class_changes_whether_it_overrides():
    x = varlib.nn.Parameter(matrix())
    x.__class__ = Tagged
    assert type(x + 1) is Tagged
    x.__class__ = varlib.nn.Parameter
    assert type(x + 1) is Tensor
    with pytest.raises(TypeError):
        matrix().__class__ = Tagged


def test_an_object_is_given_the_public_function(spy):
    x = matrix()
    assert varlib.add(x, spy, alpha=2) == (varlib.add, (Spy,), (x, spy), {"alpha": 2})
    for function, call in [
        (varlib.sin, lambda: varlib.sin(spy)),
        (varlib.sum, lambda: varlib.sum(x, dim=spy)),
        (varlib.cat, lambda: varlib.cat([x, spy])),
        (varlib.linalg.svd, lambda: varlib.linalg.svd(spy)),
        (varlib.einsum, lambda: varlib.einsum("ii", spy)),
        (F.relu, lambda: F.relu(spy)),
        (F.softmin, lambda: F.softmin(input=spy, dim=0)),
        (Tensor.mul, lambda: x.mul(spy)),
        (Tensor.matmul, lambda: x @ spy),
        (Tensor.__rsub__, lambda: spy - x),
        (Tensor.add_, lambda: operator.iadd(x, spy)),
        (Tensor.gt, lambda: spy < x),
        (Tensor.__getitem__, lambda: x[0, spy]),
    ]:
        assert call()[0] is function


def test_an_object_can_be_assigned_by_index(spy):
    class Seven:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func(*args[:2], 7.0)

    x = matrix()
    x[0] = Seven()
    assert x.tolist() == [[7, 7], [1, 3]]


def test_attributes_and_protocols_are_overridden():
    calls = []

    class Logged(Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            calls.append(func)
            return super().__torch_function__(func, types, args, kwargs)

    x = varlib.ones(1).as_subclass(Logged)
    results = x.shape, len(x), bool(x), float(x), x.dim(), x.item(), 1 in x, repr(x)
    x.requires_grad = True
    assert results == ((1,), 1, True, 1, 1, 1, True, "Logged([1.])")
    assert calls == [
        *(Tensor.shape.__get__, Tensor.__len__, Tensor.__bool__, Tensor.__float__, Tensor.dim),
        *(Tensor.item, Tensor.__contains__, Tensor.__repr__, Tensor.requires_grad.__set__),
    ]
    assert all(map(overrides.is_tensor_method_or_property, calls))
    assert not overrides.is_tensor_method_or_property(varlib.add)


def test_subclasses_come_first_and_then_left_to_right():
    asked = []

    class A:
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            asked.append((cls, types))
            return NotImplemented

    B, C = type("B", (A,), {}), type("C", (), {"__torch_function__": vars(A)["__torch_function__"]})
    with pytest.raises(TypeError, match=r"no implementation found for .*stack"):
        varlib.stack([C(), A(), A(), B()])
    assert asked == [(cls, (C, B, A)) for cls in (C, B, A)]
    with pytest.raises(TypeError, match="unsupported operand"):
        matrix() + A()
    assert type(Tagged(1) + Child(1)) is Child
    with pytest.raises(TypeError):
        varlib.add(Tagged(1), type("Other", (Tensor,), {})(1))


def test_modes_nest_and_belong_to_a_thread():
    x = matrix()
    with Log() as outer:
        varlib.ones(1)
        with Log() as inner:
            assert overrides.has_torch_function([x])
            F.softmin(x + x, x.ndim - 1).sin()[0]
            varlib.is_tensor(x), varlib.get_default_dtype()
        thread = threading.Thread(target=x.cos)
        thread.start()
        thread.join()
        with pytest.raises(RuntimeError):
            x.view(3)
    x.cos()
    names = "Tensor.add Tensor.ndim.__get__ nn.functional.softmin Tensor.sin Tensor.__getitem__"
    assert inner.names == [f"torch.{name}" for name in names.split()]
    assert outer.names == ["torch.ones", *inner.names, "torch.Tensor.view"]
    assert not overrides.has_torch_function([x])


def test_switches():
    x = Tagged(1)
    with Log() as log:
        assert type(x + 1) is Tagged
        with overrides.DisableTorchFunctionSubclass():
            assert type(x * 1) is Tensor
        with overrides.DisableTorchFunction():
            assert type(x - 1) is Tensor
    assert log.names == ["torch.Tensor.add", "torch.Tensor.mul"]


def test_a_function_of_the_user_can_be_overridden():
    @overrides.wrap_torch_function(lambda x, y: [x])
    def double(x, y):
        return x * 2

    class Transparent(Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            seen.append(func)
            return overrides.redispatch_function(func, types, args, kwargs)

    seen, spy = [], Spy()
    assert double(spy, y=1) == (double, (Spy,), (spy,), {"y": 1})
    assert double(3, spy) == 6
    assert overrides.handle_torch_function(len, [spy], 1) == (len, (Spy,), (1,), {})
    assert double(Transparent([1]), 0).item() == 2 and seen == [double, Tensor.mul]
    with pytest.raises(IndexError):
        Transparent([1])[2]
    assert [overrides.is_tensor_like(x) for x in (spy, matrix(), 1)] == [True, True, False]


def test_an_overridable_function_passes_for_a_plain_one():
    assert inspect.isfunction(F.softmin) and "dim" in inspect.signature(F.softmin).parameters
    assert pickle.loads(pickle.dumps(F.softmin)) is copy.deepcopy(F.softmin) is F.softmin
    assert F.softmin in overrides.get_overridable_functions()[F]


def test_endless_overrides_raise_and_leak_nothing():
    class Endless(Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            return func(*args, **kwargs)

    with pytest.raises(RecursionError):
        Endless(1) + 1
    x, spy = Tagged(2), Spy()
    before = sys.getrefcount(x), sys.getrefcount(spy), sys.getrefcount(Tagged)
    for call in (lambda: x + x, x.unbind, lambda: varlib.cat([x, spy]), lambda: x[spy]):
        call()
    assert (sys.getrefcount(x), sys.getrefcount(spy), sys.getrefcount(Tagged)) == before


def test_compile_leaves_overridden_calls_to_run():
    compiled = varlib.compile(lambda x: F.softmin(x * 2, 0))
    x = matrix().as_subclass(Tagged)
    with overrides.DisableTorchFunctionSubclass():
        assert {type(compiled(x)) for _ in range(5)} == {Tensor}
    assert {type(compiled(x)) for _ in range(5)} == {Tagged}
    compiled = varlib.compile(lambda x: F.softmin(x * 2, 0), fullgraph=True)
    plain = matrix()
    for _ in range(5):
        compiled(plain)
    with Log() as log:
        compiled(plain)
    assert compiled._replayed and "torch.nn.functional.softmin" in log.names


def test_a_long_list_of_long_lists_is_refused_without_a_search_through_them():
    row = [1.0] * 1_000_000
    with pytest.raises(TypeError):
        varlib.add(varlib.ones(1), [row] * len(row))
