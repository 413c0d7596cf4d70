"""The safetensors format: an 8-byte length, a JSON header of that length, and the elements."""

import json
import math
from collections.abc import Iterator
from typing import Any

from varlib._varext import Variable, complex128
from varlib.serialization import _elements
from varlib.serialization._elements import Bytes, CheckpointError, parsing
from varlib.serialization._limits import is_shape, parse_json
from varlib.serialization._loading import Loading
from varlib.serialization._streams import Source

METADATA = "__metadata__"
# The format has no complex128. Such tensors are pairs of float64, and this entry lists their names.
_PAIRS_KEY = "varlib.complex128"
_LENGTH_BYTES = 8
SIGNATURE_BYTES = _LENGTH_BYTES + 1  # by which such a file is known
MAX_HEADER_BYTES = 100_000_000  # the format's own limit


def check_header_fits(least_bytes: int) -> None:
    if least_bytes > MAX_HEADER_BYTES:
        raise ValueError(
            f"save: besides its elements the state needs {least_bytes} bytes or more, and a header "
            f"can have {MAX_HEADER_BYTES}. A string is written again for each reference to it."
        )


def starts_file(start: bytes) -> bool:
    return start[_LENGTH_BYTES:SIGNATURE_BYTES] == b"{"


def _byte_count(tensor: Variable) -> int:
    return tensor.numel() * tensor.element_size()


class Contents:
    """A file's bytes, in pieces. Elements are encoded as they are needed."""

    def __init__(self, tensors: dict[str, Variable], metadata: dict[str, str]) -> None:
        # In this order every tensor starts aligned, and most to the 8 bytes that mmap needs.
        ordered = sorted(
            tensors.items(),
            key=lambda item: (_byte_count(item[1]) % 8 > 0, -item[1].element_size()),
        )
        if in_pairs := [name for name, tensor in ordered if tensor.dtype is complex128]:
            metadata = metadata | {_PAIRS_KEY: json.dumps(in_pairs, separators=(",", ":"))}
        header: dict[str, Any] = {METADATA: metadata}
        end = 0
        for name, tensor in ordered:
            start, end = end, end + _byte_count(tensor)
            type_name, shape = _elements.TYPE_NAMES[tensor.dtype], list(tensor.shape)
            if tensor.dtype is complex128:
                type_name, shape = "F64", [*shape, 2]
            header[name] = {"dtype": type_name, "shape": shape, "data_offsets": [start, end]}
        text = json.dumps(header, separators=(",", ":")).encode()
        text += b" " * (-len(text) % _LENGTH_BYTES)
        check_header_fits(len(text))
        self._header = len(text).to_bytes(_LENGTH_BYTES, "little") + text
        self._tensors = [tensor for _, tensor in ordered if tensor.numel()]

    def __iter__(self) -> Iterator[Bytes]:
        yield self._header
        yield from map(_elements.encode, self._tensors)


def _check_entry(name: str, entry: Any) -> None:
    match entry:
        case {
            "dtype": str(type_name),
            "shape": list(shape),
            "data_offsets": [int(start), int(end)],
        }:
            if is_shape(shape) and end - start == math.prod(shape) * _elements.item_size(type_name):
                return
            problem = f"the shape and the offsets of {name!r:.80} do not agree"
        case _:
            problem = f"its header is damaged at {name!r:.80}"
    raise CheckpointError(f"{problem}: {entry!r:.200}")


def _in_order(header: dict[str, Any]) -> list[str]:
    """The tensors must tile the data exactly, so loading allocates in proportion to the file."""
    for name, entry in header.items():
        _check_entry(name, entry)
    names, position = sorted(header, key=lambda name: header[name]["data_offsets"]), 0
    for name in names:
        start, end = header[name]["data_offsets"]
        if start != position:
            raise CheckpointError(
                f"the offsets of {name!r:.80} and of the tensor before it do not agree"
            )
        position = end
    return names


def read_header(source: Source) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tensors' entries, and the metadata."""
    length = int.from_bytes(source.read(_LENGTH_BYTES), "little")
    if length > MAX_HEADER_BYTES:
        raise CheckpointError(
            f"its header says that it has {length} bytes, and the limit is {MAX_HEADER_BYTES}"
        )
    with parsing("its header"):
        header = parse_json(bytes(source.take(length, "its header")), "its header")
        if not isinstance(metadata := header.pop(METADATA, None) or {}, dict):
            raise CheckpointError(f"its header is damaged at {METADATA!r}")
    return header, metadata


def _as_complex(name: str, entry: Any) -> dict[str, Any]:
    match entry:
        case {"dtype": "F64", "shape": [*shape, 2]}:
            return {**entry, "dtype": "C128", "shape": shape}
    raise CheckpointError(f"its tensor {name!r:.80} should hold pairs of float64: {entry!r:.200}")


def read_tensors(
    source: Source, header: dict[str, Any], metadata: dict[str, Any], loading: Loading
) -> dict[str, Variable]:
    tensors = {}
    with parsing("its header"):
        in_pairs = parse_json(metadata.get(_PAIRS_KEY, "[]").encode(), "its metadata")
        header = header | {name: _as_complex(name, header.get(name)) for name in in_pairs}
        for name in _in_order(header):
            entry = header[name]
            start, end = entry["data_offsets"]
            data = source.take(end - start, f"its tensor {name!r:.80}")
            tensors[name] = loading.decode(data, entry["dtype"]).view(entry["shape"]).detach()
    return {name: tensors[name] for name in header}
