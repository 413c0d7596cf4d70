"""A reader of pickles that builds plain data, and calls only the functions that it is given.

Python's own unpickler would call methods of whatever a stream has built, such as ``__setitem__``
and ``__setstate__``, and lets a short stream ask for any amount of work.
"""

import itertools
import pickletools
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from varlib.serialization._elements import CheckpointError
from varlib.serialization._loading import Loading
from varlib.serialization._objects import Maker

# Opcodes whose argument is their value.
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "BINUNICODE8", "SHORT_BINUNICODE"),
    *("BINBYTES", "BINBYTES8", "SHORT_BINBYTES", "BYTEARRAY8"),
}
_SIMPLE_VALUES: dict[str, Callable[[], Any]] = {
    "NONE": lambda: None,
    "NEWTRUE": lambda: True,
    "NEWFALSE": lambda: False,
    "EMPTY_TUPLE": tuple,
    "EMPTY_LIST": list,
    "EMPTY_DICT": dict,
    "EMPTY_SET": set,
}
# How many items an opcode takes from the stack. The others take all since the last mark.
_ITEM_COUNTS = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}


class Ingredient:
    """Something that a stream builds its values from, and that may not be one of them."""

    name: str


class Arguments(tuple[Any, ...], Ingredient):
    """A tuple that has an ingredient in it, and so is one."""

    def __init__(self, items: list[Any]) -> None:
        self.name = next(item.name for item in items if isinstance(item, Ingredient))


@dataclass(eq=False)
class Function(Ingredient):
    """What a stream can call, with the exact types that each argument may have."""

    name: str
    body: Callable[..., Any]
    #: None stands for any value.
    parameters: tuple[tuple[type, ...] | None, ...]
    #: How many of the last arguments can be left out.
    optional: int = 0

    def accepts(self, arguments: tuple[Any, ...]) -> bool:
        return 0 <= len(self.parameters) - len(arguments) <= self.optional and all(
            not isinstance(argument, Ingredient) if types is None else type(argument) in types
            for argument, types in zip(arguments, self.parameters, strict=False)
        )


@dataclass(eq=False)
class Unfinished(Ingredient):
    """A value that can be made only once the stream has given its state."""

    finish: Callable[[Any], Any]
    value: Any = None
    name = "an unfinished NumPy value"


@dataclass
class Pickle:
    opcodes: Iterable[tuple[pickletools.OpcodeInfo, Any, int | None]]
    length: int


def _modern_name(module: str, name: str) -> str:
    """Protocols 0 to 2 use the names of Python 2."""
    return ".".join(NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name)))


def _check_plain(*values: Any) -> None:
    for value in values:
        if isinstance(value, Ingredient):
            raise CheckpointError(
                f"it holds a class or the like that varlib has no value for: {value.name}"
            )


class Reader:
    """By itself it knows no names. A subclass says what they stand for."""

    def __init__(self, pickle: Pickle, loading: Loading) -> None:
        self._pickle, self._loading = pickle, loading
        self._maker = Maker("its pickle", pickle.length, loading.allowed)
        #: By the id of a real class, what is called in its place.
        self._constructors: dict[int, Function] = {}
        self._stack: list[Any] = []
        self._below_marks: list[list[Any]] = []
        self._memo: dict[int, Any] = {}

    def find_global(self, name: str) -> Any:
        raise self._maker.damaged(f"it names {name:.200}")

    def find_persistent(self, reference: Any) -> Any:
        raise self._maker.damaged("it refers to a storage")

    def read(self) -> Any:
        for opcode, argument, _ in self._pickle.opcodes:
            self._step(opcode.name, argument)
        if len(self._stack) != 1 or self._below_marks:
            raise self._maker.damaged("it does not end with one value")
        _check_plain(self._stack[0])
        return self._stack[0]

    def _step(self, name: str, argument: Any) -> None:
        match name:
            case "BINPUT" | "LONG_BINPUT" | "PUT" | "MEMOIZE":
                index = len(self._memo) if argument is None else argument
                if not 0 <= index <= self._pickle.length:
                    raise CheckpointError("its pickle has an absurd memo index")
                self._memo[index] = self._top()
            case "BINGET" | "LONG_BINGET" | "GET":
                self._stack.append(self._recall(argument))
            case _ if name in _LITERALS:
                self._stack.append(argument)
            case _ if name in _SIMPLE_VALUES:
                self._stack.append(_SIMPLE_VALUES[name]())
            case "MARK":
                self._below_marks.append(self._stack)
                self._stack = []
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                items = self._items_for(name)
                is_plain = not any(map(isinstance, items, itertools.repeat(Ingredient)))
                self._stack.append(tuple(items) if is_plain else Arguments(items))
            case "APPEND" | "APPENDS" | "SETITEM" | "SETITEMS" | "ADDITEMS":
                items = self._items_for(name)
                self._fill(self._top(), name, items)
            case "LIST" | "DICT" if not self._items_for(name):  # protocol 0's empty ones
                self._stack.append([] if name == "LIST" else {})
            case "GLOBAL":
                self._stack.append(self.find_global(_modern_name(*argument.split(" ", 1))))
            case "STACK_GLOBAL":
                self._maker.budget.copy(*(parts := self._take(2)))
                self._stack.append(self.find_global(".".join(parts)))
            case "BINPERSID":
                self._stack.append(self.find_persistent(*self._take(1)))
            case "REDUCE":
                self._stack.append(self.call(*self._take(2)))
            case "BUILD":
                self._stack.append(self.give_state(*self._take(2)))
            case "NEWOBJ" | "NEWOBJ_EX":
                self._stack.append(self._new(*self._take(2 if name == "NEWOBJ" else 3)))
            case "STRING" | "BINSTRING" | "SHORT_BINSTRING":
                self._stack.append(self._old_text(argument.encode("latin1")))
            case "FROZENSET":
                self._fill(members := set[Any](), "ADDITEMS", self._items_for(name))
                self._stack.append(frozenset(members))
            case "POP":  # as after a tuple that contains itself
                self._take(1)
            case "POP_MARK":
                self._items_for(name)
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _:
                raise CheckpointError(f"its pickle has {name}, which plain data does not need")

    def _top(self) -> Any:
        if not self._stack:
            raise self._maker.damaged("a value is missing")
        return self._stack[-1]

    def _take(self, count: int) -> list[Any]:
        if len(self._stack) < count:
            raise self._maker.damaged("a value is missing")
        taken = self._stack[-count:]
        del self._stack[-count:]
        return taken

    def _items_for(self, name: str) -> list[Any]:
        if name in _ITEM_COUNTS:
            return self._take(_ITEM_COUNTS[name])
        if not self._below_marks:
            raise self._maker.damaged(f"{name} has no mark before it")
        items, self._stack = self._stack, self._below_marks.pop()
        return items

    def _recall(self, index: int) -> Any:
        if index not in self._memo:
            raise self._maker.damaged("it refers to a value that it has not defined")
        known = self._memo[index]
        return known.value if type(known) is Unfinished and known.value is not None else known

    def _old_text(self, data: bytes) -> bytes | str:
        """A string of Python 2."""
        encoding = self._loading.encoding
        try:
            return data if encoding == "bytes" else data.decode(encoding)
        except UnicodeDecodeError:
            raise CheckpointError(
                f"it has text from Python 2 that is not {encoding}; try encoding='latin1'"
            ) from None

    def _fill(self, container: Any, name: str, items: list[Any]) -> None:
        _check_plain(*items)
        if name.startswith("APPEND"):
            self._maker.append(container, items)
        elif name.startswith("SETITEM"):
            self._maker.assign(container, items)
        elif type(container) is set:
            container.update(self._maker.budget.keys(items))
        else:
            raise self._maker.damaged(f"it applies {name} to a {type(container).__name__}")

    def call(self, function: Any, arguments: Any) -> Any:
        function = self._constructors.get(id(function), function)
        if type(function) is not Function:
            _check_plain(arguments)
            return self._maker.call(function, arguments)
        if type(arguments) not in (tuple, Arguments) or not function.accepts(arguments):
            raise self._maker.damaged(f"it gives {function.name} the wrong arguments")
        self._maker.budget.copy(arguments, *arguments)
        return function.body(*arguments)

    def _new(self, cls: Any, arguments: Any, keywords: Any = None) -> Any:
        if id(cls) in self._constructors and keywords is None:
            return self.call(cls, arguments)
        _check_plain(arguments)
        return self._maker.new(cls, arguments, {} if keywords is None else keywords)

    def give_state(self, target: Any, state: Any) -> Any:
        if type(target) is Unfinished and isinstance(state, tuple):
            self._maker.budget.copy(state, *state)
            target.value = target.finish(state)
            return target.value
        _check_plain(state)
        self._maker.give_state(target, state)
        return target


class Survey(Reader):
    """Finds the names and the persistent references in a pickle. It builds only tuples."""

    def __init__(self, pickle: Pickle, loading: Loading) -> None:
        super().__init__(pickle, loading)
        self.names: dict[str, None] = {}
        self.references: list[Any] = []
        self.read()

    def find_global(self, name: str) -> str:
        self.names[name] = None
        return name

    def find_persistent(self, reference: Any) -> None:
        self.references.append(reference)

    def _old_text(self, data: bytes) -> str:
        return data.decode("latin1")

    def _ignore(self, *_: Any, **__: Any) -> None:
        pass

    _fill = call = _new = give_state = _ignore
