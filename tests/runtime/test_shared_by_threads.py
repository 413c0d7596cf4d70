"""Objects that two threads use at once, with their steps put in a fixed order."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

import varlib
from varlib import memory
from varlib.autograd.graph import saved_tensors_hooks


@pytest.fixture
def elsewhere():
    """Runs a function in one other thread, and waits for its result."""
    with ThreadPoolExecutor(1) as executor:
        yield lambda function, *args: executor.submit(function, *args).result()


def tagging(tag):
    return saved_tensors_hooks(lambda x: TAGS.append(tag) or x, lambda x: x)


def current_tag():
    TAGS.clear()
    varlib.ones(1, requires_grad=True).exp()
    return TAGS[0] if TAGS else None


TAGS = []
# The shared block, another that only this thread is in, and what tells the two threads apart.
BLOCKS = {
    "no_grad": (varlib.no_grad, varlib.no_grad, varlib.is_grad_enabled),
    "inference_mode": (
        varlib.inference_mode,
        varlib.inference_mode,
        varlib.is_inference_mode_enabled,
    ),
    "use_allocator": (
        lambda: memory.use_allocator("aligned"),
        lambda: memory.use_allocator("guarded"),
        memory.allocator_name,
    ),
    "saved_tensors_hooks": (lambda: tagging("shared"), lambda: tagging("own"), current_tag),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_each_thread_gets_its_own_setting_back_from_a_shared_block(elsewhere, name):
    make_shared, make_own, setting = BLOCKS[name]
    shared, theirs = make_shared(), elsewhere(setting)
    with make_own():
        ours = setting()
        with shared:
            elsewhere(shared.__enter__)
        assert setting() == ours
    elsewhere(shared.__exit__, None, None, None)
    assert elsewhere(setting) == theirs


@pytest.mark.parametrize("name", BLOCKS)
def test_a_block_can_be_left_by_another_thread(elsewhere, name):
    make_shared, make_own, setting = BLOCKS[name]
    shared, before, outer = make_shared(), setting(), make_own()
    elsewhere(outer.__enter__)
    elsewhere(shared.__enter__)
    with make_own():
        shared.__exit__(None, None, None)
    elsewhere(outer.__exit__, None, None, None)
    assert setting() == before
    with pytest.raises((IndexError, RuntimeError), match="without having been entered"):
        shared.__exit__(None, None, None)


def test_a_block_that_keeps_previous_settings_can_be_pickled():
    with pickle.loads(pickle.dumps(memory.use_allocator("aligned"))):
        assert memory.allocator_name() == "aligned"


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("moment", range(4))
def test_a_node_can_be_used_before_or_while_its_values_are_packed(elsewhere, moment, create_graph):
    """An in-place op's node is in view from the write on. Its old hooks die just after that."""
    exponent = varlib.full((2,), 3.0, requires_grad=True)
    y, found, moments = varlib.full((2,), 2.0), [], iter(range(9))

    def differentiate():
        return varlib.autograd.grad(y.sum(), exponent, None, True, create_graph)[0].tolist()

    def chance(x=None):
        if next(moments) == moment:
            found.append(elsewhere(differentiate))
        return x

    y.backward_hooks = type("Hooks", (dict,), {"__del__": lambda self: chance()})()
    with saved_tensors_hooks(chance, lambda x: x):
        y.pow_(exponent)
    assert [*found, differentiate()] == [pytest.approx([8 * math.log(2)] * 2)] * 2
