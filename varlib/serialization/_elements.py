"""Between Variables and the raw elements in a file. Types go by their safetensors names."""

import contextlib
import pickle
import sys
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from varlib import _varext
from varlib._support.dtypes import name_of_dtype
from varlib._varext import Variable

_CODES = {
    "BOOL": "u1",
    "U8": "u1",
    "I8": "i1",
    "I16": "i2",
    "I32": "i4",
    "I64": "i8",
    "F32": "f4",
    "F64": "f8",
    "F16": "f2",
    "BF16": "i2",  # NumPy lacks it, and only carries its bits
    "C64": "c8",
    "C128": "c16",  # which safetensors lacks: see _safetensors.py
    "U16": "u2",
    "U32": "u4",
    "U64": "u8",
}
TYPE_NAMES = {
    _varext.bool: "BOOL",
    _varext.uint8: "U8",
    _varext.int8: "I8",
    _varext.int16: "I16",
    _varext.int32: "I32",
    _varext.int64: "I64",
    _varext.float16: "F16",
    _varext.bfloat16: "BF16",
    _varext.float32: "F32",
    _varext.float64: "F64",
    _varext.complex64: "C64",
    _varext.complex128: "C128",
}
#: What each type is loaded as. Those that varlib lacks are widened.
DTYPES = {name: dtype for dtype, name in TYPE_NAMES.items()} | {
    "U16": _varext.int32,
    "U32": _varext.int64,
    "U64": _varext.int64,
}
_NATIVE_ORDER = "<" if sys.byteorder == "little" else ">"

Bytes = bytes | bytearray | memoryview


class CheckpointError(RuntimeError, pickle.UnpicklingError):
    """A file is damaged, or holds something that varlib does not load."""

    def __init__(self, *args: object) -> None:  # for inspect.signature, which finds none to inherit
        super().__init__(*args)


class EndOfFile(CheckpointError, EOFError):
    """Ends a loop over the checkpoints in a stream."""


class CallersError(Exception):
    """Carries its cause, for which the file's contents are not to blame, past ``parsing``."""


@contextlib.contextmanager
def parsing(part: str) -> Iterator[None]:
    """Turn whatever a damaged file makes a parser raise into a CheckpointError."""
    try:
        yield
    except (CheckpointError, CallersError, MemoryError, Warning):
        raise
    except Exception as error:
        raise CheckpointError(f"{part} is damaged ({type(error).__name__}: {error})") from error


def item_size(type_name: str) -> int:
    if type_name not in _CODES:
        raise CheckpointError(f"varlib has no dtype for {type_name}")
    return int(_CODES[type_name][1:])


def decode(data: Bytes, type_name: str, byte_order: str = "<", borrow: bool = False) -> Variable:
    """A vector of the elements. One that borrows them copies them at its first write."""
    dtype = DTYPES[type_name]
    if borrow and byte_order == _NATIVE_ORDER and TYPE_NAMES[dtype] == type_name != "BOOL":
        storage = _varext._unpickle(1, "storage", data, len(data), sys.byteorder, "cpu")
        return vector_over(storage, dtype)
    array = np.frombuffer(data, byte_order + _CODES[type_name])
    if dtype is _varext.bfloat16:
        return vector_over(_varext.tensor(array).untyped_storage(), dtype)
    if type_name == "U64" and (largest := int(array.max(initial=0))) >= 2**63:
        raise CheckpointError(f"it has the uint64 element {largest}, which int64 cannot hold")
    if TYPE_NAMES[dtype] != type_name:
        array = array.astype(name_of_dtype(dtype))
    return _varext.tensor(array, dtype=dtype)


def vector_over(storage: Any, dtype: _varext.dtype) -> Variable:
    """All of a Storage, as elements of the dtype."""
    size = (storage.nbytes() // dtype.itemsize,)
    record = storage, name_of_dtype(dtype), size, (1,), False, False, None
    return cast(Variable, _varext._unpickle(1, "variable", *record))


def encode(variable: Variable) -> memoryview:
    """The elements in row-major order and little-endian."""
    # Exporting a clone leaves the Variable's own storage as it is, lazy or not.
    elements = variable.detach().cpu().clone().reshape(variable.numel())
    if elements.dtype is _varext.bfloat16:
        elements = vector_over(elements.untyped_storage(), _varext.int16)
    array = elements.numpy()
    return memoryview(array.astype(array.dtype.newbyteorder("<"), copy=False).view(np.uint8))
