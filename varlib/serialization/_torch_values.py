"""What the names in a pickle from ``torch.save`` stand for, and the tensors that it describes."""

import functools
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from varlib import _tensor_types, _varext
from varlib._support.dtypes import name_of_dtype
from varlib._varext import Size, Storage, Variable
from varlib.nn.parameter import Buffer, Parameter
from varlib.serialization import _elements, _numpy_values
from varlib.serialization._elements import Bytes, CheckpointError
from varlib.serialization._layouts import Layout
from varlib.serialization._limits import is_shape
from varlib.serialization._loading import Loading
from varlib.serialization._pickles import Arguments, Function, Ingredient, Pickle, Reader
from varlib.serialization._views import layout_of, view


@dataclass(eq=False)
class _ElementType(Ingredient):
    """A class of storages, or a dtype that varlib lacks."""

    name: str
    type_name: str


@dataclass(eq=False)
class _Elements(Ingredient):
    """Those of a storage, on their device."""

    values: Variable
    type_name: str
    origin: str
    #: What an untyped storage holds, until a tensor says how to read it.
    raw: Bytes | None = None
    #: The type and the sign that its tensors give it. They could not share it otherwise.
    reading: tuple[str, bool] | None = None
    name = "a part of a storage"

    @functools.cached_property
    def conjugates(self) -> Variable:
        """PyTorch's conjugate views are flagged. Here they share a copy."""
        return self.values.conj()


class Reference(NamedTuple):
    key: str
    type_name: str
    origin: str
    length: int
    is_untyped: bool
    #: Before PyTorch 0.4.1, a storage could be this range of another.
    part: tuple[int, int] | None


_STORAGE_TYPES = {
    "Bool": "BOOL",
    "Byte": "U8",
    "Char": "I8",
    "Short": "I16",
    "Int": "I32",
    "Long": "I64",
    "Float": "F32",
    "Double": "F64",
    "Half": "F16",
    "BFloat16": "BF16",
    "ComplexFloat": "C64",
    "ComplexDouble": "C128",
}
_UNTYPED = "torch.storage.UntypedStorage"
_ELEMENT_TYPES = {
    **{
        f"{module}.{name}Storage": code
        for name, code in _STORAGE_TYPES.items()
        for module in ("torch", "torch.cuda")
    },
    **{f"torch.uint{bits}": f"U{bits}" for bits in (16, 32, 64)},
    _UNTYPED: "U8",
}
_VALUES: dict[str, Any] = {
    **{name: _ElementType(name, code) for name, code in _ELEMENT_TYPES.items()},
    **{f"torch.{name_of_dtype(dtype)}": dtype for dtype in _elements.TYPE_NAMES},
    **_numpy_values.GLOBALS,
}
_DTYPE, _SHAPE, _HOOKS = (
    (_varext.dtype, _ElementType),
    (tuple, Size),
    (type(None), OrderedDict, dict),
)
_FLAGS = (type(None), dict)


def as_text(field: Any) -> Any:
    """With ``encoding="bytes"``, the format's own short strings arrive as bytes too."""
    return field.decode("latin1") if type(field) is bytes and len(field) < 100 else field


def parse_reference(reference: Any) -> Reference:
    """A survey leaves the class of the storage as its name."""
    fields = reference if isinstance(reference, tuple) and len(reference) <= 6 else ()
    match [*map(as_text, fields)]:
        case ["storage", _ElementType(kind) | str(kind), str(key), str(origin), int(length), *more]:
            common = key, _ELEMENT_TYPES.get(kind, ""), origin, length, kind == _UNTYPED
            match more if kind in _ELEMENT_TYPES and is_shape([length]) else None:
                case [] | [None]:
                    return Reference(*common, None)
                case [(_, start, count)] if is_shape([start, count]) and start + count <= length:
                    return Reference(*common, None if count == length else (start, start + count))
    raise CheckpointError("a reference to a storage in its pickle is damaged")


def _type_name(dtype: _varext.dtype | _ElementType) -> str:
    return dtype.type_name if isinstance(dtype, _ElementType) else _elements.TYPE_NAMES[dtype]


def _layout(offset: int, size: Any, stride: Any) -> Layout:
    if not all(map(is_shape, ([offset], size, stride))) or len(size) != len(stride):
        raise CheckpointError("the shape or the strides of a tensor in its pickle are damaged")
    return Layout(offset, tuple(size), tuple(stride))


def _check_no_hooks(hooks: Any) -> None:
    if hooks is not None and (not isinstance(hooks, dict) or hooks):
        raise CheckpointError("it has a tensor with hooks, which varlib does not load")


def _size(sizes: Any = ()) -> Size:
    if not all(type(size) is int for size in sizes):
        raise CheckpointError("a Size in its pickle is damaged")
    return Size(sizes)


def _device(kind: str, *index: int) -> _varext.device | str:
    """One that varlib lacks, such as "mps", stays a name, which raises only if it is used."""
    if kind in ("cpu", "cuda", "meta") or not kind.isalpha():
        return _varext.device(kind, *index)
    return ":".join([kind, *map(str, index)])


def _encode(text: str, encoding: str) -> bytes:
    """Protocols 0 to 2 write bytes so. Any other encoding would be imported by its name."""
    if encoding not in ("latin1", "latin-1"):
        raise CheckpointError(f"it has bytes in the encoding {encoding!r:.20}")
    return text.encode("latin1")


def _bytearray(data: bytes | str = b"", encoding: str = "") -> bytearray:
    return bytearray(_encode(data, encoding) if isinstance(data, str) else data)


def _strided(name: str) -> _varext.layout:
    if name != "torch.strided":
        raise CheckpointError(f"it needs the layout {name:.50}, and varlib has only dense tensors")
    return _varext.strided


class TorchReader(Reader):
    def __init__(
        self,
        pickle: Pickle,
        loading: Loading,
        fetch: Callable[[str], Bytes],
        byte_order: str = "<",
    ) -> None:
        super().__init__(pickle, loading)
        self._fetch, self._byte_order = fetch, byte_order
        self._by_key: dict[Any, _Elements] = {}
        self._by_storage: dict[Storage, _Elements] = {}
        self._moved: dict[tuple[Any, ...], Variable] = {}
        self.globals = _VALUES | {function.name: function for function in self._functions()}
        for name, (cls, body, *parameters) in self._classes().items():
            self.globals[name] = cls
            self._constructors[id(cls)] = Function(name, body, tuple(parameters), len(parameters))

    def _classes(self) -> dict[str, tuple[Any, ...]]:
        """Each real class, what is called in its place, and its arguments' types."""
        keys, number = self._maker.budget.keys, (int, float)
        return {
            "builtins.set": (set, lambda items=(): set(keys(list(items))), (list, tuple)),
            "builtins.frozenset": (frozenset, lambda items=(): frozenset(keys(items)), (list,)),
            "builtins.bytes": (bytes, bytes),
            "builtins.bytearray": (bytearray, _bytearray, (bytes, str), (str,)),
            "builtins.complex": (complex, complex, number, number),
            "collections.OrderedDict": (OrderedDict, self._ordered_dict, (list, tuple)),
            "collections.Counter": (Counter, self._counter, (dict,)),
            "torch.Size": (Size, _size, (tuple, list)),
            "torch.device": (_varext.device, _device, (str,), (int,)),
            "torch.nn.parameter.Parameter": (Parameter, Parameter, (Variable,), (bool,)),
            "torch.Tensor": (Variable, _tensor_types.FloatTensor),
            **{f"torch.{cls.__name__}": (cls, cls) for cls in _tensor_types.BY_DTYPE.values()},
        }

    def _functions(self) -> list[Function]:
        tensor = (Storage, _Elements), (int,), _SHAPE, _SHAPE
        flags, parameter = ((bool,), _HOOKS), ((Variable,), (bool,), _HOOKS)
        moved = (Variable, np.ndarray), _DTYPE, (str,), (bool,)
        rebuilders: dict[str, tuple[Any, ...]] = {
            "tensor": (self._tensor, tensor),
            "tensor_v2": (self._tensor, (*tensor, *flags, _FLAGS), 2),
            "tensor_v3": (self._tensor_with_dtype, (*tensor, *flags, _DTYPE, _FLAGS), 1),
            "parameter": (self._parameter, parameter),
            "parameter_with_state": (self._parameter, (*parameter, None)),
            "meta_tensor_no_storage": (self._meta_tensor, (_DTYPE, _SHAPE, _SHAPE, (bool,))),
            "device_tensor_from_cpu_tensor": (self._device_tensor, moved),
            "device_tensor_from_numpy": (self._device_tensor, moved),
        }
        typed = (Function,), None, (tuple, Arguments), None
        return [
            *(
                Function(f"torch._utils._rebuild_{name}", *rest)
                for name, rest in rebuilders.items()
            ),
            Function("torch._tensor._rebuild_from_type_v2", self._tensor_with_state, typed),
            Function("torch.serialization._get_layout", _strided, ((str,),)),
            Function("_codecs.encode", _encode, ((str,), (str,))),
        ]

    def read(self) -> Any:
        try:
            return super().read()
        finally:  # the functions refer back to the reader, in cycles that would hold the file
            vars(self).clear()

    def find_global(self, name: str) -> Any:
        return self.globals[name] if name in self.globals else self._loading.allowed.find(name)

    def _ordered_dict(self, pairs: Any = ()) -> Any:
        """Python 2 passes the items."""
        if not all(type(pair) in (list, tuple) and len(pair) == 2 for pair in pairs):
            raise self._maker.damaged("an OrderedDict has items that are not pairs")
        made: OrderedDict[Any, Any] = OrderedDict()
        self._maker.budget.copy(*pairs)
        self._maker.assign(made, [part for pair in pairs for part in pair])
        return made

    def _counter(self, counts: Any = None) -> Any:
        self._maker.budget.keys(list(counts or ()))
        return Counter(counts)

    def find_persistent(self, reference: Any) -> Storage | _Elements:
        key, type_name, origin, length, is_untyped, part = parse_reference(reference)
        # Empty storages of different types can have one key.
        if (identity := key if length else (key, type_name)) not in self._by_key:
            data = self._fetch(key) if length else b""
            if len(data) != length * _elements.item_size(type_name):
                raise CheckpointError(f"its storage {key:.80} and its pickle disagree on the size")
            values = self._read(data, type_name, origin)
            elements = _Elements(values, type_name, origin, data if is_untyped else None)
            self._by_key[identity] = self._by_storage[values.untyped_storage()] = elements
        elements = self._by_key[identity]
        if elements.type_name != type_name:
            raise CheckpointError(f"its storage {key:.80} has two types")
        if part is None:
            return elements.values.untyped_storage()
        return _Elements(elements.values[slice(*part)], type_name, origin, None, (type_name, False))

    def _read(self, data: Bytes, type_name: str, origin: str) -> Variable:
        return self._loading.place(self._loading.decode(data, type_name, self._byte_order), origin)

    def _values(self, storage: Any, type_name: str | None, flags: Any) -> Variable:
        is_negated, is_conjugate = (bool(flags) and flags.get(f) is True for f in ("neg", "conj"))
        elements: _Elements = self._by_storage.get(storage, storage)
        reading = type_name or elements.type_name, is_negated
        if elements.reading is None:
            if reading[0] != elements.type_name:
                if elements.raw is None:
                    raise self._maker.damaged("a tensor and its storage disagree on the dtype")
                elements.values = self._read(elements.raw, reading[0], elements.origin)
            if is_negated:
                elements.values = -elements.values
            elements.reading = reading
            self._by_storage[elements.values.untyped_storage()] = elements
        elif elements.reading != reading and elements.values.numel():
            raise CheckpointError("it views one storage with two dtypes, or both negated and not")
        return elements.conjugates if is_conjugate else elements.values

    def _tensor(
        self,
        storage: Any,
        offset: int,
        size: Any,
        stride: Any,
        trains: bool = False,
        hooks: Any = None,
        flags: Any = None,
        type_name: str | None = None,
    ) -> Variable:
        _check_no_hooks(hooks)
        values = self._values(storage, type_name, flags)
        layout = _layout(offset, size, stride)
        if layout.numel and layout.end > values.numel():
            raise self._maker.damaged(f"a tensor of shape {list(size)} lies outside its storage")
        layout = layout._replace(offset=offset + values.storage_offset())
        return view(values, layout).requires_grad_(trains)

    def _tensor_with_dtype(self, *arguments: Any) -> Variable:
        """The dtype comes between the hooks and the flags."""
        rebuild = functools.partial(self._tensor, type_name=_type_name(arguments[6]))
        return rebuild(*arguments[:6], *arguments[7:])

    def _meta_tensor(self, dtype: Any, size: Any, stride: Any, trains: bool) -> Variable:
        layout = _layout(0, size, stride)
        kind = _elements.DTYPES[_type_name(dtype)]
        values = _varext.empty(layout.end if layout.numel else 0, dtype=kind, device="meta")
        return view(values, layout).requires_grad_(trains)

    def _device_tensor(self, data: Any, dtype: Any, origin: str, trains: bool) -> Variable:
        """From a device without storages, such as XLA."""
        if isinstance(data, np.ndarray):
            type_name = _type_name(dtype)
            self._maker.budget.copy(raw := data.astype(data.dtype.newbyteorder("<")).tobytes())
            data = self._loading.decode(raw, type_name).view(data.shape)
        if (key := (data.untyped_storage(), origin)) not in self._moved:
            values = _elements.vector_over(data.untyped_storage(), data.dtype)
            self._moved[key] = self._loading.place(values, origin)
        return view(self._moved[key], layout_of(data)).requires_grad_(trains)

    def _parameter(self, data: Variable, trains: bool, hooks: Any, state: Any = None) -> Parameter:
        _check_no_hooks(hooks)
        parameter = Parameter(data, trains)
        if state is not None:
            self._maker.give_state(parameter, state)
        return parameter

    def _tensor_with_state(self, rebuild: Function, cls: Any, arguments: Any, state: Any) -> Any:
        is_ours = cls is Variable or cls is Parameter
        if rebuild.body == self._tensor_with_state or not (is_ours or cls in self._maker.allowed):
            raise self._maker.damaged("a tensor has the wrong class")
        tensor = self.call(rebuild, arguments)
        if not isinstance(tensor, Variable):
            raise self._maker.damaged(f"{rebuild.name} does not make a tensor")
        if cls is Variable and type(state) is dict and state.get("_is_buffer") is True:
            cls, state = Buffer, {"persistent": True} | state
            del state["_is_buffer"]
        tensor = Variable._make_subclass(cls, tensor, tensor.requires_grad)
        if state is not None:
            self._maker.give_state(tensor, state)
        return tensor

    def give_state(self, target: Any, state: Any) -> Any:
        """PyTorch before 0.4.1 made a tensor first, and gave it its elements and flags later."""
        if type(target) not in (Variable, Parameter) or not isinstance(state, tuple):
            return super().give_state(target, state)
        match state:
            case (Storage() | _Elements(), int(), tuple(), tuple()):
                target.data = self._tensor(*state)
                return target
            case (Variable() as data, _, hooks, bool(trains), _):
                target.requires_grad, target.data = False, data
            case (bool(trains), _, hooks):
                pass
            case _:
                return super().give_state(target, state)
        _check_no_hooks(hooks)
        target.requires_grad = trains
        return target


#: The names that need no permission.
GLOBAL_NAMES = frozenset(TorchReader(Pickle((), 0), Loading(), lambda _: b"").globals)
