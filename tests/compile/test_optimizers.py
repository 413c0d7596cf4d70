"""One recording serves an optimizer's step, whatever a scheduler does to its options."""

import pytest

import varlib
from varlib import optim
from varlib.optim import lr_scheduler

KINDS = "SGD Adam AdamW Adamax NAdam RAdam RMSprop Adagrad Adadelta Rprop ASGD Adafactor Muon"
WITH_MOMENTUM = "SGD Adam AdamW Adamax NAdam RAdam RMSprop Muon"
STEPS = 14


def trained(wrap, kind, schedule, lr):
    p = varlib.tensor([[1.0, -2], [2, 3]], requires_grad=True)
    optimizer = getattr(optim, kind)([p], lr=lr)
    after_step = schedule(optimizer)

    @wrap
    def step():
        optimizer.zero_grad()
        p.sin().sum().backward()
        optimizer.step()

    for _ in range(STEPS):
        step()
        after_step()
    return p.detach(), step


def count_replays(kind, schedule, make_rate=float):
    found, step = trained(varlib.compile, kind, schedule, make_rate(0.1))
    expected, _ = trained(lambda step: step, kind, schedule, make_rate(0.1))
    varlib.testing.assert_close(found, expected)
    return varlib.compiler.explain(step).replayed


@pytest.mark.parametrize("make_rate", [float, varlib.tensor])
@pytest.mark.parametrize("kind", KINDS.split())
def test_the_rate_is_an_input(kind, make_rate):
    replays = count_replays(kind, lambda o: lr_scheduler.ExponentialLR(o, 0.8).step, make_rate)
    assert replays >= STEPS - 4


@pytest.mark.parametrize("kind", WITH_MOMENTUM.split())
def test_a_cycled_momentum_is_an_input(kind):
    replays = count_replays(kind, lambda o: lr_scheduler.OneCycleLR(o, 0.2, STEPS + 1).step)
    assert replays >= STEPS - 4


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        *((kind, "momentum", 0.0) for kind in ("SGD", "RMSprop")),
        *(("Adam", "betas", betas) for betas in [(0.5, 0.6), [0.5, 0.6], (0, 0.6)]),
    ],
)
def test_a_cycled_momentum_may_take_any_form(kind, key, value):
    def schedule(optimizer):
        lr_scheduler.CyclicLR(optimizer, 0.1, 0.2)
        changes = iter([*[{}] * 6, *[{key: value}] * STEPS])
        return lambda: optimizer.param_groups[0].update(next(changes))

    assert count_replays(kind, schedule)
