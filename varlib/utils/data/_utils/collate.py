"""Joining samples into batches."""

import contextlib
import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import varlib
from varlib._varext import Variable

__all__ = ["default_collate", "default_convert"]


def _is_numpy_numbers(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, (numpy.ndarray, numpy.generic)):
        return False
    return value.dtype.kind in "biufc"


def _mapping_like(model: Any, items: dict[Any, Any]) -> Any:
    """The items in a mapping of the model's type, if one can be made."""
    if type(model) is dict:
        return items
    with contextlib.suppress(TypeError):
        if not isinstance(model, MutableMapping):
            return type(model)(items)
        twin = copy.copy(model)  # which keeps its attributes
        twin.update(items)
        return twin
    return items


def _sequence_like(model: Any, items: list[Any]) -> Any:
    """The same for a sequence, but a tuple without field names becomes a list."""
    if isinstance(model, tuple):
        return type(model)(*items) if hasattr(model, "_fields") else items
    if type(model) is list:
        return items
    with contextlib.suppress(TypeError):
        if not isinstance(model, MutableSequence):
            return type(model)(items)
        twin = copy.copy(model)
        for position, item in enumerate(items):
            twin[position] = item
        return twin
    return items


def _map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """A container with the function applied to its items. Any other value is left as it is."""
    if isinstance(value, Mapping):
        return _mapping_like(value, {key: function(value[key]) for key in value})
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return _sequence_like(value, [function(item) for item in value])
    return value


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack numbers, arrays and Variables, within whatever dicts and sequences hold them."""
    first = batch[0]
    if isinstance(first, Variable) or _is_numpy_numbers(first):
        return varlib.stack([varlib.as_tensor(sample) for sample in batch])
    if isinstance(first, (int, float)):
        return varlib.tensor(batch, dtype=varlib.float64 if isinstance(first, float) else None)
    if isinstance(first, (str, bytes)):
        return batch
    if isinstance(first, Mapping):
        items = {key: default_collate([sample[key] for sample in batch]) for key in first}
        return _mapping_like(first, items)
    if not isinstance(first, Sequence):
        raise TypeError(f"default_collate: cannot join samples of type {type(first).__name__}")
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(
            f"default_collate: the samples have different lengths: {sorted(lengths)}"
        )
    return _sequence_like(first, [default_collate(column) for column in zip(*batch, strict=True)])


def default_convert(data: Any) -> Any:
    """Turn the NumPy numbers in one sample into Variables. A loader without batches does this."""
    return varlib.as_tensor(data) if _is_numpy_numbers(data) else _map_items(default_convert, data)


def pinned(batch: Any) -> Any:
    """The batch in page-locked memory. An object with a ``pin_memory`` method sees to itself."""
    if hasattr(batch, "pin_memory"):
        return batch.pin_memory()
    if isinstance(batch, tuple) and not hasattr(batch, "_fields"):
        return type(batch)(map(pinned, batch))
    return _map_items(pinned, batch)
