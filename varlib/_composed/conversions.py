"""Conversions and constructors by their older names, and small questions about a Variable."""

from __future__ import annotations

from varlib import _tensor_types, _varext as ops
from varlib._composed.compose import (
    FUNCTION,
    KEEPS_HALVES,
    METHOD,
    PLAIN,
    Device,
    Operand,
    Tensor,
    composed,
    dtype,
    layout,
)
from varlib._functions import _elements_of, frombuffer

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any


@composed(METHOD | KEEPS_HALVES, names="type")
def type_(input: Tensor, dtype: Any | None = None, non_blocking: bool = False) -> Any:
    """The name of this Variable's type; or, given a dtype, a type or its name, a conversion."""
    if dtype is None:
        return _tensor_types.type_name(input)
    place = input.device.type
    if isinstance(dtype, str):
        place, dtype = _tensor_types.parse_type_name(dtype)
    elif isinstance(dtype, _tensor_types.TensorType):
        place, dtype = "cpu", dtype.dtype
    elif dtype is Tensor:
        place, dtype = "cpu", ops.get_default_dtype()
    elif not isinstance(dtype, ops.dtype):
        raise TypeError(f"expected a dtype, a type of Variable or its name, not {dtype!r}")
    return input.to(input.device if place == input.device.type else place, dtype, non_blocking)


@composed(METHOD | KEEPS_HALVES, names="new")
def new_from_data(input: Tensor, data: Any | None = None) -> Tensor:
    """A Variable of this dtype and device: from data, or uninitialized if given sizes."""
    return _tensor_types.construct(() if data is None else (data,), input.dtype, input.device)


@composed(METHOD | KEEPS_HALVES, names="new")
def new_from_sizes(input: Tensor, *size: int) -> Tensor:
    return input.new_empty(size)


@composed(PLAIN | KEEPS_HALVES, names="resolve_conj resolve_neg")
def resolve_conj(input: Tensor) -> Tensor:
    """The input itself, since conj is never left for later."""
    return input


@composed(PLAIN | KEEPS_HALVES, names="is_conj is_neg")
def is_conj(input: Tensor) -> bool:
    """False, since conj is never left for later."""
    return False


@composed(PLAIN | KEEPS_HALVES)
def isreal(input: Tensor) -> Tensor:
    """Whether each element's imaginary part is 0."""
    return input.imag == 0 if input.is_complex() else ops.ones_like(input, dtype=ops.bool)


@composed(METHOD | KEEPS_HALVES, names="__reversed__")
def reversed_(input: Tensor) -> Tensor:
    """A copy with the first dimension in reverse order."""
    return input.flip(0) if input.ndim else input


@composed(PLAIN | KEEPS_HALVES)
def get_device(input: Tensor) -> int:
    """The index of this Variable's CUDA device, or -1 if it is elsewhere."""
    return (input.device.index or 0) if input.is_cuda else -1


def _is_over(x: Tensor, array: object) -> bool:
    """Whether the Variable's elements are the very ones of another library's array."""
    name = "__cuda_array_interface__" if x.is_cuda else "__array_interface__"
    interface = None if isinstance(array, Tensor) else getattr(array, name, None)
    return bool(interface and (x.numel() == 0 or interface["data"][0] == x.const_data_ptr()))


@composed(FUNCTION | KEEPS_HALVES)
def asarray(
    obj: Any,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """As as_tensor, but `copy` can demand a copy or forbid one.

    Raw bytes and a Storage are taken for the memory of elements of `dtype`.
    """
    if isinstance(obj, bytes | bytearray | memoryview):
        obj = frombuffer(obj, dtype=dtype or ops.get_default_dtype())
    elif isinstance(obj, ops.Storage):
        obj = _elements_of(obj, dtype or ops.get_default_dtype())
    if isinstance(obj, Tensor):
        result = obj.to(device or obj.device, dtype or obj.dtype, copy=bool(copy))
    else:
        result = (ops.tensor if copy else ops.as_tensor)(obj, dtype=dtype, device=device)
    if copy is False and result is not obj and not _is_over(result, obj):
        raise ValueError(f"copy=False, but this {type(obj).__name__} cannot be shared as asked")
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.requires_grad_() if requires_grad else result.detach()


@composed(FUNCTION | KEEPS_HALVES)
def scalar_tensor(
    s: Operand,
    *,
    dtype: dtype | None = None,
    device: Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: layout | None = None,
) -> Tensor:
    """A number as a Variable with no dimensions, by default of the default dtype."""
    return ops.full(
        (),
        s.item() if isinstance(s, Tensor) else s,
        dtype=dtype or ops.get_default_dtype(),
        device=device,
        requires_grad=requires_grad,
        pin_memory=pin_memory,
    )


@composed(PLAIN | KEEPS_HALVES)
def is_nonzero(input: Tensor) -> bool:
    """bool(input)."""
    return bool(input)


@composed(PLAIN | KEEPS_HALVES)
def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative numbers."""
    return input.dtype.is_signed


def _fill_from(x: Tensor, function: Any, *operands: Tensor) -> Tensor:
    if any(y.requires_grad or ops._has_tangent(y) or not y.is_cpu for y in operands):
        raise RuntimeError("expected Variables on the CPU that need no derivative")
    columns = [y.expand(x.shape).reshape(-1).tolist() for y in operands]
    return x.copy_(x.new_tensor(list(map(function, *columns))).view(x.shape))


@composed(METHOD | KEEPS_HALVES)
def apply_(input: Tensor, callable: Any) -> Tensor:
    """Replaces each element x with callable(x), at the speed of Python."""
    return _fill_from(input, callable, input)


@composed(METHOD | KEEPS_HALVES)
def map_(input: Tensor, other: Tensor, callable: Any) -> Tensor:
    """Replaces each element x with callable(x, y), where y is other's, at the speed of Python."""
    return _fill_from(input, callable, input, other)
