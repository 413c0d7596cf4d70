"""Limited-memory BFGS: chapter 7 of Nocedal and Wright, Numerical Optimization (2nd edition)."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from varlib._functions import _lbfgs_direction, cat, zeros_like
from varlib._support.absent import explain_absences
from varlib._support.dtypes import as_reals
from varlib._support.mistakes import refuse_overrides
from varlib._varext import Variable, _swap_grad_mode
from varlib.autograd import no_grad
from varlib.optim._line_search import Trial, WolfeSearch
from varlib.optim.optimizer import Group, Optimizer, ParamsT

# A pair with less curvature than this would spoil the estimate of the Hessian, and is skipped.
LEAST_CURVATURE = 1e-10


def _largest(vector: Variable) -> float:
    return vector.abs().max().item() if vector.numel() else 0.0


def _flatten(parts: list[Variable]) -> Variable:
    if len(parts) == 1 and parts[0].ndim == 1:
        return parts[0].clone()
    return cat([x.reshape(-1) for x in parts])


class _Objective:
    """A closure and its parameters, seen as a function of one vector."""

    def __init__(self, closure: Callable[[], Any], parameters: list[Variable]) -> None:
        self.closure = closure
        self.leaves = parameters
        self.has_complex = any(map(Variable.is_complex, parameters))
        self.evaluations = 0

    @property
    def parameters(self) -> list[Variable]:
        """The leaves, with a complex element as two real ones."""
        return [*map(as_reals, self.leaves)] if self.has_complex else self.leaves

    def evaluate(self) -> tuple[Any, float, Variable]:
        """What the closure returns, that as a number, and the gradient."""
        was_enabled = _swap_grad_mode(True)
        try:
            result = self.closure()
        finally:
            _swap_grad_mode(was_enabled)
        self.evaluations += 1
        grads = []
        for leaf in self.leaves:
            grad = zeros_like(leaf) if leaf.grad is None else leaf.grad
            grads.append(as_reals(grad) if self.has_complex else grad)
        return result, float(result), _flatten(grads)

    def move_to(self, position: Variable) -> None:
        parameters = self.parameters
        if len(parameters) == 1:
            (only,) = parameters
            only.copy_(position if only.ndim == 1 else position.view_as(only))
            return
        parts, start = [], 0  # all made before the first write, in case memory runs out
        for parameter in parameters:
            end = start + parameter.numel()
            parts.append(position[start:end].view(parameter.shape))
            start = end
        for parameter, part in zip(parameters, parts, strict=True):
            parameter.copy_(part)

    def search(
        self, start: Trial, direction: Variable, reach: float, first_step: float, budget: int
    ) -> Trial:
        """Move along the direction, whose largest element is ``reach``, to an acceptable step."""
        origin = _flatten(self.parameters)

        def try_step(step: float) -> Trial:
            self.move_to(origin.add(direction, alpha=step))
            _, loss, gradient = self.evaluate()
            return Trial(step, loss, gradient.dot(direction).item(), gradient)

        try:
            best = WolfeSearch(try_step, start, reach, budget).run(first_step)
        except BaseException:
            self.move_to(origin)
            raise
        self.move_to(origin.add(direction, alpha=best.step))
        return best


class LBFGS(Optimizer):
    """A quasi-Newton method for smooth objectives. One ``step`` runs up to ``max_iter`` iterations.

    A step ends early after ``max_eval`` evaluations (by default 1.25 ``max_iter``), once no element
    of the gradient exceeds ``tolerance_grad``, or once the loss or the parameters change by less
    than ``tolerance_change``. ``line_search_fn`` is None, for steps of ``lr``, or "strong_wolfe".

    The state has PyTorch's keys. In the book's terms, "old_stps" holds each s, "old_dirs" each y,
    "ro" each rho and "H_diag" gamma. The last step was "t" times the direction "d".
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        parts = "_gather_flat_grad _add_grad _clone_param _set_param _directional_evaluate"
        refuse_overrides(cls, LBFGS, "step", parts)

    def add_param_group(self, param_group: Group) -> None:
        if self.param_groups:
            raise ValueError("LBFGS: all the parameters must be in one group")
        super().add_param_group(param_group)

    def _check_options(self, group: Group) -> None:
        lr, history_size = group["lr"], group["history_size"]
        if (isinstance(lr, Variable) and lr.numel() != 1) or not lr >= 0:
            raise ValueError(f"LBFGS: lr must be one number, at least 0, but is {lr}")
        if history_size < 1:
            raise ValueError(f"LBFGS: history_size must be at least 1, but is {history_size}")

    def step(self, closure: Callable[[], Any]) -> Any:  # type: ignore[override]
        """Minimize ``closure``, which clears the gradients, runs backward and returns the loss.

        Returns the loss from before the step.
        """
        (group,) = self.param_groups
        if (method := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: line_search_fn is None or 'strong_wolfe', not {method!r}")
        state = self.state[group["params"][0]]
        state.setdefault("func_evals", 0)
        state.setdefault("n_iter", 0)
        objective = _Objective(closure, group["params"])
        with no_grad():
            try:
                first_result, loss, gradient = objective.evaluate()
                _iterate(objective, group, state, loss, gradient)
            finally:
                state["func_evals"] += objective.evaluations
        return first_result


def _iterate(
    objective: _Objective, group: Group, state: dict[str, Any], loss: float, gradient: Variable
) -> None:
    lr, tolerance = float(group["lr"]), group["tolerance_change"]
    for remaining in reversed(range(group["max_iter"])):
        if _largest(gradient) <= group["tolerance_grad"]:
            return
        if state["n_iter"] == 0:
            state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
            step = lr / max(1.0, float(gradient.abs().sum()))
        else:
            _remember_last_step(state, gradient, group["history_size"])
            step = lr
        direction = _lbfgs_direction(
            gradient, state["old_stps"], state["old_dirs"], state["ro"], float(state["H_diag"])
        )
        state["d"], state["t"] = direction, step
        state["prev_flat_grad"], state["prev_loss"] = gradient, loss
        state["n_iter"] += 1

        slope = gradient.dot(direction).item()
        if slope > -tolerance:
            return
        reach = _largest(direction)
        if group["line_search_fn"]:
            budget = group["max_eval"] - objective.evaluations
            best = objective.search(
                Trial(0.0, loss, slope, gradient), direction, reach, step, budget
            )
            step, loss, gradient = best.step, best.loss, best.gradient
            state["t"] = step
        else:
            objective.move_to(_flatten(objective.parameters).add(direction, alpha=step))
            if remaining:  # otherwise the next call evaluates there, perhaps on other data
                _, loss, gradient = objective.evaluate()
        if (
            objective.evaluations >= group["max_eval"]
            or reach * step <= tolerance
            or abs(loss - state["prev_loss"]) < tolerance
        ):
            return


def _remember_last_step(state: dict[str, Any], gradient: Variable, history_size: int) -> None:
    s, y = state["d"] * state["t"], gradient - state["prev_flat_grad"]
    curvature, y_squared = y.dot(s).item(), y.dot(y).item()
    if curvature > LEAST_CURVATURE and y_squared > 0:
        for key, newest in ("old_stps", s), ("old_dirs", y), ("ro", 1 / curvature):
            history = state[key] = [*state[key], newest]  # a state dict may share the old list
            if len(history) > history_size:
                del history[:-history_size]
        state["H_diag"] = curvature / y_squared


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
