"""Calling a Module with other values for its members. varlib.func offers this."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from varlib._varext import (
    _all_members,
    _find_stand_ins,
    _has_ties,
    _note_changes,
    _put_originals,
    _put_values,
)

if TYPE_CHECKING:
    from varlib.nn.modules.module import Module


def _merged(given: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    parts: Any = given if isinstance(given, (list, tuple)) else [given]
    values: dict[str, Any] = {}
    for part in parts:
        if not hasattr(part, "keys"):
            raise ValueError(f"functional_call: expected dicts, not a {type(part).__name__}")
        if values and (repeated := values.keys() & part.keys()):
            raise ValueError(f"functional_call: {sorted(repeated)} are in more than one dict")
        values.update(part)
    return values


def _tie(values: dict[str, Any], members: dict[str, Any]) -> None:
    """Give every name of a shared member the value that one of its names has."""
    by_member = {id(members[key]): value for key, value in values.items() if key in members}
    for key, member in members.items():
        if member is not None and id(member) in by_member:
            value = by_member[id(member)]
            if values.setdefault(key, value) is not value:
                raise ValueError(f"functional_call: {key!r} is tied to a member with another value")


def find_stand_ins(module: Module, given: Any, tie_weights: bool, strict: bool) -> list[Any]:
    """What `_put_values` and `_put_originals` take, once the values have been checked."""
    ties = tie_weights and _has_ties(module)
    if type(given) is dict and not ties and not strict:
        return _find_stand_ins(module, given)
    values = _merged(given)
    if ties or strict:
        members = {key: member for key, (_, _, member) in _all_members(module).items()}
    if ties:
        _tie(values, members)
    stand_ins = _find_stand_ins(module, values)
    if strict:
        missing = [key for key, x in members.items() if key not in values and x is not None]
        unexpected = [key for key in values if key not in members]
        if missing or unexpected:
            raise RuntimeError(f"functional_call: missing keys {missing}, unexpected {unexpected}")
    return stand_ins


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
    stand_ins = find_stand_ins(module, parameter_and_buffer_dicts, tie_weights, strict)
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    try:
        _put_values(stand_ins)
        result = module(*args, **kwargs) if kwargs else module(*args)
        if isinstance(parameter_and_buffer_dicts, dict):
            _note_changes(stand_ins, parameter_and_buffer_dicts)
        return result
    finally:
        _put_originals(stand_ins)
