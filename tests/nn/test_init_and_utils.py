"""First values for parameters, and the functions of all parameters at once."""

import copy
import math
import pickle

import pytest

import varlib
from varlib import nn
from varlib.nn import init, utils

FAN_IN, FAN_OUT = 40 * 5, 100 * 5


@pytest.mark.parametrize(
    ("fill", "deviation", "is_uniform"),
    [
        (lambda w: init.uniform_(w, -3, 3), math.sqrt(3), True),
        (lambda w: init.normal_(w, std=0.2), 0.2, False),
        (lambda w: init.xavier_uniform_(w, 2), 2 * math.sqrt(2 / (FAN_IN + FAN_OUT)), True),
        (init.xavier_normal_, math.sqrt(2 / (FAN_IN + FAN_OUT)), False),
        (lambda w: init.kaiming_uniform_(w, math.sqrt(5)), math.sqrt(1 / 3 / FAN_IN), True),
        (lambda w: init.kaiming_normal_(w, 0, "fan_out", "tanh"), 5 / 3 / FAN_OUT**0.5, False),
        (lambda w: w.data.copy_(nn.Conv1d(40, 100, 5).weight.data), (3 * FAN_IN) ** -0.5, True),
    ],
)
def test_random_fills_have_the_stated_spread(fill, deviation, is_uniform):
    varlib.manual_seed(0)
    weight = nn.Parameter(varlib.empty(100, 40, 5))
    fill(weight)
    assert weight.is_leaf
    assert weight.std().item() == pytest.approx(deviation, rel=0.02)
    assert abs(weight.mean().item()) < 0.03 * deviation
    assert (weight.abs().max().item() < 1.001 * math.sqrt(3) * deviation) == is_uniform


@pytest.mark.filterwarnings("ignore:trunc_normal_. the mean")
@pytest.mark.parametrize(
    ("a", "b", "mean"),
    [
        (0, 9, math.sqrt(2 / math.pi)),
        (10, 10.5, 10.095),
        (1, math.inf, 1.525),
        (-1e9, -10, -10.098),
        (1e5, 1e5, 1e5),
    ],
)
def test_truncated_normal_far_into_the_tail(a, b, mean):
    varlib.manual_seed(0)
    values = init.trunc_normal_(varlib.empty(20_000), a=a, b=b)
    assert a <= values.min() <= values.max() <= b
    assert values.mean().item() == pytest.approx(mean, abs=0.015)


def test_a_refused_initializer_has_drawn_nothing():
    x, z = varlib.zeros(2, 2), varlib.zeros(2, dtype=varlib.complex64)
    with pytest.raises(TypeError):
        init.sparse_(x, None)
    with pytest.raises(NotImplementedError):
        init.trunc_normal_(z)
    assert not x.any() and not z.any()


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (2, 2, 3)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(varlib.empty(shape, dtype=varlib.float64), gain=2).flatten(1)
    short = matrix if len(matrix) < matrix.shape[1] else matrix.T
    assert varlib.allclose(short @ short.T, 4 * varlib.eye(len(short), dtype=varlib.float64))


def test_constant_fills_and_refusals():
    weight = nn.Parameter(varlib.empty(2, 3))
    assert init.eye_(init.constant_(weight, 7)).tolist() == [[1, 0, 0], [0, 1, 0]]
    with pytest.raises(ValueError, match="at least 2 dimensions"):
        init.xavier_normal_(varlib.empty(3))
    with pytest.raises(ValueError, match="calculate_gain"):
        init.calculate_gain("gelu")


def with_gradients(*gradients):
    parameters = [nn.Parameter(varlib.zeros(len(g))) for g in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = varlib.tensor(gradient)
    return parameters


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), ("inf", 12)])
def test_clipping_by_the_joint_norm(order, norm):
    parameters = with_gradients([3.0, -4.0], [12.0])
    assert utils.clip_grad_norm_(parameters, 100, order).item() == norm
    assert parameters[1].grad.item() == 12
    utils.clip_grad_norm_(iter([*parameters, nn.Parameter(varlib.ones(1))]), 1, order)
    assert parameters[0].grad.tolist() == pytest.approx([3 / norm, -4 / norm])


def test_clipping_by_value_and_of_non_finite_gradients():
    (parameter,) = with_gradients([math.inf, -4.0, 0.5])
    with pytest.raises(RuntimeError, match=r"clip_grad_norm_: .* inf"):
        utils.clip_grad_norm_(parameter, 1, error_if_nonfinite=True)
    utils.clip_grad_value_(parameter, 2)
    assert parameter.grad.tolist() == [2, -2, 0.5]


def test_parameters_as_one_vector():
    layer = nn.Linear(2, 2)
    utils.vector_to_parameters(varlib.arange(6.0), layer.parameters())
    with pytest.raises(RuntimeError, match="needs 6 elements"):
        utils.vector_to_parameters(varlib.ones(5), layer.parameters())
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([[0, 1], [2, 3]], [4, 5])
    assert utils.parameters_to_vector(layer.parameters()).tolist() == [0, 1, 2, 3, 4, 5]


def test_complex_gradients_are_clipped_by_their_norm_and_not_by_value():
    z, x = nn.Parameter(varlib.zeros(1, dtype=varlib.cfloat)), nn.Parameter(varlib.zeros(1))
    z.grad, x.grad = varlib.tensor([3 + 4j]), varlib.tensor([12.0])
    total = utils.clip_grad_norm_([z, x], 1.3)
    assert (total.item(), total.dtype) == (13, varlib.float32)
    assert [z.grad.item(), x.grad.item()] == pytest.approx([0.3 + 0.4j, 1.2])
    with pytest.raises(RuntimeError, match="complex"):
        utils.clip_grad_value_(z, 0.1)


class Metres(varlib.Tensor):
    pass


def test_a_parameter_keeps_a_subclass_that_ops_keep():
    layer = nn.Linear(1, 1)
    layer.weight = layer.extra = nn.Parameter(varlib.ones(1, 1).as_subclass(Metres))
    layer.plain = layer.weight * 2
    assert not isinstance(layer.plain, nn.Parameter) and type(layer(varlib.ones(1))) is Metres
    assert repr(layer.weight) == "Parameter(Metres([[1.]], requires_grad=True))"
    del layer.plain
    for twin in layer, copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert list(twin._parameters) == ["weight", "bias", "extra"]
        assert type(twin.weight) is Metres and isinstance(twin.weight, nn.Parameter)


def test_memory_is_not_shared_with_other_processes():
    with pytest.raises(NotImplementedError, match="writes would be lost"):
        nn.Linear(1, 1).share_memory()


def test_a_parameter_dict_pops_its_newest_entry():
    entries = nn.ParameterDict([("b", varlib.ones(1)), ("a", varlib.ones(2))])
    assert entries.popitem()[0] == "a" and list(entries.state_dict()) == ["b"]
