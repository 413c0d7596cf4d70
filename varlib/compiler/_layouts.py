"""Where the instances of each class keep their state."""

from __future__ import annotations

import functools
import types
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import Any, Generic

from varlib import _varext
from varlib._varext import Generator, Size, Variable, _is_python_class
from varlib.compiler import _steps as steps

# These never change, and lead to nothing that does.
INERT = frozenset(
    [
        *(_varext.OpFunction, _varext.OpMethod, _varext.dtype, _varext.device, _varext.layout),
        *(_varext.memory_format, Size, object, type(NotImplemented), types.CodeType),
        *(types.MemberDescriptorType, types.GetSetDescriptorType),
        *(types.GenericAlias, types.UnionType, _varext._Overridable),
    ]
)
INERT_BY_NAME = ("_tuplegetter", "_abc_data")
DESCRIPTORS = (
    types.WrapperDescriptorType,
    types.MethodDescriptorType,
    types.ClassMethodDescriptorType,
)
FUNCTION_HOLDERS = {
    property: ("fget", "fset", "fdel"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


def _members(cls: type, names: Iterable[str]) -> list[Any]:
    return [vars(cls)[name] for name in names]


# The C classes whose instances the walk can see into: the fields, and the steps, that they add.
LAYOUTS: dict[type, tuple[Sequence[Any], Sequence[int]]] = {
    **dict.fromkeys([object, Generic, Variable, types.SimpleNamespace], ((), ())),
    **dict.fromkeys([_varext._ModuleBase, _varext._GradModeBlock], ((), ())),
    **dict.fromkeys([list, tuple], ((), [steps.ITEMS])),
    **dict.fromkeys([set, frozenset, OrderedDict], ((), [steps.ITERATED])),
    dict: ((), [steps.ENTRIES]),
    types.CellType: (["cell_contents"], ()),
    types.MappingProxyType: (["mapping"], ()),
    weakref.ref: (["referent"], ()),
    **{
        cls: (_members(cls, names), ())
        for cls, names in {
            **FUNCTION_HOLDERS,
            defaultdict: ["default_factory"],
            types.MethodType: ["__func__", "__self__"],
            functools.partial: ["func", "args", "keywords"],
            slice: ["start", "stop", "step"],
            range: ["start", "stop", "step"],
            _varext._CompiledFunction: ["_function"],
        }.items()
    },
}
KNOWN_BY_IDENTITY = (int, float, complex, str, bytes, Generator)  # their subclasses' instances
FUNCTION_FIELDS = [
    *("__code__", *_members(types.FunctionType, ["__globals__"])),
    *("__defaults__", "__kwdefaults__", "__dict__"),
]
FUNCTION_TEXTS = ("__name__", "__qualname__", "__doc__", "__module__")


def is_special(name: object) -> bool:
    return type(name) is str and name[:2] == "__" == name[-2:]


def is_named_result(cls: type) -> bool:
    """Whether it is a tuple with names, written in C, that has no fields beyond its items."""
    return cls.__base__ is tuple and vars(cls).get("n_fields", -1) == vars(cls).get(
        "n_sequence_fields"
    )


def layout_of(cls: type, names: Set[str] | None) -> tuple[list[Any], list[int]] | None:
    """Its fields, with the slots of these names or else all, and its other kinds of step. None if
    any of its state is hidden."""
    fields: list[Any] = []
    kinds: list[int] = []
    for base in cls.__mro__:
        if base in LAYOUTS:
            fields += LAYOUTS[base][0]
            kinds += LAYOUTS[base][1]
        elif _is_python_class(base):
            fields += (
                slot
                for slot in slots_of(base)
                if names is None or slot.__name__ in names or is_special(slot.__name__)
            )
        elif base.__name__ == "_local" and cls.__module__.startswith("varlib."):
            return [], [steps.LOCALS]
        elif base not in KNOWN_BY_IDENTITY and not is_named_result(base):
            return None
    return fields, kinds + [steps.ATTRIBUTES] * (cls.__dictoffset__ != 0)


def slots_of(cls: type) -> list[Any]:
    """The descriptors of those that a Python class itself adds."""
    members = vars(cls).values() if "__slots__" in vars(cls) else ()
    return [m for m in members if type(m) is types.MemberDescriptorType and m.__objclass__ is cls]
