"""Products with a recorded graph's Jacobian, for ``autograd.functional``, ``func`` and gradcheck.

Each function gives None where there is no dependence at all, and leaves the graph as it was.
"""

from __future__ import annotations

from _thread import _local

import varlib
from varlib._functions import _check_piece_count, _jacobians_at_once
from varlib._varext import Variable, _swap_grad_mode, _swap_inference_mode, grad

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence

# Up to this many elements, a loop's unit vectors are made at once as an identity matrix.
_LARGEST_IDENTITY = 128


class _Purpose(_local):
    """What this thread's backward passes are for. Custom Functions need to know."""

    differentiates_again = False  # a transform records the pass
    discards_record = False  # but no later pass will run through that record
    transposes = False  # the pass is the first half of transposed_pull_back


purpose = _Purpose()


class having:
    """A block in which one field of `purpose` has this value."""

    def __init__(self, field: str, value: bool = True) -> None:
        self.field, self.value = field, value

    def __enter__(self) -> None:
        self.previous = getattr(purpose, self.field)
        setattr(purpose, self.field, self.value)

    def __exit__(self, *exception: object) -> None:
        setattr(purpose, self.field, self.previous)


class recording:
    """A block that records ops whatever the caller's modes. Each is entered once."""

    def __enter__(self) -> None:
        self.previous = _swap_inference_mode(False), _swap_grad_mode(True)

    def __exit__(self, *exception: object) -> None:
        _swap_inference_mode(self.previous[0])
        _swap_grad_mode(self.previous[1])


def check_real(name: str, role: str, values: Sequence[Variable]) -> None:
    """Between complex numbers, one matrix can be the Jacobian only of a holomorphic function."""
    for x in values:
        if x.is_complex():
            raise RuntimeError(
                f"{name}: the {role} must be real, but one is {x.dtype}; use view_as_real"
            )


def _is_tracked(output: Variable) -> bool:
    if output.volatile:  # zeros would be a wrong answer
        raise RuntimeError("cannot differentiate a result that was computed from volatile data")
    return output.requires_grad


def unit_vectors(like: Variable, first: int, count: int) -> Variable:
    """A batch with a 1 at each position in turn. A position that `like` lacks gives zeros."""
    if first == 0:
        rows = varlib.eye(count, like.numel(), dtype=like.dtype, device=like.device)
    else:
        rows = varlib.zeros(count, like.numel(), dtype=like.dtype, device=like.device)
        rows.diagonal(first).fill_(1)
    return rows.view((count, *like.shape))


def map_gradients(
    backward: Callable[..., Sequence[Variable | None]], *batches: Variable
) -> list[Variable | None]:
    """``vmap`` of a backward pass, which may give None."""
    grads: Sequence[Variable | None] = ()

    def present(*seeds: Variable) -> list[Variable]:
        nonlocal grads
        grads = backward(*seeds)
        return [x for x in grads if x is not None] or [seeds[0]]  # vmap wants a result

    # A checkpoint draws its random numbers again, and they are the same for every seed.
    results = iter(varlib.vmap(present, randomness="same")(*batches))
    return [None if x is None else next(results) for x in grads]


def _rows(
    output: Variable, inputs: Sequence[Variable], create_graph: bool, chunk_size: int
) -> Iterator[Sequence[Variable | None]]:
    """The Jacobian's rows for each input: batches of them, or single ones if `chunk_size` is 1."""

    def backward(unit: Variable) -> Sequence[Variable | None]:
        # only_inputs and allow_unused go by position, which is measurably quicker.
        return grad(output, inputs, unit, True, create_graph, True, True)

    count = output.numel()
    _check_piece_count(count // chunk_size)
    step = count if chunk_size == 1 and count <= _LARGEST_IDENTITY else chunk_size
    for first in range(0, count, step):
        units = unit_vectors(output, first, min(step, count - first))
        if chunk_size > 1:
            yield map_gradients(backward, units)
        else:
            yield from map(backward, units)


def _block(
    parts: Sequence[Variable | None], output: Variable, x: Variable, are_batches: bool
) -> Variable | None:
    present = [part for part in parts if part is not None]
    if not present:
        return None
    if len(present) < len(parts):  # a Function's backward may give None for some rows
        present = [varlib.zeros_like(x) if part is None else part for part in parts]
    shape = (*output.shape, *x.shape)
    if not are_batches:
        return varlib.stack(present).view(shape)
    return (present[0] if len(present) == 1 else varlib.cat(present)).view(shape)


def zero_block(output: Variable, x: Variable) -> Variable:
    return varlib.zeros((*output.shape, *x.shape), dtype=x.dtype, device=x.device)


def or_zero_blocks(
    blocks: Sequence[Variable | None], output: Variable, inputs: Sequence[Variable]
) -> list[Variable]:
    return [zero_block(output, inputs[i]) if x is None else x for i, x in enumerate(blocks)]


def jacobian_blocks(
    output: Variable, inputs: Sequence[Variable], create_graph: bool, chunk_size: int | None = 1
) -> list[Variable | None]:
    """For each input, the Jacobian with the output's dimensions and then the input's.

    Each backward pass computes `chunk_size` rows, or all if that is None.
    """
    if not _is_tracked(output) or not inputs:
        return [None] * len(inputs)
    if output.numel() == 0:
        return [zero_block(output, x) for x in inputs]
    if chunk_size is None and not create_graph and (blocks := _jacobians_at_once(output, inputs)):
        return blocks
    chunk_size = min(chunk_size or output.numel(), output.numel())
    with having("differentiates_again", create_graph):
        # Python 3.11 leaks a call's keywords if unpacking its arguments raises.
        rows = list(_rows(output, inputs, create_graph, chunk_size))
    pairs = zip(zip(*rows, strict=True), inputs, strict=True)
    return [_block(column, output, x, chunk_size > 1) for column, x in pairs]


def pull_back(
    outputs: Sequence[Variable | None],
    inputs: Sequence[Variable],
    cotangents: Sequence[Variable | None],
    create_graph: bool,
    retain_graph: bool = True,
) -> list[Variable | None]:
    """The vector-Jacobian product. A cotangent of None stands for a scalar's 1."""
    ys, vs = [], []
    for i, y in enumerate(outputs):
        if y is not None and _is_tracked(y):
            ys.append(y)
            vs.append(cotangents[i])
    if not ys or not inputs:
        return [None] * len(inputs)
    if not create_graph:
        return list(grad(ys, inputs, vs, retain_graph, False, True, True))
    with having("differentiates_again"):
        return list(grad(ys, inputs, vs, retain_graph, True, True, True))


def transposed_pull_back(
    outputs: Sequence[Variable],
    inputs: Sequence[Variable],
    tangents: Sequence[Variable | None],
    create_graph: bool,
) -> list[Variable | None]:
    """The Jacobian-vector product by reverse mode alone, as ``autograd.functional`` defines it.

    Pulling back is linear in the cotangents, so its own derivative with respect to them is the
    transpose that is wanted.
    """
    with recording():
        probes = {
            i: varlib.zeros_like(y).requires_grad_()
            for i, y in enumerate(outputs)
            if _is_tracked(y)
        }
        with having("transposes"):
            pulled = pull_back([outputs[i] for i in probes], inputs, [*probes.values()], True)
    pushed = pull_back(pulled, [*probes.values()], tangents, create_graph)
    for probe in probes.values():
        probe.requires_grad = False  # later passes through the result have nothing to store there
    by_position = dict(zip(probes, pushed, strict=True))
    return [by_position.get(i) for i in range(len(outputs))]


def or_zeros(values: Sequence[Variable | None], likes: Sequence[Variable]) -> list[Variable]:
    return [varlib.zeros_like(likes[i]) if x is None else x for i, x in enumerate(values)]
