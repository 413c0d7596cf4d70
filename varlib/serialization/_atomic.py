"""Writing to a path: atomically where a new file can stand in for the old one, else in place."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import stat
from collections.abc import Iterable

from varlib.serialization._elements import Bytes
from varlib.serialization._safetensors import SIGNATURE_BYTES
from varlib.serialization._streams import check_not_mapped, write_all

# These rule out a stand-in, but not a write in place. A full or failing disk is not among them.
_REFUSALS = {
    *(errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTSUP, errno.ENOSYS, errno.EINVAL),
    *(errno.EBUSY, errno.EXDEV, errno.ENOENT, errno.ENAMETOOLONG),
}


def write_file(path: str, contents: Iterable[Bytes]) -> None:
    """`contents` may be gone through twice."""
    if os.path.basename(path) in ("", os.curdir, os.pardir):
        raise IsADirectoryError(f"save: the path {path!r} names a folder, not a file")
    try:  # the system decides whether this file may be written
        descriptor = os.open(path, os.O_WRONLY | getattr(os, "O_BINARY", 0))
    except FileNotFoundError:
        path = _behind_links(path) or path
        if not os.path.isdir(folder := os.path.dirname(path) or os.curdir):
            raise FileNotFoundError(f"save: the folder {folder} does not exist") from None
        _replace(path, contents, None)
        return
    with io.FileIO(descriptor, "w") as old:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            write_all(old, contents)
            return
        # An empty file has nothing to lose, and whoever made it may be holding it open.
        if status.st_nlink == 1 and status.st_size and (target := _behind_links(path)):
            try:
                _replace(target, contents, descriptor)
                return
            except OSError as error:
                if error.errno not in _REFUSALS:
                    raise
        _overwrite(old, status.st_size, contents)


def _behind_links(path: str) -> str | None:
    """None for the likes of /dev/stdout, which stand for an open file and not for its name."""
    while os.path.islink(path):
        folder = os.path.realpath(os.path.dirname(path))
        if folder.startswith("/proc/"):
            return None
        path = os.path.join(folder, os.readlink(path))
    return path


def _replace(path: str, contents: Iterable[Bytes], old: int | None) -> None:
    folder, name = os.path.split(path)
    temporary = os.path.join(folder, f".{name[:40]}.{os.urandom(6).hex()}.tmp")
    mode = 0o666 if old is None else 0o600  # private until it has the old file's permissions
    try:
        with open(temporary, "xb", opener=lambda at, flags: os.open(at, flags, mode)) as new:
            if old is not None:
                _copy_metadata(old, new.fileno())
            write_all(new, contents)
            new.flush()
            os.fsync(new.fileno())
        os.replace(temporary, path)
    except BaseException as error:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = path
        raise
    with contextlib.suppress(OSError):  # not every folder can be opened or synced
        _sync_folder(folder or os.curdir)


def _sync_folder(folder: str) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _extended_attributes(descriptor: int) -> dict[str, bytes]:
    """On Linux these include the access control list."""
    try:
        names = os.listxattr(descriptor) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {name: os.getxattr(descriptor, name) for name in names}


def _copy_metadata(old: int, new: int) -> None:
    """Only what differs is set, since some file systems refuse any such call."""
    wanted, actual = os.fstat(old), os.fstat(new)
    if (wanted.st_uid, wanted.st_gid) != (actual.st_uid, actual.st_gid):
        os.fchown(new, wanted.st_uid, wanted.st_gid)
    attributes, inherited = _extended_attributes(old), _extended_attributes(new)
    for name in inherited.keys() - attributes.keys():
        os.removexattr(new, name)
    for name, value in attributes.items() - inherited.items():
        os.setxattr(new, name, value)
    if os.fstat(new).st_mode != wanted.st_mode:
        os.fchmod(new, stat.S_IMODE(wanted.st_mode))


def _overwrite(file: io.FileIO, old_size: int, contents: Iterable[Bytes]) -> None:
    """What is likely to fail, the encoding and the growth, comes before the old bytes change."""
    check_not_mapped(file)
    data = bytearray()
    for piece in contents:
        data += piece

    def put(position: int, part: Bytes) -> None:
        file.seek(position)
        write_all(file, [part])
        os.fsync(file.fileno())

    try:
        put(old_size, memoryview(data)[old_size:])
    except BaseException:
        file.truncate(old_size)
        raise
    if old_size:
        # A mixture of old and new elements would load, so the file has no signature meanwhile.
        put(0, bytes(SIGNATURE_BYTES))
        file.truncate(len(data))
        put(SIGNATURE_BYTES, memoryview(data)[SIGNATURE_BYTES:old_size])
        put(0, data[:SIGNATURE_BYTES])
