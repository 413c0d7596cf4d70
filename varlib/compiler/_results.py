"""What a replay must do in Python's world: build the result, and store what the call stored."""

from __future__ import annotations

import operator
import types
from collections import OrderedDict
from typing import Any, Generic

from varlib import _varext
from varlib._varext import _ABSENT, Size, Variable, _is_python_class, _read_attributes, _read_field
from varlib.compiler import _purity, _steps as steps
from varlib.compiler._layouts import is_named_result, slots_of
from varlib.compiler._steps import Step, is_atom
from varlib.compiler._usage import Refusal
from varlib.compiler._walk import Walk

# As in src/bindings/compile/replay.c.
MAKE_TUPLE, MAKE_LIST, MAKE_DICT, MAKE_CALL, STORE_ENTRY, STORE_ATTRIBUTE = range(6)
# Where a value is, until their numbers are known.
INPUT, PASSED, RESULT, MADE, CONSTANT = range(5)
Operand = tuple[int, int]

MOST_ACTIONS = 10_000
_SHAREABLE = (Size, range, _varext.dtype, _varext.device, _varext.layout, _varext.memory_format)


def _new_instance(cls: type, attributes: dict[str, Any], *slots: Any) -> object:
    instance: object = object.__new__(cls)
    if attributes:
        _read_attributes(instance).update(attributes)
    for member, value in zip(slots[::2], slots[1::2], strict=True):
        member.__set__(instance, value)
    return instance


def _is_unchanged(before: object, after: object) -> bool:
    if before is after or type(before) is not type(after):
        return before is after
    if type(before) in (tuple, Size):
        items: Any = before, after
        return len(items[0]) == len(items[1]) and all(map(_is_unchanged, *items))
    if type(before) in (float, complex) or _purity.is_numpy(type(before), "float64"):
        return repr(before) == repr(after)  # which tells the zeros apart
    return is_atom(before) and before == after


class Results:
    """The actions that follow a replay, worked out just after the recorded call."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.lists: list[list[Any]] = [walk.inputs, [], [], [], []]  # by where the values are
        self.known: dict[int, Operand | None] = {
            id(walk.objects[slot]): (INPUT, i) for i, slot in enumerate(walk.inputs)
        }
        self.fixed = {
            id(value)
            for step in walk.steps
            for value, expected in zip(step.values, step.expected, strict=True)
            if expected == steps.CONSTANT
        }
        self.fixed.update(id(walk.objects[slot]) for slot in walk.pinned)
        self.dicts_in_use = {
            id(_read_attributes(walk.objects[step.slot]))
            for step in walk.steps
            if step.kind == steps.ATTRIBUTES and step.type.__dictoffset__ and step.values
        }
        self.verb, self.has_stores = "returns", False

    @property
    def tensors(self) -> list[Variable]:
        return self.lists[RESULT]

    def add(self, where: int, item: object) -> Operand:
        self.lists[where].append(item)
        return where, len(self.lists[where]) - 1

    def act(self, kind: int, *operands: Operand) -> Operand:
        if len(self.lists[MADE]) > MOST_ACTIONS:
            raise Refusal(f"it {self.verb} too many objects")
        return self.add(MADE, (kind, operands))

    def call(self, function: object, *operands: Operand) -> Operand:
        return self.act(MAKE_CALL, self.add(CONSTANT, function), *operands)

    def operand(self, value: Any) -> Operand:
        """The same object is the same operand, so results share what they did."""
        key = id(value)
        if key not in self.known:
            self.known[key] = None
            if key in self.walk.slots:
                self.known[key] = self.add(PASSED, self.walk.slots[key])
            elif is_atom(value) or key in self.fixed or type(value) in _SHAREABLE:
                self.known[key] = self.add(CONSTANT, value)
            else:
                self.known[key] = self.make(value)
        if (found := self.known[key]) is None:
            raise Refusal(f"it {self.verb} a {type(value).__name__} that contains itself")
        return found

    def make_dict(self, items: Any) -> Operand:
        return self.act(MAKE_DICT, *[self.operand(x) for item in items for x in item])

    def make(self, value: Any) -> Operand:
        cls = type(value)
        bases = [base for base in cls.__mro__ if not _is_python_class(base) and base is not Generic]
        has_attributes = cls.__dictoffset__ != 0 and bool(_read_attributes(value))
        if cls is Variable and not has_attributes:
            return self.add(RESULT, value)
        if cls is list:
            return self.act(MAKE_LIST, *map(self.operand, value))
        if cls in (dict, OrderedDict) and not has_attributes and id(value) not in self.dicts_in_use:
            made = self.make_dict(value.items())
            return made if cls is dict else self.call(OrderedDict, made)
        if is_named_result(cls):
            return self.call(cls, self.act(MAKE_LIST, *map(self.operand, value)))
        if not hasattr(cls, "__del__") and bases == [tuple, object] and not has_attributes:
            items = map(self.operand, tuple.__iter__(value))
            return self.act(MAKE_TUPLE, self.add(CONSTANT, cls), *items)
        if cls is types.SimpleNamespace:
            return self.call(lambda items: cls(**items), self.make_dict(vars(value).items()))
        if not hasattr(cls, "__del__") and bases == [object] and cls is not object:
            return self.make_instance(value)
        if _purity.is_numpy(cls, "number", "bool", "bool_") or (
            issubclass(cls, type)
            and (id(value) in self.walk.constants or not _is_python_class(value))
        ):
            return self.add(CONSTANT, value)
        what = "Variable that has attributes" if cls is Variable else cls.__name__
        raise Refusal(f"it {self.verb} a new {what}, which a replay cannot build")

    def make_instance(self, value: object) -> Operand:
        cls = type(value)
        slots: list[Operand] = []
        for slot in (slot for base in cls.__mro__ for slot in slots_of(base)):
            if (item := _read_field(value, slot)) is not _ABSENT:
                slots += self.add(CONSTANT, slot), self.operand(item)
        attributes = _read_attributes(value) if cls.__dictoffset__ else {}
        made = self.make_dict(attributes.items())
        if attributes and self.known.setdefault(id(attributes)) is not None:
            raise Refusal(f"it {self.verb} both a {cls.__name__} and its __dict__")
        return self.call(_new_instance, self.add(CONSTANT, cls), made, *slots)

    # Effects.

    def add_stores(self) -> None:
        """Raises Refusal unless all that the call changed was to put new objects in old places."""
        self.verb, walk = "stores", self.walk
        for step in walk.steps[1:]:
            owner = walk.objects[step.slot]
            if type(owner) is not step.type:
                self.refuse_change(walk.origins[step.slot])
            now = steps.read(step.kind, owner, step.keys)
            if len(now) != len(step.values):
                self.refuse_change(walk.origins[step.slot])
            if not all(map(operator.is_, now, step.values)):
                for index, (before, after) in enumerate(zip(step.values, now, strict=True)):
                    is_constant = step.expected[index] < 0
                    if not (before is after or (is_constant and _is_unchanged(before, after))):
                        self.store(step, index, after)

    def store(self, step: Step, index: int, value: object) -> None:
        """A new number or string would fail the guard at the next call, so it is not stored."""
        key, kind = step.key(index), step.kind
        is_storable = (
            key is not _ABSENT
            and _ABSENT is not value
            and step.values[index] is not _ABSENT
            and step.expected[index] != steps.ANY
            and kind not in (steps.CLASS, steps.LOCALS)
            and not (kind == steps.FIELDS and issubclass(step.type, (types.FunctionType, type)))
        )
        if not is_storable or (is_atom(value) and step.expected[index] < 0):
            self.refuse_change((step, index))
        owner, self.has_stores = self.add(PASSED, step.slot), True
        try:
            stored = self.operand(value)
        except Refusal as refusal:
            refusal.site = self.walk.describe((step, index))[1]
            raise
        if kind == steps.FIELDS:
            member = vars(types.CellType)[key] if type(key) is str else key
            self.call(member.__set__, owner, stored)
        elif kind == steps.ITEMS:
            self.call(list.__setitem__, owner, self.add(CONSTANT, key), stored)
        else:
            action = STORE_ATTRIBUTE if kind == steps.ATTRIBUTES else STORE_ENTRY
            self.act(action, owner, self.operand(key), stored)

    def refuse_change(self, origin: tuple[Step | None, int]) -> None:
        path, site = self.walk.describe(origin)
        raise Refusal(f"it changes {path}", site, may_pass=True)

    def description(self, returned: Operand) -> tuple[Any, ...]:
        """As _Replay takes it."""
        starts = [sum(map(len, self.lists[:where])) for where in range(CONSTANT)]

        def number(operand: Operand) -> int:
            where, index = operand
            return ~index if where == CONSTANT else starts[where] + index

        actions = tuple((kind, tuple(map(number, items))) for kind, items in self.lists[MADE])
        passed, constants = tuple(self.lists[PASSED]), tuple(self.lists[CONSTANT])
        return passed, len(self.tensors), constants, actions, number(returned)
