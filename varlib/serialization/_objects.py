"""Making and filling objects by pickle's conventions, for a file that is not trusted.

The only methods that run here are Python's own, varlib's own and those of allowed classes.
"""

import inspect
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable
from typing import Any

from varlib._varext import Variable
from varlib.nn.parameter import Buffer, Parameter
from varlib.serialization._allowed import Allowed
from varlib.serialization._elements import CheckpointError
from varlib.serialization._limits import Budget

#: The types that have attributes and need no permission.
WITH_ATTRIBUTES = (Variable, Parameter, Buffer, OrderedDict, Counter)


def can_be_attribute(kind: type, name: object) -> bool:
    """Python calls the methods of a dict by name, so those cannot be hidden."""
    if type(name) is not str:
        return False
    return not hasattr(kind, name) or not (
        issubclass(kind, dict)
        or name.startswith("__")
        or inspect.isdatadescriptor(getattr(kind, name))
    )


def _run(owner: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except (MemoryError, Warning):
        raise
    except Exception as error:
        name = getattr(owner, "__qualname__", type(owner).__qualname__)
        raise CheckpointError(
            f"{name}, which you allowed, raised {type(error).__name__}: {error}"
        ) from error


def _set_attributes(target: Any, state: Any) -> None:
    attributes, slots = state if type(state) is tuple and len(state) == 2 else (state, None)
    if attributes:
        vars(target).update(attributes)
    for name, value in (slots or {}).items():
        setattr(target, name, value)


def _append_all(target: Any, items: list[Any]) -> None:
    for item in items:
        type(target).append(target, item)  # the file chooses the instance's attributes


def _assign_all(target: Any, keys: list[Any], items: list[Any]) -> None:
    for key, item in zip(keys, items, strict=True):
        target[key] = item


class Maker:
    def __init__(self, part: str, length: int, allowed: Allowed) -> None:
        self._part, self.allowed = part, allowed
        self.budget = Budget(part, length)

    def damaged(self, problem: str) -> CheckpointError:
        return CheckpointError(f"{self._part} is damaged: {problem}")

    def call(self, function: Any, args: Any) -> Any:
        if function not in self.allowed or type(args) is not tuple:
            raise self.damaged(f"it calls a {type(function).__name__}")
        return _run(function, function, *args)

    def new(self, cls: Any, args: Any, kwargs: Any) -> Any:
        if not (cls in self.allowed and isinstance(cls, type)):
            raise self.damaged(f"it makes an instance of a {type(cls).__name__}")
        return _run(cls, lambda: cls.__new__(cls, *args, **kwargs))

    def append(self, target: Any, items: list[Any]) -> None:
        if type(target) is list:
            target += items
        elif type(target) in self.allowed and hasattr(type(target), "append"):
            _run(target, _append_all, target, items)
        else:
            raise self.damaged(f"it appends to a {type(target).__name__}")

    def assign(self, target: Any, keys_and_items: list[Any]) -> None:
        keys, items = self.budget.keys(keys_and_items[::2]), keys_and_items[1::2]
        if type(target) in (dict, OrderedDict, Counter, defaultdict):
            _assign_all(target, keys, items)
        elif type(target) in self.allowed:
            _run(target, _assign_all, target, keys, items)
        else:
            raise self.damaged(f"it applies SETITEM to a {type(target).__name__}")

    def give_state(self, target: Any, state: Any) -> None:
        kind = type(target)
        self.budget.copy(state, *(state[:2] if type(state) is tuple else ()))
        if kind in WITH_ATTRIBUTES:
            if type(state) is dict and all(can_be_attribute(kind, name) for name in state):
                vars(target).update(state)
                return
        elif kind in self.allowed:
            setter = getattr(kind, "__setstate__", _set_attributes)
            # Variable's own takes its tuple of five, and knows nothing of attributes.
            if setter is Variable.__setstate__ and not (type(state) is tuple and len(state) == 5):
                setter = _set_attributes
            _run(target, setter, target, state)
            return
        raise self.damaged(f"it has a state that no {kind.__name__} can have")
