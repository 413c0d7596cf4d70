"""Each layer has PyTorch's keys and repr, and gives its outputs, gradients and running state."""

import numpy as np
import pytest
import torch
from nn.layer_cases import CASES, arguments, build, flattened, weighted_total

import varlib


def observe(lib, expression):
    layer = build(lib, expression)
    args, kwargs, leaves = arguments(lib, expression)
    layer(*args, **kwargs)
    result = layer(*args, **kwargs)
    leaves += layer.parameters()
    gradients = lib.autograd.grad(weighted_total(lib, result), leaves) if leaves else ()
    values = [*flattened(result), *gradients, *layer.state_dict().values()]
    return repr(layer), list(layer.state_dict()), [x.detach().numpy() for x in values]


@pytest.mark.parametrize("expression", CASES)
def test_layer(expression):
    ours, theirs = observe(varlib, expression), observe(torch, expression)
    assert ours[:2] == theirs[:2]
    rtol = 1e-7 if "Hardsigmoid" in expression else 1e-8  # PyTorch's slope is 1 / 6 in float32
    for got, wanted in zip(ours[2], theirs[2], strict=True):
        np.testing.assert_allclose(got, wanted, rtol=rtol, atol=1e-10, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        "nn.ModuleList([nn.Linear(1, 2), nn.Linear(1, 2), nn.Tanh(), nn.Sequential(nn.Tanh())])",
        "nn.ModuleList()",
        "nn.ModuleDict({'b': nn.Tanh(), 'a': nn.Linear(1, 1)})",
        "nn.ParameterList([lib.ones(2, 3), 'text', lib.ones(1).double()])",
        "nn.ParameterDict({'b': lib.ones(2, 3), 'a': lib.ones(1).double()})",
        "nn.Sequential(nn.Tanh(), nn.Linear(1, 1), nn.ReLU())[1:]",
        "nn.Sequential(nn.Tanh(), nn.Linear(1, 1)).insert(1, nn.ReLU()) * 2",
    ],
)
def test_container(expression):
    ours, theirs = build(varlib, expression), build(torch, expression)
    assert repr(ours) == repr(theirs).replace("torch.", "varlib.")
    assert list(ours.state_dict()) == list(theirs.state_dict())


@pytest.mark.parametrize(
    "options",
    [{}, {"is_causal": True}, {"scale": 0.3}, {"attn_mask": np.tri(3, 5, -1, bool)},
     {"attn_mask": np.linspace(-1, 1, 15).reshape(3, 5)}, {"enable_gqa": True}],
)  # fmt: skip
def test_scaled_dot_product_attention(options):
    def attend(lib):
        rng, heads = np.random.default_rng(0), 2 if "enable_gqa" in options else 4
        shapes = [(2, 4, 3, 6), (2, heads, 5, 6), (2, heads, 5, 2)]
        leaves = [lib.tensor(rng.normal(size=shape), requires_grad=True) for shape in shapes]
        kwargs = {k: lib.tensor(v) if k == "attn_mask" else v for k, v in options.items()}
        result = lib.nn.functional.scaled_dot_product_attention(*leaves, **kwargs)
        return [result.detach(), *lib.autograd.grad(weighted_total(lib, result), leaves)]

    for got, wanted in zip(attend(varlib), attend(torch), strict=True):
        np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-8, atol=1e-10)


def test_full_backward_hooks_see_the_same_gradients():
    def seen_by_hooks(lib):
        net, seen = build(lib, "nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))"), []

        def hook(module, of_inputs, of_outputs):
            seen.append(
                [g if g is None else g.numpy().round(9).tolist() for g in of_inputs + of_outputs]
            )
            return None if of_inputs[0] is None else (of_inputs[0] * 2,)

        for layer in net:
            layer.register_full_backward_hook(hook)
        net[1].register_full_backward_pre_hook(lambda module, of_outputs: (of_outputs[0] + 1,))
        net(lib.ones(1, 2, dtype=lib.float64)).sum().backward()
        return seen

    with pytest.warns(UserWarning, match="backward hook"):
        theirs = seen_by_hooks(torch)
    with pytest.warns(UserWarning, match="backward hook"):
        assert seen_by_hooks(varlib) == theirs
