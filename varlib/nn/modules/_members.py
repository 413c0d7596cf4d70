"""The dicts in which a Module keeps its parameters, buffers and submodules.

These three registries are mirrored as ordinary attributes, so that Python's own lookup finds a
member without a call of ``__getattr__``. A class that has its own ``__getattr__`` expects to be
asked for its members, and so gets no mirror.
"""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from varlib._varext import _registry_with
from varlib.nn.parameter import Parameter

Member = TypeVar("Member")

REGISTRIES = ("_parameters", "_buffers", "_modules")
NOT_PERSISTENT = "_non_persistent_buffers_set"
REGISTRATION_HOOKS: dict[str, dict[int, Callable[..., Any]]] = {name: {} for name in REGISTRIES}


def find_member(module: object, name: str) -> Any:
    """The parameter, buffer or submodule of that name. This is ``Module.__getattr__``."""
    if registry := _registry_with(module, name):
        return module.__dict__[registry][name]
    raise AttributeError(f"{type(module).__name__!r} object has no attribute {name!r}")


def is_mirrored(cls: Any) -> bool:
    return cls.__getattr__ is find_member


class Members(dict[str, Member]):
    """A registry that keeps its owner's mirror up to date, whoever writes to it.

    The owner is held weakly, so that a module is freed without waiting for the collector.
    """

    __slots__ = ("_owner",)
    _owner: Any

    def __init__(self, owner: object, items: Mapping[str, Member] | None = None) -> None:
        self._owner = weakref.ref(owner)
        if items:
            self.update(items)

    def _owners(self) -> list[Any]:
        owner = self._owner()
        return [] if owner is None else [owner]

    def _unmirror(self, name: str) -> None:
        for owner in self._owners():
            owner.__dict__.pop(name, None)

    def _mirror(self, items: dict[str, Member]) -> None:
        for owner in self._owners():
            if is_mirrored(type(owner)):
                owner.__dict__.update(items)
                continue
            for name in items:  # the class may have gained its __getattr__ since they were added
                owner.__dict__.pop(name, None)

    def _set_owners(self, owners: list[Any]) -> None:
        if len(owners) == 1:
            self.__class__, self._owner = Members, weakref.ref(owners[0])
        else:
            self.__class__, self._owner = SharedMembers, [*map(weakref.ref, owners)]

    def __setitem__(self, name: str, value: Member) -> None:
        dict.__setitem__(self, name, value)
        self._mirror({name: value})

    def __delitem__(self, name: str) -> None:
        dict.__delitem__(self, name)
        self._unmirror(name)

    def update(self, *args: Any, **kwargs: Member) -> None:
        items = dict(*args, **kwargs)
        dict.update(self, items)
        self._mirror(items)

    def __ior__(self, other: Any) -> Self:  # type: ignore[override,misc]
        self.update(other)
        return self

    def setdefault(self, name: str, default: Any = None) -> Member:
        if name not in self:
            self[name] = default
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        if name in self:
            self._unmirror(name)
        return dict.pop(self, name, *default)

    def popitem(self) -> tuple[str, Member]:
        name, value = dict.popitem(self)
        self._unmirror(name)
        return name, value

    def clear(self) -> None:
        while self:
            self.popitem()

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Member]:
        """As by ``__reduce__``, but quicker."""
        twin: dict[str, Member] = memo.setdefault(id(self), {})
        for name, value in self.items():
            twin[name] = copy.deepcopy(value, memo)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is a plain dict, until ``Module.__setstate__`` gives it its new owner."""
        return dict, (), None, None, iter(self.items())


class SharedMembers(Members[Member]):
    """What a registry becomes while it has no owner or several, as after ``copy.copy``."""

    __slots__ = ()

    def _owners(self) -> list[Any]:
        return [owner for held in self._owner if (owner := held()) is not None]


def add_registries(module: object) -> None:
    """Give it three empty ones. Some programs make a module for each step."""
    new = dict.__new__
    parameters, buffers, modules = new(Members), new(Members), new(Members)
    parameters._owner = buffers._owner = modules._owner = weakref.ref(module)
    # Filled at once, the dict has keys of its own, without which Python 3.11 caches no lookup.
    module.__dict__.update(_parameters=parameters, _buffers=buffers, _modules=modules)


def check_member(module: object, registry: str, name: str, value: object, kind: type) -> None:
    if registry not in module.__dict__:
        raise AttributeError(f"cannot assign {name!r} before Module.__init__() is called")
    if not isinstance(name, str):
        raise TypeError(f"a member's name must be a str, not {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f"a member's name cannot be empty or contain a dot: {name!r}")
    if value is not None and not isinstance(value, kind):
        raise TypeError(
            f"cannot assign a {type(value).__name__} to {name!r}, which takes a "
            f"{kind.__name__} or None"
        )
    if kind is Parameter and isinstance(value, Parameter) and not value.is_leaf:
        raise ValueError(f"cannot assign a Parameter that is not a leaf to {name!r}")


def _is_taken(module: object, name: str) -> bool:
    """For a class whose ``__getattr__`` may answer to any name."""
    if name in module.__dict__ or _registry_with(module, name):
        return True
    return hasattr(type(module), name) and hasattr(module, name)


def register(module: object, registry: str, name: str, value: object, kind: type) -> None:
    check_member(module, registry, name, value, kind)
    attributes = module.__dict__
    members = attributes[registry]
    mirrors = is_mirrored(type(module))
    if name not in members and (hasattr(module, name) if mirrors else _is_taken(module, name)):
        raise KeyError(f"attribute {name!r} already exists")
    if REGISTRATION_HOOKS[registry] and (value is not None or kind is not Parameter):
        for hook in list(REGISTRATION_HOOKS[registry].values()):
            replaced = hook(module, name, value)
            value = value if replaced is None else replaced
    # Not through Members, whose owner is another module after a copy of __dict__.
    (dict if type(members) is Members else type(members)).__setitem__(members, name, value)
    if mirrors or name in attributes:
        attributes[name] = value


def forget(module: object, name: str, registry: str | None) -> None:
    """Remove a member of that registry, or a plain attribute."""
    attributes = module.__dict__
    attributes.pop(name, None)
    if registry:
        del attributes[registry][name]
        attributes.get(NOT_PERSISTENT, set()).discard(name)


def replace_registry(module: object, registry: str, members: Mapping[str, Any]) -> None:
    """Another module's registry comes to be shared with it. Any other mapping is copied."""
    attributes = module.__dict__
    if not isinstance(members, Members):
        members = dict(members)
    old = attributes.get(registry, ())
    for name in old:
        attributes.pop(name, None)
    if isinstance(old, Members):
        old._set_owners([owner for owner in old._owners() if owner is not module])
    if isinstance(members, Members):
        members._set_owners([*members._owners(), module])
        if is_mirrored(type(module)):
            attributes.update(members)
    else:
        members = Members(module, members)
    attributes[registry] = members


def adopt_registries(module: object) -> None:
    """Tie the registries to a module that has a new class, or attributes from another."""
    attributes = module.__dict__
    for registry in REGISTRIES:
        replace_registry(module, registry, attributes.get(registry, {}))


def keep_mirror_in_step(cls: Any) -> None:
    """Wrap the class's own ways to copy and pickle, which know nothing of the mirror."""
    for name, wrap in ("__getstate__", _dropping_mirrors), ("__setstate__", _adopting):
        method = getattr(cls, name)
        if not hasattr(method, "minds_mirror"):
            setattr(cls, name, minds_mirror(functools.wraps(method)(wrap(method))))


Method = TypeVar("Method", bound=Callable[..., Any])


def minds_mirror(method: Method) -> Method:
    method.minds_mirror = True  # type: ignore[attr-defined]
    return method


def _dropping_mirrors(getstate: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def wrapper(module: Any) -> Any:
        """A member that is left out of its registry must not be stored as an attribute."""
        state = getstate(module)
        if not isinstance(state, dict):
            return state
        left_out = {
            name
            for registry in REGISTRIES
            for name, member in module.__dict__.get(registry, {}).items()
            if registry in state and state.get(name) is member is not state[registry].get(name)
        }
        return {k: v for k, v in state.items() if k not in left_out} if left_out else state

    return wrapper


def _adopting(setstate: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    def wrapper(module: Any, state: Any) -> None:
        setstate(module, state)
        adopt_registries(module)

    return wrapper
