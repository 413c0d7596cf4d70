"""The transforms against torch.func: values, nesting, dtypes, ``requires_grad`` and errors."""

import builtins

import pytest
import torch
from func.calls import CALLS, MISTAKES, namespace
from func.nestings import arguments, nesting

import varlib

# PyTorch's forward mode and linearize warn of its own internals.
pytestmark = pytest.mark.filterwarnings("ignore:::torch")


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert ours.requires_grad == theirs.requires_grad
        torch.testing.assert_close(torch.from_numpy(ours.detach().numpy().copy()), theirs)
        return
    assert type(ours) is type(theirs) and len(ours) == len(theirs)
    for key in theirs if isinstance(theirs, dict) else range(len(theirs)):
        assert_same(ours[key], theirs[key])


@pytest.mark.parametrize("call", CALLS)
def test_results(call):
    assert_same(eval(call, namespace(varlib)), eval(call, namespace(torch)))


@pytest.mark.parametrize(("error", "call"), MISTAKES)
def test_pytorch_raises_the_same_errors(error, call):
    with pytest.raises(getattr(builtins, error)):
        eval(call, namespace(torch))


@pytest.mark.parametrize("seed", range(150))
def test_nestings(seed):
    ours, theirs = (nesting(seed, lib, lib.func)[0](*arguments(lib)) for lib in (varlib, torch))
    assert_same(ours, theirs)
