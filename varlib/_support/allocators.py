"""Choosing where CPU memory comes from. varlib.memory offers these names."""

from __future__ import annotations

import os
import sys

from varlib import _varext
from varlib._support.setting_stack import PreviousSettings

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from typing import Self


def function_address(function: object, role: str, argument_count: int) -> int:
    """The address of a C function that cffi or ctypes holds, checked as far as they describe it."""
    import ctypes
    from _ctypes import CFuncPtr

    found: int | None
    backend = sys.modules.get("_cffi_backend")
    if isinstance(function, CFuncPtr):
        address = ctypes.cast(function, ctypes.c_void_p).value or 0
        found = None if function.argtypes is None else len(function.argtypes)
    elif (
        backend
        and isinstance(function, backend.FFI.CData)
        and backend.typeof(function).kind == "function"
    ):
        address = int(backend.FFI().cast("uintptr_t", function))
        found = len(backend.typeof(function).args)
    else:
        raise TypeError(
            f"PluggableAllocator: {role} must be a cffi or ctypes function, not {function!r}"
        )
    if not address:
        raise ValueError(f"PluggableAllocator: {role} is a null pointer")
    if found is not None and found > argument_count:
        raise TypeError(
            f"PluggableAllocator: {role} takes {found} arguments, but gets {argument_count}"
        )
    return address


class UserAllocator:
    """What the pluggable allocators of every device share."""

    _handle: object

    def __init__(self, allocate: object, free: object) -> None:
        raise NotImplementedError

    @classmethod
    def from_library(cls, path: str | os.PathLike[str], allocate: str, free: str) -> Self:
        """Use the functions of these names in a shared library."""
        import ctypes

        library = ctypes.CDLL(os.fspath(path))
        return cls(library[allocate], library[free])

    @classmethod
    def _handle_of(cls, allocator: object) -> object:
        """What the extension takes for a choice of allocator. A name stands for itself."""
        return allocator._handle if isinstance(allocator, cls) else allocator


class PluggableAllocator(UserAllocator):
    """CPU memory from two C functions, given as cffi or ctypes callbacks or library functions::

        void *allocate(size_t nbytes);         /* aligned to 8 bytes or more; NULL if it cannot */
        void free(void *data, size_t nbytes);

    The functions are kept for the life of the process, so a block can always return to them.
    """

    def __init__(self, allocate: object, free: object) -> None:
        self._handle = _varext._user_allocator(
            function_address(allocate, "allocate", 1),
            function_address(free, "free", 2),
            (allocate, free),
        )


def set_allocator(allocator: str | PluggableAllocator) -> None:
    """Choose the process's CPU allocator: "caching", "aligned", "guarded", "pinned", or yours."""
    _varext._set_allocator(PluggableAllocator._handle_of(allocator))


class ThreadAllocator:
    """A ``with`` block in which the current thread has another allocator."""

    def __init__(self, allocator: str | UserAllocator) -> None:
        self._allocator = allocator
        self._previous = PreviousSettings()

    def _swap(self, choice: object) -> object:
        """Make this the thread's choice, and return the previous one."""
        raise NotImplementedError

    def __enter__(self) -> None:
        self._previous.push(self._swap(self._allocator))

    def __exit__(self, *exception: object) -> None:
        self._swap(self._previous.pop())


class use_allocator(ThreadAllocator):
    """Choose the CPU allocator for a ``with`` block, in the current thread alone."""

    def _swap(self, choice: object) -> object:
        return _varext._swap_thread_allocator(PluggableAllocator._handle_of(choice))


def allocator_name() -> str:
    """The name of the CPU allocator that the current thread uses."""
    return _varext._allocator_name()
