"""The transforms that carry tangents along as a function runs."""

from collections.abc import Sequence
from typing import Any

from varlib._support.trees import map_tree, with_leaves
from varlib._varext import Variable, _push_forward, zeros_like
from varlib.func._arguments import Transformed, inputs_in, output_and_aux, outputs_in, vectors_in
from varlib.func._history import release, released


def push(
    name: str,
    func: Transformed,
    tree: Any,
    primals: Sequence[Variable],
    tangents: Sequence[Variable],
    has_aux: bool,
    strict: bool = False,
) -> tuple[Any, list[Variable], Any]:
    """The output of ``func(tree)``, a tangent for each of its leaves, and any aux."""
    if not primals:
        raise RuntimeError(f"{name}: there must be at least one Variable to differentiate for")
    output = aux = None

    def evaluate(*duals: Variable) -> list[Variable]:
        nonlocal output, aux
        output = func(with_leaves(tree, duals))
        if has_aux:
            output, aux = output_and_aux(name, output)
        return outputs_in(name, output)

    outputs, pushed = _push_forward(evaluate, tuple(primals), tuple(tangents))
    if strict and any(tangent is None for tangent in pushed):
        raise RuntimeError("jvp: an output is independent of the inputs, which strict=True forbids")
    pairs = zip(outputs, pushed, strict=True)
    # A transform inside func leaves the history of its own leaves on the tangents of its results.
    return output, [zeros_like(y) if t is None else release(t) for y, t in pairs], aux


def jvp(
    func: Transformed,
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """``func(*primals)``, its derivative along the tangents by forward mode, and any aux."""
    if not isinstance(primals, tuple):
        raise RuntimeError(f"jvp: primals must be a tuple, not {type(primals).__name__}")
    inputs = inputs_in("jvp", primals, RuntimeError)
    vectors = vectors_in("jvp", tangents, primals, "tangents and the primals")
    output, pushed, aux = push(
        "jvp", lambda duals: func(*duals), primals, inputs, vectors, has_aux, strict
    )
    result = released(output), with_leaves(output, pushed)
    return (*result, released(aux)) if has_aux else result


def linearize(func: Transformed, *primals: Any) -> tuple[Any, Transformed]:
    """``func(*primals)``, and a function from tangents to the derivative along them.

    That function runs ``func`` again, on copies of the primals as they are now.
    """
    inputs = inputs_in("linearize", primals, RuntimeError)
    point = with_leaves(primals, [x.clone() for x in inputs])

    def derivative(*tangents: Any) -> Any:
        vectors = vectors_in("linearize", tangents, point, "tangents and the primals")
        for v, x in zip(vectors, inputs, strict=True):
            if v.dtype != x.dtype:
                raise RuntimeError(f"linearize: a tangent is {v.dtype}, but its primal {x.dtype}")
        return jvp(func, map_tree(Variable.clone, point), tangents)[1]  # func may write to them

    output = func(*primals)
    outputs_in("linearize", output)
    return output, derivative
