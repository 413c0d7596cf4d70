"""Whole Jacobians, as one pass over a batch of unit vectors.

A Jacobian is nested as the outputs, and within them as the inputs.
"""

import functools
from typing import Any

from varlib._support.trees import leaves_of, with_leaves
from varlib._varext import Variable
from varlib.autograd._derivatives import check_real, jacobian_blocks, or_zero_blocks, unit_vectors
from varlib.func._arguments import ArgNums, Transformed, chosen, inputs_in, outputs_in, replaced
from varlib.func._forward import push
from varlib.func._history import release, released, run_backward
from varlib.func._reverse import Evaluation
from varlib.func._vmap import vmap


def jacrev(
    func: Transformed, argnums: ArgNums = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> Transformed:
    """A function that gives the Jacobian by reverse mode, which suits few outputs.

    One backward pass computes ``chunk_size`` rows, or all. A size of 1 needs no ``vmap``.
    """
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"jacrev: chunk_size must be positive, not {chunk_size}")
    blocks_of = functools.partial(jacobian_blocks, chunk_size=chunk_size)

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        call = Evaluation("jacrev", func, args, kwargs, argnums, has_aux)
        outputs, rows = outputs_in("jacrev", call.output_tree), []
        check_real("jacrev", "inputs and outputs", call.inputs + outputs)
        for y in outputs:
            blocks = run_backward(blocks_of, [y], y, call.inputs)
            rows.append(with_leaves(call.input_tree, or_zero_blocks(blocks, y, call.inputs)))
        jacobian = with_leaves(call.output_tree, rows)
        return (jacobian, released(call.aux)) if has_aux else jacobian

    return transformed


def _basis(inputs: list[Variable]) -> list[Variable]:
    """A batch for each input. Together they hold each unit vector of all the inputs once."""
    count = max(sum(map(Variable.numel, inputs)), 1)  # func must run even for no elements
    batches, start = [], 0
    for x in inputs:
        batches.append(unit_vectors(x, -start, count))
        start += x.numel()
    return batches


def _split_columns(columns: Variable, inputs: list[Variable]) -> list[Variable]:
    """A block for each input, from an output's tangents with the batch as the last dimension."""
    blocks, start, shape = [], 0, columns.shape[:-1]
    for x in inputs:
        part = columns[..., start : start + x.numel()]
        blocks.append(part.contiguous().view((*shape, *x.shape)))
        start += x.numel()
    return blocks


def jacfwd(
    func: Transformed, argnums: ArgNums = 0, has_aux: bool = False, *, randomness: str = "error"
) -> Transformed:
    """A function that gives the Jacobian by forward mode, which suits few inputs.

    ``randomness`` is that of the ``vmap`` over the columns.
    """
    return by_columns(func, argnums, has_aux, randomness)


def by_columns(
    func: Transformed, argnums: ArgNums, has_aux: bool, randomness: str, takes_complex: bool = False
) -> Transformed:
    """``jacfwd``. A column for a complex input is the derivative along its real part."""

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        given = chosen("jacfwd", args, argnums)
        inputs = inputs_in("jacfwd", given)
        output = aux = None

        def evaluate(duals: Any) -> Any:
            return func(*replaced(args, argnums, duals), **kwargs)

        def column(*tangents: Variable) -> list[Variable]:
            nonlocal output, aux
            output, pushed, aux = push("jacfwd", evaluate, given, inputs, tangents, has_aux)
            if not takes_complex:
                check_real("jacfwd", "inputs and outputs", inputs + pushed)
            return pushed + [x for x in leaves_of(aux) if isinstance(x, Variable)]

        batches = iter(vmap(column, 0, -1, randomness)(*_basis(inputs)))
        rows = [
            with_leaves(given, _split_columns(next(batches), inputs)) for _ in leaves_of(output)
        ]
        jacobian = with_leaves(output, rows)
        if not has_aux:
            return jacobian
        firsts = [next(batches)[..., 0] if isinstance(x, Variable) else x for x in leaves_of(aux)]
        return jacobian, with_leaves(aux, map(release, firsts))

    return transformed


def hessian(func: Transformed, argnums: ArgNums = 0) -> Transformed:
    """A function that gives the Jacobian of the Jacobian, by forward mode over reverse mode."""
    return jacfwd(jacrev(func, argnums), argnums)
