"""L-BFGS and its line search."""

import math

import numpy as np
import pytest
from variable.helpers import constant, leaf

import varlib
from optim.cases import rosenbrock
from varlib.optim import LBFGS
from varlib.optim._line_search import Trial, WolfeSearch, cubic_minimum


def minimize(loss_of, params, **options):
    optimizer = LBFGS(params, **{"line_search_fn": "strong_wolfe", "max_iter": 200, **options})

    def closure():
        optimizer.zero_grad()
        loss = loss_of(*params)
        loss.backward()
        return loss

    return optimizer.step(closure), optimizer.state[params[0]]


@pytest.mark.parametrize(("dtype", "tolerance"), [(varlib.float64, 1e-4), (varlib.float32, 1e-2)])
def test_rosenbrock(dtype, tolerance):
    x = varlib.tensor([-1.2, 1.0], dtype=dtype, requires_grad=True)
    first_loss, state = minimize(rosenbrock, [x], history_size=5)
    assert first_loss.item() == pytest.approx(24.2)
    assert x.tolist() == pytest.approx([1, 1], abs=tolerance)
    assert state["func_evals"] < 80
    assert len(state["old_dirs"]) == len(state["old_stps"]) == len(state["ro"]) == 5


def test_without_a_line_search_it_follows_dense_bfgs_updates():
    a = np.array([[3.0, 1, 0], [1, 2, 0.5], [0, 0.5, 1]])
    x = leaf([1.0, -2.0, 3.0])
    minimize(lambda x: x @ constant(a) @ x / 2, [x], line_search_fn=None, max_iter=4, lr=0.5)

    point, pairs = np.array([1.0, -2.0, 3.0]), []
    s = -0.5 * a @ point / np.abs(a @ point).sum()
    for _ in range(4):
        point, y = point + s, a @ s
        pairs.append((s, y))
        inverse = np.eye(3) * (s @ y) / (y @ y)
        for s, y in pairs:
            v = np.eye(3) - np.outer(y, s) / (s @ y)
            inverse = v.T @ inverse @ v + np.outer(s, s) / (s @ y)
        s = -0.5 * inverse @ a @ point
    assert x.tolist() == pytest.approx(point, rel=1e-12)


def test_parameters_of_any_shape_and_strides_or_with_no_gradient():
    target = varlib.arange(6.0, dtype=varlib.float64).view(3, 2)
    matrix = varlib.zeros(2, 3, dtype=varlib.float64).T.requires_grad_()
    params = [matrix, leaf(0.0), leaf([5.0]), leaf([])]
    minimize(lambda m, s, *unused: ((m - target) ** 2).sum() + (s - 2) ** 2, params)
    np.testing.assert_allclose(matrix.tolist(), target.tolist(), atol=1e-8)
    assert (params[1].item(), params[2].item()) == (pytest.approx(2), 5)


def test_at_a_minimum_it_evaluates_once():
    x = leaf([1.0, 1.0])
    _, state = minimize(rosenbrock, [x])
    assert (state, x._version) == ({"func_evals": 1, "n_iter": 0}, 0)


def test_the_search_backs_away_from_where_the_loss_is_undefined():
    x = leaf([0.5])
    minimize(lambda x: (20 * x - x.log()).sum(), [x])
    assert x.item() == pytest.approx(0.05, rel=1e-4)


def test_an_error_during_the_search_leaves_the_last_accepted_point():
    def loss_of(x):
        if x.item() != 3:
            raise ArithmeticError
        return (x**2).sum()

    x = leaf([3.0])
    with pytest.raises(ArithmeticError):
        minimize(loss_of, [x])
    assert x.item() == 3
    assert varlib.is_grad_enabled()


def test_bad_arguments():
    with pytest.raises(ValueError, match="one group"):
        LBFGS([{"params": leaf([1.0])}, {"params": leaf([1.0])}])
    with pytest.raises(RuntimeError, match="'armijo'"):
        minimize(rosenbrock, [leaf([0.0, 0.0])], line_search_fn="armijo")


def test_cubic_minimum():
    a, b = (Trial(t, t**3 - 3 * t, 3 * t**2 - 3, None) for t in (-0.5, 2.0))
    assert cubic_minimum(a, b, 0, 2) == cubic_minimum(b, a, 0, 2) == pytest.approx(1)
    assert cubic_minimum(a, b, 1.5, 2) == 1.5
    assert cubic_minimum(Trial(0, 0, -1, None), Trial(1, -1, -1, None), 2, 4) == 3  # a line


# Each gives a value and a slope. The first two are test functions of Moré and Thuente (1994).
LINES = [
    lambda t: (-t / (t * t + 2), (t * t - 2) / (t * t + 2) ** 2),
    lambda t: (
        (t + 0.004) ** 5 - 2 * (t + 0.004) ** 4,
        5 * (t + 0.004) ** 4 - 8 * (t + 0.004) ** 3,
    ),
    lambda t: (t * t / 50 - math.sin(3 * t), t / 25 - 3 * math.cos(3 * t)),
]


@pytest.mark.parametrize("line", LINES)
@pytest.mark.parametrize("first_step", [1e-3, 0.1, 10, 100])
def test_the_step_found_meets_the_strong_wolfe_conditions(line, first_step):
    def evaluate(step):
        return Trial(step, *line(step), None)

    start = evaluate(0.0)
    found = WolfeSearch(evaluate, start, scale=1, budget=40).run(first_step)
    assert found.loss <= start.loss + 1e-4 * found.step * start.slope
    assert abs(found.slope) <= 0.9 * abs(start.slope)


@pytest.mark.parametrize("budget", [0, 3, 40])
def test_a_search_that_finds_no_such_step_settles_for_its_lowest_trial(budget):
    trials = []

    def evaluate(step):
        trials.append(Trial(step, *LINES[0](step), None))
        return trials[-1]

    found = WolfeSearch(evaluate, evaluate(0.0), scale=1, budget=budget).run(1e3)
    assert found is min(trials, key=lambda trial: trial.loss)
    assert len(trials) <= budget + 2


def test_a_history_that_does_not_fit_raises():
    x = varlib.tensor([1.0, 2.0], requires_grad=True)
    optimizer = varlib.optim.LBFGS([x], lr=0.1, max_iter=3)

    def closure():
        optimizer.zero_grad()
        loss = (x**4).sum()
        loss.backward()
        return loss

    optimizer.step(closure)
    state = optimizer.state[x]
    state["old_stps"][0] = varlib.ones(3)
    with pytest.raises(RuntimeError, match=r"shape \[3\]"):
        optimizer.step(closure)
    state["ro"].pop()
    with pytest.raises(ValueError, match="lengths"):
        optimizer.step(closure)
