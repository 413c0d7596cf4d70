"""Tensors that share a storage, or are not row-major, in a format that has neither.

Each such storage has a record, ``[parts, views]``. The views are layouts by name. The parts are the
names of those views that are stored, as ordinary tensors, and that together fill the storage.
"""

from collections.abc import Callable, Container
from typing import Any

from varlib import _varext
from varlib._varext import Variable
from varlib.serialization._elements import CheckpointError
from varlib.serialization._layouts import Layout, compacted
from varlib.serialization._limits import is_shape
from varlib.serialization._loading import Loading

_FEW_ELEMENTS = 2**14


def layout_of(tensor: Variable) -> Layout:
    return Layout(tensor.storage_offset(), tuple(tensor.shape), tensor.stride())


def view(base: Variable, layout: Layout) -> Variable:
    return base.as_strided(layout.size, layout.stride, layout.offset).detach()


def _parts_among(views: dict[str, Layout], length: int) -> list[str]:
    """One view that is the whole storage, or else all views if they tile it, or else none."""
    solid = {name: layout for name, layout in views.items() if not layout.may_overlap_itself()}
    for name, layout in solid.items():
        if layout.numel == length:
            return [name]
    if sum(layout.numel for layout in solid.values()) != length:
        return []
    covered = _varext.zeros(length, dtype=_varext.bool)
    for layout in solid.values():
        view(covered, layout).fill_(True)
    return list(solid) if covered.all() else []


def _gathered(source: Variable, places: dict[Layout, Layout], length: int) -> Variable:
    elements = _varext.zeros(length, dtype=source.dtype)
    for old, new in places.items():
        if not old.may_overlap_itself():
            view(elements, new).copy_(view(source, old))
    return elements


def pack(
    tensors: dict[str, Variable], exported: Container[int], new_name: Callable[[str], str]
) -> tuple[dict[str, Variable], list[Any]]:
    """The tensors to store, and the records. Views with exported ids are stored for other tools."""
    families: dict[Any, dict[str, Variable]] = {}
    for name, tensor in tensors.items():
        families.setdefault(tensor.untyped_storage() if tensor.numel() else name, {})[name] = tensor
    stored, records = dict(tensors), []
    for family in families.values():
        first_name, first = next(iter(family.items()))
        if len(family) == 1 and first.is_contiguous():
            continue
        if len({tensor.dtype for tensor in family.values()}) > 1:
            raise RuntimeError(f"save: the storage of {first_name!r} is viewed as several dtypes")
        layouts = {name: layout_of(tensor) for name, tensor in family.items()}
        places, length = compacted(layouts.values())
        views = {name: places[layout] for name, layout in layouts.items()}
        parts = _parts_among(views, length)
        for name in views.keys() - parts:
            is_swollen = views[name].may_overlap_itself() and views[name].numel > _FEW_ELEMENTS
            if id(family[name]) not in exported or is_swollen:
                del stored[name]
        if not parts:
            parts = [whole := new_name(f"{first_name}#storage")]
            stored[whole] = _gathered(first.detach(), places, length)
            views[whole] = Layout(0, (length,), (1,))
        records.append([parts, views])
    return stored, records


def _read_layout(name: str, entry: Any) -> Layout:
    match entry:
        case [offset, list(size), list(stride)] if all(map(is_shape, ([offset], size, stride))):
            return Layout(offset, tuple(size), tuple(stride))
    raise CheckpointError(f"the layout of its view {name!r:.80} is damaged")


class Tensors:
    """The tensors that a tree can name: those that are stored, and the views in the records."""

    def __init__(self, stored: dict[str, Variable], records: Any, loading: Loading) -> None:
        self._stored, self._loading = stored, loading
        #: For each view, its storage's key in `_stored` and its layout.
        self._views: dict[str, tuple[str, Layout]] = {}
        self._placed: dict[str, Variable] = {}
        for record in records:
            match record:
                case [[str(key), *_] as parts, dict(entries)] if entries.keys() >= set(parts):
                    views = {name: _read_layout(name, entry) for name, entry in entries.items()}
                case _:
                    raise CheckpointError(f"it has the damaged storage {record!r:.80}")
            if len(set(parts)) < len(parts) or not self._views.keys().isdisjoint(views):
                raise CheckpointError(f"the storage of {key!r:.80} has a view that is used twice")
            stored[key] = self._assembled({name: views[name] for name in parts})
            self._views |= {name: (key, layout) for name, layout in views.items()}

    def stored(self, name: str) -> Variable:
        if name not in self._stored:
            raise CheckpointError(f"its tree needs the tensor {name!r:.80}, which it does not have")
        return self._stored[name]

    def _assembled(self, layouts: dict[str, Layout]) -> Variable:
        parts = [(self.stored(name), layout) for name, layout in layouts.items()]
        first, first_layout = parts[0]
        if any((part.shape, part.dtype) != (at.size, first.dtype) for part, at in parts):
            raise CheckpointError(f"the parts of a storage do not agree: {list(layouts)!r:.200}")
        if len(parts) == 1 and first_layout == layout_of(first):
            return first.view(-1)
        elements = _varext.zeros(sum(part.numel() for part, _ in parts), dtype=first.dtype)
        for part, layout in parts:
            view(elements, layout).copy_(part)
        for name in layouts:
            del self._stored[name]
        return elements

    def placed(self, name: str, origin: str) -> Variable:
        key, layout = self._views.get(name, (name, None))
        if key not in self._placed:
            self._placed[key] = self._loading.place(self.stored(key), origin)
        return self._placed[key] if layout is None else view(self._placed[key], layout)
