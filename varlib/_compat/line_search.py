"""The line search of ``LBFGS``, as the two functions that other optimizers borrow."""

from collections.abc import Callable
from typing import Any

from varlib._varext import Variable
from varlib.optim._line_search import Trial, WolfeSearch, cubic_minimum

_NO_GRADIENT: Any = None


def _cubic_interpolate(
    x1: Any, f1: Any, g1: Any, x2: Any, f2: Any, g2: Any, bounds: tuple[Any, Any] | None = None
) -> float:
    """Where the cubic with these values and slopes is least, by default between the two points."""
    first = Trial(float(x1), float(f1), float(g1), _NO_GRADIENT)
    second = Trial(float(x2), float(f2), float(g2), _NO_GRADIENT)
    lowest, highest = bounds or sorted((first.step, second.step))
    return cubic_minimum(first, second, float(lowest), float(highest))


def _strong_wolfe(
    obj_func: Callable[[Any, float, Variable], tuple[Any, Variable]],
    x: Any,
    t: Any,
    d: Variable,
    f: Any,
    g: Variable,
    gtd: Any,
    c1: float = 1e-4,
    c2: float = 0.9,
    tolerance_change: float = 1e-9,
    max_ls: int = 25,
) -> tuple[Any, Variable, float, int]:
    """Search from x along d, starting with the step t. There the loss is f, with gradient g.

    Gives the loss, the gradient and the step that it settles on, and the number of evaluations.
    """
    start = Trial(0.0, float(f), float(gtd), g.clone())
    losses = {start: f}  # as the caller gave them, which may be as tensors

    def evaluate(step: float) -> Trial:
        loss, gradient = obj_func(x, step, d)
        trial = Trial(step, float(loss), gradient.dot(d).item(), gradient.clone())
        losses[trial] = loss
        return trial

    search = WolfeSearch(evaluate, start, d.abs().max().item(), max_ls)
    search.sufficient_decrease, search.curvature, search.narrowest = c1, c2, tolerance_change
    best = search.run(float(t))
    return losses[best], best.gradient, best.step, search.evaluations
