"""Users' code flattens a gradient with view(-1) and writes to it."""

import pytest

import varlib
from varlib.autograd import Function, grad

LOSSES = [
    (lambda w: w.mean(), [0.25] * 4),
    (lambda w: w.mean(1).sum(), [0.5] * 4),
    (lambda w: (varlib.tensor([[1.0, 2.0], [0.0, 0.0]]) @ w.T).sum(), [1, 2, 1, 2]),
]


class Doubling(Function):
    forward = staticmethod(lambda ctx, x: x.clone())
    backward = staticmethod(lambda ctx, g: g.view(-1).mul_(2).view(2, 2))


@pytest.mark.parametrize(("loss", "expected"), LOSSES)
def test_gradients_are_contiguous(loss, expected):
    w = varlib.ones(2, 2, requires_grad=True)
    for create_graph in False, True:
        assert grad(loss(w), w, create_graph=create_graph)[0].view(-1).mul_(1).tolist() == expected
    assert (grad(loss(Doubling.apply(w)), w)[0] / 2).view(-1).tolist() == expected
    w.register_hook(lambda g: g.view(-1).mul_(2).view(2, 2))
    assert (grad(loss(w), w)[0] / 2).view(-1).tolist() == expected


def test_results_of_grad_share_no_memory():
    x, weight, seed = varlib.ones(2), varlib.ones(2, 2), varlib.ones(2)
    biases = [varlib.zeros(2, requires_grad=True) for _ in range(2)]
    total = sum(varlib.nn.functional.linear(x, weight, bias) for bias in biases)
    halved = [g.div_(2) for g in grad(total, biases, seed)]
    assert [g.tolist() for g in (*halved, seed)] == [[0.5, 0.5], [0.5, 0.5], [1, 1]]


def test_a_result_of_grad_is_no_view_of_a_temporary():
    x, scale = varlib.zeros(2, 2, requires_grad=True), varlib.tensor(3.0, requires_grad=True)
    (g,) = grad(x.exp().view(4) * 2, x, varlib.ones(4))
    assert g._base is None
    assert grad(g.detach_().mul_(scale).sum(), scale)[0].item() == 8
