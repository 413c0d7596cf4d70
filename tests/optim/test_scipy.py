"""ScipyObjective: its derivatives against formulas, and then in SciPy's own solvers."""

import numpy as np
import pytest
from variable.helpers import leaf

import varlib
from optim.cases import rosenbrock
from varlib.optim import ScipyObjective

TIMES = np.linspace(0, 4, 30)
HEIGHTS = 2.5 * np.exp(-1.3 * TIMES)


def residuals(p, t, y):
    return p[0] * (-p[1] * t).exp() - y


def test_derivatives_of_a_scalar():
    weight = leaf(1.0)
    f = ScipyObjective(lambda x: weight * rosenbrock(x))
    x, hessian = np.array([2.0, 3.0]), np.array([[3602.0, -800.0], [-800.0, 200.0]])
    with varlib.no_grad():
        value, gradient = f.value_and_grad(x)
        assert value == f.value(x) == 101
        assert gradient.tolist() == f.grad([2, 3]).tolist() == [802, -200]
        assert f.hessian(x).tolist() == hessian.tolist()
        assert f.hessp(x, [1, 2]).tolist() == (hessian @ [1, 2]).tolist()
    assert weight.grad is None


def test_a_linear_function_has_a_writable_gradient_and_no_curvature():
    f = ScipyObjective(varlib.sum)
    gradient = f.grad(np.zeros(2))
    gradient[0] = 5
    assert gradient.tolist() == [5, 1]
    assert f.hessian(np.zeros(2)).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("count", [1, 3, 30])
@pytest.mark.parametrize(("dtype", "rtol"), [(varlib.float64, 1e-13), (varlib.float32, 1e-5)])
def test_wide_and_tall_jacobians(count, dtype, rtol):
    t = TIMES[-count:]
    jacobian = ScipyObjective(residuals, dtype).jacobian([2.0, 0.5], t, y=np.zeros(count))
    assert jacobian.dtype == np.float64
    np.testing.assert_allclose(jacobian, np.c_[np.exp(-t / 2), -2 * t * np.exp(-t / 2)], rtol)


def test_a_tall_jacobian_through_a_backward_that_leaves_the_graph():
    def function(x):
        opaque = x * 3
        opaque.register_hook(lambda grad: grad.detach())
        return (opaque + x) * varlib.arange(5)

    assert ScipyObjective(function).jacobian([1.0]).ravel().tolist() == [0, 4, 8, 12, 16]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.sum().item(), TypeError, "not float"),
        (lambda x: x.detach().sum(), RuntimeError, "does not require grad"),
        (lambda x: x * 2, ValueError, r"not shape \[2\]"),
    ],
)
def test_bad_results(function, error, message):
    with pytest.raises(error, match=message):
        ScipyObjective(function).grad([1.0, 2.0])


@pytest.fixture
def optimize():
    return pytest.importorskip("scipy.optimize")


@pytest.mark.parametrize("method", ["L-BFGS-B", "trust-ncg", "trust-exact"])
def test_minimize(optimize, method):
    f = ScipyObjective(rosenbrock)
    second = {"trust-ncg": {"hessp": f.hessp}, "trust-exact": {"hess": f.hessian}}.get(method, {})
    result = optimize.minimize(f.value_and_grad, [-1.2, 1], jac=True, method=method, **second)
    assert result.x == pytest.approx([1, 1], abs=1e-3)


def test_least_squares_and_root(optimize):
    r = ScipyObjective(residuals)
    fit = optimize.least_squares(r.value, [1, 1], r.jacobian, args=(TIMES, HEIGHTS))
    root = optimize.root(r.value, [1, 1], (TIMES[:2], HEIGHTS[:2]), jac=r.jacobian)
    assert fit.x == pytest.approx([2.5, 1.3])
    assert root.x == pytest.approx([2.5, 1.3])
