"""Device memory: its statistics, its limit and the choice of allocator."""

from varlib import _functions, memory
from varlib._support.allocators import ThreadAllocator, UserAllocator, function_address
from varlib.cuda import _driver
from varlib.cuda._devices import DeviceLike, index_of, resolve
from varlib.cuda._snapshot import memory_snapshot as memory_snapshot


def memory_stats(device: DeviceLike = None) -> dict[str, int]:
    """The device's allocation statistics, under the keys of ``torch.cuda.memory_stats``."""
    return memory.stats(resolve(device))


def memory_allocated(device: DeviceLike = None) -> int:
    """The bytes that storages hold now."""
    return memory.allocated(resolve(device)) if _driver.is_initialized() else 0


def memory_reserved(device: DeviceLike = None) -> int:
    """The bytes taken from the driver: those allocated, and those cached for reuse."""
    return memory.reserved(resolve(device)) if _driver.is_initialized() else 0


def max_memory_allocated(device: DeviceLike = None) -> int:
    """The peak of ``memory_allocated`` since the start or ``reset_peak_memory_stats``."""
    return memory.max_allocated(resolve(device)) if _driver.is_initialized() else 0


def max_memory_reserved(device: DeviceLike = None) -> int:
    """The peak of ``memory_reserved`` since the start or ``reset_peak_memory_stats``."""
    return memory.max_reserved(resolve(device)) if _driver.is_initialized() else 0


def reset_peak_memory_stats(device: DeviceLike = None) -> None:
    """Lower every peak to its current value."""
    memory.reset_peak_stats(resolve(device))


def memory_summary(device: DeviceLike = None) -> str:
    """The main statistics as a table for people to read."""
    return memory.summary(resolve(device))


def mem_get_info(device: DeviceLike = None) -> tuple[int, int]:
    """The device's free and total bytes, as the driver counts them for all processes."""
    free, total = _driver.call_on(index_of(device), "cuMemGetInfo")
    return int(free), int(total)


def empty_cache() -> None:
    """Return every wholly idle segment, of every device and of pinned memory, to the driver."""
    _functions._cuda_empty_cache()


def set_per_process_memory_fraction(fraction: float, device: DeviceLike = None) -> None:
    """Raise OutOfMemoryError rather than reserve more than this part of the device's memory."""
    if isinstance(fraction, bool) or not isinstance(fraction, int | float):
        raise TypeError(f"the fraction must be a float, not {type(fraction).__name__}")
    if not 0 <= fraction <= 1:
        raise ValueError(f"the fraction must be from 0 to 1, but is {fraction}")
    limit = None if fraction == 1 else int(fraction * mem_get_info(device)[1])
    memory.set_limit(limit, resolve(device))


class PluggableAllocator(UserAllocator):
    """Device memory from two C functions, given as cffi or ctypes callbacks or library functions::

        void *allocate(size_t nbytes, int device, CUstream stream);  /* NULL if it cannot */
        void free(void *data, size_t nbytes, int device, CUstream stream);

    They run with the device's context current. Work on the memory may still be queued on ``stream``
    when it is freed. The functions are kept for the life of the process.
    """

    def __init__(self, allocate: object, free: object) -> None:
        self._handle = _functions._cuda_user_allocator(
            function_address(allocate, "allocate", 3),
            function_address(free, "free", 4),
            (allocate, free),
        )


def set_allocator(allocator: str | PluggableAllocator) -> None:
    """Choose the process's allocator: "caching", "uncached", "stream_ordered" or yours."""
    _driver.read_environment()
    _functions._cuda_set_allocator(PluggableAllocator._handle_of(allocator))


class use_allocator(ThreadAllocator):
    """Choose the allocator of all devices for a ``with`` block, in the current thread alone."""

    def _swap(self, choice: object) -> object:
        return _functions._cuda_swap_thread_allocator(PluggableAllocator._handle_of(choice))


def allocator_name() -> str:
    """The name of the allocator that the current thread uses."""
    _driver.read_environment()
    return _functions._cuda_allocator_name()
