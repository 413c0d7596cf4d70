"""The walk over all Python state that a call can reach by the names that it uses.

A recording is safe if the call used no other names, called nothing impure and left this state as
it was: the Python part of the call is then a function of the state, with no effect. So the walk
must reach everything that those names can, and refuse whatever it cannot see into.
"""

from __future__ import annotations

import abc
import sys
import types
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from varlib import _varext
from varlib._varext import _ABSENT, Generator, Variable, _is_python_class
from varlib.compiler import _purity, _steps as steps
from varlib.compiler._layouts import (
    DESCRIPTORS,
    FUNCTION_FIELDS,
    FUNCTION_HOLDERS,
    FUNCTION_TEXTS,
    INERT,
    INERT_BY_NAME,
    KNOWN_BY_IDENTITY,
    LAYOUTS,
    is_special,
    layout_of,
)
from varlib.compiler._rates import free_learning_rates
from varlib.compiler._state import Origin, State
from varlib.compiler._steps import ANY, CONSTANT, Step, is_atom
from varlib.compiler._usage import Refusal, Usage

MOST_VALUES = 20_000  # beyond which checking the guards might take longer than the call
MOST_ARRAY_BYTES = 16_384


class _HiddenReflection(Exception):
    """The walk met getattr or its like under another name."""


def _is_constant_tuple(value: tuple[Any, ...]) -> bool:
    return len(value) < 64 and all(
        is_atom(item) or (type(item) is tuple and _is_constant_tuple(item)) for item in value
    )


def _is_from(cls: type, package: str) -> bool:
    return any(str(base.__module__).startswith(package) for base in cls.__mro__)


class Walk(State):
    """If it is not strict, it passes over what it cannot see into."""

    def __init__(self, usage: Usage, is_strict: bool, reflects: bool = False) -> None:
        super().__init__(usage)
        self.is_strict = is_strict
        self.names: defaultdict[str, set[Any]] = defaultdict(set)  # by the kind of fact
        self.then: defaultdict[str, set[str | None]] = defaultdict(set)
        self.globals: defaultdict[int, list[str]] = defaultdict(list)
        for fact in usage.facts:
            if fact[0] == "then":
                self.then[fact[1]].add(fact[2])
            elif fact[0] == "global":
                self.globals[fact[2]].append(fact[1])
            else:
                self.names[fact[0]].update(fact[1:])
        self.reflects = reflects or "reflects" in self.names
        self.attributes = self.names["attribute"] | _purity.IMPLICIT_ATTRIBUTES
        sites = [usage.facts.get(("attribute", name)) for name in ("__name__", "__qualname__")]
        self.reads_names = self.reflects or any(site and not site.is_own for site in sites)
        self.modules: set[tuple[int, frozenset[Any] | None]] = set()
        self.optimizers: list[Any] = []
        self.accounted: set[int] = set()  # ids of code
        self.waiting: list[int] = []
        self.layouts: dict[type, tuple[list[Any], list[int]] | None] = {}
        self.size = 0

    def run(self, function: object, args: Sequence[Any], kwargs: dict[str, Any]) -> Walk:
        self.keywords = tuple(kwargs)
        root = self.add_step(steps.ITEMS, self.new_slot([function, *args, *kwargs.values()]))
        root.kind, root.keys = steps.ARGUMENTS, [None, *range(len(args)), *kwargs]
        self.expect_all(root)
        for key, (namespace, builtins) in self.usage.namespaces.items():
            self.look_up(namespace, self.globals[key])
            self.look_up(builtins, [name for name in self.globals[key] if name not in namespace])
        self.follow_imports()
        if "asks an ABC" in self.names:  # the token changes whenever a class is registered
            self.add_step(steps.CALLED, self.pinned_slot(abc.get_cache_token, (None, 0)))
        for slot in self.waiting:
            is_function = type(self.objects[slot]) is types.FunctionType
            (self.visit_function if is_function else self.visit_instance)(slot)
        self.check_arrays_are_apart()
        free_learning_rates(self, [] if self.reflects else self.optimizers)
        return self

    def check_code_is_accounted_for(self, usage: Usage) -> None:
        for key, code in usage.codes.items():
            if key not in self.accounted and not _purity.is_own(code) and self.is_strict:
                reason = f"it runs {code.co_qualname}, which it reaches in a way that has no guard"
                raise Refusal(reason, usage.facts["code", key], may_pass=True)

    # Slots and steps.

    def enter(self, slot: int) -> int:
        """Have the object in a slot visited, unless it is in an earlier one."""
        value = self.objects[slot]
        if (first := self.slots.setdefault(id(value), slot)) != slot:
            self.same += first, slot
        else:
            (self.inputs if issubclass(type(value), Variable) else self.distinct).append(slot)
            self.waiting.append(slot)
        return slot

    def add_step(self, kind: int, slot: int, keys: Sequence[Any] = ()) -> Step:
        self.steps.append(step := Step(kind, slot, self.objects[slot], keys))
        self.size += len(step.values)
        if self.size > MOST_VALUES and self.is_strict:
            self.refuse(self.origins[slot], "holds too many values to check at each call")
        return step

    def expect(self, step: Step, index: int) -> None:
        value = step.values[index]
        if self.reflects and type(value) is str and value in _purity.WAYS_TO_GLOBALS:
            self.refuse((step, index), f"is {value!r}, which getattr could be given")
        if is_atom(value) or self.is_constant(value, (step, index)):
            step.expected[index] = CONSTANT
        else:
            step.expected[index] = self.enter(self.new_slot(value, (step, index)))

    def expect_all(self, step: Step) -> None:
        for index in range(len(step.values)):
            self.expect(step, index)

    def expect_named(self, step: Step, is_wanted: Callable[[Any, Any], bool]) -> None:
        """Every key is guarded, and so is the absence of any other."""
        values, size, named = step.values, len(step.values) // 2, self.attributes
        for index in range(size):
            name = values[index]
            if type(name) is not str:
                self.expect(step, index)
            if type(name) is not str or name in named or is_wanted(name, values[size + index]):
                self.expect(step, size + index)
            else:
                step.expected[size + index] = ANY

    def reach(self, value: object, origin: Origin) -> None:
        """Visit what a constant holds for good."""
        if not is_atom(value) and not self.is_constant(value, origin):
            self.enter(self.pinned_slot(value, origin))

    # Constants.

    def is_constant(self, value: Any, origin: Origin) -> bool:
        """If so, whatever it leads to is visited."""
        cls = type(value)
        if cls in INERT:
            return True
        if cls is types.FunctionType:
            code = value.__code__
            is_fixed = _purity.is_own(code) and code.co_freevars in ((), ("__class__",))
            return is_fixed or _purity.is_benign(code, value.__globals__)
        if cls is tuple:
            return _is_constant_tuple(value)
        if cls is types.BuiltinFunctionType or cls in DESCRIPTORS:
            self.visit_builtin(value, origin)
        elif issubclass(cls, types.ModuleType):
            self.visit_module(value, origin)
        elif issubclass(cls, type):
            self.visit_class(value, origin)
        elif cls in FUNCTION_HOLDERS:
            for name in FUNCTION_HOLDERS[cls]:
                self.reach_method(getattr(value, name), origin)
        elif issubclass(cls, KNOWN_BY_IDENTITY):
            self.visit_by_identity(value, origin)
        elif cls in LAYOUTS:
            return False
        else:
            is_inert = cls.__module__ == "typing" or cls.__name__ in INERT_BY_NAME
            return is_inert or (
                _purity.is_numpy(cls, "number", "bool", "bool_", "dtype", "ufunc")
                or _purity.is_numpy(cls, "_ArrayFunctionDispatcher")
            )
        return True

    def is_new_constant(self, value: object) -> bool:
        is_new = id(value) not in self.constants
        self.constants.add(id(value))
        return is_new

    def reach_method(self, function: object, origin: Origin) -> None:
        """One that did not run matters only by its identity."""
        if type(function) is not types.FunctionType or id(function.__code__) in self.usage.codes:
            self.reach(function, origin)

    def visit_builtin(self, function: Any, origin: Origin) -> None:
        name, label = function.__name__, self.label(origin)
        owner = function.__objclass__ if type(function) in DESCRIPTORS else function.__self__
        if owner is not None and not issubclass(type(owner), (type, types.ModuleType)):
            self.reach(owner, origin)
            owner = type(owner)
        if name in _purity.REFLECTIVE_ATTRIBUTES and name != label and not self.reflects:
            raise _HiddenReflection
        is_allowed = name in _purity.FOR_VARLIB_ALONE and name == label and self.is_only_own(name)
        if not is_allowed and not _purity.is_pure(owner, name):
            self.refuse(origin, f"is {_purity.qualified(owner, name)}, whose calls cannot replay")

    def is_only_own(self, name: str) -> bool:
        facts = self.usage.facts
        return all(site.is_own for fact, site in facts.items() if fact[1:2] == (name,))

    def visit_by_identity(self, value: Any, origin: Origin) -> None:
        if not self.is_new_constant(value):
            return
        if issubclass(type(value), Generator):
            self.generators.append(value)
            if used := self.attributes & _purity.GENERATOR_METHODS:
                self.refuse(origin, f"is a Generator, and the function uses {min(used)}")
        if _is_python_class(type(value)):
            self.waiting.append(self.pinned_slot(value, origin))

    def visit_class(self, cls: type, origin: Origin) -> None:
        if not self.is_new_constant(cls) or _purity.is_benign_class(cls):
            return
        if not _is_python_class(cls):
            is_local = cls.__module__ == "_thread" and cls.__name__ == "_local"
            if cls.__name__ in _purity.REFLECTIVE_FUNCTIONS and not self.reflects:
                raise _HiddenReflection
            if not is_local and not _purity.is_harmless_class(cls):
                name = f"{cls.__module__}.{cls.__name__}"
                self.refuse(origin, f"involves the class {name}, whose state is hidden")
            return
        step = self.add_step(steps.CLASS, self.pinned_slot(cls, origin))
        self.expect_named(step, self.is_class_member_wanted)
        if self.reads_names:
            self.add_step(steps.FIELDS, step.slot, ["__name__", "__qualname__"])
        for other in (type(cls), *cls.__mro__[1:]):
            self.visit_class(other, origin)
        size = len(step.values) // 2
        for index in range(size, 2 * size):  # what stands in for these must be noticed
            if step.expected[index] == ANY and type(step.values[index]) is types.FunctionType:
                step.expected[index] = CONSTANT

    def is_class_member_wanted(self, name: str, value: Any) -> bool:
        if type(value) is types.FunctionType:
            return id(value.__code__) in self.usage.codes
        if is_special(name):  # Python looks these up by itself
            if self.reflects and name in ("__match_args__", "__dataclass_fields__", "__slots__"):
                return True
            return value is None or callable(value) or hasattr(type(value), "__get__")
        if type(value) is property or _is_from(type(value), "varlib.distributions.utils"):
            return self.reflects or "own reflection" in self.names
        return self.reflects

    # Namespaces.

    def look_up(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        step = self.namespaces.get(id(namespace))
        for name in names:
            if step is None:
                step = self.add_step(steps.KEYS, self.pinned_slot(namespace, (None, 0)))
                self.namespaces[id(namespace)] = step
            if name not in step.keys:
                step.keys.append(name)
                step.values.append(dict.get(namespace, name, _ABSENT))
                step.expected.append(CONSTANT)
                self.expect(step, len(step.keys) - 1)

    def visit_module(self, module: Any, origin: Origin) -> None:
        namespace, names = vars(module), self.attributes_after(origin)
        if (key := (id(module), names)) in self.modules:
            return
        self.modules.add(key)
        self.visit_class(type(module), origin)
        if names is None and self.reflects:
            self.visit_whole_module(namespace, origin)
        names = frozenset(self.attributes) if names is None else names
        fallback = namespace.get("__getattr__")
        if id(getattr(fallback, "__code__", None)) in self.usage.codes:
            names |= {"__getattr__"}
        elif "probes" not in self.names:
            names = names.intersection(namespace)  # the lookup of any other would have raised
        self.look_up(namespace, sorted(names))

    def visit_whole_module(self, namespace: dict[str, Any], origin: Origin) -> None:
        """Of varlib's own members it is enough that they stay the same."""
        step = self.add_step(steps.ENTRIES, self.pinned_slot(namespace, origin))
        if str(namespace.get("__name__")).partition(".")[0] != "varlib":
            self.expect_named(step, lambda name, _: not is_special(name))
        else:  # the extension holds the very object that stands for no value
            step.expected = [ANY if value is _ABSENT else CONSTANT for value in step.values]

    def attributes_after(self, origin: Origin) -> frozenset[Any] | None:
        """If each use of a module's name is `name.attribute`, only those attributes can matter."""
        step, label = origin[0], self.label(origin)
        if step is None or step.kind in (steps.ENTRIES, steps.ARGUMENTS) or label not in self.then:
            return None
        owner = self.objects[step.slot]
        is_variable = step.type is types.FunctionType or id(owner) in self.globals
        if owner is sys.modules or (self.reflects and not is_variable):
            return None
        names = frozenset(self.then[label])
        return None if None in names or names & _purity.REFLECTIVE_ATTRIBUTES else names

    def follow_imports(self) -> None:
        """An import may be relative to any package above the code."""
        packages = {""}
        for namespace, _ in self.usage.namespaces.values() if self.names["import"] else ():
            parts = str(namespace.get("__package__") or "").split(".")
            packages.update(".".join(parts[: i + 1]) for i in range(len(parts)))
        for name in self.names["import"]:
            choices = {name.partition(".")[0], *(f"{p}.{name}".strip(".") for p in packages)}
            self.look_up(sys.modules, sorted(choices & sys.modules.keys()))

    # Mutable objects.

    def visit_function(self, slot: int) -> None:
        function = self.objects[slot]
        code, fields = function.__code__, [*FUNCTION_FIELDS]
        fields += (name for name in FUNCTION_TEXTS if self.reflects or name in self.attributes)
        if id(code) in self.usage.codes:
            self.account_for(code)
            if self.names["rebinds"].isdisjoint(code.co_freevars):
                used = self.names["cell"] | {"__class__"}
                fields += (
                    i for i, name in enumerate(code.co_freevars) if self.reflects or name in used
                )
            else:  # it matters which functions share a cell
                fields.append(vars(types.FunctionType)["__closure__"])
        step = self.add_step(steps.FIELDS, slot, fields)
        for index in range(5, len(fields)):
            self.expect(step, index)
        for index in (2, 3):
            if id(code) in self.usage.codes or self.reflects or fields[index] in self.attributes:
                self.expect(step, index)
            else:
                step.expected[index] = ANY
        if step.values[4] is not _ABSENT:
            step.expected[4] = ANY
            self.expect_named(self.add_step(steps.ATTRIBUTES, slot), lambda *_: self.reflects)

    def account_for(self, code: types.CodeType) -> None:
        self.accounted.add(id(code))
        for constant in code.co_consts:
            if type(constant) is types.CodeType:
                self.account_for(constant)

    def visit_instance(self, slot: int) -> None:
        value, origin = self.objects[slot], self.origins[slot]
        cls = type(value)
        if cls not in self.layouts:
            self.layouts[cls] = layout_of(cls, None if self.reflects else self.attributes)
            if self.layouts[cls] and _is_python_class(cls):
                self.visit_class(cls, origin)
        if (layout := self.layouts[cls]) is None:
            self.visit_hidden(slot)
            return
        fields, kinds = layout
        if fields or not kinds:
            self.expect_all(self.add_step(steps.FIELDS, slot, fields))
        for kind in kinds:
            step = self.add_step(kind, slot)
            if kind != steps.ATTRIBUTES:
                self.expect_all(step)
            elif step.values:
                self.expect_named(step, self.choice_of_attributes(cls))
        if _is_from(cls, "varlib.optim._fused"):
            self.optimizers.append(value)

    def choice_of_attributes(self, cls: type) -> Callable[[str, Any], bool]:
        """Which attributes matter although no code names them."""
        if self.reflects or issubclass(cls, types.SimpleNamespace):  # whose == is in C
            return lambda *_: True
        if "own reflection" in self.names and issubclass(cls, _varext._ModuleBase):
            members = (Variable, _varext._ModuleBase, type(None))
            return lambda k, v: k in _purity.MODULE_REGISTRIES or issubclass(type(v), members)
        is_reflected = "own reflection" in self.names and _is_from(cls, "varlib.distributions")
        return lambda *_: is_reflected

    def visit_hidden(self, slot: int) -> None:
        value, origin = self.objects[slot], self.origins[slot]
        cls = type(value)
        if cls.__name__ != "ndarray" or cls.__module__ != "numpy":
            self.refuse(origin, f"is a {cls.__module__}.{cls.__name__}, whose state is hidden")
        elif (
            value.nbytes > MOST_ARRAY_BYTES
            or not value.flags.forc
            or value.dtype.kind not in "biufc"
        ):
            self.refuse(origin, "is a NumPy array that is large, strided or not of numbers")
        elif "base" in self.attributes and value.base is not None:
            self.refuse(origin, "is a view of a NumPy array, and the function uses `base`")
        else:
            self.add_step(steps.BYTES, slot)

    def check_arrays_are_apart(self) -> None:
        """A replay could write to an array through a tensor, after the array's guard."""
        for step in (step for step in self.steps if step.kind == steps.BYTES):
            array = self.objects[step.slot]
            start = array.__array_interface__["data"][0]
            for storage in (x.untyped_storage() for x in self.tensors() if x.is_cpu):
                if -storage.nbytes() < storage.const_data_ptr() - start < array.nbytes:
                    self.refuse(self.origins[step.slot], "shares its memory with a tensor")

    def refuse(self, origin: Origin, problem: str) -> None:
        if self.is_strict:
            path, site = self.describe(origin)
            raise Refusal(f"{path} {problem}", site)


def walk(usage: Usage, function: object, args: Sequence[Any], kwargs: dict[str, Any]) -> Walk:
    try:
        return Walk(usage, is_strict=True).run(function, args, kwargs)
    except _HiddenReflection:
        return Walk(usage, is_strict=True, reflects=True).run(function, args, kwargs)
