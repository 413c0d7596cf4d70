"""Storages over a file, and over a part of another. The safetensors package loads through these."""

import mmap
import operator
import os

from varlib._functions import _elements_of, frombuffer
from varlib._varext import Storage, from_numpy, uint8


def from_file(filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> Storage:
    """A shared file is made or lengthened as needed."""
    if operator.index(nbytes) < 0:
        raise RuntimeError(f"from_file: a storage cannot have {nbytes} bytes")
    if not nbytes:
        return Storage()
    try:
        with open(os.fspath(filename), "a+b" if shared else "rb") as file:
            if shared and file.tell() < nbytes:
                file.truncate(nbytes)
            access = mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY
            memory = mmap.mmap(file.fileno(), nbytes, access=access)
    except (OSError, ValueError) as error:
        raise RuntimeError(f"from_file: cannot map {nbytes} bytes of {filename}: {error}") from None
    return frombuffer(memory, dtype=uint8).untyped_storage()


def part(storage: Storage, index: int | slice) -> int | Storage:
    """One byte, or a Storage that shares a range of them."""
    elements = _elements_of(storage, uint8)
    if not isinstance(index, slice):
        return int(elements[operator.index(index)])
    if index.step not in (None, 1):
        raise RuntimeError(f"a slice of a Storage must have a step of 1, not {index.step}")
    return from_numpy(elements[index].numpy()).untyped_storage()
