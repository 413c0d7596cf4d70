"""Checkpoints: saving nested state, and loading it without running any code from the file."""

import codecs
import contextlib
import operator
import os
import pickle
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

from varlib._support.absent import explain_absences
from varlib.serialization import (
    _allowed,
    _atomic,
    _flatten,
    _safetensors,
    _streams,
    _torch_files,
    _tree,
)
from varlib.serialization._allowed import add_safe_globals, clear_safe_globals, get_safe_globals
from varlib.serialization._elements import CallersError, CheckpointError, EndOfFile
from varlib.serialization._loading import Loading, MapLocation
from varlib.serialization._streams import MappedSource, Source

__all__ = [
    "CheckpointError",
    "add_safe_globals",
    "clear_safe_globals",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "safe_globals",
    "save",
]

File = str | os.PathLike[str] | IO[bytes]


class safe_globals:
    """Within a ``with`` block, allow what ``add_safe_globals`` would."""

    def __init__(self, safe_globals: Iterable[_allowed.Entry]) -> None:
        self.safe_globals = _allowed.checked(safe_globals)
        self._open: list[object] = []

    def __enter__(self) -> None:
        self._open.append(block := object())
        _allowed.blocks[block] = self.safe_globals

    def __exit__(self, *exception: object) -> None:
        _allowed.blocks.pop(self._open.pop(), None)


def save(
    obj: object,
    f: File,
    pickle_module: Any = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Write nested containers of Variables, numbers and strings as a safetensors file.

    Views go on sharing memory, and an object that appears twice comes back as one. A file at the
    path is replaced only once the new one is complete. Every ``pickle_protocol`` gives the same
    file. The other arguments choose among PyTorch's formats, which varlib does not write, so only
    their defaults are accepted.
    """
    if operator.index(pickle_protocol) > pickle.HIGHEST_PROTOCOL:
        raise ValueError(f"save: there is no pickle_protocol {pickle_protocol}")
    for name, is_default in {
        "pickle_module": pickle_module is None or pickle_module is pickle,
        "_use_new_zipfile_serialization": _use_new_zipfile_serialization,
        "_disable_byteorder_record": not _disable_byteorder_record,
    }.items():
        if not is_default:
            raise ValueError(f"save: varlib writes safetensors files, so leave out {name}")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise TypeError(f"save: expected a path or a binary file, not {type(f).__name__}")
    _streams.check_not_mapped(f)
    contents = _safetensors.Contents(*_flatten.flatten(obj))
    if isinstance(f, str | os.PathLike):
        _atomic.write_file(os.fsdecode(f), contents)
    else:
        _streams.write_all(f, contents)
        if hasattr(f, "flush"):
            f.flush()


@contextlib.contextmanager
def _reading(f: File, mmap: bool = False) -> Iterator[Source]:
    """Errors in the block get the file's name."""
    with contextlib.ExitStack() as stack:
        if isinstance(f, str | os.PathLike):
            name, file = os.fsdecode(f), stack.enter_context(open(f, "rb"))
            size = os.fstat(file.fileno()).st_size
            source = MappedSource(file) if mmap and file.peek(1) else Source(file, size)
        elif mmap:
            raise ValueError(f"load: mmap needs a path, not a {type(f).__name__}")
        elif hasattr(f, "read") and not isinstance(f.read(0), str):
            name, source = str(getattr(f, "name", "the file")), Source(f)
        else:
            raise TypeError(f"load: expected a path or a binary file, not {type(f).__name__}")
        try:
            yield source
            return
        except CheckpointError as error:
            raise type(error)(f"load: cannot read {name}: {error!s:.500}") from error.__cause__
        except CallersError as error:
            cause = error.__cause__ or error
        raise cause


def _is_from_torch(source: Source) -> bool:
    if not (start := source.peek(_safetensors.SIGNATURE_BYTES)):
        raise EndOfFile("it is empty, or has been read to its end")
    if _safetensors.starts_file(start):
        return False
    if _torch_files.starts_file(start):
        return True
    raise CheckpointError("it is not a checkpoint, a safetensors file or a torch.save archive")


def load(
    f: File,
    map_location: MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a file from ``save`` or ``torch.save``, or a plain safetensors file.

    ``map_location`` is a device for all Variables, a dict from saved devices to new ones, or a
    function of a CPU Variable and its saved device. With ``mmap``, Variables borrow the file's
    bytes until they are written to. ``encoding`` is that of strings from Python 2.

    Only code that ``safe_globals`` allows can run. A file that needs more is refused even with
    ``weights_only=False``, and so is a ``pickle_module`` other than ``pickle``.
    """
    if pickle_module is not None and (pickle_module is not pickle or weights_only):
        raise RuntimeError("load: varlib reads pickles itself, so leave out pickle_module")
    if encoding != "bytes":
        codecs.lookup(encoding)
    loading = Loading(map_location, bool(mmap), encoding)
    with _reading(f, loading.borrows) as source:
        if _is_from_torch(source):
            return _torch_files.read(source, loading)
        header, metadata = _safetensors.read_header(source)
        tensors = _safetensors.read_tensors(source, header, metadata, loading)
        if isinstance(f, str | os.PathLike) and source.peek(1):
            raise CheckpointError(
                f"it goes on after its {source.position} bytes. If it holds several "
                "checkpoints, open it and pass the file to load once for each"
            )
        return _tree.unflatten(tensors, metadata, loading)


def get_unsafe_globals_in_checkpoint(f: File) -> list[str]:
    """The names of the classes and functions that a file needs and that are not allowed yet."""
    loading = Loading()
    with _reading(f) as source:
        if _is_from_torch(source):
            names = _torch_files.globals_in(source, loading)
        else:
            names = _tree.globals_in(_safetensors.read_header(source)[1])
    present = {*map(loading.allowed.present_name, names)}
    return sorted(name for name in present if loading.allowed.named(name) is None)


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
