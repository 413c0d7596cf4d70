"""What compile makes of a Module."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from varlib.nn import Module

_OWN = frozenset(["_orig_mod", "__call__", "__class__", "__reduce_ex__", "__deepcopy__"])
# These return the module, and the caller should go on with the compiled one.
_CHAINED = frozenset(
    name
    for name, member in vars(Module).items()
    if getattr(member, "__annotations__", {}).get("return") == "Self"
)


def _passed_on(name: str) -> Callable[..., Any]:
    def method(self: CompiledModule, *args: Any) -> Any:
        if not hasattr(type(self._orig_mod), name):
            raise TypeError(f"a {type(self._orig_mod).__name__} has no {name}")
        return getattr(self._orig_mod, name)(*args)

    return method


class CompiledModule(Module):
    """The same module, with the same attributes and state dict, whose calls are compiled."""

    __slots__ = ("__call__", "_orig_mod")  # so a call runs no Python code of this class

    _orig_mod: Module

    def __init__(self, module: Any, call: Callable[..., Any]) -> None:
        for name, value in ("__call__", call), ("_orig_mod", module), ("__dict__", vars(module)):
            object.__setattr__(self, name, value)

    def __getattribute__(self, name: str) -> Any:
        if name in _OWN:
            return object.__getattribute__(self, name)
        module = self._orig_mod
        found = getattr(module, name)
        if name not in _CHAINED or not callable(found):
            return found

        def chained(*args: Any, **kwargs: Any) -> Any:
            result = found(*args, **kwargs)
            return self if result is module else result

        return chained

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self._orig_mod).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._orig_mod, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._orig_mod, name)

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self._orig_mod, self.__call__)

    def __bool__(self) -> bool:
        return bool(self._orig_mod)

    __repr__, __dir__ = _passed_on("__repr__"), _passed_on("__dir__")
    __len__, __iter__ = _passed_on("__len__"), _passed_on("__iter__")
    __getitem__, __setitem__ = _passed_on("__getitem__"), _passed_on("__setitem__")
    __delitem__ = _passed_on("__delitem__")
