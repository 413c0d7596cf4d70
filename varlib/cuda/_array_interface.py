"""Version 3 of ``__cuda_array_interface__``, in both directions. The C core calls these."""

import operator
import sys
from collections.abc import Mapping
from typing import Any

from varlib import _functions, _varext
from varlib._varext import Variable
from varlib.cuda import _driver
from varlib.cuda._devices import current_device
from varlib.cuda.streams import current_stream, foreign_stream

_CODES = {
    _varext.bool: "b1",
    _varext.uint8: "u1",
    _varext.int8: "i1",
    _varext.int16: "i2",
    _varext.int32: "i4",
    _varext.int64: "i8",
    _varext.float16: "f2",
    _varext.bfloat16: "V2",  # opaque, since the interface has no such type
    _varext.float32: "f4",
    _varext.float64: "f8",
    _varext.complex64: "c8",
    _varext.complex128: "c16",
}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
_NATIVE_ORDER, _OTHER_ORDER = "<>" if sys.byteorder == "little" else "><"
_NAME = "__cuda_array_interface__"


def describe(variable: Variable) -> dict[str, Any]:
    if variable.requires_grad:
        raise RuntimeError(
            f"{_NAME}: cannot export a Variable that requires grad; call detach() on it first"
        )
    variable = variable.detach()  # which checks that its storage has not shrunk beneath it
    _functions._cuda_await_faults(variable.device)
    size = variable.element_size()
    strides = tuple(stride * size for stride in variable.stride())
    return {
        "version": 3,
        "shape": tuple(variable.shape),
        "typestr": ("|" if size == 1 else _NATIVE_ORDER) + _CODES[variable.dtype],
        "strides": None if variable.is_contiguous() else strides,
        "data": (variable.data_ptr(), False),
        "stream": current_stream(variable.device).cuda_stream or _driver.LEGACY_STREAM,
    }


def _row_major_strides(shape: tuple[int, ...], item_size: int) -> list[int]:
    strides = [item_size] * len(shape)
    for dim in reversed(range(len(shape) - 1)):
        strides[dim] = strides[dim + 1] * max(shape[dim + 1], 1)
    return strides


def _check(interface: object) -> None:
    if not isinstance(interface, Mapping):
        raise TypeError(f"{_NAME} must be a dict, not {type(interface).__name__}")
    if missing := {"shape", "typestr", "data"} - interface.keys():
        raise TypeError(f"{_NAME} lacks {sorted(missing)}")
    if str(interface["typestr"])[1:] not in _DTYPES:
        raise TypeError(f"{_NAME}: varlib has no dtype {interface['typestr']!r}")
    if interface.get("mask") is not None:
        raise ValueError(f"{_NAME}: varlib has no masked arrays")
    if interface.get("stream") is not None and operator.index(interface["stream"]) <= 0:
        raise ValueError(f"{_NAME}: stream {interface['stream']} is not allowed")


def borrow(source: Any) -> Variable:
    interface = getattr(source, _NAME)
    _check(interface)
    shape, strides = tuple(interface["shape"]), interface.get("strides")
    order, dtype = interface["typestr"][0], _DTYPES[interface["typestr"][1:]]
    address, read_only = interface["data"]
    is_empty = 0 in shape
    index = current_device() if is_empty else _driver.device_of(operator.index(address))
    if strides is None or is_empty:
        strides = _row_major_strides(shape, dtype.itemsize)
    if interface.get("stream") is not None and not is_empty:
        current_stream(index).wait_stream(foreign_stream(index, interface["stream"]))
    is_swapped = order == _OTHER_ORDER and dtype.itemsize > 1
    return _functions._cuda_borrow(
        source,
        index,
        0 if is_empty else address,
        dtype,
        shape,
        strides,
        bool(read_only),
        is_swapped,
    )
