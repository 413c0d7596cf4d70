"""The transforms that record a function and run a backward pass."""

import functools
from typing import Any

from varlib._support.trees import with_leaves
from varlib._varext import Variable, is_grad_enabled
from varlib.autograd._derivatives import or_zeros, pull_back
from varlib.autograd.grad_mode import _swap_both_modes
from varlib.func._arguments import (
    ArgNums,
    Transformed,
    chosen,
    inputs_in,
    output_and_aux,
    outputs_in,
    replaced,
    vectors_in,
)
from varlib.func._history import Run, released, run_backward, stand_in


class Evaluation:
    """One recorded call of the user's function, on stand-ins for the chosen arguments."""

    def __init__(
        self,
        name: str,
        func: Transformed,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: ArgNums,
        has_aux: bool,
    ) -> None:
        given = self.input_tree = chosen(name, args, argnums)
        run, keeps_history = Run(), is_grad_enabled()
        modes = _swap_both_modes((False, True))
        try:
            self.inputs = [stand_in(x, run, keeps_history) for x in inputs_in(name, given)]
            result = func(*replaced(args, argnums, with_leaves(given, self.inputs)), **kwargs)
        finally:
            run.is_over = True
            _swap_both_modes(modes)
        self.output_tree: Any = result
        self.aux: Any = None
        if has_aux:
            self.output_tree, self.aux = output_and_aux(name, result)

    def gradient(self, name: str) -> Any:
        value = self.output_tree
        if not isinstance(value, Variable) or value.ndim != 0:
            raise RuntimeError(f"{name}: func must return a Variable with no dimensions")
        grads = run_backward(pull_back, [value], [value], self.inputs, [None])
        return with_leaves(self.input_tree, or_zeros(grads, self.inputs))


def grad(func: Transformed, argnums: ArgNums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives the gradient of a scalar function, or ``(gradient, aux)``."""

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation("grad", func, args, kwargs, argnums, has_aux)
        gradient = call.gradient("grad")
        return (gradient, released(call.aux)) if has_aux else gradient

    return transformed


def grad_and_value(func: Transformed, argnums: ArgNums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives ``(gradient, value)``, or ``(gradient, (value, aux))``."""

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation("grad_and_value", func, args, kwargs, argnums, has_aux)
        gradient, value = call.gradient("grad_and_value"), call.output_tree
        return gradient, released((value, call.aux) if has_aux else value)

    return transformed


def vjp(func: Transformed, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """``func(*primals)``, a function from cotangents to a gradient for each primal, and any aux."""
    call = Evaluation("vjp", func, primals, {}, tuple(range(len(primals))), has_aux)
    outputs = outputs_in("vjp", call.output_tree)
    form = with_leaves(primals, call.inputs)  # the caller may go on to change its containers

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        vectors = vectors_in("vjp", cotangents, call.output_tree, "cotangents and the outputs")
        backward = functools.partial(
            pull_back, outputs, call.inputs, vectors, retain_graph=retain_graph
        )
        if create_graph is None:
            grads = run_backward(backward, outputs + vectors)
        else:
            grads = backward(create_graph)
        return with_leaves(form, or_zeros(grads, call.inputs))

    output = released(call.output_tree)
    return (output, pull, released(call.aux)) if has_aux else (output, pull)
