"""The entries of a zip archive, within limits that its size sets."""

import re
import struct
import zipfile
import zlib

from varlib.serialization._elements import Bytes, CheckpointError
from varlib.serialization._streams import Source

SIGNATURE = b"PK\x03\x04"
_ENTRY_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of two fields to skip
# torch.save never compresses, but people repack its files.
_MOST_SWELLING, _SPARE_FOR_ELEMENTS = 32, 2**24
_END_AND_START = re.compile(b"PK\x05\x06.{18}" + SIGNATURE, re.DOTALL)
_SEVERAL = (
    "it is several zip archives in a row. torch.save can share a stream among checkpoints only "
    "with _use_new_zipfile_serialization=False"
)


class Archive:
    """zipfile reads only the directory: it would copy entries, and insist on checksums."""

    def __init__(self, source: Source) -> None:
        file, self._data = source.whole()
        try:
            entries = zipfile.ZipFile(file).infolist()
        except zipfile.BadZipFile:  # as the newest versions of zipfile call archives in a row
            if _END_AND_START.search(self._data):
                raise CheckpointError(_SEVERAL) from None
            raise
        if min((entry.header_offset for entry in entries), default=0) > 0:
            raise CheckpointError(_SEVERAL)
        self._entries = {entry.filename: entry for entry in entries}
        self._folder = next(iter(self._entries), "").partition("/")[0]
        self._unread, self._unswollen = len(self._data), _MOST_SWELLING * len(self._data)

    def __contains__(self, name: str) -> bool:
        return f"{self._folder}/{name}" in self._entries

    def read(self, name: str, verify: bool = True) -> Bytes:
        if name not in self:
            raise CheckpointError(f"it is a zip archive without the entry {name!r:.80}")
        entry = self._entries[f"{self._folder}/{name}"]
        self._unread -= entry.compress_size
        if self._unread < 0:
            raise CheckpointError("its entries claim more bytes than the file has")
        signature, *lengths = _ENTRY_HEADER.unpack_from(self._data, entry.header_offset)
        start = entry.header_offset + _ENTRY_HEADER.size + sum(lengths)
        data: Bytes = self._data[start : start + entry.compress_size]
        if entry.compress_type != zipfile.ZIP_STORED:
            data = self._inflated(name, entry, data)
        # Without checksums, torch.save writes 0 for them.
        is_spoiled = verify and entry.CRC and zlib.crc32(data) != entry.CRC
        if is_spoiled or signature != SIGNATURE or len(data) != entry.file_size:
            raise CheckpointError(f"its entry {name:.80} is damaged")
        return data

    def _inflated(self, name: str, entry: zipfile.ZipInfo, data: Bytes) -> bytes:
        if entry.compress_type != zipfile.ZIP_DEFLATED:
            raise CheckpointError(f"its entry {name:.80} is compressed, and not by deflate")
        self._unswollen -= entry.file_size
        # A pickle's values take far more memory than its bytes, so it gets nothing to spare.
        if self._unswollen < (-_SPARE_FOR_ELEMENTS if name.startswith("data/") else 0):
            raise CheckpointError(
                f"its entry {name:.80} is compressed to less than 1/{_MOST_SWELLING} of its size; "
                "repack the archive without compression"
            )
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, entry.file_size + 1)
