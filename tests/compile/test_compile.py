"""Arguments, results, the policy and the public interface of varlib.compile."""

import collections
import copy
import dataclasses
import gc
import inspect
import os
import pickle
import subprocess
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from support import run_interleaved

import varlib
from varlib import compiler, nn
from varlib.compiler import explain

from .scenarios import CALLS, assert_same, data, may_run_eagerly, plain, replays, several

Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Belief:
    mean: varlib.Tensor
    steps: int = 0


@dataclasses.dataclass(frozen=True, slots=True)
class Fixed:
    mean: varlib.Tensor


@varlib.compile(fullgraph=True)
def doubled(x, k=2):
    """Twice x."""
    return x * k


def warmed(function, *args, **options):
    compiled = varlib.compile(function, **{"fullgraph": True, **options})
    for _ in range(CALLS):
        compiled(*args)
    return compiled


def reasons(compiled):
    return " | ".join(reason.text for reason in explain(compiled).reasons)


def error_of(f, *args):
    try:
        f(*args)
    except Exception as error:
        return type(error)
    return None


# Whole steps.


@replays
def test_training_step_with_a_schedule_and_an_eager_step_between(jit):
    model = nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1)
    ).double()
    optimizer = varlib.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4)
    scheduler = varlib.optim.lr_scheduler.CosineAnnealingLR(optimizer, 30)

    def step(x):
        optimizer.zero_grad()
        loss = (model(x) - 1).square().mean()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss

    compiled = jit(step)
    for i in range(30):
        yield plain((step if i == 15 else compiled)(data(i, 4, 3)))
        scheduler.step()
    yield model.state_dict(), optimizer.state_dict()["state"]


@replays
def test_step_and_schedule_outside_the_function(jit):
    w = data(0, 3).requires_grad_()
    optimizer = varlib.optim.SGD([w], lr=0.1)
    scheduler = varlib.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    f = jit(lambda x: optimizer.zero_grad() or (w * x).sin().sum().backward())
    for i in range(20):
        f(data(i, 3))
        optimizer.step()
        scheduler.step()
    yield w


@replays
def test_branch_turns_after_a_write(jit):
    total, shift = varlib.zeros(3, dtype=varlib.float64), types.SimpleNamespace(by=1)

    @jit
    def f(x):
        total.add_(x)
        if x.sum() > 0:
            return x.exp()
        return x * total + shift.by

    yield [f(data(i, 3).abs()) for i in range(CALLS)], several(f, 3), several(f, 3)
    shift.by = 2
    yield several(f, 3), total


@replays
def test_failure_leaves_what_eager_leaves(jit):
    state = types.SimpleNamespace(before=varlib.zeros(1), after=varlib.zeros(1))

    @jit
    def f(matrix):
        state.before = state.before + 1
        factor = varlib.linalg.cholesky(matrix)
        state.after.add_(1)
        return factor

    yield [f(varlib.eye(2) * (i + 1)) for i in range(CALLS)]
    yield error_of(f, -varlib.eye(2)), vars(state), f(varlib.eye(2))


@replays
def test_recursion(jit):
    @jit
    def power(x, n):
        return x * power(x, n - 1) if n else x

    yield [power(data(i, 2), 3) for i in range(CALLS)]


@may_run_eagerly
def test_compiled_function_within_another(jit):
    box = types.SimpleNamespace(k=2)
    inner = jit(lambda x: x * box.k)
    outer = jit(lambda x: inner(x) + 1)
    for box.k in 2, 3:
        yield several(inner, 3), several(outer, 3)


# Arguments and results.


@replays
def test_keywords_and_nested_arguments(jit):
    f = jit(lambda a, b=1, *rest, **named: a["x"][0] * b + len(rest) + named.get("c", 0))
    for i in range(CALLS):
        a = {"x": [data(i, 2)]}
        yield f(a), f(a, 2), f(a, b=2), f(a, c=2), f(a, 2, None), f(c=3, a=a)


@replays
def test_functions_and_instances_as_arguments(jit):
    f = jit(lambda g, belief: g(belief.mean) + belief.steps)
    for i in range(CALLS):
        k = data(i, 1)
        yield f(lambda x, k=k: x * k, Belief(data(i, 2), 1)), f(varlib.sin, Belief(k))


@replays
def test_results_of_many_kinds(jit):
    @jit
    def f(x):
        tuples = Pair(x + 1, (None, "a", 1.5)), x.max(0), x.shape, x.dtype, range(len(x))
        instances = Belief(-x, 3), Fixed(x * 2), types.SimpleNamespace(a=x * 3)
        normal = varlib.distributions.Normal(x, x.exp())
        return tuples, collections.OrderedDict(a=[x - 1]), instances, normal

    for tuples, ordered, (belief, fixed, space), normal in several(f, 3):
        yield tuples, ordered, vars(belief), fixed.mean, vars(space), normal.entropy()
        yield type(belief), type(fixed), type(space), type(normal)


def test_results_keep_their_identities():
    def f(x, items, belief):
        shared = [x * 2]
        return x, items, belief, shared, shared, shared[0], f

    compiled = warmed(f, data(0, 2), [data(1, 2)], Belief(data(2, 2)))
    given = data(3, 2), [data(4, 2)], Belief(data(5, 2))
    first, second = compiled(*given), compiled(*given)
    assert explain(compiled).eager == 2
    assert all(a is b for a, b in zip(first, given, strict=False))
    assert first[3] is first[4] is not second[3]
    assert first[5] is first[3][0]
    assert first[6] is f


def test_many_tensors():
    f = warmed(lambda xs: [x + 1 for x in xs], [data(i, 1) for i in range(100)])
    xs = [data(i, 1) * 2 for i in range(100)]
    assert_same(plain(f(xs)), plain([x + 1 for x in xs]))
    assert explain(f).eager == 2


def circular(x):
    items = [x]
    items.append(items)
    return items


@pytest.mark.parametrize("f", [circular, lambda x: lambda: x, lambda x: {x}, nn.Parameter])
def test_result_that_cannot_be_built_is_eager(f):
    compiled = warmed(f, data(0, 2), fullgraph=False)
    assert type(compiled(data(0, 2))) is type(f(data(0, 2)))
    assert explain(compiled).replayed == 0


def test_object_that_breaks_the_walk_is_eager():
    class Unhashable(type):
        __hash__ = None

    odd = Unhashable("Odd", (), {"k": 2})()
    f = warmed(lambda x: x * odd.k, varlib.ones(()), fullgraph=False)
    assert f(varlib.ones(())) == 2
    assert "raised TypeError" in reasons(f)


def test_exception_passes_through():
    error = KeyError("a")

    def f(x):
        raise error

    compiled = varlib.compile(f, fullgraph=True)
    for _ in range(CALLS):
        with pytest.raises(KeyError) as caught:
            compiled(data(0, 1))
        assert caught.value is error
    assert gc.isenabled()


# The policy.


def test_fullgraph_names_the_cause_and_its_line():
    rng, log, box = np.random.default_rng(0), [], types.SimpleNamespace(n=0)

    def draws(x):
        return x * rng.normal()

    def prints(x):
        print(end="")

    def appends(x):
        log.append(x)

    def counts(x):
        box.n += 1

    def exports(x):
        x.numpy()

    for f, cause in [
        (draws, "(rng is a |calls ).*Generator"),
        (prints, "calls print"),
        (appends, "changes log"),
        (counts, r"changes box\.n"),
        (exports, "as an array"),
    ]:
        line = f.__code__.co_firstlineno + 1
        with pytest.raises(RuntimeError, match=rf"{cause}.*test_compile.py, line {line}\)"):
            warmed(f, data(0, 1))


def test_changing_number_settles_into_eager():
    f = varlib.compile(lambda x, t: x * t)
    assert [f(varlib.ones(()), float(t)).item() for t in range(2000)] == list(range(2000))
    assert "keeps missing its guards: argument 1 changed" in reasons(f)
    assert sum(reason.calls for reason in explain(f).reasons) < 50
    assert len(explain(f).recordings) <= 8
    strict = varlib.compile(lambda x, t: x * t, fullgraph=True)
    with pytest.raises(RuntimeError, match="argument 1 changed"):
        [strict(varlib.ones(()), t) for t in range(20)]


@pytest.mark.parametrize("order", [[True] * 20 + [False] * 20, [True, False] * 20])
def test_refused_signature_hides_no_other(order):
    rng = np.random.default_rng(0)

    @varlib.compile
    def f(x, is_noisy):
        if is_noisy:
            return x * rng.normal()
        return x + 1

    for is_noisy in order:
        f(data(0, 1), is_noisy)
    assert explain(f).replayed >= 16


def test_settled_function_is_tried_again():
    log, state = [], types.SimpleNamespace(logs=True)

    @varlib.compile
    def f(x):
        if state.logs:
            log.append(1)
        return x + 1

    for i in range(400):
        state.logs = i < 10
        f(varlib.ones(1))
    assert len(log) == 10
    assert explain(f).replayed > 100


def test_recordings_are_bounded(monkeypatch):
    f = varlib.compile(lambda x: x + 1)
    for size in [*range(1, 40)] * 2:
        assert f(varlib.zeros(size)).sum() == size
    assert len(explain(f).recordings) == 16
    limit = 3 * explain(f).recordings[0].nbytes
    monkeypatch.setattr(compiler._policy, "MOST_BYTES", limit)
    compiler.reset()
    for size in range(1, 10):
        f(varlib.zeros(size))
    assert 0 < sum(recording.nbytes for recording in explain(f).recordings) <= limit


def test_most_used_recording_comes_first():
    f = varlib.compile(lambda x: x + 1)
    for size in [1] * 3 + [2] * 2 + [1] * 10:
        f(varlib.zeros(size))
    assert [recording.replays for recording in explain(f).recordings] == [11, 1]


def test_explain_and_reset():
    state = types.SimpleNamespace(k=2)
    f = warmed(lambda x: x * state.k, data(0, 2))
    state.k = 3
    f(data(0, 2))
    report = explain(f)
    assert (report.replayed, report.eager, len(report.recordings)) == (CALLS - 2, 3, 2)
    assert f"{CALLS - 2} replayed, 3 run eagerly" in str(report)
    assert f"state.k changed ({__file__}, line " in str(report)
    compiler.reset()
    assert str(explain(f)) == f"{report.name}: 0 replayed, 0 run eagerly"
    with pytest.raises(TypeError, match="has not been compiled"):
        explain(abs)


def test_environment_chooses_the_tier(monkeypatch):
    def tiers(setting, calls):
        monkeypatch.setenv("VARLIB_COMPILE", setting)
        f = varlib.compile(lambda x: x * 2 + 1)
        assert [f(varlib.ones(())).item() for _ in range(calls)] == [3] * calls
        return [recording.tier for recording in explain(f).recordings]

    assert tiers("off", 20) == []
    assert tiers("tape", 20) == tiers("", 4) == ["tape"]
    assert tiers("native", 3) == tiers("", 20)
    with pytest.raises(ValueError, match="VARLIB_COMPILE"):
        tiers("fast", 1)


def test_modes_that_see_every_op_run_eagerly():
    f, saved = warmed(lambda x: x.sin(), data(0, 2).requires_grad_()), []
    with varlib.autograd.graph.saved_tensors_hooks(saved.append, lambda x: x):
        f(data(0, 2).requires_grad_())
    assert len(saved) == 1


def test_debuggers_hooks_are_put_back():
    def hook(*_):
        return None

    previous = sys.gettrace(), sys.getprofile()
    sys.settrace(hook)
    sys.setprofile(hook)
    try:
        f = warmed(lambda x: x + 1, data(0, 1))
        after = sys.gettrace(), sys.getprofile()
    finally:
        sys.settrace(previous[0])
        sys.setprofile(previous[1])
    assert after == (hook, hook)
    assert explain(f).replayed


def test_call_from_a_debuggers_hook_is_not_recorded():
    log = []
    f = varlib.compile(lambda: log.append(1))
    previous = sys.getprofile()
    sys.setprofile(lambda _, event, __: event == "c_call" and [f() for _ in range(CALLS)])
    sys.setprofile(previous)
    assert len(log) == CALLS
    assert not explain(f).recordings


# Lifetimes.


def test_each_allocation_of_a_replay_may_fail():
    testcapi = pytest.importorskip("_testcapi")
    state = types.SimpleNamespace(last=None, choices={1, 2}, weights=np.ones(2))

    def f(xs):
        state.last = [x * sum(state.choices) * state.weights[0] for x in xs]
        return Pair(state.last[0], {"count": len(xs)})

    xs, failures = [varlib.ones(1) for _ in range(50)], 0
    compiled = warmed(f, xs, fullgraph=False)
    for allocation in range(30):
        testcapi.set_nomemory(allocation, allocation + 1)
        try:
            compiled(xs)
        except MemoryError:
            failures += 1
        finally:
            testcapi.remove_mem_hooks()
        assert compiled(xs) == (3, {"count": 50})
    assert failures
    assert explain(compiled).replayed > 30


def test_guards_keep_no_tensor_alive():
    state = types.SimpleNamespace(items=[data(0, 2)], layer=nn.Linear(2, 2).double())
    x = data(1, 2)
    f = warmed(lambda x: state.layer(x) * state.items[0], x)
    references = [weakref.ref(each) for each in (x, state.items[0], state.layer.weight)]
    gc.disable()
    try:
        del x, state.items, state.layer
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()
    assert explain(f).recordings


def test_cycles_are_collected():
    def make():
        class Holder:
            def step(self, x):
                return x * self.k

        Holder.k, holder = 2, Holder()
        Holder.compiled = warmed(holder.step, data(0, 1))
        return weakref.ref(Holder.compiled)

    reference = make()
    gc.collect()
    assert reference() is None


# The interface.


def test_it_looks_like_the_function():
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice x.")
    assert str(inspect.signature(doubled)) == "(x, k=2)"
    assert varlib.compile(abs, disable=True) is abs
    assert varlib.compile(mode="reduce-overhead", dynamic=True, backend="inductor")(abs)(-1) == 1
    assert not compiler.is_compiling()
    with pytest.raises(RuntimeError, match="mode"):
        varlib.compile(abs, mode="quick")
    with pytest.raises(TypeError, match="int"):
        varlib.compile(1)


def test_methods_share_their_recordings():
    class Scaler:
        def __init__(self, k):
            self.k = k

        @varlib.compile(fullgraph=True)
        def scale(self, x):
            return x * self.k

        unbound = varlib.compile(varlib.sin)

    assert [Scaler(varlib.tensor(k)).scale(varlib.ones(())) for k in range(5)] == [0, 1, 2, 3, 4]
    assert explain(Scaler(0).scale).replayed == 3
    assert Scaler(0).unbound(varlib.zeros(())) == 0


def test_disabled_function_runs_each_time():
    inner = compiler.disable(lambda x: x + 1)
    f = warmed(lambda x: inner(x), data(0, 1), fullgraph=False)
    assert explain(f).replayed == 0
    assert "compiler.disable" in reasons(f)
    layer = compiler.disable(nn.Tanh())
    with pytest.raises(RuntimeError, match=r"compiler\.disable"):
        warmed(nn.Sequential(layer), data(0, 1))


def test_compiled_module_acts_as_the_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout())
    compiled = varlib.compile(model, fullgraph=True).double().eval()
    assert isinstance(compiled, nn.Module)
    assert compiled._orig_mod is model
    assert not model.training
    assert (len(compiled), compiled[0], repr(compiled)) == (2, model[0], repr(model))
    assert compiled.state_dict().keys() == model.state_dict().keys()
    assert_same(plain(several(compiled, 2)), plain(several(model, 2)))
    assert explain(compiled).replayed
    compiled.extra = nn.Tanh()
    compiled.register_forward_hook(lambda module, args, y: y + 1)
    assert_same(plain(several(compiled, 2)), plain(several(model, 2)))
    assert model.extra is compiled.extra
    assert not hasattr(compiled, "absent")

    parent = nn.Sequential(compiled)
    assert [*parent.parameters()] == [*model.parameters()]
    assert_same(plain(several(varlib.compile(parent, fullgraph=True), 2)), plain(several(model, 2)))


def test_module_compiled_in_place():
    model = nn.Linear(2, 2).double()
    want = plain(several(model, 2))
    assert model.compile(fullgraph=True) is None
    assert_same(plain(several(model, 2)), want)
    assert explain(model).replayed
    for twin in copy.copy(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        twin.bias = None
        assert_same(plain(twin(data(0, 2))), plain(data(0, 2) @ model.weight.T))


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_drop_their_recordings(duplicate):
    assert duplicate(doubled) is doubled
    original = warmed(nn.Linear(2, 2).double(), data(0, 2))
    twin = duplicate(original)
    assert twin.weight is not original.weight
    assert not explain(twin).recordings
    assert_same(plain(several(twin, 2)), plain(several(original, 2)))
    assert duplicate(varlib.compile(varlib.neg))(varlib.ones(())) == -1


def test_cloudpickle_sends_a_decorated_function_of_a_script():
    pytest.importorskip("cloudpickle")
    sender = """if True:
        import sys, cloudpickle, pickle, varlib
        K = 3
        @varlib.compile
        def f(x, n=1): return f(x, n - 1) * K if n else x
        [f(varlib.ones(())) for _ in range(4)]
        assert pickle.loads(pickle.dumps(f)) is f
        sys.stdout.buffer.write(cloudpickle.dumps(f))
    """
    sent = subprocess.run([sys.executable, "-c", sender], capture_output=True, check=True)
    f = pickle.loads(sent.stdout)
    assert [f(varlib.ones(())) for _ in range(CALLS)] == [3] * CALLS
    assert explain(f).replayed


def test_threads_share_one_function():
    f, results = varlib.compile(lambda x: (x @ x).tanh().sum()), {}

    def work(seed):
        x = data(seed, 20 + seed, 20 + seed)
        results[seed] = all(f(x).allclose((x @ x).tanh().sum()) for _ in range(300))

    run_interleaved(work, range(3))
    assert results == dict.fromkeys(range(3), True)
    assert explain(f).replayed
    assert gc.isenabled()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_is_watched():
    has_begun, may_end = threading.Event(), threading.Event()

    @varlib.compile
    def f(x):
        if x is None:
            has_begun.set()
            return may_end.wait()
        return x + 1

    thread = threading.Thread(target=f, args=[None])
    thread.start()
    has_begun.wait()
    if (child := os.fork()) == 0:
        try:
            is_right = all(f(varlib.ones(())) == 2 for _ in range(CALLS))
            os._exit(not (is_right and explain(f).replayed and gc.isenabled()))
        finally:
            os._exit(1)
    may_end.set()
    thread.join()
    assert os.waitpid(child, 0)[1] == 0
