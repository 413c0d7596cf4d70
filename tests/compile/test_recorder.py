"""What a recording refuses, which tensors it accepts, and how it stands up to misuse."""

import gc
import pickle
import threading
import warnings
from unittest import mock

import numpy as np
import pytest
from support import run_python

import varlib
from varlib import nn
from varlib._varext import _Recorder, _Replay
from varlib.autograd import grad

from .scenarios import assert_same, data, may_run_eagerly, plain, replays


def vector(start=1):
    return varlib.arange(start, start + 4, dtype=varlib.float64)


def leaf(start=1):
    return vector(start).requires_grad_()


def changed(x, change):
    change(x)
    return x


def record(function, *inputs):
    """The recording, or the reason why there is none."""
    with _Recorder(inputs, ()) as recorder, warnings.catch_warnings(action="ignore"):
        result = function(*inputs)
    results = [result] if isinstance(result, varlib.Tensor) else []
    return recorder.finish(results) or recorder.refusal[0]


# Refusals


class Tail(varlib.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x[1:]


def lagging_view():
    return changed((leaf() * 1)[:], lambda x: x._base.mul_(2))


def with_lost_history(x):
    view = Tail.apply(base := x * 1)
    base.mul_(2)
    return view


def with_dropped_leaf(x):
    inner = x.detach().requires_grad_()
    (y := inner.sin().sum()).backward(retain_graph=True)
    x.grad = inner.grad
    return y


def with_overwritten_save(x):
    return x.exp().add_(1)


STRANGER = vector()

# Each has part of the reason, the function, and what makes its inputs.
REFUSALS = [
    ("as an array", lambda x: x.numpy(), vector),
    ("as an array", lambda x: memoryview(x), vector),
    ("__dlpack__", lambda x: np.from_dlpack(x), vector),
    ("address", lambda x: x.const_data_ptr(), vector),
    ("storage_offset()", lambda x: x.storage_offset(), vector),
    ("with a storage_offset", lambda x: x.as_strided((1,), (1,), 0), vector),
    ("is_cow", lambda x: x.is_cow(), vector),
    ("tensor's storage", lambda x: x.untyped_storage(), vector),
    ("_version", lambda x: x._version, vector),
    ("_base", lambda x: x._base, vector),
    ("it uses a", lambda x: pickle.dumps(x), vector),
    ("outside a tensor's own", lambda x: x.clone().resize_(100), vector),
    ("warns", lambda x: (x * 2).grad, leaf),
    ("set_default_dtype", lambda: varlib.set_default_dtype(varlib.float32)),
    ("cannot be followed", lambda x: x + STRANGER, vector),
    ("cannot be followed", lambda: varlib.from_numpy(np.ones(3))),
    ("Generator", lambda: varlib.rand(3, generator=varlib.Generator())),
    ("another device", lambda x: x.to("meta"), vector),
    ("another device", lambda x: None, lambda: vector().to("meta")),
    ("large tensor", lambda x: x.tolist(), lambda: varlib.ones(2000)),
    ("outside a tensor's own", lambda x: x.as_strided((3,), (1,)), lambda: vector()[:2]),
    ("storage or base has changed", lambda x: None, lagging_view),
    ("replaces the data", lambda x: x.unsqueeze_(0), vector),
    ("replaces the data", lambda x: setattr(x, "data", x + 1), vector),
    ("history or requires_grad", lambda x: x.requires_grad_(), vector),
    ("history or requires_grad", lambda x, y: x.mul_(y), vector, leaf),
    ("history or requires_grad", lambda x: x.detach_(), lambda: leaf() * 2),
    ("hooks of a tensor", lambda x: x.retain_grad(), lambda: leaf() * 2),
    ("hooks of a tensor", lambda x: x.register_hook(abs), leaf),
    ("hooks of a tensor", lambda x: x.register_post_accumulate_grad_hook(print), leaf),
    (
        "while a tensor from outside has hooks",
        lambda x: x.sum().backward(),
        lambda: changed(leaf(), lambda x: x.register_hook(abs)),
    ),
    ("graph that was made outside", lambda x: x.sum().backward(), lambda: leaf() * 2),
    ("graph that was made outside", lambda x: x.grad_fn, lambda: leaf() * 2),
    ("history of its own", lambda x, y: grad((x * y).sum(), x), leaf, lambda: leaf() * 2),
    ("subclass, attributes or hooks", lambda x: nn.Parameter(x + 1), vector),
    ("subclass, attributes or hooks", lambda x: changed(x * 2, lambda y: y.retain_grad()), leaf),
    ("has a hook", lambda x: changed(x * 2, lambda y: y.register_hook(abs)) + 1, leaf),
    ("leaf that has hooks", lambda: changed(leaf(), lambda y: y.register_hook(abs)) + 1),
    ("but not the leaf", with_dropped_leaf, vector),
    ("graph has saved", with_overwritten_save, leaf),
    ("history is lost", with_lost_history, leaf),
]


@pytest.mark.parametrize("refusal", REFUSALS, ids=lambda refusal: refusal[0])
def test_refusal(refusal):
    reason, function, *makers = refusal
    outcome = record(function, *(make() for make in makers))
    assert isinstance(outcome, str) and reason in outcome


def test_refusal_names_the_line():
    with _Recorder([x := vector()], ()) as recorder:
        x.numpy()
    line = test_refusal_names_the_line.__code__.co_firstlineno + 2
    assert recorder.finish([]) is None and recorder.refusal[1:] == (__file__, line)


def test_modes_are_refused():
    with varlib.autograd.graph.saved_tensors_hooks(abs, abs):
        assert "hooks on saved tensors" in record(varlib.exp, leaf())
    with varlib.enable_grad():
        assert "mode of autograd changed" in record(lambda: varlib.set_grad_enabled(False))


def test_data_that_was_already_shared_is_no_excuse():
    """The assignment changes nothing here, but would for two other tensors."""
    x = vector()
    assert (
        record(lambda a: changed(a.data, lambda b: setattr(b, "data", b)), x)
        .replay([x])[0]
        .data_ptr()
        == x.data_ptr()
    )
    assert "replaces the data" in record(lambda a, b: setattr(a, "data", b), x, x.detach())


# Guards


def under(mode, make):
    with mode():
        return make()


def overlapping(shift):
    whole = varlib.arange(8.0, dtype=varlib.float64)
    return whole[:4].data, whole[shift : shift + 4].data


# Inputs to record with, and inputs that differ in that one respect.
UNLIKE = {
    "dtype": (vector, lambda: vector().float()),
    "shape": (vector, lambda: vector()[:3].clone()),
    "rank": (vector, lambda: vector()[None].clone()),
    "strides": (vector, lambda: varlib.cat([vector()] * 2)[::2].detach()),
    "device": (vector, lambda: vector().to("meta")),
    "class": (leaf, lambda: nn.Parameter(vector())),
    "requires_grad": (vector, leaf),
    "volatile": (vector, lambda: varlib.Variable(vector(), volatile=True)),
    "history": (leaf, lambda: leaf() * 1),
    "inference": (vector, lambda: under(varlib.inference_mode, vector)),
    "being a view": (vector, lambda: vector()[:]),
    "how a view was made": (
        lambda: vector()[:],
        lambda: under(varlib.no_grad, lambda: vector()[:]),
    ),
    "a base's requires_grad": (
        lambda: vector()[:],
        lambda: changed(vector()[:], lambda x: x._base.requires_grad_()),
    ),
    "a base's history": (
        lambda: (leaf() * 1)[:],
        lagging_view,
    ),
    "retains_grad": (lambda: leaf() * 1, lambda: changed(leaf() * 1, varlib.Tensor.retain_grad)),
    "grad": (leaf, lambda: changed(leaf(), lambda x: setattr(x, "grad", vector()))),
    "grad's strides": (
        lambda: changed(leaf(), lambda x: setattr(x, "grad", vector())),
        lambda: changed(leaf(), lambda x: setattr(x, "grad", vector()[0].expand(4).detach())),
    ),
    "storage": (vector, lambda: changed(vector(), lambda x: x.untyped_storage().resize_(8))),
}


@pytest.mark.parametrize("respect", UNLIKE)
def test_guard_on_an_input(respect):
    like, unlike = UNLIKE[respect]
    recording = record(lambda x: x * 2, like())
    assert recording.replay([unlike()]) is None
    assert recording.replay([like()])[0].tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    "mode", [varlib.no_grad, varlib.inference_mode, varlib.autograd.detect_anomaly]
)
@pytest.mark.filterwarnings("ignore:.*nomaly")
def test_guard_on_a_mode(mode):
    recording, x = record(lambda x: x * 2, leaf()), leaf()
    assert under(mode, lambda: recording.replay([x])) is None
    assert recording.replay([x])


def test_guard_on_the_default_dtype():
    recording = record(lambda: varlib.ones(2))
    varlib.set_default_dtype(varlib.float64)
    try:
        assert recording.replay([]) is None
    finally:
        varlib.set_default_dtype(varlib.float32)
    assert recording.replay([])[0].dtype == varlib.float32


def test_guard_on_hooks_matters_only_to_a_backward_pass():
    hooked = changed(leaf(), lambda x: x.register_hook(varlib.neg))
    assert record(lambda x: x.sum().backward(), leaf()).replay([hooked]) is None
    record(varlib.sum, leaf()).replay([hooked])[0].backward()
    assert hooked.grad.tolist() == [-1] * 4


def test_guard_on_distinct_inputs():
    recording, x = record(varlib.add, vector(), vector()), vector()
    assert recording.replay([x, x]) is None
    assert recording.replay([x, x.detach()])[0].tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize("recorded", [0, 1, 4])
@pytest.mark.parametrize("given", [0, 1, 4])
def test_guard_on_overlap(recorded, given):
    def function(x, y):
        return x.mul_(2) + y

    results = record(function, *overlapping(recorded)).replay(overlapping(given))
    assert (results is not None) == (recorded == given)
    assert not results or results[0].tolist() == function(*overlapping(given)).tolist()


def test_guard_on_shared_version_counters():
    def function(x, y):
        x.add_(1), y.add_(1), y.add_(1)

    def halves():
        return [half.detach() for half in vector().chunk(2)]

    together, apart = record(function, *halves()), record(function, *[x.data for x in halves()])
    x, y = halves()
    assert apart.replay([x, y]) is None and together.replay([x.data, y.data]) is None
    assert together.replay([x, y]) == () and x._version == y._version == 3


@pytest.mark.parametrize(
    "steer",
    [
        lambda x: bool(x[0] < 3),
        lambda x: x[0].item(),
        lambda x: x.tolist(),
        lambda x: x[x < 4],
        lambda x: x[x[0].long().unsqueeze(0)],
        lambda x: varlib.linalg.cholesky((3 - x[0]).view(1, 1)),
    ],
)
def test_failed_guard_on_a_value_changes_nothing(steer):
    def function(x, total):
        total += varlib.rand(4)
        total.grad = x * 2
        steer(x)

    recording, total = record(function, vector(), vector()), vector()
    state = varlib.get_rng_state()
    assert recording.replay([vector(7), total]) is None
    assert (total.tolist(), total._version, total.grad) == ([1, 2, 3, 4], 0, None)
    assert varlib.equal(varlib.get_rng_state(), state)
    assert recording.replay([vector(), total]) == () and total._version == 1


def test_write_separates_a_lazy_copy():
    recording, x = record(lambda x: x.mul_(2), vector()), vector()
    twin = x._lazy_clone()
    assert recording.replay([x])[0] is x
    assert (x.tolist(), twin.tolist()) == ([2, 4, 6, 8], [1, 2, 3, 4])


@pytest.mark.parametrize("restores", [False, True])
def test_learning_rate_that_the_function_sets_itself(restores):
    @may_run_eagerly
    def scenario(jit):
        w = changed(leaf(), lambda x: setattr(x, "grad", vector()))
        optimizer = varlib.optim.SGD([w])

        @jit
        def step():
            group = optimizer.param_groups[0]
            group["lr"] /= 2
            optimizer.step()
            if restores:
                group["lr"] *= 2

        for _ in range(6):
            optimizer.param_groups[0]["lr"] = 0.5
            step()
            yield w

    scenario()


# Later backward passes


def error_type(function):
    try:
        function()
    except RuntimeError as error:
        return type(error)


def two_branches(a, b):
    return a.sin().sum() + b.cos().sum()


def test_passes_that_take_one_branch_each():
    @replays
    def scenario(jit):
        f = jit(two_branches)
        for i in range(5):
            a, b = data(i, 3).requires_grad_(), data(i + 9, 3).requires_grad_()
            y = f(a, b)
            yield grad(y, a), grad(y, b)
            y = f(a, b)
            b.detach().add_(1)
            yield grad(y, a, retain_graph=True), error_type(lambda y=y, b=b: grad(y, b))

    scenario()


def test_second_derivative_through_the_copy_that_an_in_place_op_saves():
    (y,) = record(lambda x: (x * 1).pow_(3), leaf()).replay([x := leaf()])
    (slope,) = grad(y.sum(), x, create_graph=True)
    assert grad(slope.sum(), x)[0].tolist() == [6, 12, 18, 24]


def test_view_that_was_written_to_joins_its_bases_graph():
    (view,) = record(lambda x: x[1:].zero_(), vector()).replay([x := vector()])
    x.requires_grad_()
    assert not view.is_leaf


def test_write_to_data_that_was_saved_goes_unnoticed():
    @replays
    def scenario(jit):
        f = jit(lambda w, x: (w * x.data).sum())
        for i in range(5):
            w, x = data(i, 3).requires_grad_(), data(i + 9, 3)
            y = f(w, x)
            x += 1
            yield grad(y, w)

    scenario()


@pytest.mark.parametrize("replacement", [varlib.ones(4, dtype=varlib.uint8), vector().to("meta")])
def test_saved_value_with_other_data_is_refused(replacement):
    (y,) = record(varlib.sin, leaf()).replay([x := leaf()])
    (saved,) = [
        v for v in gc.get_referents(y.grad_fn) if isinstance(v, varlib.Tensor) and v is not x
    ]
    saved.data = replacement
    with pytest.raises(RuntimeError, match="replaced"):
        y.sum().backward()


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("saves_view", [False, True])
def test_gradient_after_an_input_is_given_other_data(saves_view, create_graph):
    """A saved input follows the change, and a saved view of it does not."""

    def f(x):
        return (x[:] if saves_view else x).sin().exp()

    def gradient(function, replace):
        y = function(x := leaf())
        if replace:
            x.data = x.detach() + 1
        return varlib.autograd.grad(y.sum(), x, create_graph=create_graph)[0]

    recording = record(f, leaf())
    for replace in (False, False, True, False):
        assert gradient(lambda x: recording.replay([x])[0], replace).equal(gradient(f, replace))
    assert gradient(f, True).equal(gradient(f, False)) == saves_view


def test_gradient_after_an_input_is_given_another_shape():
    (y,) = record(varlib.sin, leaf()).replay([x := leaf()])
    x.data = varlib.ones(7)
    with pytest.raises(RuntimeError, match="another shape"):
        y.sum().backward()


# Other devices


def training(device, jit):
    model = nn.Linear(3, 2).to(device)
    optimizer = varlib.optim.SGD(model.parameters(), lr=0.1, momentum=0.5)

    @jit
    def step(x):
        optimizer.zero_grad()
        loss = model(x.to(device)).square().sum()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step, [step(data(i, 4, 3).float().to(device if i % 2 else "cpu")) for i in range(8)]


@pytest.mark.usefixtures("nvrtc", "gpu")
def test_cuda_runs_eagerly():
    @may_run_eagerly
    def scenario(jit):
        yield [loss.cpu() for loss in training("cuda", jit)[1]]
        there_and_back = jit(lambda x: (x.cuda() * 2).cpu())
        yield [there_and_back(data(i, 3)) for i in range(5)]

    scenario()
    assert varlib.compiler.explain(training("cuda", varlib.compile)[0]).replayed == 0


def test_meta_runs_eagerly():
    step, losses = training("meta", varlib.compile)
    assert all(loss.is_meta and loss.shape == () for loss in losses)
    assert "another device" in str(varlib.compiler.explain(step))


def test_one_function_serves_the_cpu_and_meta():
    f = varlib.compile(lambda x: x * 2)
    for _ in range(5):
        assert f(vector().to("meta")).is_meta
        assert f(vector()).tolist() == [2, 4, 6, 8]
    assert varlib.compiler.explain(f).replayed


# Misuse of the recorder


def test_recorder_that_has_not_run_to_its_end():
    assert (recorder := _Recorder([], ())).finish([]) is None and "its end" in recorder.refusal[0]
    with _Recorder([], ()) as recorder:
        assert recorder.finish([vector()]) is None
    assert recorder.finish([]) is None and "its end" in recorder.refusal[0]


def test_recorder_serves_once():
    with _Recorder([], ()) as recorder, recorder:
        pass
    assert recorder.finish([]) is None
    with _Recorder([], ()) as recorder:
        x = vector()
    recording = recorder.finish([x])
    with recorder:
        x += 1
    assert recorder.finish([x]) is None
    assert_same(plain(recording.replay([])), plain((vector(),)))


def test_recorder_is_left_only_by_its_own_thread():
    with _Recorder([x := vector()], ()) as recorder:
        thread = threading.Thread(target=recorder.__exit__)
        thread.start()
        thread.join()
        y = x * 2
    assert recorder.finish([y]).replay([vector(2)])[0].tolist() == [4, 6, 8, 10]


def test_recorder_that_is_never_left():
    code = """
        import threading, varlib
        from varlib._varext import _Recorder

        thread = threading.Thread(target=_Recorder([varlib.ones(2)], ()).__enter__)
        thread.start(), thread.join()
        f = varlib.compile(lambda x: x * 2)
        print([f(varlib.ones(())).item() for _ in range(5)][-1])
        print(varlib.compiler.explain(f).replayed > 0)
        _Recorder([], ()).__enter__()
        print([f(varlib.ones(())).item() for _ in range(5)][-1])
    """
    assert run_python(code).split() == ["2.0", "True", "2.0"]


def test_replay_must_suit_its_recording():
    f = varlib.compile(lambda x: x * 2)
    arguments = []
    with mock.patch(
        "varlib.compiler._policy._Replay", lambda *args: arguments.append(args) or _Replay(*args)
    ):
        for _ in range(3):
            f(vector())
    with pytest.raises(ValueError, match="other inputs or results"):
        _Replay(record(varlib.add, vector(), vector()), *arguments[0][1:])


def test_unfinished_recording_does_nothing():
    (recording,) = gc.get_referents(_Recorder([], ()))
    assert recording.replay([]) is None and not recording.go_native()


def test_input_that_grows_while_the_recorder_is_not_listening():
    whole = varlib.ones(1000)
    recorder = _Recorder([x := whole[:1].detach()], ())
    x.data = whole
    with recorder:
        x += 1
    x.data = whole[:1]
    assert recorder.finish([]) is None


def test_result_that_grows_while_the_recorder_is_not_listening():
    whole = varlib.ones(1000)
    with _Recorder([x := whole[:1]], ()) as recorder:
        y = x.detach()
    y.data = whole
    assert recorder.finish([y]) is None
    with _Recorder([], ()) as recorder:
        y = vector() * 2
    y.resize_(1000)
    assert recorder.finish([y]) is None


def test_bad_arguments():
    with pytest.raises(TypeError, match="not float"):
        _Recorder([1.0], ())
    with pytest.raises(ValueError, match="expected 1 tensors, not 0"):
        record(varlib.neg, vector()).replay([])
    assert "given twice" in record(varlib.add, x := vector(), x)
