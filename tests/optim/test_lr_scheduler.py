"""Schedules for learning rates."""

import math
import pickle

import numpy as np
import pytest

import varlib
from optim.cases import SCHEDULES, run_schedule, two_groups
from varlib.optim import lr_scheduler


def half_cosine(progress):
    return (1 + math.cos(math.pi * progress)) / 2


def warm_up(e):
    if e < 3:
        return 0.01 + 0.03 * e
    return 0.1 * (half_cosine((e - 3) / 9) if e < 11 else 0.1 ** ((e - 11) // 2))


def longer_restarts(e):
    start = max(start for start in (0, 2, 6, 14) if start <= e)
    return 0.1 * half_cosine((e - start) / (start + 2))


def one_cycle(e):
    if e <= 5:
        return 1 - 0.96 * half_cosine(e / 5)
    return 4e-6 + (1 - 4e-6) * half_cosine((e - 5) / 14)


# The first group's rate at epoch e.
FORMULAS = {
    "step": lambda e: 0.1 * 0.5 ** (e // 3),
    "multi-step": lambda e: 0.1 * 0.5 ** sum(e >= at for at in (0, 2, 2, 7)),
    "exponential": lambda e: 0.1 * 0.9**e,
    "constant": lambda e: 0.025 if e < 4 else 0.1,
    "linear": lambda e: np.interp(e, [0, 6], [0.02, 0.07]),
    "linear to zero": lambda e: np.interp(e, [0, 6], [0.1, 0]),
    "polynomial": lambda e: 0.1 * max(1 - e / 7, 0) ** 2,
    "cosine": lambda e: 0.001 + 0.099 * half_cosine(e / 5),
    "restarts": lambda e: 0.001 + 0.099 * half_cosine(e % 4 / 4),
    "longer restarts": longer_restarts,
    "lambda": lambda e: 0.1 / (1 + e),
    "multiplicative": lambda e: 0.1 * math.prod(1 - i / 50 for i in range(e + 1)),
    "one cycle": one_cycle,
    "three phases": lambda e: np.interp(e, [0, 5, 10, 19], [0.04, 1, 0.04, 4e-6]),
    "cyclic": lambda e: 0.1 + np.interp(e % 5, [0, 3, 5], [0, 0.9, 0]) / 2 ** (e // 5),
    "fading cycles": lambda e: 0.1 + np.interp(e % 4, [0, 2, 4], [0, 0.9, 0]) * 0.9**e,
    "warm-up": warm_up,
    "constant, then restarts": lambda e: 0.05 if e < 4 else 0.1 * half_cosine((e - 4) % 3 / 3),
    "chained": lambda e: 0.1 * 0.9**e * (0.5 if e < 3 else 1),
}


def first_rates(optimizer, scheduler, epochs):
    return [rates[0] for rates in run_schedule(optimizer, scheduler, epochs)]


@pytest.mark.parametrize("as_variable", [False, True])
@pytest.mark.parametrize("name", SCHEDULES)
def test_rates(name, as_variable):
    wrap = (lambda rate: varlib.tensor(rate, dtype=varlib.float64)) if as_variable else float
    optimizer = two_groups(varlib, wrap=wrap)
    given = optimizer.param_groups[0]["lr"]
    rates = first_rates(optimizer, SCHEDULES[name](lr_scheduler, optimizer), 20)
    assert rates == pytest.approx([FORMULAS[name](epoch) for epoch in range(20)], rel=1e-10)
    assert not as_variable or optimizer.param_groups[0]["lr"] is given


@pytest.mark.parametrize("name", SCHEDULES)
def test_resuming_from_state_dicts(name):
    first, second = two_groups(varlib), two_groups(varlib)
    unbroken, resumed = (SCHEDULES[name](lr_scheduler, optimizer) for optimizer in (first, second))
    run_schedule(first, unbroken, 7)
    saved = pickle.loads(pickle.dumps([first.state_dict(), unbroken.state_dict()]))
    second.load_state_dict(saved[0])
    resumed.load_state_dict(saved[1])
    assert run_schedule(second, resumed, 10) == run_schedule(first, unbroken, 10)


def test_warm_restarts_find_their_place_from_last_epoch_or_a_fraction():
    optimizer = two_groups(varlib)
    lr_scheduler.ExponentialLR(optimizer, 1)  # which notes the initial rates
    scheduler = lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 2, T_mult=2, last_epoch=8)
    assert scheduler.get_last_lr()[0] == pytest.approx(longer_restarts(9))
    scheduler.step(3.5)
    assert scheduler.get_last_lr()[0] == pytest.approx(longer_restarts(3.5))


def test_combinations_nest_and_a_rate_comes_back_from_zero():
    s, optimizer = lr_scheduler, two_groups(varlib)
    halving = s.ChainedScheduler([s.ExponentialLR(optimizer, 0.5), s.ConstantLR(optimizer, 0.1, 1)])
    inner = s.SequentialLR(optimizer, [s.ConstantLR(optimizer, 0.3), halving], [1])
    outer = s.SequentialLR(optimizer, [s.ConstantLR(optimizer, 0, 1), inner], [2])
    assert first_rates(optimizer, outer, 6) == pytest.approx([0, 0.1, 0.03, 0.01, 0.05, 0.025])


def test_one_cycle_moves_the_momentum_the_other_way_and_then_ends():
    optimizer = two_groups(varlib, "Adam")
    scheduler = lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=10)
    assert optimizer.param_groups[0]["betas"] == (0.95, 0.999)
    run_schedule(optimizer, scheduler, 2)
    assert optimizer.param_groups[0]["betas"] == (0.85, 0.999)
    with pytest.raises(ValueError, match="step 11 of only 10"):
        run_schedule(optimizer, scheduler, 9)


def test_plateau():
    optimizer = two_groups(varlib)
    scheduler = lr_scheduler.ReduceLROnPlateau(optimizer, patience=1, cooldown=1, min_lr=0.002)
    rates = []
    for loss in [3, 2, 2, 1.99999, 2, 2, math.nan, 1, 1, 1]:
        scheduler.step(varlib.tensor(loss))
        rates.append(scheduler.get_last_lr()[0])
    assert rates == pytest.approx([0.1] * 3 + [0.01] * 3 + [0.002] * 4)
    assert scheduler.best == 1


def test_a_subclass_and_a_callable_with_state():
    class Harmonic(lr_scheduler._LRScheduler):
        def get_lr(self):
            return [base / (self.last_epoch + 1) for base in self.base_lrs]

    class Factor:
        def __init__(self, value):
            self.value = value

        def __call__(self, epoch):
            return self.value

    optimizer = two_groups(varlib)
    assert first_rates(optimizer, Harmonic(optimizer), 2) == [0.1, 0.05]
    scheduler = lr_scheduler.LambdaLR(optimizer, Factor(1))
    scheduler.load_state_dict(lr_scheduler.LambdaLR(optimizer, Factor(2)).state_dict())
    assert first_rates(optimizer, scheduler, 2) == [0.2, 0.2]


def test_stepping_before_the_optimizer_warns():
    with pytest.warns(UserWarning, match=r"before optimizer\.step"):
        lr_scheduler.StepLR(two_groups(varlib), 1).step()


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda s, o: s.StepLR(None, 1), TypeError),
        (lambda s, o: s.StepLR(o, 0), ValueError),
        (lambda s, o: s.StepLR(o, 1, last_epoch=3), KeyError),
        (lambda s, o: s.LambdaLR(o, [abs]), ValueError),
        (lambda s, o: s.LambdaLR(o, 0.5), TypeError),
        (lambda s, o: s.LinearLR(o, 0), ValueError),
        (lambda s, o: s.ConstantLR(o, 2), ValueError),
        (lambda s, o: s.CosineAnnealingWarmRestarts(o, 1.5), ValueError),
        (lambda s, o: s.OneCycleLR(o, 1.0, epochs=3), ValueError),
        (lambda s, o: s.OneCycleLR(o, 1.0, 10, anneal_strategy="step"), ValueError),
        (lambda s, o: s.OneCycleLR(o, 1.0, 10, max_momentum=[0.9]), ValueError),
        (lambda s, o: s.OneCycleLR(two_groups(varlib, "Adagrad"), 1.0, 10), ValueError),
        (lambda s, o: s.ReduceLROnPlateau(o, mode="lowest"), ValueError),
        (lambda s, o: s.ReduceLROnPlateau(o, factor=1), ValueError),
        (lambda s, o: s.SequentialLR(o, [s.StepLR(two_groups(varlib), 1)], []), ValueError),
        (lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]), ValueError),
    ],
)
def test_bad_arguments_leave_the_optimizer_alone(build, error):
    optimizer = two_groups(varlib)
    before = optimizer.state_dict()
    with pytest.raises(error):
        build(lr_scheduler, optimizer)
    assert optimizer.state_dict() == before
