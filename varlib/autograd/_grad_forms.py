"""The forms of ``autograd.grad`` that come down to plain calls: batches, and a dict of inputs."""

from collections.abc import Iterable
from typing import Any

from varlib._functions import _tuple_from
from varlib._varext import Variable, grad
from varlib.autograd._derivatives import map_gradients


def _as_tuple(values: Variable | Iterable[Any]) -> tuple[Any, ...]:
    return (values,) if isinstance(values, Variable) else _tuple_from(values, "grad")


def _batch_size(outputs: tuple[Variable, ...], seeds: tuple[Any, ...]) -> int:
    if len(seeds) != len(outputs) or not all(isinstance(x, Variable) for x in outputs + seeds):
        raise RuntimeError("grad: is_grads_batched=True needs a batch of gradients for each output")
    for position, (output, seed) in enumerate(zip(outputs, seeds, strict=True)):
        if seed.ndim == 0 or seed.shape != (*seeds[0].shape[:1], *output.shape):
            raise RuntimeError(
                f"grad: gradient {position} has shape {list(seed.shape)}, which is not a batch, as "
                f"long as the others, of its output's shape {list(output.shape)}"
            )
    return len(seeds[0])


def _batched(
    outputs: tuple[Variable, ...],
    inputs: tuple[Variable, ...],
    seeds: tuple[Variable, ...],
    retain_graph: bool,
    **options: bool,
) -> tuple[Variable | None, ...]:
    def backward(*row: Variable) -> tuple[Variable | None, ...]:
        return grad(outputs, inputs, row, retain_graph, **options)

    if _batch_size(outputs, seeds):
        return tuple(map_gradients(backward, *seeds))
    # An empty batch still takes one pass, to find out which inputs are unused.
    return tuple(None if x is None else x[None][:0] for x in backward(*(x.sum(0) for x in seeds)))


def grad_in_form(outputs: Any, inputs: Any, seeds: Any, *flags: int) -> Any:
    """Called from C, with the flags in the order of grad's parameters."""
    retain_graph, create_graph, allow_unused, is_batched, materialize = map(bool, flags)
    options = {
        "create_graph": create_graph,
        "allow_unused": allow_unused,
        "materialize_grads": materialize,
    }
    wanted = _as_tuple(inputs.values() if isinstance(inputs, dict) else inputs)
    grads: tuple[Variable | None, ...]
    if is_batched:
        seeds = () if seeds is None else _as_tuple(seeds)
        grads = _batched(_as_tuple(outputs), wanted, seeds, retain_graph, **options)
    else:
        grads = grad(outputs, wanted, seeds, retain_graph, **options)
    return dict(zip(inputs, grads, strict=True)) if isinstance(inputs, dict) else grads
