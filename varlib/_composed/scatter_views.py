"""Copies of a Variable in which a strided part, or the whole, is replaced."""

from __future__ import annotations

from varlib._composed.compose import FUNCTION, KEEPS_HALVES, PLAIN, Ints, Operand, Tensor, composed
from varlib._composed.operands import strided_span


@composed(PLAIN | KEEPS_HALVES)
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Ints, stride: Ints, storage_offset: int | None = None
) -> Tensor:
    """input, with `src` in place of as_strided(size, stride, storage_offset)."""
    input.detach().as_strided(size, stride, storage_offset)  # raises unless it fits the storage
    if src.shape != size:
        raise RuntimeError(f"src has shape {list(src.shape)}, for a part of {list(size)}")
    if src.device != input.device:
        raise RuntimeError(f"src is on {src.device}, but input is on {input.device}")
    start = 0 if storage_offset is None else storage_offset - input.storage_offset()
    steps = input.stride()
    # The layouts refer to memory, so both are laid over a copy of the stretch that they span.
    before = max(-start, 0)
    length = max(strided_span(input.shape, steps), start + strided_span(size, stride)) + before
    memory = input.new_zeros(length)
    memory[before:].as_strided(input.shape, steps).copy_(input)
    memory[before + start :].as_strided(size, stride).copy_(src)
    return memory[before:].as_strided(input.shape, steps).clone()


@composed(FUNCTION | KEEPS_HALVES)
def fill(input: Tensor, value: Operand) -> Tensor:
    """The result of fill_, which leaves input as it is."""
    return input.clone().fill_(value)
