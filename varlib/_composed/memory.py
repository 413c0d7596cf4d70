"""Variables over chosen memory, and questions about how they lie in it."""

from __future__ import annotations

import math

from varlib import _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    METHOD,
    PLAIN,
    Device,
    Ints,
    Tensor,
    composed,
    dtype,
    layout,
)
from varlib._composed.operands import strided_span
from varlib._functions import _elements_of, _increment_version

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


@composed(FUNCTION | KEEPS_HALVES)
def empty_strided(
    size: Ints,
    stride: Ints,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """empty, with the given strides."""
    if len(size) != len(stride) or min(size + stride, default=0) < 0:
        raise RuntimeError(f"size {list(size)} and stride {list(stride)} are not a layout")
    memory = ops.empty(
        strided_span(size, stride), dtype=dtype, device=device, pin_memory=pin_memory
    )
    return memory.as_strided(size, stride).data.requires_grad_(requires_grad)


@composed(METHOD | KEEPS_HALVES)
def new_empty_strided(
    input: Tensor,
    size: Ints,
    stride: Ints,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """empty_strided, by default with this Variable's dtype and device."""
    dtype, device = dtype or input.dtype, device or input.device
    return empty_strided(size, stride, dtype=dtype, device=device, requires_grad=requires_grad)


@composed(FUNCTION | KEEPS_HALVES)
def frombuffer(
    buffer: Any, *, dtype: dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares the bytes of a buffer from `offset` on: `count` elements, or all."""
    import numpy

    size, rest = dtype.itemsize, memoryview(buffer).nbytes - offset
    needed = rest if count < 0 else count * size
    if offset < 0 or not 0 < needed <= rest or needed % size:
        raise ValueError(
            f"count={count} and offset={offset} do not select whole elements of {dtype} from "
            f"{rest + offset} bytes"
        )
    word = min(size // 2 if dtype.is_complex else size, 8)
    words = ops.from_numpy(numpy.frombuffer(buffer, f"i{word}", needed // word, offset))
    return _elements_of(words.untyped_storage(), dtype).requires_grad_(requires_grad)


def _laid_over(source: Tensor, offset: int, size: Ints, stride: Ints | None) -> Tensor:
    """The storage grows if the layout needs more of it."""
    stride = stride or tuple(math.prod(size[dim + 1 :]) for dim in range(len(size)))
    storage = source.untyped_storage()
    if len(size) == len(stride) and min((offset, *size, *stride)) >= 0 and 0 not in size:
        needed = (offset + strided_span(size, stride)) * source.itemsize
        if needed > storage.nbytes():
            storage.resize_(needed)
    return source.as_strided(size, stride, offset)


# As Any, the input is not locked, so its layout may change.
@composed(METHOD | KEEPS_HALVES)
def set_(
    input: Any,
    source: Any | None = None,
    storage_offset: int | None = None,
    size: Ints | None = None,
    stride: Ints | None = None,
) -> Tensor:
    """Makes this Variable show the memory of a Variable or a Storage, or none. It records nothing.

    With `size`, it takes that layout, from `storage_offset` elements into the source.
    """
    if (storage_offset is None) != (size is None) or (size is None and stride is not None):
        raise TypeError("give storage_offset and size together, or no layout")
    if not isinstance(source, Tensor):
        source = input.new_empty(0) if source is None else _elements_of(source, input.dtype)
    if source.dtype != input.dtype or source.device != input.device:
        raise RuntimeError(
            f"cannot set {input.dtype} on {input.device} to {source.dtype} on {source.device}"
        )
    is_recorded = ops.is_grad_enabled() and (input.requires_grad or source.requires_grad)
    if is_recorded or ops._has_tangent(input) or ops._has_tangent(source):
        raise RuntimeError("there is no derivative, so detach the Variables or use no_grad()")
    if storage_offset is not None and size is not None:
        source = _laid_over(source, source.storage_offset() + storage_offset, size, stride)
    input.data = source
    _increment_version(input)
    return input  # type: ignore[no-any-return]


@composed(METHOD | KEEPS_HALVES)
def resize_as_(input: Any, the_template: Any) -> Tensor:
    """resize_, to another Variable's shape."""
    return input.resize_(the_template.size())  # type: ignore[no-any-return]


@composed(METHOD | KEEPS_HALVES)
def is_set_to(input: Any, tensor: Any) -> bool:
    """Whether the two have one storage and one layout in it."""

    def place(x: Tensor) -> tuple[object, ...]:
        return x.untyped_storage(), x.storage_offset(), x.shape, x.stride()

    return place(input) == place(tensor)


@composed(METHOD | KEEPS_HALVES)
def is_shared(input: Tensor) -> bool:
    """Whether the memory is a CUDA device's. No memory of the CPU is shared between processes."""
    return input.is_cuda


@composed(METHOD | KEEPS_HALVES)
def share_memory_(input: Any) -> Tensor:
    """Raises on the CPU, whose memory other processes get as a copy. On CUDA it does nothing."""
    if not input.is_cuda:
        raise NotImplementedError(
            "varlib lacks memory that processes share, so a worker's writes would be lost. Leave "
            "this out if workers only read, or use from_numpy over multiprocessing.shared_memory"
        )
    return input  # type: ignore[no-any-return]


@composed(METHOD | KEEPS_HALVES)
def dim_order(input: Tensor) -> tuple[int, ...]:
    """The dimensions, from the outermost in memory to the innermost."""
    dims = range(input.ndim)
    return tuple(dims if input.is_contiguous() else sorted(dims, key=input.stride, reverse=True))


@composed(PLAIN | KEEPS_HALVES)
def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the two have one shape."""
    return input.shape == other.shape


@composed(METHOD | KEEPS_HALVES)
def to_dense(input: Tensor) -> Tensor:
    """This Variable, since none is sparse."""
    return input
