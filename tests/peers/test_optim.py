"""Optimizers and schedules follow PyTorch's step for step, and exchange state dicts with them."""

import inspect

import numpy as np
import pytest
import torch
from optim.cases import FULLEST, OBJECTIVES, OPTIMIZERS, SCHEDULES, run_schedule, two_groups

import varlib


def assert_same(ours, theirs, rtol=1e-11, atol=1e-13):
    if isinstance(theirs, dict):
        assert ours.keys() == theirs.keys()
        for key in theirs:
            assert_same(ours[key], theirs[key], rtol, atol)
    elif isinstance(theirs, (list, tuple)):
        for mine, other in zip(ours, theirs, strict=True):
            assert_same(mine, other, rtol, atol)
    elif isinstance(theirs, torch.Tensor):
        a, b = ours.detach().numpy(), theirs.detach().numpy()
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        np.testing.assert_allclose(a, b, rtol=rtol, atol=atol)
    else:
        assert ours == (pytest.approx(theirs, rtol, atol) if isinstance(theirs, float) else theirs)


def convert(value, lib):
    if isinstance(value, dict):
        return {key: convert(item, lib) for key, item in value.items()}
    if isinstance(value, list):
        return [convert(item, lib) for item in value]
    return lib.tensor(value.numpy()) if hasattr(value, "numpy") else value


def make(lib, name, options, dtype="float64"):
    rng = np.random.default_rng(0)
    params = [lib.tensor(rng.normal(size=s).astype(dtype)) for s in [(3, 7), (), (5,)]]
    groups = [{"params": params[:2]}, {"params": params[2:], "lr": 0.02}]
    return params, getattr(lib.optim, name)(groups, **options)


def advance(lib, params, optimizer, step):
    rng = np.random.default_rng(step + 1)
    for index, p in enumerate(params):
        grad = lib.tensor(rng.normal(size=tuple(p.shape)), dtype=p.dtype)
        p.grad = None if (step + index) % 4 == 0 else grad
    optimizer.step()
    return [params, optimizer.state_dict()]


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_trajectories_and_state(name, options, dtype, tolerance):
    ours, theirs = (make(lib, name, options, dtype) for lib in (varlib, torch))
    assert repr(ours[1]) == repr(theirs[1])
    for step in range(12):
        results = advance(varlib, *ours, step), advance(torch, *theirs, step)
        assert_same(*results, tolerance, tolerance)


@pytest.mark.parametrize(("name", "options"), FULLEST)
def test_each_resumes_from_the_state_of_the_other(name, options):
    ours, theirs = (make(lib, name, options) for lib in (varlib, torch))
    for step in range(3):
        (_, our_state), (_, their_state) = (
            advance(varlib, *ours, step),
            advance(torch, *theirs, step),
        )
    ours[1].load_state_dict(convert(their_state, varlib))
    theirs[1].load_state_dict(convert(our_state, torch))
    tolerance = 1e-7 if name == "ASGD" else 1e-11  # PyTorch passes each new eta through float32
    assert_same(advance(varlib, *ours, 3), advance(torch, *theirs, 3), tolerance)


def test_signatures():
    def parameters(cls):
        return [(p.name, p.kind, p.default) for p in inspect.signature(cls).parameters.values()]

    for name in *dict(FULLEST), "Adafactor", "Muon", "LBFGS", "Optimizer":
        assert parameters(getattr(varlib.optim, name)) == parameters(getattr(torch.optim, name))
    ours, theirs = varlib.optim.lr_scheduler, torch.optim.lr_scheduler
    for name in ours.__all__:
        assert parameters(getattr(ours, name)) == parameters(getattr(theirs, name))


def lbfgs_visits(lib, objective, start, options, resume=None):
    """Every point that three steps evaluate or end on."""
    x = lib.tensor(start, requires_grad=True)
    optimizer = lib.optim.LBFGS([x], **options)
    if resume:
        optimizer.load_state_dict(convert(resume, lib))
    visits = []

    def closure():
        optimizer.zero_grad()
        visits.append(x.tolist())
        loss = objective(x)
        loss.backward()
        return loss

    for _ in range(3):
        optimizer.step(closure)
        visits.append(x.tolist())
    return np.array(visits), optimizer.state_dict()


@pytest.mark.parametrize("name", OBJECTIVES)
@pytest.mark.parametrize(
    "options",
    [
        {"line_search_fn": "strong_wolfe", "max_iter": 5},
        {"line_search_fn": "strong_wolfe", "max_iter": 4, "max_eval": 40, "history_size": 2},
        {"line_search_fn": "strong_wolfe", "max_iter": 3, "max_eval": 20, "lr": 3},
        {"line_search_fn": "strong_wolfe", "max_iter": 4, "max_eval": 3, "lr": 0.01},
        {"line_search_fn": "strong_wolfe", "max_iter": 1},
        {"line_search_fn": "strong_wolfe", "tolerance_grad": 0.5, "tolerance_change": 0.1},
        {"max_iter": 4, "lr": 0.01},
        {"max_iter": 9, "max_eval": 3, "lr": 0.01},
    ],
    ids=str,
)
def test_lbfgs_evaluates_the_same_points(name, options):
    for seed in range(4):
        start = np.random.default_rng(seed).normal(size=4)
        (ours, our_state), (theirs, their_state) = (
            lbfgs_visits(lib, OBJECTIVES[name], start, options) for lib in (varlib, torch)
        )
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)
        for key in "func_evals", "n_iter":
            assert our_state["state"][0][key] == their_state["state"][0][key]


def test_lbfgs_resumes_from_the_state_of_the_other():
    objective, options = OBJECTIVES["rosenbrock"], {"max_iter": 3, "line_search_fn": "strong_wolfe"}
    (visits, our_state), (_, their_state) = (
        lbfgs_visits(lib, objective, np.zeros(3), options) for lib in (varlib, torch)
    )
    ours, _ = lbfgs_visits(varlib, objective, visits[-1], options, their_state)
    theirs, _ = lbfgs_visits(torch, objective, visits[-1], options, our_state)
    np.testing.assert_allclose(ours, theirs, rtol=1e-8)


@pytest.mark.parametrize("optimizer_name", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_schedules(name, optimizer_name):
    def run(lib):
        optimizer = two_groups(lib, optimizer_name)
        scheduler = SCHEDULES[name](lib.optim.lr_scheduler, optimizer)
        rates = run_schedule(optimizer, scheduler, 8)
        optimizer.param_groups[0]["lr"] *= 0.5  # which some schedules carry forward
        scheduler.step()
        rates += run_schedule(optimizer, scheduler, 10)
        state = {k: v for k, v in scheduler.state_dict().items() if k[0] != "_"}
        return rates, optimizer.state_dict()["param_groups"], state

    assert_same(run(varlib), run(torch))


SIMPLE_SCHEDULES = list(SCHEDULES)[:14]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SIMPLE_SCHEDULES)
def test_stepping_to_a_given_epoch(name):
    def run(lib):
        scheduler = SCHEDULES[name](lib.optim.lr_scheduler, two_groups(lib))
        epochs = [5, 2, 13, 0, 6, *([2.5, 14.25] if "restarts" in name else []), None]
        return [scheduler.step(epoch) or scheduler.get_last_lr() for epoch in epochs]

    assert_same(run(varlib), run(torch))


@pytest.mark.parametrize("last_epoch", [0, 2, 4])
@pytest.mark.parametrize("name", SIMPLE_SCHEDULES)
def test_resuming_by_last_epoch(name, last_epoch):
    if (name, last_epoch) == ("longer restarts", 4):
        pytest.skip("PyTorch loses its place beyond the second descent")

    def run(lib):
        class Resuming:
            def __getattr__(self, kind):
                cls = getattr(lib.optim.lr_scheduler, kind)
                return lambda *args, **kwargs: cls(*args, **kwargs, last_epoch=last_epoch)

        optimizer = two_groups(lib)
        run_schedule(optimizer, SCHEDULES[name](lib.optim.lr_scheduler, optimizer), last_epoch + 1)
        return run_schedule(optimizer, SCHEDULES[name](Resuming(), optimizer), 8)

    assert_same(run(varlib), run(torch))


@pytest.mark.parametrize("mode", ["min", "max"])
@pytest.mark.parametrize("threshold_mode", ["rel", "abs"])
@pytest.mark.parametrize("cooldown", [0, 2])
def test_plateau(mode, threshold_mode, cooldown):
    def run(lib):
        scheduler = lib.optim.lr_scheduler.ReduceLROnPlateau(
            two_groups(lib), mode, 0.5, 1, 0.1, threshold_mode, cooldown, [0.01, 0], eps=1e-3
        )
        metrics = np.random.default_rng(0).normal(size=60).cumsum()
        return [scheduler.step(metric) or scheduler.state_dict() for metric in metrics]

    assert_same(run(varlib), run(torch))


@pytest.mark.parametrize("options", [{}, {"weight_decay": 0.1, "maximize": True, "d": 1.5}])
def test_adafactor(options):
    ours, theirs = (make(lib, "Adafactor", options) for lib in (varlib, torch))
    for step in range(8):
        assert_same(advance(varlib, *ours, step), advance(torch, *theirs, step))


@pytest.mark.parametrize("options", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon(options):
    results = []
    for lib in varlib, torch:
        params = [lib.zeros(shape) for shape in [(3, 7), (6, 2)]]
        optimizer = lib.optim.Muon(params, lr=1.0, **options)
        results.append([advance(lib, params, optimizer, step) for step in range(4)][-1])
    assert_same(*results, 0.05, 0.05)  # its steps are in bfloat16


@pytest.mark.parametrize(("epochs", "strategy"), [(4, "cos"), (3, "linear"), (0, "cos")])
def test_weight_averaging(epochs, strategy):
    results = []
    for lib in varlib, torch:
        swa, optimizer = lib.optim.swa_utils, two_groups(lib)
        rates = run_schedule(optimizer, swa.SWALR(optimizer, [0.01, 2], epochs, strategy), 6)
        lib.manual_seed(0)
        model = lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.BatchNorm1d(3))
        averages = [
            swa.AveragedModel(model),
            swa.AveragedModel(model, avg_fn=swa.get_ema_avg_fn(0.5), use_buffers=True),
            swa.AveragedModel(model, multi_avg_fn=swa.get_ema_multi_avg_fn(0.7)),
        ]
        for _ in range(3):
            model[0].reset_parameters()
            model(lib.rand(4, 2))
            for average in averages:
                average.update_parameters(model)
        swa.update_bn([(lib.rand(4, 2), None) for _ in range(2)], averages[0])
        results.append([rates, [dict(average.state_dict()) for average in averages]])
    assert_same(*results, 1e-5, 1e-6)
