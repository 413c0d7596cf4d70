"""Copies of a Variable in which the part that a view shows is replaced."""

from __future__ import annotations

from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    PLAIN,
    Ints,
    Operand,
    Tensor,
    composed,
    strided_span,
    wrap_dim,
)

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable


def _replaced(input: Tensor, src: Tensor, view: Callable[[Tensor], Tensor]) -> Tensor:
    result = input.clone()
    part = view(result)
    if part.shape != src.shape:
        raise RuntimeError(f"src has shape {list(src.shape)}, for a part of {list(part.shape)}")
    if src.device != input.device:
        raise RuntimeError(f"src is on {src.device}, but input is on {input.device}")
    part.copy_(src)
    return result


@composed(PLAIN | KEEPS_HALVES)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """input, with `src` in place of select(dim, index)."""
    return _replaced(input, src, lambda x: x.select(dim, index))


@composed(PLAIN | KEEPS_HALVES)
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    """input, with `src` in place of the slice start:end:step along `dim`."""
    if step <= 0:
        raise RuntimeError(f"the step must be positive, but is {step}")
    index = (*[slice(None)] * wrap_dim(dim, input.ndim), slice(start, end, step))
    return _replaced(input, src, lambda x: x[index])


@composed(PLAIN | KEEPS_HALVES)
def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """input, with `src` in place of diagonal(offset, dim1, dim2)."""
    return _replaced(input, src, lambda x: x.diagonal(offset, dim1, dim2))


@composed(PLAIN | KEEPS_HALVES)
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None
) -> Tensor:
    """input, with `src` in place of as_strided(size, stride, storage_offset)."""
    input.detach().as_strided(size, stride, storage_offset)  # raises unless it fits the storage
    start = 0 if storage_offset is None else storage_offset - input.storage_offset()
    steps = input.stride()
    # The layouts refer to memory, so both are laid over a copy of the stretch that they span.
    before = max(-start, 0)
    length = max(strided_span(input.shape, steps), start + strided_span(size, stride)) + before
    memory = input.new_zeros(length)
    memory[before:].as_strided(input.shape, steps).copy_(input)
    memory = _replaced(memory, src, lambda x: x[before + start :].as_strided(size, stride))
    return memory[before:].as_strided(input.shape, steps).clone()


@composed(FUNCTION | KEEPS_HALVES)
def fill(input: Tensor, value: Operand) -> Tensor:
    """The result of fill_, which leaves input as it is."""
    return input.clone().fill_(value)
