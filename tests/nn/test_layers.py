"""Every layer's gradients, copies and errors, and the formulas of the composite ones."""

import copy
import math
import pickle
import re

import numpy as np
import pytest

import varlib
from varlib import nn

from .layer_cases import CASES, arguments, build, flattened, weighted_total


def test_every_layer_has_a_case():
    layers = {name for name, value in vars(nn).items() if isinstance(value, type)}
    others = (
        "Buffer DataParallel Module ModuleDict ModuleList Parameter ParameterDict ParameterList"
    )
    others += " RNNBase RNNCellBase UninitializedBuffer UninitializedParameter"
    layers = {name for name in layers if not name.startswith("Lazy")}  # in test_lazy.py
    assert layers - {*others.split()} == {expression[3:].partition("(")[0] for expression in CASES}


@pytest.mark.parametrize(
    "expression", [case for case in CASES if not re.search("padding_idx|CTC", case)]
)
def test_gradients_match_a_finite_difference(expression):
    layer = build(varlib, expression)
    args, kwargs, leaves = arguments(varlib, expression)
    if not leaves and not list(layer.parameters()):
        leaves = [args[0].requires_grad_()]
    leaves += layer.parameters()
    rng = np.random.default_rng(3)
    directions = [varlib.tensor(rng.normal(size=x.shape)) for x in leaves]

    def total_after(step):
        for x, direction in zip(leaves, directions, strict=True):
            x.data += step * direction
        return weighted_total(varlib, layer(*args, **kwargs))

    gradients = varlib.autograd.grad(total_after(0), leaves)
    slope = sum((g * d).sum() for g, d in zip(gradients, directions, strict=True)).item()
    assert slope == pytest.approx((total_after(1e-6) - total_after(-2e-6)).item() / 2e-6, rel=1e-5)


@pytest.mark.parametrize("expression", CASES)
def test_copies_compute_the_same(expression):
    layer = build(varlib, expression)
    args, kwargs, _ = arguments(varlib, expression)
    reloaded = eval(expression, {"lib": varlib, "nn": nn}).double()
    reloaded.load_state_dict(layer.state_dict())
    twins = [copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)), reloaded]
    expected = [y.tolist() for y in flattened(layer(*args, **kwargs))]
    for twin in twins:
        assert repr(twin) == repr(layer)
        assert [y.tolist() for y in flattened(twin(*args, **kwargs))] == expected


def arrays(layer):
    return [p.detach().numpy() for p in layer.parameters()]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def elman(x, h, state):
    return [np.tanh(x + h)]


def gated(x, h, state):
    x, h = np.split(x, 3), np.split(h, 3)
    update = sigmoid(x[1] + h[1])
    return [(1 - update) * np.tanh(x[2] + sigmoid(x[0] + h[0]) * h[2]) + update * state[0]]


def long_short_term(x, h, state):
    i, f, g, o = np.split(x + h, 4)
    cell = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(cell), cell]


@pytest.mark.parametrize(
    ("name", "step"), [("RNN", elman), ("GRU", gated), ("LSTM", long_short_term)]
)
def test_recurrences_in_both_directions(name, step):
    layer = build(varlib, f"nn.{name}(2, 3, bidirectional=True)")
    sequence = np.random.default_rng(0).normal(size=(5, 2))

    def run(rows, w_ih, w_hh, b_ih, b_hh):
        state = [np.zeros(3)] * 2
        return [(state := step(w_ih @ x + b_ih, w_hh @ state[0] + b_hh, state))[0] for x in rows]

    ahead, back = run(sequence, *arrays(layer)[:4]), run(sequence[::-1], *arrays(layer)[4:])
    output, final = flattened(layer(varlib.tensor(sequence)))[:2]
    np.testing.assert_allclose(output.detach(), np.hstack([ahead, back[::-1]]))
    np.testing.assert_allclose(final.detach(), [ahead[-1], back[-1]])


def test_attention_by_heads_with_a_mask():
    layer, x = (
        build(varlib, "nn.MultiheadAttention(4, 2)"),
        np.random.default_rng(0).normal(size=(3, 4)),
    )
    packed, bias, out_weight, out_bias = arrays(layer)
    q, k, v = (part.reshape(3, 2, 2).swapaxes(0, 1) for part in np.split(x @ packed.T + bias, 3, 1))
    weights = np.tril(np.exp(q @ k.swapaxes(1, 2) / math.sqrt(2)))
    weights /= weights.sum(-1, keepdims=True)
    x, hidden = varlib.tensor(x), varlib.ones(3, 3).triu(1).bool()
    output, mean_weights = layer(x, x, x, attn_mask=hidden)
    np.testing.assert_allclose(output.detach(), np.hstack(weights @ v) @ out_weight.T + out_bias)
    np.testing.assert_allclose(mean_weights.detach(), weights.mean(0))
    causal = nn.functional.scaled_dot_product_attention(
        *map(varlib.tensor, (q, k, v)), is_causal=True
    )
    np.testing.assert_allclose(causal, weights @ v)


def test_a_query_that_sees_nothing_gives_zeros_and_finite_gradients():
    x = varlib.ones(2, 3, requires_grad=True)
    mask = varlib.tensor([[False, False], [True, False]])
    result = nn.functional.scaled_dot_product_attention(x, x, x, mask)
    result.sum().backward()
    assert (result.tolist(), x.grad.tolist()) == ([[0] * 3, [1] * 3], [[1] * 3, [0] * 3])


def test_batch_norm_keeps_running_statistics_only_in_training():
    layer = nn.BatchNorm1d(1, momentum=None)
    for batch in ([[0.0], [2.0]], [[4.0], [10.0]]):
        layer(varlib.tensor(batch))
    assert layer.eval()(varlib.tensor([[14.0]])).item() == pytest.approx(
        10 / math.sqrt(10), rel=1e-5
    )
    assert [buffer.item() for buffer in layer.buffers()] == [4, 10, 2]


def test_adaptive_pooling_uses_overlapping_windows_where_it_must():
    assert nn.AdaptiveAvgPool1d(3)(varlib.arange(5.0)[None]).tolist() == [[0.5, 2, 3.5]]


def test_embeddings_leave_padding_and_pretrained_rows_untrained():
    layer = nn.Embedding(3, 2, padding_idx=1)
    layer(varlib.tensor([1, 2, 2])).sum().backward()
    assert (layer.weight[1].tolist(), layer.weight.grad[:, 0].tolist()) == ([0, 0], [0, 0, 2])
    frozen = nn.Embedding.from_pretrained(varlib.eye(2))
    assert (frozen(varlib.tensor(1)).tolist(), frozen.weight.requires_grad) == ([0, 1], False)


@pytest.mark.parametrize(
    ("expression", "error"),
    [
        ("nn.Conv2d(3, 4, 1, groups=2)", ValueError),
        ("nn.Conv1d(1, 1, 3, 2, 'same')", ValueError),
        ("nn.Conv1d(1, 1, 3, padding_mode='mirror')", ValueError),
        ("nn.Dropout(1.5)", ValueError),
        ("nn.Embedding(3, 2, padding_idx=3)", AssertionError),
        ("nn.Embedding(3, 2, sparse=True)", NotImplementedError),
        ("nn.BatchNorm2d(3)(ones(2, 3))", ValueError),
        ("nn.GRU(2, 3, proj_size=1)", ValueError),
        ("nn.LSTM(2, 3)(ones(4, 1, 5))", RuntimeError),
        ("nn.LSTM(2, 3)(ones(4, 1, 2), ones(1, 1, 3))", RuntimeError),
        ("nn.RNN(2, 3)(ones(4, 2, 2), ones(1, 1, 3))", RuntimeError),
        ("nn.RNN(2, 3)(ones(0, 1, 2))", RuntimeError),
        ("nn.GRUCell(2, 3)(ones(1, 1, 2))", ValueError),
        ("nn.MultiheadAttention(5, 2)", AssertionError),
        ("nn.MultiheadAttention(2, 1)(*[ones(3, 2)] * 3, attn_mask=ones(2, 3))", RuntimeError),
        ("nn.TransformerEncoderLayer(2, 1, activation='tanh')", RuntimeError),
    ],
)
def test_errors_name_the_layer(expression, error):
    with pytest.raises(error, match=f"^{expression[3:].partition('(')[0]}: "):
        eval(expression, {"nn": nn, "ones": varlib.ones})
