"""jit.trace fixes Python's state, and jit.script changes nothing."""

import pickle
import sys
import types

import numpy as np
import pytest

import varlib
from varlib import jit, nn
from varlib.compiler import explain

from .scenarios import assert_same, data, plain

SCALE = 2


def test_python_state_is_fixed_for_every_shape(monkeypatch):
    shift, box, powers = 1, types.SimpleNamespace(k=3, unused=0), [1]
    traced = jit.trace(lambda x: (x * SCALE + shift + box.k) ** sum(powers), data(0, 2))
    monkeypatch.setitem(globals(), "SCALE", 5)
    shift, box.k, box.unused = 7, 9, 1
    powers.append(2)
    for shape in (2,), (3,), (3,), (2, 2):
        assert_same(plain(traced(x := data(1, *shape))), plain(x * 2 + 4))
    assert (SCALE, shift, vars(box), powers) == (5, 7, {"k": 9, "unused": 1}, [1, 2])
    assert explain(traced).replayed == 2


def test_effects_and_draws_of_python_are_not_repeated():
    log, rng = [], np.random.default_rng(0)

    def f(x):
        log.append(jit.is_tracing())
        return x * rng.normal()

    traced = jit.trace(f, (data(0, 2),))
    runs = len(log)
    assert_same(plain(traced(data(1, 2))), plain(traced(data(1, 2))))
    traced(data(1, 3))
    assert log == [True] * runs
    assert not jit.is_tracing()


def test_module_keeps_its_mode_and_its_parameters_stay_live():
    model = nn.Sequential(nn.Linear(2, 3), nn.Dropout()).double().eval()
    traced = jit.trace(model, data(0, 1, 2))
    model.train()
    optimizer = varlib.optim.SGD(traced.parameters(), lr=0.1)
    for rows in 1, 1, 4, 4:
        y = traced(x := data(rows, rows, 2))
        assert_same(plain(y), plain(model[0](x)))
        optimizer.zero_grad()
        y.square().sum().backward()
        optimizer.step()
    assert model[1].training
    assert explain(traced).replayed >= 2


def test_value_that_steers_python_warns():
    def f(x):
        return x if x.sum() > 0 else -x

    with pytest.warns(jit.TracerWarning, match="steers") as warned:
        traced = jit.trace(f, varlib.ones(1))
    assert [(w.filename, w.lineno) for w in warned] == [(__file__, f.__code__.co_firstlineno + 1)]
    assert traced(-varlib.ones(1)) == 1


def test_what_cannot_be_recorded_warns_and_runs():
    with pytest.warns(jit.TracerWarning, match="eagerly"):
        traced = jit.trace(lambda x: x * float(x.numpy()[0]), varlib.ones(1))
    assert traced(varlib.tensor([3.0])) == 9


def test_examples_by_keyword_and_bad_ones():
    a, b = data(0, 2), data(1, 2)
    traced = jit.trace(lambda a, b: a - b, example_kwarg_inputs={"b": b, "a": a})
    assert_same(plain(traced(b=a, a=b)), plain(b - a))
    with pytest.raises(RuntimeError, match="example_inputs"):
        jit.trace(abs)
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(traced)


def test_script_is_the_plain_function():
    box = types.SimpleNamespace(k=0)
    f = jit.script(jit.ignore(lambda x: x + jit.annotate(int, box.k)))
    assert [f(varlib.zeros(())) for box.k in (1, 1, 1, 1, 2)] == [1, 1, 1, 1, 2]
    assert jit.script(types.SimpleNamespace) is types.SimpleNamespace
    assert jit.script(nn.ReLU())(-varlib.ones(1)) == 0


def test_tracing_draws_as_much_as_one_call():
    def f(x):
        return x + varlib.rand(2)

    x = data(0, 2)
    varlib.manual_seed(0)
    expected = [f(x) for _ in range(2)][1]
    varlib.manual_seed(0)
    assert varlib.equal(jit.trace(f, (x,), check_trace=False)(x), expected)


HIDDEN = varlib.ones(2, dtype=varlib.float64)


def test_tensors_that_only_reflection_reaches_stay_live():
    name, box = "HIDDEN", types.SimpleNamespace(module=sys.modules[__name__])
    traced = jit.trace(lambda x: x + getattr(box.module, name), data(0, 2))
    HIDDEN.add_(1)
    assert_same(plain(traced(x := data(1, 2))), plain(x + HIDDEN))
    assert explain(traced).replayed == 1


def test_reflection_stays_out_of_the_rest_of_the_process(monkeypatch):
    """`sys` leads to every module, and a tensor on another device would spoil the trace."""
    monkeypatch.setattr(types, "stray", varlib.ones(1, device="meta"), raising=False)
    test_tensors_that_only_reflection_reaches_stay_live()
