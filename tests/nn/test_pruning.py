"""Pruning and fusing, which rewrite the parameters of a trained layer."""

import copy
import pickle

import pytest

import varlib
from varlib import nn
from varlib.nn.utils import prune


def layer():
    made = nn.Linear(2, 3)
    made.weight.data = varlib.tensor([[1.0, -6], [-2, 3], [5, 4]])
    made.bias.data = varlib.tensor([0.5, 9, -1.5])
    return made


@pytest.mark.parametrize(
    ("step", "first", "second"),
    [
        (lambda m: prune.l1_unstructured(m, "weight", 2), [0, 1, 0, 1, 1, 1], [0, 1, 0, 0, 1, 0]),
        (lambda m: prune.l1_unstructured(m, "weight", 0.5), [0, 1, 0, 0, 1, 1], [0, 1, 0, 0, 0, 0]),
        (
            lambda m: prune.ln_structured(m, "weight", 1, 2, 0),
            [1, 1, 0, 0, 1, 1],
            [0, 0, 0, 0, 1, 1],
        ),
        (
            lambda m: prune.global_unstructured(
                [(m, "weight"), (m, "bias")], prune.L1Unstructured, amount=3
            ),
            [0, 1, 1, 1, 1, 1],
            [0, 1, 0, 0, 1, 0],
        ),
    ],
)
def test_each_pruning_takes_from_what_is_left(step, first, second):
    m = layer()
    for mask in first, second:
        step(m)
        assert m.weight_mask.flatten().tolist() == mask
    m(varlib.ones(2)).sum().backward()
    assert m.weight_orig.grad.flatten().tolist() == second and prune.is_pruned(m)
    original = m.weight_orig
    prune.remove(m, "weight")
    assert m.weight is original and (m.weight != 0).flatten().tolist() == second


def test_random_pruning_takes_the_amount():
    assert prune.random_unstructured(layer(), "weight", 4).weight_mask.sum() == 2
    mask = prune.random_structured(layer(), "weight", 1, 1).weight_mask
    assert sorted(mask.sum(0).tolist()) == [0, 3]


@pytest.mark.parametrize(("amount", "error"), [(7, ValueError), (1.5, ValueError), ("", TypeError)])
def test_a_bad_amount_changes_nothing(amount, error):
    m = layer()
    with pytest.raises(error, match="prune"):
        prune.l1_unstructured(m, "weight", amount)
    assert list(m.state_dict()) == ["weight", "bias"] and not prune.is_pruned(m)


@pytest.mark.parametrize(
    "hook", [nn.utils.weight_norm, nn.utils.spectral_norm, lambda m: prune.identity(m, "weight")]
)
def test_a_layer_whose_weight_a_hook_computes_can_be_copied(hook):
    m, x = hook(layer()).eval(), varlib.ones(2)
    expected = m(x)
    for twin in copy.deepcopy(m), pickle.loads(pickle.dumps(m)):
        assert twin(x).equal(expected) and twin.weight.requires_grad
    assert m.weight.grad_fn is not None


@pytest.mark.parametrize("transpose", [False, True])
def test_a_fused_layer_computes_both(transpose):
    conv = (nn.ConvTranspose1d if transpose else nn.Conv1d)(2, 3, 2, bias=transpose)
    norm, x = nn.BatchNorm1d(3), varlib.randn(4, 2, 5)
    nn.init.normal_(norm.weight)
    nn.init.normal_(norm.bias)
    norm(conv(x))
    with pytest.raises(AssertionError, match="evaluation"):
        nn.utils.fuse_conv_bn_eval(conv, norm)
    fused = nn.utils.fuse_conv_bn_eval(conv.eval(), norm.eval(), transpose)
    varlib.testing.assert_close(fused(x), norm(conv(x)))
    fused, x = nn.utils.fuse_linear_bn_eval(layer().eval(), norm), x[..., 0]
    varlib.testing.assert_close(fused(x), norm(layer()(x)))
