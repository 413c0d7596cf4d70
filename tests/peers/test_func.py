"""The transforms against torch.func: values, nesting, dtypes, histories and errors."""

import builtins

import pytest
import torch
from func.calls import CALLS, MISTAKES, namespace
from func.nestings import ByLoops, arguments, nesting

import varlib
from varlib._support.trees import leaves_of

# PyTorch's forward mode and linearize warn of its own internals.
pytestmark = pytest.mark.filterwarnings("ignore:::torch")


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert theirs.requires_grad or not ours.requires_grad
        torch.testing.assert_close(torch.from_numpy(ours.detach().numpy().copy()), theirs)
        return
    assert isinstance(ours, dict) == isinstance(theirs, dict) and len(ours) == len(theirs)
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_same(ours[key], theirs[key])


def result_and_gradient(lib, call):
    names = namespace(lib)
    result, leaf = eval(call, names), names["leaf"]
    total = 0 * leaf.sum() + sum(x.sin().sum() for x in leaves_of(result))
    return result, lib.autograd.grad(total, leaf)


@pytest.mark.parametrize("call", CALLS)
def test_results(call):
    assert_same(result_and_gradient(varlib, call), result_and_gradient(torch, call))


@pytest.mark.parametrize(("error", "call"), MISTAKES)
def test_pytorch_raises_the_same_errors(error, call):
    with pytest.raises(getattr(builtins, error)):
        eval(call, namespace(torch))


@pytest.mark.parametrize("seed", range(150))
def test_nestings(seed):
    ours, text = nesting(seed, varlib, varlib.func)
    # PyTorch's derivatives of the tangent of `solve` disagree with its own reverse mode.
    theirs, _ = nesting(seed, torch, ByLoops(torch) if "solving" in text else torch.func)
    assert_same(ours(*arguments(varlib)), theirs(*arguments(torch)))
