"""The guarded attributes, under each of their names."""

import pytest

import varlib
from variable.helpers import constant, furnished, leaf, refused

GRAD = ["grad", "_grad"]
REQUIRES_GRAD = ["requires_grad", "_requires_grad"]
GRAD_FN = ["grad_fn", "_grad_fn", "creator"]
HOOKS = ["backward_hooks", "_backward_hooks"]


def each(names):
    return pytest.mark.parametrize("name", names)


@each(GRAD)
def test_grad_is_set_cleared_and_deleted(name):
    x, grad = furnished(), constant([5.0, 6.0])
    setattr(x, name, grad)
    assert x.grad is x._grad is grad
    setattr(x, name, None)
    assert x.grad is None
    x.grad = grad
    for _ in range(2):
        delattr(x, name)
        assert x.grad is None
    x.sum().backward()
    assert x.grad.tolist() == [10, 10]


@each(GRAD)
def test_grad_must_match(name):
    x = furnished()
    for value in (1.0, [1.0, 2.0], constant([1.0, 2.0]).numpy()):
        with refused(x, TypeError, name):
            setattr(x, name, value)
    elsewhere = varlib.empty(2, dtype=x.dtype, device="meta")
    for value in (constant([1.0]), constant([[1.0, 2.0]]), varlib.ones(2), elsewhere, x):
        with refused(x, RuntimeError, name):
            setattr(x, name, value)


@each(["data", "volatile", *REQUIRES_GRAD, *GRAD_FN, *HOOKS])
def test_cannot_be_deleted(name):
    for x in (furnished(), furnished() * 2, constant(1.0)):
        with refused(x, RuntimeError, name):
            delattr(x, name)


@pytest.mark.parametrize("value", [None, 1.0, [1.0, 2.0], constant([1.0, 2.0]).numpy()])
def test_data_must_be_a_variable(value):
    x = furnished()
    with refused(x, TypeError, "data"):
        x.data = value


def test_integer_data_cannot_require_grad():
    x = furnished()
    with refused(x, RuntimeError, "int64"):
        x.data = varlib.tensor([1, 2])


def test_data_shares_memory_and_nothing_else():
    x = furnished()
    data = x.data
    assert (data.requires_grad, data.grad, data.backward_hooks) == (False, None, None)
    data.add_(1)
    assert x.tolist() == [2, 3]


def test_assigning_data_keeps_the_rest():
    x, new = furnished(), constant([7.0, 8.0])
    x.data = new
    new.add_(1)
    assert (x.tolist(), x.grad.tolist(), x._version) == ([8, 9], [3, 4], 1)
    assert (x.requires_grad, len(x.backward_hooks), x.labels) == (True, 1, ["weight"])


@pytest.mark.parametrize("new", [constant([1.0, 2.0, 3.0]), varlib.ones(1, 1, 1, 1, 1, 2)])
def test_new_graphs_work_after_data_takes_a_new_shape(new):
    x = leaf([1.0, 2.0])
    old_graph = (x * 2).sum()
    old_graph.backward(retain_graph=True)
    x.data = new
    (x * x).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ((new * 2).tolist(), new.dtype)
    with refused(x, RuntimeError, "shape"):
        old_graph.backward()


@each(REQUIRES_GRAD)
def test_requires_grad(name):
    x = constant([1.0])
    for value in (True, False, True):
        setattr(x, name, value)
        assert x.requires_grad is x._requires_grad is (x * 2).requires_grad is value
    for value in (0, 1, None, "no", varlib.tensor(True)):
        with refused(x, RuntimeError, name):
            setattr(x, name, value)
    result = x * 2
    with refused(result, RuntimeError, "detach"):
        setattr(result, name, False)


@each(REQUIRES_GRAD)
@pytest.mark.parametrize("dtype", [varlib.bool, varlib.uint8, varlib.int32, varlib.int64])
def test_integers_cannot_require_grad(name, dtype):
    x = varlib.ones(2, dtype=dtype)
    setattr(x, name, False)
    with refused(x, RuntimeError, "floating"):
        setattr(x, name, True)


@each(REQUIRES_GRAD)
def test_volatile_excludes_requires_grad(name):
    x = constant([1.0])
    x.volatile = True
    with refused(x, ValueError):
        setattr(x, name, True)
    with refused(x, RuntimeError):
        x.volatile = 0
    x.volatile = False
    setattr(x, name, True)
    for y in (x, x * 2, x[:1]):
        with refused(y, ValueError):
            y.volatile = True


@each(GRAD_FN)
def test_grad_fn(name):
    x = leaf([1.0])
    y, z = x * 3, constant([0.0])
    assert getattr(x, name) is None
    assert getattr(y, name).name() == "MulBackward0"
    with refused(y, TypeError, name):
        setattr(y, name, print)
    setattr(z, name, y.grad_fn)
    setattr(y, name, None)
    assert (y.is_leaf, y.requires_grad, z.is_leaf) == (True, False, False)
    z.backward()
    assert x.grad.item() == 3


@each(HOOKS)
def test_backward_hooks(name):
    x = furnished()
    with refused(x, TypeError, name):
        setattr(x, name, [print])
    hooks = {0: lambda grad: grad * 2}
    setattr(x, name, hooks)
    assert x.backward_hooks is x._backward_hooks is hooks
    assert varlib.autograd.grad(x.sum(), x)[0].tolist() == [2, 2]
    setattr(x, name, None)
    assert varlib.autograd.grad(x.sum(), x)[0].tolist() == [1, 1]


@each(["output_nr", "_version", "is_leaf", "shape", "dtype", "device"])
def test_read_only(name):
    x = furnished()
    with refused(x, AttributeError):
        setattr(x, name, getattr(x, name))
    with refused(x, AttributeError):
        delattr(x, name)
