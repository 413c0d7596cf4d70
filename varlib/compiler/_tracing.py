"""jit.trace: recordings that guard only their arguments.

Arguments of another shape need another recording, and so another run of the function. For that run
the state that it reads is put back as it was when it was traced.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from threading import RLock, local
from types import ModuleType
from typing import Any

from varlib._varext import _ABSENT, _CompiledFunction, _read_attributes, default_generator
from varlib.compiler import _steps as steps
from varlib.compiler._policy import Arguments, Policy
from varlib.compiler._results import Results
from varlib.compiler._state import Origin, State
from varlib.compiler._steps import Step
from varlib.compiler._usage import Usage
from varlib.compiler._walk import Walk

_MOST_RUNS = 6
_CONTAINER_MODULES = ("builtins", "collections", "functools", "types")


class _Thread(local):
    depth = 0  # of runs for a trace


_thread = _Thread()


def _is_library(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package in sys.stdlib_module_names or package in ("numpy", "varlib")


def _slots_of_arguments(state: State) -> set[int]:
    slots = {0}
    for slot, (step, index) in enumerate(state.origins):
        is_function = step is state.steps[0] and index == 0
        if step and step.slot in slots and slot not in state.pinned and not is_function:
            slots.add(slot)
    return slots


def _steps_of_program(state: State) -> list[Step]:
    """Those on the program's own state. That of a library, such as sys.stdout, is left alone."""
    left_out = _slots_of_arguments(state)
    for slot, (owner, (step, _)) in enumerate(zip(state.objects, state.origins, strict=True)):
        if id(owner) in state.namespaces:
            is_foreign = owner is sys.modules or _is_library(owner.get("__name__"))
        elif issubclass(type(owner), type):
            is_foreign = _is_library(owner.__module__)
        else:
            module = type(owner).__module__
            is_foreign = module in sys.stdlib_module_names and module not in _CONTAINER_MODULES
            is_foreign |= step is not None and step.slot != 0 and step.slot in left_out
        left_out.update([slot] * is_foreign)
    writable = (steps.FIELDS, steps.ITEMS, steps.ENTRIES, steps.ATTRIBUTES, steps.CLASS, steps.KEYS)
    return [step for step in state.steps if step.slot not in left_out and step.kind in writable]


def _write(step: Step, owner: Any, values: list[Any]) -> None:
    """Make what the step guards read as `values`."""
    now, size = steps.read(step.kind, owner, step.keys), len(values) // 2
    if len(now) == len(values) and all(a is b for a, b in zip(now, values, strict=True)):
        return
    if step.kind == steps.ITEMS:
        list.__setitem__(owner, slice(None), values)
    elif step.kind == steps.ENTRIES:
        base: Any = next(cls for cls in step.type.__mro__ if cls.__module__ in _CONTAINER_MODULES)
        base.clear(owner)
        for key, value in zip(values[:size], values[size:], strict=True):
            base.__setitem__(owner, key, value)
    elif step.kind in (steps.ATTRIBUTES, steps.CLASS):
        named = {step.key(i) for i, expected in enumerate(step.expected) if expected != steps.ANY}
        for key, value in zip(values[:size], values[size:], strict=False):
            if key in named and step.kind == steps.ATTRIBUTES:
                _read_attributes(owner)[key] = value
            elif key in named and vars(owner).get(key) is not value:
                type.__setattr__(owner, key, value)
    else:
        for key, old, value in zip(step.keys, now, values, strict=True):
            if old is not value:
                _write_one(step.kind, owner, key, value)


def _write_one(kind: int, owner: Any, key: Any, value: object) -> None:
    if type(key) is int:
        owner, key = owner.__closure__[key], "cell_contents"
    if kind == steps.KEYS:
        owner.pop(key) if value is _ABSENT else owner.update({key: value})
    elif type(key) is not str:
        key.__delete__(owner) if value is _ABSENT else key.__set__(owner, value)
    elif key not in ("__dict__", "referent"):
        delattr(owner, key) if value is _ABSENT else setattr(owner, key, value)


class _ProgramWalk(Walk):
    """Keeps out of Python's own modules and varlib's, which lead to all that the process holds.

    A trace needs no proof. If the walk misses a tensor, the recorder refuses it.
    """

    def __init__(self, usage: Usage) -> None:
        super().__init__(usage, is_strict=False, reflects=True)
        self.whole_modules: set[int] = set()  # ids of their namespaces

    def visit_whole_module(self, namespace: dict[str, Any], origin: Origin) -> None:
        """`getattr` is followed into a module, but not on into all that the module imports."""
        step = origin[0]
        if step is None or id(self.objects[step.slot]) not in self.whole_modules:
            self.whole_modules.add(id(namespace))
            super().visit_whole_module(namespace, origin)

    def look_up(self, namespace: dict[str, Any], names: Any) -> None:
        if not _is_library(namespace.get("__name__")):
            super().look_up(namespace, names)

    def visit_module(self, module: Any, origin: Origin) -> None:
        if not _is_library(vars(module).get("__name__")):
            super().visit_module(module, origin)

    def visit_class(self, cls: type, origin: Origin) -> None:
        if _is_library(cls.__module__):
            self.constants.add(id(cls))
        else:
            super().visit_class(cls, origin)

    def visit_builtin(self, function: Any, origin: Origin) -> None:
        if not isinstance(owner := getattr(function, "__self__", None), type | ModuleType):
            self.reach(owner, origin)


class _QuickWalk(_ProgramWalk):
    """The first to be tried. It follows `getattr` only into instances, which spares a large
    library's classes and modules."""

    def __init__(self, usage: Usage) -> None:
        super().__init__(usage)
        self.reflects_on_instances = "reflects" in self.names
        self.reflects = self.reads_names = False
        self.names.pop("probes", None)

    def choice_of_attributes(self, cls: type) -> Callable[[str, Any], bool]:
        if self.reflects_on_instances:
            return lambda *_: True
        return super().choice_of_attributes(cls)


class Frozen:
    """A function that runs in the state that it was traced in, and leaves today's as it is."""

    def __init__(self, function: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.lock = function, RLock()
        self.places: list[tuple[Step, Any]] = []

    @staticmethod
    def is_running() -> bool:
        return _thread.depth > 0

    def remember(self, state: State) -> None:
        self.places = [(step, state.objects[step.slot]) for step in _steps_of_program(state)]

    @contextlib.contextmanager
    def as_traced(self) -> Iterator[None]:
        with self.lock:
            today = [(s, owner, steps.read(s.kind, owner, s.keys)) for s, owner in self.places]
            _thread.depth += 1
            try:
                for step, owner, _ in today:
                    _write(step, owner, step.values)
                yield
            finally:
                _thread.depth -= 1
                for place in today:
                    _write(*place)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self.as_traced():
            return self.function(*args, **kwargs)


class TracingPolicy(Policy):
    is_strict = False
    has_failed = False

    def walk(self, usage: Usage, function: object, args: Any, kwargs: dict[str, Any]) -> Walk:
        walk = _ProgramWalk(usage) if self.has_failed else _QuickWalk(usage)
        return walk.run(function, args, kwargs)

    def fail(self, compiled: _CompiledFunction, *failure: Any) -> None:
        if self.has_failed:  # the first may have been the quick walk's fault
            super().fail(compiled, *failure)
        self.has_failed = True

    def narrowed(self, state: Walk, usage: Usage) -> None:
        """Only the arguments have guards."""

    def trace(self, compiled: _CompiledFunction, example: Arguments) -> str | None:
        """Record the example, and fix the state that it ran in. Returns any reason for failing."""
        frozen, stream = compiled._function, default_generator.get_state()
        with frozen.as_traced():
            for _ in range(_MOST_RUNS):
                default_generator.set_state(stream)  # so that all the runs draw as much as one
                self.attempt(compiled, example, 0)
                if compiled._replays or compiled._rest:
                    break
        if self.usage:
            frozen.remember(self.walk(self.usage, frozen.function, *example))
        if compiled._replays or self.tier == "off":
            return None
        return "{} ({}, line {})".format(*[*self.reasons][-1])

    def miss(
        self, compiled: _CompiledFunction, args: Any, kwargs: dict[str, Any], signature: int
    ) -> Any:
        with compiled._function.as_traced():
            return super().miss(compiled, args, kwargs, signature)

    def target(self, compiled: _CompiledFunction) -> Any:
        return compiled._function.function

    def add_stores(self, results: Results) -> None:
        """A trace has no effect on Python's state."""

    def guards_of(self, state: State) -> tuple[Any, ...]:
        of_arguments = _slots_of_arguments(state)
        return state.description(fixed=set(range(len(state.objects))) - of_arguments)

    def reduce(self, compiled: _CompiledFunction) -> tuple[Any, ...]:
        raise TypeError("a traced function cannot be pickled or copied; trace the copy instead")
