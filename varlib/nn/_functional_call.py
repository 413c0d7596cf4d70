"""Calling a Module with other values for its members. varlib.func offers this."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from varlib._varext import Variable, _changed_values, _member_places, _put_originals, _put_values

if TYPE_CHECKING:
    from varlib.nn.modules.module import Module

Place = tuple["Module", str, Variable | None]  # an owner, its name for a member, and the member


def _find_attributes(module: Module, keys: Iterable[str], places: dict[str, Place]) -> None:
    """Add the places of the keys that name a Variable kept as a plain attribute."""
    for key in keys:
        *path, name = key.split(".")
        owner: Module | None = module
        for step in path:
            owner = None if owner is None else owner._modules.get(step)
        if owner is not None and isinstance(held := vars(owner).get(name), Variable):
            places[key] = owner, name, held


def _merged(given: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    parts: Any = given if isinstance(given, (list, tuple)) else [given]
    values: dict[str, Any] = {}
    for part in parts:
        if not hasattr(part, "keys"):
            raise ValueError(f"functional_call: expected dicts, not a {type(part).__name__}")
        if values and (repeated := values.keys() & part.keys()):
            raise ValueError(f"functional_call: {sorted(repeated)} are in more than one dict")
        values.update(part)
    for key, value in values.items():
        if value is not None and not isinstance(value, Variable):
            raise TypeError(f"functional_call: {key!r} is a {type(value).__name__}, not a Variable")
    return values


def _tie(values: dict[str, Any], places: dict[str, Place]) -> None:
    """Give every name of a shared member the value that one of its names has."""
    by_member = {id(places[key][2]): value for key, value in values.items() if key in places}
    for key, (_, _, member) in places.items():
        if member is not None and id(member) in by_member:
            value = by_member[id(member)]
            if values.setdefault(key, value) is not value:
                raise ValueError(f"functional_call: {key!r} is tied to a member with another value")


def stand_ins(
    module: Module, given: Any, tie_weights: bool, strict: bool
) -> tuple[dict[str, Place], dict[str, Any]]:
    """The places of the module's members, and the values to put in them, by dotted name."""
    values = _merged(given)
    places, has_ties = _member_places(module)
    if tie_weights and has_ties:
        _tie(values, places)
    if strict:
        missing = [
            key for key, place in places.items() if key not in values and place[2] is not None
        ]
        unexpected = [key for key in values if key not in places]
        if missing or unexpected:
            raise RuntimeError(f"functional_call: missing keys {missing}, unexpected {unexpected}")
    if not values.keys() <= places.keys():
        _find_attributes(module, values.keys() - places.keys(), places)
        values = {key: value for key, value in values.items() if key in places}
    return places, values


def functional_call(
    module: Module,
    parameter_and_buffer_dicts: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Call the module with these Variables standing in for its members, by dotted name.

    Gradients flow to the stand-ins, and the module is left as it was. With ``strict`` the names
    must match exactly; otherwise they may name plain Variable attributes too, and those that name
    nothing are passed over. What ``forward`` assigns to a name goes into the dict, if there is one.
    """
    places, values = stand_ins(module, parameter_and_buffer_dicts, tie_weights, strict)
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    try:
        _put_values(places, values)
        result = module(*args, **kwargs) if kwargs else module(*args)
        if isinstance(parameter_and_buffer_dicts, dict):
            for key, latest in _changed_values(places, values).items():
                if key in parameter_and_buffer_dicts:
                    parameter_and_buffer_dicts[key] = latest
        return result
    finally:
        _put_originals(places, values)
