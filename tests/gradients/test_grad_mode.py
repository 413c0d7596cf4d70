"""no_grad, enable_grad and set_grad_enabled."""

import copy
import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from variable.helpers import leaf

import varlib
from varlib import enable_grad, no_grad, set_grad_enabled


def records():
    recorded = (leaf(1.0) * 2).requires_grad
    assert recorded is varlib.is_grad_enabled()
    return recorded


@pytest.fixture(autouse=True)
def mode_is_restored():
    yield
    restored = records()
    set_grad_enabled(True)
    assert restored


def test_blocks_nest():
    off = no_grad()
    with off:
        with enable_grad():
            assert records()
            with off, set_grad_enabled(False):
                assert not records()
            assert records()
        assert not records()


def test_an_exception_restores_the_mode():
    with pytest.raises(KeyError), no_grad():
        raise KeyError
    with pytest.raises(ZeroDivisionError):
        no_grad(lambda: 1 / 0)()
    assert records()


def test_set_grad_enabled_acts_at_once_and_takes_only_a_bool():
    set_grad_enabled(False)
    with pytest.raises(TypeError):
        set_grad_enabled(1)
    assert not records()
    set_grad_enabled(True)


@pytest.mark.parametrize("make", [lambda: no_grad, no_grad, lambda: set_grad_enabled(False)])
def test_decorators(make):
    decorated = make()(records)
    assert (records(), decorated(), decorated.__name__) == (True, False, "records")


def test_a_decorated_generator_keeps_its_mode_to_itself():
    @no_grad()
    def steps():
        try:
            yield (yield records()), records()
        except KeyError:
            yield records()
        finally:
            at_exit.append(records())

    at_exit, generator = [], steps()
    assert (next(generator), records()) == (False, True)
    assert generator.send("sent") == ("sent", False)
    assert generator.throw(KeyError()) is False
    generator.close()
    assert at_exit == [False]


def test_each_thread_has_its_own_mode():
    with ThreadPoolExecutor(1) as pool:
        with no_grad():
            assert pool.submit(records).result()
        pool.submit(set_grad_enabled, False).result()
        assert records() and not pool.submit(records).result()


def test_a_parameter_updated_under_no_grad_stays_a_leaf():
    with no_grad():
        x = leaf([1.0, 2.0])
        x -= 1
        x[0] = 5
    (x * x).sum().backward()
    assert (x.is_leaf, x.grad.tolist()) == (True, [10, 2])


def test_backward_works_under_no_grad_and_keeps_the_mode():
    x = leaf(2.0)
    y = x**3
    with no_grad():
        (first,) = varlib.autograd.grad(y, x, create_graph=True)
        assert not records()
        first.backward()
    assert x.grad.item() == 12


def test_one_block_can_be_entered_many_times_over_and_copied():
    block = varlib.no_grad()
    before = [depth % 3 == 0 for depth in range(100)]
    with varlib.enable_grad():
        for mode in before:
            varlib.set_grad_enabled(mode)
            block.__enter__()
        with copy.deepcopy(block), pickle.loads(pickle.dumps(varlib.enable_grad())):
            assert varlib.is_grad_enabled()
        for mode in reversed(before):
            block.__exit__(None, None, None)
            assert varlib.is_grad_enabled() == mode
    with pytest.raises(RuntimeError, match="without having been entered"):
        block.__exit__(None, None, None)


@pytest.mark.parametrize("mode", [varlib.no_grad, varlib.enable_grad])
def test_fixed_modes_have_a_signature(mode):
    assert inspect.signature(mode).parameters["function"].default is None
