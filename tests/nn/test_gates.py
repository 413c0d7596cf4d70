"""The fused steps of LSTMs and GRUs agree with the same steps in plain ops."""

import pytest

import varlib
from varlib._composed.rnn_cell import gru_step, lstm_cell, lstm_hidden
from varlib._functions import _gru_step, _lstm_cell, _lstm_hidden
from varlib.autograd import grad, gradcheck, gradgradcheck
from varlib.testing import assert_close

STEPS = pytest.mark.parametrize(
    ("fused", "plain", "widths"),
    [
        (_lstm_cell, lstm_cell, (4, 1)),
        (_lstm_hidden, lstm_hidden, (4, 1)),
        (_gru_step, gru_step, (3, 3, 1)),
    ],
)


def inputs_for(widths, shape, dtype=varlib.float64):
    varlib.manual_seed(0)
    return [varlib.randn(*shape[:-1], shape[-1] * n, dtype=dtype).requires_grad_() for n in widths]


@STEPS
@pytest.mark.parametrize("dtype", [varlib.float32, varlib.float64])
@pytest.mark.parametrize("shape", [(3,), (2, 37), (0, 2), (90, 150)])
def test_results_and_gradients(fused, plain, widths, shape, dtype):
    inputs = inputs_for(widths, shape, dtype)
    strided = [varlib.stack([x, x], -1)[..., 0] for x in inputs]
    expected = plain(*inputs)
    for found in fused(*inputs), fused(*strided):
        assert_close(found, expected)
        seed = varlib.randn(shape[-1], dtype=dtype).expand(shape)
        assert_close(*(grad(y, inputs, seed, True) for y in (found, expected)))


@STEPS
def test_higher_orders_where_the_gates_depend_on_the_state(fused, plain, widths):
    def step(*inputs):
        return fused(*(x * inputs[-1].sum() for x in inputs[:-1]), inputs[-1])

    inputs = inputs_for(widths, (2, 2))
    assert gradcheck(step, inputs) and gradgradcheck(step, inputs)
    assert_close(*(grad(step(*inputs).sum(), inputs, create_graph=on) for on in (False, True)))


@STEPS
def test_what_the_kernel_does_not_take(fused, plain, widths):
    *gates, state = inputs_for(widths, (2, 3))
    for other in state.float(), state[0]:
        assert_close(fused(*gates, other), plain(*gates, other))
    assert fused(*(x.to("meta") for x in (*gates, state))).shape == (2, 3)
    with pytest.raises(RuntimeError):
        fused(*gates, state[:, :2])
    result = fused(*gates, state).sum()
    expected = grad(result, gates, retain_graph=True)
    state.data = state.detach().float()
    assert_close(grad(result, gates), expected, rtol=1e-5, atol=1e-6)


def test_gradient_of_the_cell_state_includes_its_share_in_the_hidden_state():
    hidden, cell = varlib.nn.LSTMCell(2, 3)(varlib.ones(1, 2))
    emit = hidden / cell.tanh()
    assert_close(grad(hidden.sum(), cell)[0], emit * (1 - cell.tanh() ** 2))
