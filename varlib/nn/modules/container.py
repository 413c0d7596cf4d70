"""Modules that hold lists and dicts of modules or parameters."""

from __future__ import annotations

import contextlib
import itertools
import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from varlib._functions import _tuple_from
from varlib._support.dtypes import name_of_dtype
from varlib._varext import Variable, _call_in_turn
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_FEW_MODULES = 200  # up to here, listing them is quicker than working out a name


def _position(index: int, length: int) -> int:
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for {length} items")
    return index % length


def _check_modules(modules: Iterable[Any]) -> list[Any]:
    checked = list(_tuple_from(modules, "extend"))
    for module in checked:
        if module is not None and not isinstance(module, Module):
            raise TypeError(f"expected a Module, but got a {type(module).__name__}")
    return checked


def _add_last(owner: Module, module: Module) -> None:
    taken = owner._modules
    name = next(str(n) for n in itertools.count(len(taken)) if str(n) not in taken)
    owner.add_module(name, module)


class _ModuleSequence(Module):
    """The list operations of Sequential and ModuleList."""

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def _name_at(self, index: int) -> str:
        return list(self._modules)[_position(index, len(self))]

    def __setitem__(self, index: int, module: Module) -> None:
        setattr(self, self._name_at(index), *_check_modules([module]))

    def _renumber(self, modules: list[Any]) -> None:
        _check_modules(modules)
        self._modules = {str(position): module for position, module in enumerate(modules)}

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self._modules.values())
        del modules[index]
        self._renumber(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        _add_last(self, module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in _check_modules(modules):
            _add_last(self, module)
        return self

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def insert(self, index: int, module: Module) -> Self:
        """Put a module before the one at ``index``."""
        modules = list(self._modules.values())
        modules.insert(index if index == len(self) else _position(index, len(self)), module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove a module, or a slice of them, and return it."""
        removed = self[key]
        del self[key]
        return removed

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._slice(index)
        is_long = len(self._modules) > _FEW_MODULES
        if is_long and type(index) is int and isinstance(self, ModuleList):
            with contextlib.suppress(KeyError):  # its names are its positions
                return self._modules[str(index + len(self) if index < 0 else index)]
        modules = [*self._modules.values()]
        try:
            return modules[index]
        except IndexError:
            return modules[_position(index, len(modules))]  # which raises with the numbers

    def _slice(self, index: slice) -> Self:
        raise NotImplementedError


class Sequential(_ModuleSequence):
    """Calls its modules in turn, each on the last one's result. An OrderedDict names them."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], Mapping):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            for position, module in enumerate(args):
                self.add_module(str(position), module)

    def extend(self, modules: Iterable[Module]) -> Self:
        """Append each of the modules."""
        for module in _check_modules(modules):
            self.append(module)
        return self

    def _slice(self, index: slice) -> Self:
        return type(self)(OrderedDict(list(self._modules.items())[index]))

    def __add__(self, other: Iterable[Module]) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential can be added to one, not {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        if operator.index(times) <= 0:
            raise ValueError(f"a Sequential cannot be repeated {times} times")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        return self.extend(list(self * times)[len(self) :])

    def forward(self, input: Any) -> Any:
        if type(self) is Sequential or type(self).__iter__ is Sequential.__iter__:
            return _call_in_turn(self._modules, input)
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _slice(self, index: slice) -> Self:
        return type(self)(list(self._modules.values())[index])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList(self).extend(other)

    def _child_lines(self) -> list[str]:
        """A run of modules that look the same takes one line."""
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            last = start + count - 1
            lines.append(
                f"({start}-{last}): {count} x {text}" if count > 1 else f"({start}): {text}"
            )
            start += count
        return lines


class _NamedItems(Module):
    """The dict operations of ModuleDict and ParameterDict, given the names in order."""

    def _names(self) -> Mapping[str, Any]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._names())

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __contains__(self, key: object) -> bool:
        return key in self._names()

    def keys(self) -> Iterable[str]:
        """The names, in the order in which they were added."""
        return self._names().keys()

    def values(self) -> Iterable[Any]:
        """The items, in the order of `keys`."""
        return [self[key] for key in self]

    def items(self) -> Iterable[tuple[str, Any]]:
        """The pairs of a name and its item, in the order of `keys`."""
        return [(key, self[key]) for key in self]

    def pop(self, key: str) -> Any:
        """Unregister the item of that name, and return it."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Unregister every item."""
        for key in list(self):
            del self[key]

    def update(self, items: Any) -> None:
        """Register the items of a mapping or a list of pairs, replacing any of the same names."""
        for key, value in dict(items).items():
            self[key] = value


class ModuleDict(_NamedItems):
    """A dict whose modules are registered."""

    def __init__(self, modules: Any = None) -> None:
        super().__init__()
        self.update(() if modules is None else modules)

    def _names(self) -> Mapping[str, Any]:
        return self._modules

    def __setitem__(self, key: str, value: Any) -> None:
        self.add_module(key, value)

    def __getitem__(self, key: str) -> Any:
        return self._modules[key]

    def values(self) -> Iterable[Any]:
        return self._modules.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._modules.items()


def _as_parameter(value: Any) -> Any:
    is_plain = isinstance(value, Variable) and not isinstance(value, Parameter)
    return Parameter(value) if is_plain else value


def _describe(name: object, value: object, list_style: bool) -> str:
    if not isinstance(value, Variable):
        return f"  ({name}): Object of type: {type(value).__name__}"
    legacy = {"float32": "Float", "float64": "Double", "int64": "Long", "int32": "Int"}
    dtype = name_of_dtype(value.dtype)
    kind = value.dtype if list_style else f"varlib.{legacy.get(dtype, dtype.title())}Tensor"
    label = "Parameter" if isinstance(value, Parameter) else "Tensor"
    return f"  ({name}): {label} containing: [{kind} of size {'x'.join(map(str, value.shape))}]"


class ParameterList(Module):
    """A list whose Variables are registered as parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        self.extend(() if values is None else values)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(self._size))

    def __getitem__(self, index: int | slice) -> Any:
        if type(index) is int and 0 <= index < self._size:
            return getattr(self, str(index))
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(index, self._size)))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, str(_position(index, self._size)), _as_parameter(value))

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        self._size += 1
        try:
            self[self._size - 1] = value
        except BaseException:
            self._size -= 1
            raise
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add values at the end."""
        if isinstance(values, Variable):
            raise TypeError("ParameterList: expected an iterable of values, but got a Variable")
        for value in _tuple_from(values, "ParameterList"):
            self.append(value)
        return self

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def extra_repr(self) -> str:
        return "\n".join(_describe(i, value, True) for i, value in enumerate(self))


class ParameterDict(_NamedItems):
    """A dict whose Variables are registered as parameters. As in PyTorch, the keys of a plain dict
    are taken in sorted order, and those of an OrderedDict or a list of pairs in their own."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        self.update(() if parameters is None else parameters)

    def _names(self) -> Mapping[str, Any]:
        return self._keys

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str):
            raise TypeError(f"ParameterDict: a key must be a str, not {type(key).__name__}")
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        del self._keys[key]

    def update(self, items: Any) -> None:
        is_unordered = isinstance(items, Mapping) and not isinstance(items, OrderedDict)
        super().update(sorted(items.items(), key=operator.itemgetter(0)) if is_unordered else items)

    def get(self, key: str, default: Any = None) -> Any:
        """The value of that name, or `default` if there is none."""
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: str, default: Any = None) -> Any:
        """The value of that name, which is first set to `default` if there is none."""
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove the newest entry, and return its name and its value."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self._keys))
        return key, self.pop(key)

    def copy(self) -> ParameterDict:
        """Another ParameterDict that holds these same parameters."""
        return ParameterDict(self.items())

    def extra_repr(self) -> str:
        return "\n".join(_describe(key, value, False) for key, value in self.items())
