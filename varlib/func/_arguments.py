"""Choosing and checking what a transform passes to the user's function, and what that returns."""

from collections.abc import Callable
from typing import Any

from varlib._support.trees import leaves_like, leaves_of
from varlib._varext import Variable

ArgNums = int | tuple[int, ...]
Transformed = Callable[..., Any]


def chosen(name: str, args: tuple[Any, ...], argnums: ArgNums) -> Any:
    """The argument to differentiate for, or a tuple of them."""
    count = len(args)
    if isinstance(argnums, int) and -count <= argnums < count:
        return args[argnums]
    numbers = argnums if isinstance(argnums, tuple) else ()
    if not numbers or not all(isinstance(i, int) and -count <= i < count for i in numbers):
        raise RuntimeError(
            f"{name}: argnums={argnums!r} must choose among {count} positional arguments"
        )
    if len({i % count for i in numbers}) < len(numbers):
        raise RuntimeError(f"{name}: argnums={argnums!r} chooses an argument twice")
    return tuple([args[i] for i in numbers])


def replaced(args: tuple[Any, ...], argnums: ArgNums, values: Any) -> list[Any]:
    """The arguments, with `values` in the place of what `chosen` gave."""
    own = list(args)
    if isinstance(argnums, int):
        own[argnums] = values
    else:
        for i, value in zip(argnums, values, strict=True):
            own[i] = value
    return own


def inputs_in(name: str, tree: Any, error: type[Exception] = ValueError) -> list[Variable]:
    inputs = leaves_of(tree)
    for x in inputs:
        if not isinstance(x, Variable):
            raise error(f"{name}: can differentiate only for Variables, not {type(x).__name__}")
    return inputs


def output_and_aux(name: str, result: Any) -> tuple[Any, Any]:
    if not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"{name}: with has_aux=True, func must return (output, aux)")
    return result


def outputs_in(name: str, tree: Any) -> list[Variable]:
    outputs = leaves_of(tree)
    if not outputs:
        raise RuntimeError(f"{name}: func must return at least one Variable, not {tree!r}")
    for y in outputs:
        if not isinstance(y, Variable):
            raise RuntimeError(f"{name}: func must return Variables, not {type(y).__name__}")
    return outputs


def vectors_in(name: str, tree: Any, model: Any, roles: str) -> list[Variable]:
    """The tree's leaves, in the order of the model's."""
    vectors = leaves_like(model, tree)
    if vectors is None:
        raise RuntimeError(f"{name}: the {roles} must match in nesting")
    for v, x in zip(vectors, leaves_of(model), strict=True):
        if not isinstance(v, Variable) or v.shape != x.shape:
            found = list(v.shape) if isinstance(v, Variable) else f"a {type(v).__name__}"
            raise RuntimeError(
                f"{name}: the {roles} must match in shapes, but {found} is not {list(x.shape)}"
            )
    return vectors
