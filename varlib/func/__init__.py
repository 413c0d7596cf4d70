"""Transforms that turn a function into its derivative, as ``torch.func`` has them.

Arguments and results may be Variables or nested dicts, lists and tuples of them. Transforms nest,
and a result requires grad only if it depends on something outside the transform that does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import varlib.autograd  # a package before its modules, or threads can deadlock on their locks
import varlib.nn  # noqa: F401
from varlib._support.trees import leaves_like, leaves_of, map_tree, with_leaves
from varlib._varext import Variable, _call_with_tangents, _graph_leaves, is_grad_enabled
from varlib.autograd._derivatives import (
    having,
    imitating_forward_mode,
    jacobian_blocks,
    or_zero_blocks,
    or_zeros,
    pull_back,
    push_forward,
    recording,
)
from varlib.nn._functional_call import functional_call

__all__ = ["functional_call", "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp"]

ArgNums = int | tuple[int, ...]
Transformed = Callable[..., Any]


class _Run:
    """Whether a transform's function is still running. The leaves made for it point here."""

    is_over = False


def _matters_outside(values: Sequence[Variable]) -> bool:
    """Whether anybody could yet ask for a gradient through these values.

    That is so if they depend on a leaf of the user's, or of a transform around this one.
    """
    tracked = [x for x in values if x.requires_grad]
    if not tracked or not is_grad_enabled():
        return False
    return any(
        leaf.requires_grad and not getattr(leaf, "_made_for", _Run).is_over
        for leaf in _graph_leaves(tracked)
    )


def _released(tree: Any) -> Any:
    """The tree, without the graphs that only the transform had a use for."""

    def release(x: Any) -> Any:
        is_internal = isinstance(x, Variable) and x.requires_grad and not _matters_outside([x])
        return x.detach() if is_internal else x

    return map_tree(release, tree)


class _Evaluation:
    """One recorded call of the user's function, on stand-ins for the chosen arguments."""

    def __init__(
        self,
        name: str,
        func: Transformed,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: ArgNums,
        has_aux: bool,
        is_forward: bool = False,
    ) -> None:
        self.name, self.is_forward = name, is_forward
        positions = self.positions(argnums, len(args))
        run, keeps_history = _Run(), is_grad_enabled()
        own = list(args)

        def evaluate() -> Any:
            for i in positions:
                own[i] = map_tree(lambda x: self.stand_in(x, run, keeps_history), args[i])
            chosen = tuple(own[i] for i in positions)
            self.input_tree = map_tree(
                lambda x: x, chosen if isinstance(argnums, tuple) else chosen[0]
            )
            return func(*own, **kwargs)

        with recording():
            try:
                result = _call_with_tangents(evaluate) if is_forward else evaluate()
            finally:
                run.is_over = True
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise RuntimeError(f"{name}: with has_aux=True, func must return (output, aux)")
        self.output_tree: Any = result[0] if has_aux else result
        self.aux: Any = result[1] if has_aux else None
        self.inputs, self.outputs = leaves_of(self.input_tree), leaves_of(self.output_tree)
        for y in self.outputs:
            if not isinstance(y, Variable):
                raise RuntimeError(f"{name}: func must return Variables, not {type(y).__name__}")

    def positions(self, argnums: ArgNums, count: int) -> list[int]:
        numbers = argnums if isinstance(argnums, tuple) else (argnums,)
        if not numbers or not all(isinstance(i, int) and -count <= i < count for i in numbers):
            raise RuntimeError(
                f"{self.name}: argnums={argnums!r} must choose among {count} positional arguments"
            )
        positions = [i % count for i in numbers]
        if len(set(positions)) < len(positions):
            raise RuntimeError(f"{self.name}: argnums={argnums!r} chooses an argument twice")
        return positions

    def stand_in(self, x: object, run: _Run, keeps_history: bool) -> Variable:
        if not isinstance(x, Variable):
            raise ValueError(
                f"{self.name}: can differentiate only for Variables, not {type(x).__name__}"
            )
        if keeps_history and x.requires_grad:
            return x.view(x.shape)
        leaf = x.detach().requires_grad_()
        vars(leaf)["_made_for"] = run
        return leaf.view(leaf.shape) if self.is_forward else leaf  # only results carry tangents

    def vectors(self, tree: Any, model: Any, role: str) -> list[Variable]:
        vectors = leaves_like(model, tree)
        if vectors is None or not all(
            isinstance(v, Variable) and v.shape == x.shape
            for v, x in zip(vectors, leaves_of(model), strict=True)
        ):
            raise RuntimeError(f"{self.name}: the {role} must match in nesting and in shapes")
        return vectors


def _gradient_and_value(
    name: str, func: Transformed, argnums: ArgNums, has_aux: bool
) -> Transformed:
    def transformed(*args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        call = _Evaluation(name, func, args, kwargs, argnums, has_aux)
        value = call.output_tree
        if not isinstance(value, Variable) or value.ndim != 0:
            raise RuntimeError(f"{name}: func must return a Variable with no dimensions")
        grads = pull_back([value], call.inputs, [None], _matters_outside([value]))
        return with_leaves(call.input_tree, or_zeros(grads, call.inputs)), value, call.aux

    return transformed


def grad(func: Transformed, argnums: ArgNums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives the gradient of a scalar function, or ``(gradient, aux)``."""
    evaluate = _gradient_and_value("grad", func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        gradient, _, aux = evaluate(*args, **kwargs)
        return (gradient, _released(aux)) if has_aux else gradient

    return transformed


def grad_and_value(func: Transformed, argnums: ArgNums = 0, has_aux: bool = False) -> Transformed:
    """A function that gives ``(gradient, value)``, or ``(gradient, (value, aux))``."""
    evaluate = _gradient_and_value("grad_and_value", func, argnums, has_aux)

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        gradient, value, aux = evaluate(*args, **kwargs)
        return gradient, _released((value, aux) if has_aux else value)

    return transformed


def vjp(func: Transformed, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """``func(*primals)``, a function from cotangents to a gradient for each primal, and any aux."""
    call = _Evaluation("vjp", func, primals, {}, tuple(range(len(primals))), has_aux)

    def pull(cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        vectors = call.vectors(cotangents, call.output_tree, "cotangents and the outputs")
        if create_graph is None:
            create_graph = _matters_outside(call.outputs + vectors)
        grads = pull_back(call.outputs, call.inputs, vectors, create_graph, retain_graph)
        return with_leaves(call.input_tree, or_zeros(grads, call.inputs))

    output = _released(call.output_tree)
    return (output, pull, _released(call.aux)) if has_aux else (output, pull)


def jvp(
    func: Transformed,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """``func(*primals)``, its derivative along the tangents, and any aux."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, not {type(primals).__name__}")
    with having("wants_tangents"):
        call = _Evaluation("jvp", func, primals, {}, tuple(range(len(primals))), has_aux, True)
        vectors = call.vectors(tangents, call.input_tree, "tangents and the primals")
        create_graph = _matters_outside(call.outputs + vectors)
        pushed = push_forward(call.outputs, call.inputs, vectors, create_graph)
    if strict and any(tangent is None for tangent in pushed):
        raise RuntimeError("jvp: an output is independent of the inputs, which strict=True forbids")
    result = (
        _released(call.output_tree),
        with_leaves(call.output_tree, or_zeros(pushed, call.outputs)),
    )
    return (*result, _released(call.aux)) if has_aux else result


def _jacobian(
    name: str, func: Transformed, argnums: ArgNums, has_aux: bool, is_forward: bool
) -> Transformed:
    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = _Evaluation(name, func, args, kwargs, argnums, has_aux, is_forward)

        def derivatives(y: Variable) -> Any:
            blocks = jacobian_blocks(y, call.inputs, _matters_outside([y]))
            return with_leaves(call.input_tree, or_zero_blocks(blocks, y, call.inputs))

        with imitating_forward_mode(is_forward):
            jacobian = map_tree(derivatives, call.output_tree)
        return (jacobian, _released(call.aux)) if has_aux else jacobian

    return transformed


def jacrev(
    func: Transformed, argnums: ArgNums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Transformed:
    """A function that gives the Jacobian, nested as the outputs and within them as the inputs.

    Rows are computed one at a time, which is within any ``chunk_size``.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size must be positive, not {chunk_size}")
    return _jacobian("jacrev", func, argnums, has_aux, False)


def jacfwd(func: Transformed, argnums: ArgNums = 0, has_aux: bool = False) -> Transformed:
    """The Jacobian by the same means as ``jacrev``, but with no hook applied to it."""
    return _jacobian("jacfwd", func, argnums, has_aux, True)


def hessian(func: Transformed, argnums: ArgNums = 0) -> Transformed:
    """A function that gives the Jacobian of the Jacobian."""
    gradient = _jacobian("hessian", func, argnums, False, False)
    return _jacobian("hessian", gradient, argnums, False, True)
