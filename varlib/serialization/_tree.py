"""From named tensors and a JSON tree to nested state. Version 2 only adds to version 1."""

import base64
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from varlib import _varext
from varlib._varext import Generator, Variable
from varlib.serialization import _tags
from varlib.serialization._elements import CheckpointError, parsing
from varlib.serialization._limits import Nesting, parse_json, too_deep
from varlib.serialization._loading import Loading
from varlib.serialization._numpy_values import NUMPY_TYPES
from varlib.serialization._objects import Maker
from varlib.serialization._tags import HARMLESS, MAPPINGS, SEQUENCES, VARIABLES
from varlib.serialization._views import Tensors

_UNMADE = object()
#: How long the node of an empty container is.
_EMPTY_LENGTHS = dict.fromkeys([*SEQUENCES, *MAPPINGS], 1) | {"deque": 2, "default_dict": 2}


def _unknown(node: Any) -> CheckpointError:
    return CheckpointError(f"its tree has the unknown entry {node!r:.80}")


def _is_pair(node: Any) -> bool:
    return type(node) is list and len(node) == 2


class _Builder:
    """What can change is made before its contents are, so that they may refer to it."""

    def __init__(self, tensors: Tensors, loading: Loading, length: int) -> None:
        self._tensors, self._loading = tensors, loading
        self._maker = Maker("its tree", length, loading.allowed)
        self._nesting = Nesting(lambda: too_deep("its tree"))
        self._values: list[Any] = []

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            if type(node) is dict:
                raise _unknown(node)
            return node
        state = None
        match node:
            case ["ref", int(number)]:
                if not 0 <= number < len(self._values) or self._values[number] is _UNMADE:
                    raise self._maker.damaged("it refers to a value that it has not defined")
                self._nesting.refer_to(number)
                return self._values[number]
            case ["state", list(node), state]:
                pass
        if not node or type(tag := node[0]) is not str:
            raise _unknown(node)
        number = self._nesting.begin(len(node) > _EMPTY_LENGTHS.get(tag, len(node)))
        self._values.append(_UNMADE)
        value = self._values[number] = self._tagged(tag, node, number)
        if state is not None:
            self._maker.give_state(value, self.value(state))
        self._nesting.end()
        return value

    def _made(self, number: int, value: Any) -> Any:
        self._values[number] = value
        return value

    def _all(self, nodes: list[Any]) -> list[Any]:
        return [self.value(node) if type(node) in (list, dict) else node for node in nodes]

    def _pairs(self, pairs: list[Any]) -> list[Any]:
        """Keys and items in turn."""
        if not all(map(_is_pair, pairs)):
            raise _unknown(pairs)
        return self._all([node for pair in pairs for node in pair])

    def _tagged(self, tag: str, node: list[Any], number: int) -> Any:
        if tag in MAPPINGS:
            return self._mapping(MAPPINGS[tag], node[1:], number)
        if tag in SEQUENCES:
            return self._sequence(SEQUENCES[tag], node[1:], number)
        match node:
            case [_, str(name), str(origin), bool(trains), bool(volatile)] if tag in VARIABLES:
                return self._variable(VARIABLES[tag], name, origin, trains, volatile)
            case ["subclass", str(cls), str(name), str(origin), bool(trains), bool(volatile)]:
                kind = self._loading.allowed.find(cls)
                return self._variable(kind, name, origin, trains, volatile)
            case ["object", str(name), args, kwargs, list(items), list(pairs)]:
                return self._object(name, args, kwargs, items, pairs, number)
        return self._leaf(node)

    def _mapping(self, kind: type, nodes: list[Any], number: int) -> Any:
        mapping = self._made(number, kind())
        if kind is defaultdict and nodes:
            mapping.default_factory = factory = self.value(nodes.pop(0))
            if not (factory is None or callable(factory)):
                raise self._maker.damaged(f"the factory of a defaultdict is a {type(factory)}")
        self._maker.assign(mapping, self._pairs(nodes))
        return mapping

    def _sequence(self, kind: type, nodes: list[Any], number: int) -> Any:
        if kind is deque and nodes:
            self._made(number, deque(maxlen=self.value(nodes[0]))).extend(self._all(nodes[1:]))
        elif kind is list:
            self._made(number, []).extend(self._all(nodes))
        elif kind is set:
            self._made(number, set()).update(self._maker.budget.keys(self._all(nodes)))
        else:
            items = self._all(nodes)
            return kind(self._maker.budget.keys(items) if kind is frozenset else items)
        return self._values[number]

    def _variable(self, kind: Any, name: str, origin: str, trains: bool, volatile: bool) -> Any:
        variable = Variable._make_subclass(kind, self._tensors.placed(name, origin))
        variable.volatile = volatile
        variable.requires_grad = trains
        return variable

    def _object(
        self, name: str, args: Any, kwargs: Any, items: list[Any], pairs: list[Any], number: int
    ) -> Any:
        maker, function = self._maker, self._loading.allowed.find(name)
        args, kwargs = self.value(args), self.value(kwargs)
        value = maker.call(function, args) if kwargs is None else maker.new(function, args, kwargs)
        self._made(number, value)
        if items:
            maker.append(value, self._all(items))
        if pairs:
            maker.assign(value, self._pairs(pairs))
        return value

    def _array(self, kind: str, name: str, dtype: np.dtype[Any]) -> Any:
        bits = self._tensors.stored(name).numpy()
        if bits.dtype != _tags.stored_type(dtype) or (kind == "array_scalar" and bits.ndim):
            raise CheckpointError(f"its tensor {name!r:.80} cannot be an {kind} of {dtype}")
        return bits.view(dtype) if kind == "array" else bits.view(dtype)[()]

    def _generator(self, name: str, origin: str = "cpu") -> Generator:
        """One from a CUDA device goes where that device's Variables go."""
        probe = _varext.empty(0)
        if origin != "cpu":
            probe = self._loading.place(probe, origin)
        generator = Generator(probe.device if probe.is_cuda else "cpu")
        generator.set_state(self._tensors.stored(name))
        return generator

    def _leaf(self, node: list[Any]) -> Any:
        match node:
            case ["array" | "array_scalar" as kind, str(name), str(dtype)] if dtype in NUMPY_TYPES:
                return self._array(kind, name, NUMPY_TYPES[dtype])
            case ["generator", str()] | ["generator", str(), str()]:
                return self._generator(*node[1:])
            case ["bytes", str(text)]:
                return base64.b64decode(text, validate=True)
            case ["bytearray", str(text)]:
                return bytearray(base64.b64decode(text, validate=True))
            case ["float", str(text)]:
                return float(text)
            case ["complex", str(text)]:
                return complex(text)
            case ["dtype", str(name)] if name in _tags.DTYPES:
                return _tags.DTYPES[name]
            case ["device", str(name)]:
                return _varext.device(name)
            case ["global", str(name)]:
                return HARMLESS[name] if name in HARMLESS else self._loading.allowed.find(name)
        raise _unknown(node)


def _texts(metadata: dict[str, Any]) -> tuple[bytes, bytes]:
    """The JSON of the tree and of the storages."""
    version = metadata[_tags.VERSION_KEY]
    if isinstance(version, str) and version not in map(str, range(1, _tags.FORMAT_VERSION + 1)):
        raise CheckpointError(
            f"it has format version {version:.20}, and this varlib reads 1 to "
            f"{_tags.FORMAT_VERSION}; upgrade varlib"
        )
    parts = {_tags.STORAGES_KEY: "[]"} | metadata if version == "1" else metadata
    for key in (_tags.VERSION_KEY, _tags.TREE_KEY, _tags.STORAGES_KEY):
        if not isinstance(parts.get(key), str):
            raise CheckpointError(f"its metadata should have text for {key}")
    return parts[_tags.TREE_KEY].encode(), parts[_tags.STORAGES_KEY].encode()


def unflatten(stored: dict[str, Variable], metadata: dict[str, Any], loading: Loading) -> Any:
    if _tags.VERSION_KEY not in metadata:  # a plain safetensors file
        return {name: loading.place(tensor, "cpu") for name, tensor in stored.items()}
    with parsing("its metadata"):
        tree, storages = _texts(metadata)
        tensors = Tensors(stored, parse_json(storages, "its metadata"), loading)
    with parsing("its tree"):
        return _Builder(tensors, loading, len(tree)).value(parse_json(tree, "its tree"))


def _names_in(node: Any) -> Iterator[str]:
    """Lists that only group nodes have no tag, and could be mistaken for nodes."""
    match node:
        case ["global", str(name)] if name not in HARMLESS:
            yield name
            return
        case ["subclass", str(name), *_]:
            yield name
            return
        case ["object", str(name), args, kwargs, list(items), list(pairs)]:
            yield name
            children = [args, kwargs, *items]
        case ["default_dict", factory, *pairs]:
            children = [factory]
        case [str(tag), *pairs] if tag in MAPPINGS:
            children = []
        case [_, *children]:
            pairs = []
        case _:
            return
    for child in [*children, *(part for pair in pairs for part in pair)]:
        yield from _names_in(child)


def globals_in(metadata: dict[str, Any]) -> set[str]:
    """The names that a file needs permission for."""
    if _tags.VERSION_KEY not in metadata:
        return set()
    with parsing("its tree"):
        return set(_names_in(parse_json(_texts(metadata)[0], "its tree")))
