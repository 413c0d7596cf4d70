"""A step reads the values in one object. src/bindings/compile/guards.c reads them the same way."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any

from varlib._varext import _ABSENT, _read_attributes, _read_field

# As in guards.h and guards.c.
ARGUMENTS, FIELDS, ITEMS, ITERATED, ENTRIES, ATTRIBUTES, LOCALS, CLASS, KEYS = range(9)
CALLED, BYTES = 9, 10
CONSTANT, ANY, FLOAT = -1, -2, -3  # what is expected of a value that gets no slot

_ATOMS = frozenset([type(None), bool, int, float, complex, str, bytes, type(...)])
_KEYED = (ENTRIES, ATTRIBUTES, LOCALS, CLASS)


def is_atom(value: object) -> bool:
    return type(value) in _ATOMS


def _field(owner: Any, key: object) -> Any:
    if type(key) is int:
        return _read_field(owner.__closure__[key], "cell_contents")
    return _read_field(owner, key)


def _entries(mapping: dict[Any, Any]) -> list[Any]:
    return [*dict.keys(mapping), *dict.values(mapping)]


def read(kind: int, owner: Any, keys: Sequence[Any]) -> list[Any]:
    """None of these runs a method that a subclass has overridden."""
    if kind == FIELDS:
        return [_field(owner, key) for key in keys]
    if kind == KEYS:
        return [dict.get(owner, key, _ABSENT) for key in keys]
    if kind == ENTRIES:
        return _entries(owner)
    if kind == ATTRIBUTES:
        return _entries(_read_attributes(owner))
    if kind == LOCALS:
        return _entries(owner.__dict__)
    if kind == CLASS:
        members = type.__dict__["__dict__"].__get__(owner)
        return [*members, *members.values(), owner.__mro__]
    if kind == CALLED:
        return [owner()]
    if kind == BYTES:
        return [owner.tobytes()]
    bases: Any = (list, tuple, set, frozenset, OrderedDict)
    return [*next(base for base in bases if issubclass(type(owner), base)).__iter__(owner)]


class Step:
    """`expected` has a slot for each value, or else CONSTANT, ANY or FLOAT."""

    __slots__ = ("expected", "keys", "kind", "slot", "type", "values")

    def __init__(self, kind: int, slot: int, owner: object, keys: Sequence[Any] = ()) -> None:
        self.kind, self.slot, self.type, self.keys = kind, slot, type(owner), list(keys)
        self.values = read(kind, owner, keys)
        self.expected = [CONSTANT] * len(self.values)

    def key(self, index: int) -> Any:
        """Under which the value is kept. _ABSENT if it is itself a key or a member of a set."""
        if self.kind in _KEYED:
            size = len(self.values) // 2
            return self.values[index - size] if size <= index < 2 * size else _ABSENT
        if self.kind in (ITERATED, CALLED, BYTES):
            return _ABSENT
        return index if self.kind == ITEMS else self.keys[index]
