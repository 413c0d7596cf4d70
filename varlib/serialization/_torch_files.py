"""Reading what ``torch.save`` wrote, without PyTorch and without running code from the file.

Since PyTorch 1.6 that is a zip archive of a pickle, ``data.pkl``, and one entry of raw elements per
storage. Before, it was five pickles in a row: a magic number, a version, facts about the machine,
the state, and the keys of the storages. Each storage follows, as its length and its elements.
"""

from __future__ import annotations

import pickle
import pickletools
from typing import Any

from varlib.serialization import _elements, _zip
from varlib.serialization._elements import Bytes, CheckpointError, parsing
from varlib.serialization._loading import Loading
from varlib.serialization._pickles import Pickle, Reader, Survey
from varlib.serialization._streams import Source
from varlib.serialization._torch_values import GLOBAL_NAMES, TorchReader, as_text, parse_reference

_MAGIC_NUMBER, _OLD_VERSION = 0x1950A86A20F9469CFC6C, 1001
_LENGTH_BYTES = 8


def starts_file(start: bytes) -> bool:
    return start.startswith((_zip.SIGNATURE, pickle.PROTO))


def _is_archive(source: Source) -> bool:
    return source.peek(len(_zip.SIGNATURE)) == _zip.SIGNATURE


def _open_archive(source: Source) -> tuple[_zip.Archive, Pickle]:
    with parsing("the archive"):
        archive = _zip.Archive(source)
        if "constants.pkl" in archive:
            raise CheckpointError("it is a TorchScript program; save its state_dict() instead")
        data = bytes(archive.read("data.pkl"))
    return archive, Pickle(pickletools.genops(data), len(data))


def _read_archive(source: Source, loading: Loading) -> Any:
    archive, state = _open_archive(source)

    def fetch(key: str) -> Bytes:
        with parsing("the archive"):  # a checksum would have all of a mapped file read
            return archive.read(f"data/{key}", verify=not loading.borrows)

    with parsing("the archive"):
        order = bytes(archive.read("byteorder")) if "byteorder" in archive else b"little"
    if order not in (b"little", b"big"):
        raise CheckpointError(f"it has the unknown byte order {order[:20]!r}")
    with parsing("its pickle"):
        return TorchReader(state, loading, fetch, ">" if order == b"big" else "<").read()


def _next_pickle(source: Source) -> Pickle:
    start = source.position
    opcodes = list(pickletools.genops(source))  # type: ignore[arg-type]
    return Pickle(opcodes, source.position - start)


def _open_old_format(source: Source, loading: Loading) -> Pickle:
    """The pickle of the state."""
    if _MAGIC_NUMBER.to_bytes(10, "little") not in source.peek(23):  # which a frame may precede
        raise CheckpointError(
            "it is a pickle, not a file from torch.save, and loading it could run code"
        )
    _next_pickle(source)
    version = Reader(_next_pickle(source), loading).read()
    if version != _OLD_VERSION:
        raise CheckpointError(f"it should have the version {_OLD_VERSION} of torch.save's format")
    _next_pickle(source)  # nothing depends on the machine: the elements are little-endian
    return _next_pickle(source)


def _read_old_storages(source: Source, survey: Survey, loading: Loading) -> dict[str, Bytes]:
    """Their sizes in bytes depend on their types, which only the state's pickle has."""
    references = {reference.key: reference for reference in map(parse_reference, survey.references)}
    keys = Reader(_next_pickle(source), loading).read()
    if type(keys) is not list or not all(type(key) in (str, bytes) for key in keys):
        raise CheckpointError("its list of storages is damaged")
    storages = {}
    for key in map(as_text, keys):
        if key not in references or key in storages:
            raise CheckpointError(f"it has the storage {key!s:.80}, which its pickle does not need")
        part = f"its storage {key:.80}"
        length = int.from_bytes(source.take(_LENGTH_BYTES, f"the length of {part}"), "little")
        if length != references[key].length:
            raise CheckpointError(f"{part} and its pickle disagree on the size")
        storages[key] = source.take(length * _elements.item_size(references[key].type_name), part)
    if missing := references.keys() - storages.keys():
        raise CheckpointError(f"it lacks the storage {min(missing):.80}")
    return storages


def _read_old_format(source: Source, loading: Loading) -> Any:
    with parsing("its pickle"):
        state = _open_old_format(source, loading)
        survey = Survey(state, loading)
        for name in survey.names:
            if name not in GLOBAL_NAMES:
                loading.allowed.find(name)
        storages = _read_old_storages(source, survey, loading)
        return TorchReader(state, loading, storages.pop).read()


def read(source: Source, loading: Loading) -> Any:
    return (_read_archive if _is_archive(source) else _read_old_format)(source, loading)


def globals_in(source: Source, loading: Loading) -> set[str]:
    """The names that a file needs permission for."""
    with parsing("its pickle"):
        is_archive = _is_archive(source)
        state = _open_archive(source)[1] if is_archive else _open_old_format(source, loading)
        return Survey(state, loading).names.keys() - GLOBAL_NAMES
