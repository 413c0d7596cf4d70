"""Exact derivatives for ``scipy.optimize``. Nothing here needs SciPy itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from varlib import _varext
from varlib._functions import arange, eye, grad, stack, tensor, zeros_like
from varlib._varext import Variable, float64
from varlib.autograd import enable_grad

if TYPE_CHECKING:
    import numpy as np

Array: TypeAlias = "np.ndarray[Any, np.dtype[np.float64]]"


def _to_array(x: Variable) -> Array:
    array: Array = x.detach().to(dtype=float64).numpy().copy()
    return array


def _pull_back(
    y: Variable, x: Variable, weights: Variable | None, record: bool = False
) -> Variable:
    """The gradient of ``(weights * y).sum()``, which is zero if y does not depend on x."""
    if not y.requires_grad:
        return zeros_like(x)
    return grad(y, x, weights, retain_graph=True, create_graph=record, materialize_grads=True)[0]


def _rows(y: Variable, x: Variable) -> Variable:
    """The Jacobian of a vector, by one backward pass for each of its elements."""
    units = eye(len(y), dtype=y.dtype)
    return stack([_pull_back(y, x, unit).reshape(-1) for unit in units])


def _columns(y: Variable, x: Variable) -> Variable | None:
    """The same by one pass for each element of x, or None if a backward has no derivative.

    The product of any weights and the Jacobian is linear in the weights, so its derivative with
    respect to them is the Jacobian's transpose.
    """
    weights = (arange(len(y), dtype=y.dtype).sin() + 2).requires_grad_()
    try:
        product = _pull_back(y, x, weights, record=True).reshape(-1)
        jacobian = _rows(product, weights).T
    except RuntimeError:
        return None
    # A custom Function whose backward leaves the graph would go missing without an error.
    error = (weights @ jacobian - product).abs()
    tolerance = 1e-10 if y.dtype == x.dtype == float64 else 1e-4
    return jacobian if (error <= tolerance * (weights @ jacobian.abs())).all() else None


class ScipyObjective:
    """A function of one Variable, as the functions of arrays that ``scipy.optimize`` calls::

        f = ScipyObjective(loss)
        minimize(f.value_and_grad, x0, jac=True, hessp=f.hessp, method="trust-ncg")
        r = ScipyObjective(residuals)
        least_squares(r.value, x0, jac=r.jacobian)

    The function receives the point as a Variable of ``dtype``, and then any further arguments,
    with NumPy arrays among them turned into Variables. No Variable's ``grad`` changes.
    """

    def __init__(self, function: Callable[..., Variable], dtype: _varext.dtype = float64) -> None:
        if not callable(function):
            raise TypeError(f"ScipyObjective: {type(function).__name__} is not callable")
        if not dtype.is_floating_point:
            raise TypeError(f"ScipyObjective: dtype must be floating point, not {dtype}")
        self.function = function
        self.dtype = dtype

    def value(self, x: Any, /, *args: Any, **kwargs: Any) -> float | Array:
        """The result: a float if it has no dimensions, and otherwise a flat array."""
        with enable_grad():  # the function may take derivatives of its own
            _, y = self._call(x, args, kwargs)
        return float(y.item()) if y.ndim == 0 else _to_array(y.reshape(-1))

    def value_and_grad(self, x: Any, /, *args: Any, **kwargs: Any) -> tuple[float, Array]:
        """A scalar result and its gradient, for ``minimize(..., jac=True)``."""
        with enable_grad():
            point, y = self._call_scalar(x, args, kwargs)
            return float(y.item()), _to_array(_pull_back(y, point, None))

    def grad(self, x: Any, /, *args: Any, **kwargs: Any) -> Array:
        """The gradient of a scalar result."""
        return self.value_and_grad(x, *args, **kwargs)[1]

    def jacobian(self, x: Any, /, *args: Any, **kwargs: Any) -> Array:
        """One row for each element of the result, for ``least_squares`` and ``root``."""
        with enable_grad():
            point, y = self._call_recorded(x, args, kwargs)
            y = y.reshape(-1)
            tall = _columns(y, point) if len(y) > 2 * point.numel() else None
            return _to_array(_rows(y, point) if tall is None else tall)

    def hessp(self, x: Any, vector: Any, /, *args: Any, **kwargs: Any) -> Array:
        """The Hessian of a scalar result times a vector, without forming the Hessian."""
        with enable_grad():
            point, y = self._call_scalar(x, args, kwargs)
            gradient = _pull_back(y, point, None, record=True)
            return _to_array(_pull_back(gradient, point, tensor(vector, dtype=self.dtype)))

    def hessian(self, x: Any, /, *args: Any, **kwargs: Any) -> Array:
        """The Hessian of a scalar result."""
        with enable_grad():
            point, y = self._call_scalar(x, args, kwargs)
            return _to_array(_rows(_pull_back(y, point, None, record=True).reshape(-1), point))

    def _call(self, x: Any, args: Any, kwargs: Any) -> tuple[Variable, Variable]:
        import numpy as np

        def convert(value: Any) -> Any:
            if not isinstance(value, np.ndarray):
                return value
            return tensor(value, dtype=self.dtype if value.dtype.kind == "f" else None)

        point = tensor(x, dtype=self.dtype, requires_grad=True)  # a copy: SciPy reuses its array
        y = self.function(point, *map(convert, args), **{k: convert(v) for k, v in kwargs.items()})
        if not isinstance(y, Variable):
            raise TypeError(
                f"ScipyObjective: the function must return a Variable, not {type(y).__name__}; "
                "stack() joins several results"
            )
        return point, y

    def _call_recorded(self, x: Any, args: Any, kwargs: Any) -> tuple[Variable, Variable]:
        point, y = self._call(x, args, kwargs)
        if not y.requires_grad:  # zeros would tell SciPy that it has converged
            raise RuntimeError(
                "ScipyObjective: the result does not require grad; compute it from the argument "
                "with varlib's ops, and without detach(), item() or numpy()"
            )
        return point, y

    def _call_scalar(self, x: Any, args: Any, kwargs: Any) -> tuple[Variable, Variable]:
        point, y = self._call_recorded(x, args, kwargs)
        if y.numel() != 1:
            raise ValueError(
                f"ScipyObjective: a gradient needs one number, not shape {list(y.shape)}; "
                "use jacobian() for more"
            )
        return point, y
