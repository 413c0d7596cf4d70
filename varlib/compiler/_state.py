"""The Python state that a call can reach, in the form that its guards take.

A mutable object gets a slot, and steps that describe its form. Modules, classes and the like are
constants that are compared by identity, and have a pinned slot if there is anything in them.
"""

from __future__ import annotations

from collections.abc import Set
from types import FunctionType
from typing import Any

from varlib._varext import _ABSENT, Generator, Variable
from varlib.compiler import _steps as steps
from varlib.compiler._steps import Step, is_atom
from varlib.compiler._usage import Site, Usage

Origin = tuple[Step | None, int]  # the step that read a value, and its index there


class State:
    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self.keywords: tuple[str, ...] = ()
        self.objects: list[Any] = []  # by slot; the first is a list of the function and arguments
        self.origins: list[Origin] = []
        self.pinned: set[int] = set()  # of slots
        self.slots: dict[int, int] = {}  # the first slot of an object, by its id
        self.constants: set[int] = set()  # the ids of those that have been visited
        self.steps: list[Step] = []
        self.namespaces: dict[int, Step] = {}
        self.inputs: list[int] = []  # the first slots of tensors
        self.distinct: list[int] = []  # and of other objects
        self.same: list[int] = []  # a first slot, a later one, and so on
        self.generators: list[Generator] = []
        self.free_options: tuple[
            Any, ...
        ] = ()  # a group, a key whose value has no guard, and so on

    def new_slot(self, value: object, origin: Origin = (None, 0)) -> int:
        self.objects.append(value)
        self.origins.append(origin)
        return len(self.objects) - 1

    def pinned_slot(self, value: object, origin: Origin) -> int:
        self.pinned.add(slot := self.new_slot(value, origin))
        return slot

    # Explaining.

    def label(self, origin: Origin) -> Any:
        """The name, key or position under which a value was found."""
        step, index = origin
        if step is None:
            return _ABSENT
        key = step.key(index)
        if step.kind != steps.FIELDS:
            return key if is_atom(key) else _ABSENT
        if type(key) is int:
            return self.objects[step.slot].__code__.co_freevars[key]
        return getattr(key, "__name__", key)

    def path(self, origin: Origin) -> tuple[str, list[Any]]:
        """An expression for a value, and the labels in it, last first."""
        path, labels = "", []
        while (step := origin[0]) is not None:
            labels.append(label := self.label(origin))
            owner = self.objects[step.slot]
            if step.kind == steps.ARGUMENTS:
                if label is None:
                    return f"self{path}", labels
                return f"argument {label}" + (path and f" at {path}"), labels
            if step.kind == steps.KEYS:
                module = owner.get("__name__", "builtins")
                is_bare = module == "builtins" or ("global", label, id(owner)) in self.usage.facts
                return (f"{label}{path}" if is_bare else f"{module}.{label}{path}"), labels
            if step.type is FunctionType and label in owner.__code__.co_freevars:
                return f"{label}{path}", labels
            if step.kind == steps.CLASS:
                return f"{owner.__name__}.{label}{path}", labels
            if label == "cell_contents":
                closure, index = self.origins[step.slot]
                holder = closure and self.origins[closure.slot][0]
                if holder and holder.type is FunctionType:
                    labels.append(name := self.objects[holder.slot].__code__.co_freevars[index])
                    return f"{name}{path}", labels
            if label is not _ABSENT:
                is_item = step.kind in (steps.ITEMS, steps.ENTRIES)
                path = f"[{label!r}]{path}" if is_item else f".{label}{path}"
            origin = self.origins[step.slot]
        return f"an object{path}", labels

    def describe(self, origin: Origin) -> tuple[str, Site | None]:
        """An expression for a value, and a line outside varlib that uses it."""
        path, labels = self.path(origin)
        uses = {
            fact[1]: site
            for fact, site in self.usage.facts.items()
            if fact[0] in ("global", "cell", "attribute") and not site.is_own
        }
        return path, next((uses[label] for label in labels if label in uses), None)

    # The outcome.

    def tensors(self) -> list[Variable]:
        return [self.objects[slot] for slot in self.inputs]

    def checked_steps(self) -> list[Step]:
        """In the order that guards.c wants. Checking an input covers its having no attributes."""
        inputs, ranks = set(self.inputs), {steps.ARGUMENTS: 0, steps.CLASS: 1, steps.KEYS: 2}
        needed = (
            step
            for step in self.steps
            if step.values or step.kind != steps.ATTRIBUTES or step.slot not in inputs
        )
        return sorted(needed, key=lambda step: ranks.get(step.kind, 3))

    def description(self, fixed: Set[int] = frozenset()) -> tuple[Any, ...]:
        """As guards_parse takes it. The objects in fixed slots are kept, and not checked."""
        checked, pinned = self.checked_steps(), self.pinned | fixed
        with_attributes = {step.slot for step in checked if step.kind == steps.ATTRIBUTES}
        described = [
            (s.kind, s.slot, s.type, tuple(s.keys), self.values_of(s), tuple(s.expected))
            for s in checked
            if s.slot not in fixed
        ]
        if fixed:  # the function itself is among them
            described[0] = (*described[0][:5], (steps.ANY, *described[0][5][1:]))
        return (
            self.keywords,
            tuple(x if slot in pinned else None for slot, x in enumerate(self.objects)),
            tuple(described),
            tuple((s, type(self.objects[s]), s in with_attributes) for s in self.inputs),
            tuple(self.same),
            tuple(self.distinct),
        )

    def values_of(self, step: Step) -> tuple[Any, ...]:
        if step.kind != steps.BYTES:
            return tuple(step.values)
        array = self.objects[step.slot]
        copy = array.copy("A")
        copy.flags.writeable = array.flags.writeable
        return (memoryview(copy),)
