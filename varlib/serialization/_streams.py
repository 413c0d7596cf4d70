"""Reading and writing exact counts of bytes, with streams that may give or take fewer."""

import errno
import io
import mmap
import os
import weakref
from collections.abc import Iterable
from typing import IO, Any

from varlib.serialization._elements import Bytes, CallersError, CheckpointError

_CHUNK = 2**24  # the most that is allocated on a file's word alone
_LONGEST_LINE = 1000

#: The device and inode of each file that loaded Variables still borrow from.
_mapped: weakref.WeakKeyDictionary[mmap.mmap, tuple[int, int]] = weakref.WeakKeyDictionary()


def check_not_mapped(stream: Any) -> None:
    """Writing into such a file would change the Variables, or kill whoever reads them."""
    if not _mapped:
        return
    try:
        status = os.fstat(stream.fileno())
    except (AttributeError, OSError):
        return
    if (status.st_dev, status.st_ino) in list(_mapped.values()):
        raise RuntimeError(
            "save: the file would be overwritten in place, and Variables from load(mmap=True) "
            "still use it. Save to another file, or load without mmap."
        )


def write_all(stream: IO[bytes], pieces: Iterable[Bytes]) -> None:
    for piece in pieces:
        while piece:
            count = stream.write(piece)
            if count is None and not isinstance(stream, io.RawIOBase):  # a writer that cannot count
                break
            if not count:
                raise BlockingIOError(errno.EAGAIN, "save: the stream takes no more bytes")
            piece = memoryview(piece)[count:]


class Source:
    """Takes no more from a stream than is asked for, since another checkpoint may follow."""

    def __init__(self, stream: Any, known_size: int = 0) -> None:
        self._stream, self._chunk = stream, max(_CHUNK, known_size)
        self._peeked = b""
        self.position = 0

    def _read_some(self, most: int) -> bytes:
        if self._peeked:
            data, self._peeked = self._peeked[:most], self._peeked[most:]
        else:
            try:
                if (data := self._stream.read(min(most, self._chunk))) is None:
                    raise BlockingIOError(errno.EAGAIN, "load: the stream has no bytes ready")
            except Exception as error:
                raise CallersError from error
        self.position += len(data)
        return data

    def _read(self, count: int) -> bytes | bytearray:
        if len(first := self._read_some(count)) == count:
            return first
        data = bytearray(first)
        while len(data) < count and (more := self._read_some(count - len(data))):
            data += more
        return data

    def read(self, count: int) -> bytes:
        """Fewer bytes only at the end of the stream."""
        return bytes(self._read(count))

    def readline(self) -> bytes:
        line = b""
        while len(line) < _LONGEST_LINE and line[-1:] != b"\n" and (more := self.read(1)):
            line += more
        return line

    def peek(self, count: int) -> bytes:
        data = self.read(count)
        self._peeked = data + self._peeked
        self.position -= len(data)
        return data

    def _lend(self, count: int) -> Bytes:
        return self._read(count)

    def take(self, count: int, part: str) -> Bytes:
        if len(data := self._lend(count)) < count:
            raise CheckpointError(
                f"it is cut short: {part} should have {count} bytes, but has {len(data)}"
            )
        return data

    def whole(self) -> tuple[Any, memoryview]:
        """All that there is, both as a file that can seek and as bytes."""
        copy = io.BytesIO()
        while data := self._read_some(_CHUNK):
            copy.write(data)
        return io.BytesIO(data := copy.getvalue()), memoryview(data)


class MappedSource(Source):
    """Lends parts of a file, which stays mapped for as long as one of them lives."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        status = os.fstat(file.fileno())
        _mapped[self._stream] = status.st_dev, status.st_ino

    def _lend(self, count: int) -> Bytes:
        data = memoryview(self._stream)[self.position : self.position + count]
        self.position += len(data)
        self._peeked = b""
        self._stream.seek(self.position)
        return data

    def whole(self) -> tuple[Any, memoryview]:
        return self._stream, memoryview(self._stream)
