"""Names for annotations."""

import os
from collections.abc import Callable
from typing import IO

from varlib._varext import (
    Size as Size,
    Storage as Storage,
    Variable as Tensor,
    device as _device,
    dtype as _dtype,
    layout as _layout,
)

__all__ = [
    "Device",
    "FileLike",
    "Number",
    "Size",
    "Storage",
    "Tensor",
    "_bool",
    "_device",
    "_dtype",
    "_float",
    "_int",
    "_layout",
    "_size",
]

_bool, _float, _int = bool, float, int
_size = Size | list[int] | tuple[int, ...]
Number = int | float | bool
Device = _device | str | int | None
FileLike = str | os.PathLike[str] | IO[bytes]
MAP_LOCATION = Callable[[Storage, str], Storage] | _device | str | dict[str, str] | None
