"""Saved values and results whose `.data` has taken another shape."""

import pytest

import varlib


def test_a_saved_value_with_a_new_shape_is_refused():
    x, weights = varlib.ones(3, requires_grad=True), varlib.tensor([1.0, 2.0, 3.0])
    loss = (x * weights).sum()
    weights.data = varlib.tensor([7.0])  # would broadcast
    with pytest.raises(RuntimeError, match=r"MulBackward0 saved .* another shape, \[1\]"):
        loss.backward()
    assert x.grad is None


def test_a_saved_value_can_give_up_its_data_and_get_it_back():
    x, weights = varlib.ones(3, requires_grad=True), varlib.tensor([1.0, 2.0, 3.0])
    loss = (x * weights).sum()
    kept, weights.data = weights.data, varlib.empty(0)
    weights.data = kept
    loss.backward()
    assert x.grad.tolist() == [1.0, 2.0, 3.0]


def test_saved_indices_that_were_emptied_are_not_read():
    values, indices = varlib.ones(3, 4, requires_grad=True).max(1)
    indices.data = varlib.empty(3, 0, dtype=varlib.int64)
    with pytest.raises(RuntimeError, match="another shape"):
        values.sum().backward()


def with_new_data(result, data):
    result.data = data
    return result


def with_creator(result, data):
    return varlib.Variable(data, creator=result.grad_fn)


@pytest.mark.parametrize("reshaped", [with_new_data, with_creator])
@pytest.mark.parametrize(
    "op",
    [lambda y: varlib.cat([y, y]), varlib.sum, varlib.mean, varlib.exp, lambda y: y.max(0).values],
)
def test_a_result_whose_shape_is_not_its_nodes(reshaped, op):
    x = varlib.ones(1000, requires_grad=True)
    y = reshaped(x * 2, varlib.ones(2))
    z = op(y)
    seed = varlib.ones_like(z)
    assert varlib.autograd.grad(z, y, seed, retain_graph=True)[0].shape == (2,)
    with pytest.raises(RuntimeError, match=r"shape \[2\] does not suit .* shape \[1000\]"):
        z.backward(seed)
    assert x.grad is None


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("other", [varlib.zeros_like, varlib.t])
def test_linear_keeps_the_weights_of_its_forward_pass(create_graph, other):
    x = varlib.ones(1, 2, requires_grad=True)
    weight = varlib.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
    loss = varlib.nn.functional.linear(x, weight).sum()
    weight.data = other(weight.data)
    (slopes,) = varlib.autograd.grad(loss, x, create_graph=create_graph)
    assert slopes.tolist() == [[4, 6]]
    if create_graph:
        assert varlib.autograd.grad(slopes[0, 1], weight)[0].tolist() == [[0, 1], [0, 1]]


def test_hooks_are_given_the_weight_of_linear_once():
    x, weight, packed = varlib.ones(1, 2, requires_grad=True), varlib.ones(3, 2), []
    with varlib.autograd.graph.saved_tensors_hooks(packed.append, lambda _: packed[0]):
        loss = varlib.nn.functional.linear(x, weight).sum()
    assert varlib.autograd.grad(loss, x)[0].tolist() == [[3, 3]]
    assert len(packed) == 1


@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
def test_linear_takes_nothing_from_the_weights_that_replace_its_own(dtype):
    x = varlib.tensor([[1.0, 2.0]], requires_grad=True)
    weight = varlib.tensor([[3.0, 4.0]], requires_grad=True)
    y = varlib.nn.functional.linear(x, weight)
    weight.data = varlib.full((1, 2), varlib.inf, dtype=dtype)
    (slope,) = varlib.autograd.grad(y.sum(), x, create_graph=True)
    assert slope.tolist() == [[3, 4]]
    assert varlib.autograd.grad(slope.square().sum(), weight)[0].tolist() == [[6, 8]]
