"""Jacobians, Hessians and their products with vectors, for functions of Variables.

``inputs``, ``v`` and what ``func`` returns are each a Variable or a tuple of them, and the results
are nested to match. With ``create_graph`` the results can be differentiated. With ``strict``, a
result that does not depend on an input raises instead of being zero.
"""

from __future__ import annotations

import varlib
from varlib._functions import _jacobians_at_once
from varlib._support.absent import explain_absences
from varlib._varext import Variable, _any_overrides, _new_leaf, _without_history
from varlib.autograd._derivatives import (
    check_real,
    jacobian_blocks,
    or_zero_blocks,
    or_zeros,
    pull_back,
    recording,
    transposed_pull_back,
)

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

    Variables = Variable | tuple[Variable, ...]

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]


def _in_form_of(model: object, values: Sequence[Any]) -> Any:
    return tuple(values) if isinstance(model, tuple) else values[0]


def _unpack(name: str, value: object, role: str) -> tuple[Variable, ...]:
    values = value if isinstance(value, tuple) else (value,)
    for item in values:
        if not isinstance(item, Variable):
            raise TypeError(
                f"{name}: {role} must be a Variable or a tuple of Variables, but has a "
                f"{type(item).__name__}"
            )
    return values


def _scalar(name: str, returned: object) -> Variable:
    (value, *_) = _unpack(name, returned, "the result of func")
    if value is not returned or value.numel() != 1:
        raise RuntimeError(f"{name}: func must return one Variable with one element")
    return value


def _stand_in(x: Variable, create_graph: bool) -> Variable:
    if create_graph and x.requires_grad:
        return x.view(x.shape)
    return x.detach().requires_grad_() if _any_overrides(x) else _new_leaf(x)  # keeps a subclass


class _Evaluation:
    """One recorded call of the user's function. Use it under ``recording()``."""

    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        given: Variables,
        create_graph: bool,
        strict: bool,
    ) -> None:
        self.name, self.create_graph, self.strict = name, create_graph, strict
        # Each input gets an identity of its own, even if it is given twice or func captures it.
        self.inputs = tuple([_stand_in(x, create_graph) for x in _unpack(name, given, "inputs")])
        self.returned = func(*self.inputs)
        self.outputs = _unpack(self.name, self.returned, "the result of func")

    def vectors(self, v: object, likes: tuple[Variable, ...]) -> Sequence[Variable | None]:
        if v is None:
            if len(likes) != 1 or likes[0].numel() != 1:
                raise RuntimeError(f"{self.name}: v can be None only if it would have one element")
            return [likes[0].detach().clone().fill_(1)]
        vectors = _unpack(self.name, v, "v")
        shapes, expected = ([list(x.shape) for x in group] for group in (vectors, likes))
        if shapes != expected:
            raise RuntimeError(f"{self.name}: v has the shapes {shapes}, but needs {expected}")
        return vectors

    def check_dependence(self, results: Sequence[Variable | None], what: str) -> None:
        """For ``strict``. `what` names a result, with a place for its position."""
        for position, result in enumerate(results if self.strict else ()):
            if result is None:
                problem = "is zero, because the one does not depend on the other"
            elif self.create_graph and not result.requires_grad:
                problem = "is independent of the inputs"
            else:
                continue
            raise RuntimeError(
                f"{self.name}: {what.format(position)} {problem}, which strict=True forbids"
            )

    def check_outputs(self) -> None:
        if self.strict and not all(y.requires_grad for y in self.outputs):
            raise RuntimeError(
                f"{self.name}: an output is independent of the inputs, which strict=True forbids"
            )

    def gradient(self) -> list[Variable]:
        """Of a scalar function, recorded so that it can be differentiated."""
        grads = pull_back([_scalar(self.name, self.returned)], self.inputs, [None], True)
        self.check_dependence(grads, "the output's gradient for input {}")
        return or_zeros(grads, self.inputs)

    def blocks(self, output: Variable, vectorize: bool) -> list[Variable]:
        blocks = None if vectorize or self.create_graph else _jacobians_at_once(output, self.inputs)
        if blocks is None:
            if not vectorize:  # where PyTorch draws the line
                check_real(self.name, "outputs", [output])
            chunk_size = None if vectorize else 1
            blocks = jacobian_blocks(output, self.inputs, self.create_graph, chunk_size)
        if self.strict:
            self.check_dependence(blocks, "an output's derivative for input {}")
        return or_zero_blocks(blocks, output, self.inputs)

    def product(
        self, results: Sequence[Variable | None], likes: Sequence[Variable], form: object
    ) -> tuple[Any, Any]:
        """What the four products return: func's result, and the product."""
        self.check_outputs()
        self.check_dependence(results, "part {} of the product")
        outputs, products = list(self.outputs), or_zeros(results, likes)
        if not self.create_graph:
            outputs, products = (
                [*map(_without_history, outputs)],
                [*map(_without_history, products)],
            )
        return _in_form_of(self.returned, outputs), _in_form_of(form, products)


def _is_forward(name: str, strategy: str, strict: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise AssertionError(
            f"{name}: the strategy must be 'reverse-mode' or 'forward-mode', not {strategy!r}"
        )
    if strict and strategy == "forward-mode":
        raise RuntimeError(f"{name}: strict=True needs the strategy 'reverse-mode'")
    return strategy == "forward-mode"


def _by_forward_mode(
    name: str, func: Callable[..., Any], inputs: Variables, create_graph: bool
) -> Any:
    given, returned = _unpack(name, inputs, "inputs"), None

    def outputs(duals: tuple[Variable, ...]) -> tuple[Variable, ...]:
        nonlocal returned
        returned = func(*duals)
        return _unpack(name, returned, "the result of func")

    with recording():
        rows = varlib.func._jacobians.by_columns(outputs, 0, False, "same", takes_complex=True)(
            given if create_graph else tuple(map(_without_history, given))
        )
    if not create_graph:
        rows = [[*map(_without_history, row)] for row in rows]
    return _in_form_of(returned, [_in_form_of(inputs, row) for row in rows])


def jacobian(
    func: Callable[..., Any],
    inputs: Variables,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivatives of each output, with its dimensions and then those of each input.

    It takes one backward pass for each element of the outputs, or with ``vectorize`` one batched
    pass for each output. A small graph with no hooks and no custom Function is batched either way.
    ``strategy="forward-mode"`` takes one batched call of ``func``.
    """
    if _is_forward("jacobian", strategy, strict):
        return _by_forward_mode("jacobian", func, inputs, create_graph)
    with recording():
        call = _Evaluation("jacobian", func, inputs, create_graph, strict)
        if not isinstance(call.returned, tuple):
            return _in_form_of(inputs, call.blocks(call.returned, vectorize))
        return tuple([_in_form_of(inputs, call.blocks(y, vectorize)) for y in call.outputs])


def hessian(
    func: Callable[..., Any],
    inputs: Variables,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function, for each pair of inputs."""
    if _is_forward("hessian", outer_jacobian_strategy, strict):
        gradient = varlib.func.grad(lambda given: _scalar("hessian", func(*given)).view(()))
        return _by_forward_mode(
            "hessian", lambda *given: _in_form_of(inputs, gradient(given)), inputs, create_graph
        )
    with recording():
        call = _Evaluation("hessian", func, inputs, create_graph, strict)
        rows = [_in_form_of(inputs, call.blocks(g, vectorize)) for g in call.gradient()]
        return _in_form_of(inputs, rows)


def vjp(
    func: Callable[..., Any],
    inputs: Variables,
    v: Variables | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """func's result, and ``v``, shaped like that result, times the Jacobian."""
    with recording():
        call = _Evaluation("vjp", func, inputs, create_graph, strict)
        results = pull_back(call.outputs, call.inputs, call.vectors(v, call.outputs), create_graph)
        return call.product(results, call.inputs, inputs)


def jvp(
    func: Callable[..., Any],
    inputs: Variables,
    v: Variables | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """func's result, and the Jacobian times ``v``, which is shaped like the inputs.

    It takes two backward passes, so a Function needs no ``jvp``. ``func.jvp`` is quicker.
    """
    with recording():
        call = _Evaluation("jvp", func, inputs, create_graph, strict)
        tangents = call.vectors(v, call.inputs)
        if strict:
            used = pull_back(call.outputs, call.inputs, call.outputs, create_graph)
            call.check_dependence(used, "the outputs' derivative for input {}")
        results = transposed_pull_back(call.outputs, call.inputs, tangents, create_graph)
        return call.product(results, call.outputs, call.returned)


def vhp(
    func: Callable[..., Any],
    inputs: Variables,
    v: Variables | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """A scalar function's result, and ``v``, shaped like the inputs, times the Hessian."""
    with recording():
        call = _Evaluation("vhp", func, inputs, create_graph, strict)
        vectors = call.vectors(v, call.inputs)
        results = pull_back(call.gradient(), call.inputs, vectors, create_graph)
        return call.product(results, call.inputs, inputs)


def hvp(
    func: Callable[..., Any],
    inputs: Variables,
    v: Variables | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """A scalar function's result, and the Hessian times ``v``.

    Where the Hessian is symmetric, ``vhp`` gives the same with one backward pass fewer.
    """
    with recording():
        call = _Evaluation("hvp", func, inputs, create_graph, strict)
        vectors = call.vectors(v, call.inputs)
        results = transposed_pull_back(call.gradient(), call.inputs, vectors, create_graph)
        return call.product(results, call.inputs, inputs)


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
