"""The options of one call of ``load``, as every reader applies them."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from varlib._varext import Variable, device
from varlib.serialization import _elements
from varlib.serialization._allowed import Allowed
from varlib.serialization._elements import Bytes, CallersError

MapLocation = (
    str | bytes | device | Mapping[Any, Any] | Callable[[Variable, str], Variable | None] | None
)
_Placer = Callable[[Variable, str], Variable]


def _on_device(values: Variable, name: str) -> Variable:
    try:
        return values.to(device(name))
    except MemoryError:
        raise
    except (RuntimeError, UnicodeError) as error:
        raise RuntimeError(
            f"load: cannot put a Variable on {name!r:.50} ({error!s:.500}); pass map_location='cpu'"
        ) from None


def _device_name(location: Any) -> str:
    if isinstance(location, int) and not isinstance(location, bool):
        return f"cuda:{location}"
    if not isinstance(location, str | bytes | device):
        raise TypeError(
            "load: map_location must be a device, a dict of devices or a function, and has a "
            f"{type(location).__name__}"
        )
    return os.fsdecode(location) if isinstance(location, bytes) else str(location)


def _checked(placed: object, values: Variable) -> Variable:
    """What a user's function made of the values, laid out as they are."""
    if not isinstance(placed, Variable):
        raise TypeError(
            f"load: map_location must return a Variable or None, not {type(placed).__name__}"
        )
    if placed.shape != values.shape:
        raise ValueError(
            f"load: map_location changed the shape {list(values.shape)} to {list(placed.shape)}"
        )
    placed = placed.detach().contiguous()
    fills_storage = placed.untyped_storage().nbytes() == placed.numel() * placed.element_size()
    return placed if fills_storage else placed.clone()


def _placer(map_location: MapLocation) -> _Placer:
    if map_location is None:
        return _on_device
    if isinstance(map_location, Mapping):
        moves = {_device_name(old): _device_name(new) for old, new in map_location.items()}
        return lambda values, origin: _on_device(values, moves.get(origin, origin))
    if not callable(map_location):
        target = device(_device_name(map_location))
        return lambda values, _: values.to(target)

    def ask(values: Variable, origin: str) -> Variable:
        placed = map_location(values, origin)
        return _on_device(values, origin) if placed is None else _checked(placed, values)

    return ask


class Loading:
    def __init__(
        self, map_location: MapLocation = None, borrows: bool = False, encoding: str = "utf-8"
    ) -> None:
        self._place = _placer(map_location)
        self.borrows, self.encoding = borrows, encoding
        self.allowed = Allowed()

    def decode(self, data: Bytes, type_name: str, byte_order: str = "<") -> Variable:
        return _elements.decode(data, type_name, byte_order, self.borrows)

    def place(self, values: Variable, origin: str) -> Variable:
        """Moves all of a storage's values to their device, given the one that they came from."""
        try:
            return self._place(values, origin)
        except Exception as error:
            raise CallersError from error
