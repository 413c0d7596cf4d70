"""From nested state to named tensors and a JSON tree."""

import base64
import copyreg
import enum
import inspect
import json
import math
import pathlib
import sys
import types
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from varlib import _varext
from varlib._support.dtypes import name_of_dtype
from varlib._support.mistakes import warn
from varlib._varext import Generator, Variable
from varlib.serialization import _tags, _views
from varlib.serialization._allowed import Allowed, full_name
from varlib.serialization._limits import MAX_DEPTH, Nesting
from varlib.serialization._numpy_values import NUMPY_TYPES
from varlib.serialization._objects import WITH_ATTRIBUTES, can_be_attribute
from varlib.serialization._safetensors import METADATA, check_header_fits

_CONTAINER_TAGS = {kind: tag for tag, kind in (_tags.SEQUENCES | _tags.MAPPINGS).items()}
_VARIABLE_TAGS = {kind: tag for tag, kind in _tags.VARIABLES.items()}
_HARMLESS_NAMES = {id(value): name for name, value in _tags.HARMLESS.items()}
_NEW, _NEW_WITH_KEYWORDS = (vars(copyreg)[name] for name in ("__newobj__", "__newobj_ex__"))


def _is_record(kind: type) -> bool:
    """Whether a class is made to hold data. Such are written before they have been allowed."""
    namespace = getattr(sys.modules.get("argparse"), "Namespace", types.SimpleNamespace)
    return (
        issubclass(kind, (namespace, types.SimpleNamespace, enum.Enum, pathlib.PurePath))
        or (issubclass(kind, tuple) and hasattr(kind, "_fields"))
        or hasattr(kind, "__dataclass_fields__")
    )


def _too_deep() -> ValueError:
    return ValueError(f"save: the state nests more than {MAX_DEPTH} deep")


class _Flattener:
    def __init__(self) -> None:
        self.tensors: dict[str, Variable] = {}
        #: The ids of the tensors in modules' state dicts, which other tools expect to find.
        self.exported: set[int] = set()
        self.hooked: list[str] = []
        self._allowed, self._nesting = Allowed(), Nesting(_too_deep)
        self._path: list[Any] = []
        # By id, each value's number. The value is held so that no other gets its id.
        self._numbers: dict[int, tuple[int, Any]] = {}
        self._unmade: set[int] = set()  # what `load` can make only after its contents
        self._tensor_names: dict[tuple[Any, ...], str] = {}
        self._taken_names = {METADATA}
        self._globals: dict[str, Any] = {}
        self._text_bytes = 0
        self._is_in_key = False

    def _where(self) -> str:
        return ".".join(map(str, self._path))

    def _at(self) -> str:
        return f" at {self._where()!r:.200}" if self._path else ""

    def _refusal(self, what: str, problem: str) -> TypeError:
        return TypeError(f"save: {what}{self._at()} {problem}")

    def _spend(self, count: int) -> None:
        """A state can repeat a long text more often than there is memory to write it out."""
        self._text_bytes += count
        check_header_fits(self._text_bytes)

    def new_name(self, name: str) -> str:
        while name in self._taken_names:
            name += f"#{len(self._taken_names)}"
        self._spend(len(name))  # each repeats the keys above it
        self._taken_names.add(name)
        return name

    def _store(self, tensor: Variable) -> str:
        """The name of the tensor in the file. Identical views, such as tied weights, have one."""
        layout = tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype
        identity = tensor.untyped_storage(), *layout
        if identity not in self._tensor_names:
            name = self.new_name(self._where().encode(errors="replace").decode() or "value")
            self._tensor_names[identity], self.tensors[name] = name, tensor
        return self._tensor_names[identity]

    def _child(self, value: Any, key: Any) -> Any:
        self._path.append(key)
        node = self.node(value)
        self._path.pop()
        return node

    def _key(self, key: Any, label: Any) -> Any:
        outer, self._is_in_key = self._is_in_key, True
        node = self._child(key, label)
        self._is_in_key = outer
        return node

    def node(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool or (kind is float and math.isfinite(value)):
            return value
        if kind is str or kind is int:
            self._spend(len(value) if kind is str else value.bit_length() // 4)
            return value
        # Keys are written out, since `load` limits the hashing of values that are repeated.
        if id(value) in self._numbers and not (
            self._is_in_key and kind in (tuple, frozenset, bytes)
        ):
            if id(value) in self._unmade:
                raise self._refusal(f"a {kind.__name__}", "contains itself, and cannot be rebuilt")
            self._nesting.refer_to(number := self._numbers[id(value)][0])
            return ["ref", number]
        number = self._nesting.begin(kind in _CONTAINER_TAGS and len(value) > 0)
        self._numbers[id(value)] = number, value
        self._spend(len('["set"]'))
        node = self._tagged(value)
        self._nesting.end()
        return node

    def _tagged(self, value: Any) -> list[Any]:
        kind = type(value)
        if isinstance(value, Variable):
            return self._with_state(self._variable(value), self._state_of(value))
        if kind in _CONTAINER_TAGS:
            node = self._mapping(value) if isinstance(value, dict) else self._sequence(value)
            return self._with_state(node, self._state_of(value))
        if kind is np.ndarray or isinstance(value, np.generic):
            return self._array(value)
        if kind is Generator:
            return ["generator", self._store(value.get_state()), str(value.device)]
        if kind in (bytes, bytearray):
            self._spend(len(value))
            return [kind.__name__, base64.b64encode(value).decode()]
        if kind is _varext.dtype:
            return ["dtype", name_of_dtype(value)]
        if kind in (float, complex, _varext.device):
            return [kind.__name__, str(value)]
        if id(value) in _HARMLESS_NAMES:
            return ["global", _HARMLESS_NAMES[id(value)]]
        if value in self._allowed or isinstance(value, type | types.FunctionType):
            return ["global", self._global_name(value)]
        if isinstance(value, dict) and value.__reduce_ex__(4)[0] is dict:  # a Module's registry
            return self._mapping(dict(value))
        return self._object(value)

    def _sequence(self, value: Any) -> list[Any]:
        kind, write = type(value), self._key if isinstance(value, set | frozenset) else self._child
        node = [_CONTAINER_TAGS[kind], *([value.maxlen] if kind is deque else [])]
        if kind in (tuple, frozenset):
            self._unmade.add(id(value))
        node += [write(item, index) for index, item in enumerate(value)]
        self._unmade.discard(id(value))
        return node

    def _mapping(self, value: dict[Any, Any]) -> list[Any]:
        node: list[Any] = [_CONTAINER_TAGS[type(value)]]
        if type(value) is defaultdict:
            node.append(self._child(value.default_factory, "default_factory"))
        node += [[self._key(key, key), self._child(item, key)] for key, item in value.items()]
        if type(value) is OrderedDict and hasattr(value, "_metadata"):
            self.exported.update(map(id, value.values()))
        return node

    def _variable(self, value: Variable) -> list[Any]:
        if value.is_meta:
            raise RuntimeError(f"save: the Variable{self._at()} is on the meta device")
        if value.backward_hooks or value._post_accumulate_grad_hooks:
            self.hooked.append(self._where())
        plain = Variable.detach(value) if vars(value) else value  # an attribute can hide a method
        fields = [self._store(plain), str(value.device), value.requires_grad, value.volatile]
        if type(value) in _VARIABLE_TAGS:
            return [_VARIABLE_TAGS[type(value)], *fields]
        return ["subclass", self._global_name(type(value), value), *fields]

    def _array(self, value: Any) -> list[Any]:
        if value.dtype.name not in NUMPY_TYPES:
            what = f"NumPy data of type {value.dtype}"
            raise self._refusal(what, "cannot be stored: only bools and numbers can")
        array = np.asarray(value, value.dtype.name)
        bits = array.view(_tags.stored_type(array.dtype))
        kind = "array" if isinstance(value, np.ndarray) else "array_scalar"
        return [kind, self._store(_varext.tensor(bits)), array.dtype.name]

    def _state_of(self, value: Any) -> Any:
        kind = type(value)
        if kind in WITH_ATTRIBUTES:
            for name in vars(value):
                if not can_be_attribute(kind, name):
                    raise self._refusal(f"a {kind.__name__}", f"cannot keep the attribute {name!r}")
            return dict(vars(value)) or None
        if not isinstance(value, Variable):
            return None
        is_own = inspect.getattr_static(kind, "__getstate__") is not Variable.__getstate__
        return value.__getstate__() if is_own else object.__getstate__(value)

    def _with_state(self, node: list[Any], state: Any) -> list[Any]:
        return node if state is None else ["state", node, self._child(state, "__dict__")]

    def _global_name(self, value: Any, instance: Any = None) -> str:
        name = self._allowed.name_of(value)
        if name is None and isinstance(value, type) and _is_record(value):
            name = full_name(value)
        if name is None:
            own_name = getattr(value, "__name__", type(value).__name__)
            raise self._refusal(
                f"a {own_name}" if type(instance) is value else own_name,
                "cannot be stored without code. Save plain data such as a state_dict(), allow it "
                "with varlib.serialization.safe_globals, or use pickle if you trust whoever can "
                "write the file.",
            )
        if self._globals.setdefault(name, value) is not value:
            raise self._refusal(f"the class {name}", "has the name of another in the state")
        return name

    def _object(self, value: Any) -> list[Any]:
        """An instance, as its ``__reduce_ex__`` describes it."""
        kind = type(value)
        self._global_name(kind, value)
        # Some versions of Python reduce a member of an enum to a call of getattr.
        recipe = (kind, (value.value,)) if isinstance(value, enum.Enum) else value.__reduce_ex__(4)
        if isinstance(recipe, str) or any(recipe[5:]):
            raise self._refusal(f"a {kind.__name__}", "is pickled in a way that save cannot follow")
        parts: list[Any] = [*recipe, None, None, None]
        function, args, state, items, pairs = parts[:5]
        kwargs = None
        if function is _NEW:
            function, args, kwargs = args[0], args[1:], {}
        elif function is _NEW_WITH_KEYWORDS:
            function, args, kwargs = args
        node: list[Any] = ["object", self._global_name(function)]
        self._unmade.add(id(value))
        node += [self._child(args, "args"), self._child(kwargs, "kwargs")]
        self._unmade.discard(id(value))
        node.append([self._child(item, index) for index, item in enumerate(items or ())])
        node.append([[self._key(key, key), self._child(item, key)] for key, item in pairs or ()])
        return self._with_state(node, state)


def flatten(state: object) -> tuple[dict[str, Variable], dict[str, str]]:
    """The tensors and the metadata of a safetensors file."""
    flattener = _Flattener()
    tree = flattener.node(state)
    tensors, storages = _views.pack(flattener.tensors, flattener.exported, flattener.new_name)
    if flattener.hooked:
        warn(f"save: leaving out the hooks of {flattener.hooked!r:.200}")
    return tensors, {
        _tags.VERSION_KEY: str(_tags.FORMAT_VERSION),
        _tags.TREE_KEY: json.dumps(tree, separators=(",", ":")),
        _tags.STORAGES_KEY: json.dumps(storages, separators=(",", ":")),
    }
