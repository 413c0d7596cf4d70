"""NumPy's scalars and arrays of numbers in a pickle, made from their bytes alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from varlib.serialization._elements import CheckpointError
from varlib.serialization._limits import is_shape
from varlib.serialization._pickles import Function, Ingredient, Unfinished

#: The types that a checkpoint can hold, by name: bool, and numbers with parts of up to 64 bits.
NUMPY_TYPES = {name: np.dtype(name) for name in (np.dtype(code).name for code in "?bhiqBHIQefdFD")}
_TYPES_BY_CODE = {dtype.str[1:]: dtype for dtype in NUMPY_TYPES.values()}


@dataclass(eq=False)
class _ElementType(Ingredient):
    dtype: np.dtype[Any]
    name = "a NumPy dtype"


def _dtype(code: str, *_: Any) -> Unfinished:
    if code not in _TYPES_BY_CODE:
        raise CheckpointError(
            f"it has NumPy data of type {code!r:.20}, and varlib loads only bools and numbers"
        )

    def finish(state: tuple[Any, ...]) -> _ElementType:
        match state:
            case (3, str("<" | ">" | "|" as order), None, None, None, *_):
                return _ElementType(_TYPES_BY_CODE[code].newbyteorder(order))
        raise CheckpointError(f"a NumPy dtype {code!r} in its pickle is damaged")

    return Unfinished(finish)


def _array(kind: _ElementType, data: bytes | str, shape: tuple[int, ...], by_columns: bool) -> Any:
    if isinstance(data, str):  # from Python 2
        data = data.encode("latin1")
    if len(data) != math.prod(shape) * kind.dtype.itemsize:
        raise CheckpointError(f"{len(data)} bytes are not a NumPy {kind.dtype} of shape {shape}")
    stored = np.frombuffer(data, np.uint8 if kind.dtype.kind == "b" else kind.dtype)
    return stored.reshape(shape, order="F" if by_columns else "C").astype(kind.dtype.name)


def _scalar(kind: _ElementType, data: bytes | str) -> Any:
    return _array(kind, data, (), False)[()]


def _finish_array(state: tuple[Any, ...]) -> Any:
    match state:
        case (1, tuple(shape), _ElementType() as kind, bool(by_columns), bytes(data) | str(data)):
            if is_shape(shape):
                return _array(kind, data, shape, by_columns)
    raise CheckpointError("a NumPy array in its pickle is damaged")


class _ArrayClass(Ingredient):
    name = "numpy.ndarray"


GLOBALS: dict[str, Ingredient] = {
    "numpy.dtype": Function("numpy.dtype", _dtype, ((str,), (bool, int), (bool, int))),
    "numpy.ndarray": _ArrayClass(),
}
for _module in ("numpy.core.multiarray", "numpy._core.multiarray"):  # NumPy 1 and NumPy 2
    GLOBALS[f"{_module}.scalar"] = Function(
        "a NumPy scalar", _scalar, ((_ElementType,), (bytes, str))
    )
    GLOBALS[f"{_module}._reconstruct"] = Function(
        "a NumPy array",
        lambda *_: Unfinished(_finish_array),
        ((_ArrayClass,), (tuple,), (bytes, str)),
    )
