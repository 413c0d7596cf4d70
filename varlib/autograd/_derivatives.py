"""Products with a recorded graph's Jacobian, for ``autograd.functional``, ``func`` and gradcheck.

Each function gives None where there is no dependence at all, and leaves the graph as it was.
"""

from __future__ import annotations

from _thread import _local

import varlib
from varlib._functions import _check_piece_count
from varlib._varext import Variable, _swap_forward_imitation, grad
from varlib.autograd.grad_mode import inference_mode

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

# Up to this many elements, an output's unit vectors are made at once as an identity matrix.
_LARGEST_IDENTITY = 128


class _Purpose(_local):
    """What this thread's backward passes are for. Custom Functions need to know."""

    differentiates_again = False  # a transform records the pass
    transposes = False  # the pass is the first half of push_forward
    wants_tangents = False  # within func.jvp, which uses a Function's own jvp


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


class imitating_forward_mode:
    """A block whose backward passes run no hooks, as forward mode would not."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        self.previous = _swap_forward_imitation(self.mode)

    def __exit__(self, *exception: object) -> None:
        _swap_forward_imitation(self.previous)


def recording() -> inference_mode:
    """A block that records ops whatever the caller's modes."""
    block: inference_mode = inference_mode(False)
    return block


def is_float(value: object) -> bool:
    return isinstance(value, Variable) and value.is_floating_point()


def _is_tracked(output: Variable) -> bool:
    if output.volatile:  # zeros would be a wrong answer
        raise RuntimeError("cannot differentiate a result that was computed from volatile data")
    return output.requires_grad


def _unit_vectors(like: Variable) -> Iterator[Variable]:
    count = like.numel()
    if count <= _LARGEST_IDENTITY:
        identity = varlib.eye(count, dtype=like.dtype, device=like.device)
        yield from identity.view(count, *like.shape)
        return
    _check_piece_count(count)
    for position in range(count):
        unit = varlib.zeros(count, dtype=like.dtype, device=like.device)
        unit[position] = 1
        yield unit.view(like.shape)


def _block(rows: Sequence[Variable | None], output: Variable, x: Variable) -> Variable | None:
    present = [row for row in rows if row is not None]
    if not present:
        return None
    if len(present) < len(rows):
        present = [varlib.zeros_like(x) if row is None else row for row in rows]
    return varlib.stack(present).view((*output.shape, *x.shape))


def zero_block(output: Variable, x: Variable) -> Variable:
    return varlib.zeros((*output.shape, *x.shape), dtype=x.dtype, device=x.device)


def or_zero_blocks(
    blocks: Sequence[Variable | None], output: Variable, inputs: Sequence[Variable]
) -> list[Variable]:
    pairs = zip(blocks, inputs, strict=True)
    return [zero_block(output, x) if block is None else block for block, x in pairs]


def jacobian_blocks(
    output: Variable, inputs: Sequence[Variable], create_graph: bool
) -> list[Variable | None]:
    """For each input, the Jacobian with the output's dimensions and then the input's."""
    if not _is_tracked(output) or not inputs:
        return [None] * len(inputs)
    if output.numel() == 0:
        return [zero_block(output, x) for x in inputs]
    # only_inputs and allow_unused go by position, which is measurably quicker.
    units = _unit_vectors(output)
    with having("differentiates_again", create_graph):
        rows = [grad(output, inputs, unit, True, create_graph, True, True) for unit in units]
    columns = zip(*rows, strict=True)
    return [_block(column, output, x) for column, x in zip(columns, inputs, strict=True)]


def pull_back(
    outputs: Sequence[Variable | None],
    inputs: Sequence[Variable],
    cotangents: Sequence[Variable | None],
    create_graph: bool,
    retain_graph: bool = True,
) -> list[Variable | None]:
    """The vector-Jacobian product. A cotangent of None stands for a scalar's 1."""
    pairs = zip(outputs, cotangents, strict=True)
    tracked = [(y, v) for y, v in pairs if y is not None and _is_tracked(y)]
    if not tracked or not inputs:
        return [None] * len(inputs)
    ys, vs = zip(*tracked, strict=True)
    if not create_graph:
        return list(grad(ys, inputs, vs, retain_graph, False, allow_unused=True))
    with having("differentiates_again"):
        return list(grad(ys, inputs, vs, retain_graph, True, allow_unused=True))


def push_forward(
    outputs: Sequence[Variable],
    inputs: Sequence[Variable],
    tangents: Sequence[Variable | None],
    create_graph: bool,
) -> list[Variable | None]:
    """The Jacobian-vector product.

    Pulling back is linear in the cotangents, so its own derivative with respect to them is the
    transpose that is wanted.
    """
    with recording():
        probes = {
            i: varlib.zeros_like(y).requires_grad_()
            for i, y in enumerate(outputs)
            if _is_tracked(y)
        }
        with having("transposes"), imitating_forward_mode(purpose.wants_tangents):
            pulled = pull_back([outputs[i] for i in probes], inputs, [*probes.values()], True)
    pushed = pull_back(pulled, [*probes.values()], tangents, create_graph)
    for probe in probes.values():
        probe.requires_grad = False  # later passes through the result have nothing to store there
    by_position = dict(zip(probes, pushed, strict=True))
    return [by_position.get(i) for i in range(len(outputs))]


def or_zeros(values: Sequence[Variable | None], likes: Sequence[Variable]) -> list[Variable]:
    pairs = zip(values, likes, strict=True)
    return [varlib.zeros_like(like) if value is None else value for value, like in pairs]
