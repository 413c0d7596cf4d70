"""CUDA devices, their streams and their memory. The driver is loaded at the first use."""

from varlib import _functions
from varlib._support.setting_stack import PreviousSettings
from varlib._varext import OutOfMemoryError
from varlib.cuda._devices import (
    DeviceLike,
    current_device,
    device_count,
    get_device_name,
    init,
    is_available,
    set_device,
    synchronize,
)
from varlib.cuda._drawing import draw_memory
from varlib.cuda._driver import is_initialized
from varlib.cuda._loading import map_location
from varlib.cuda._snapshot import memory_history, memory_snapshot, record_memory_history
from varlib.cuda.memory import (
    PluggableAllocator,
    allocator_name,
    empty_cache,
    max_memory_allocated,
    max_memory_reserved,
    mem_get_info,
    memory_allocated,
    memory_reserved,
    memory_stats,
    memory_summary,
    reset_peak_memory_stats,
    set_allocator,
    set_per_process_memory_fraction,
    use_allocator,
)
from varlib.cuda.random import (
    get_rng_state,
    get_rng_state_all,
    initial_seed,
    manual_seed,
    manual_seed_all,
    seed,
    seed_all,
    set_rng_state,
    set_rng_state_all,
)
from varlib.cuda.streams import Event, Stream, current_stream, default_stream, set_stream, stream

__all__ = [
    "Event",
    "OutOfMemoryError",
    "PluggableAllocator",
    "Stream",
    "allocator_name",
    "current_device",
    "current_stream",
    "default_stream",
    "device",
    "device_count",
    "draw_memory",
    "empty_cache",
    "get_device_name",
    "get_rng_state",
    "get_rng_state_all",
    "init",
    "initial_seed",
    "is_available",
    "is_initialized",
    "manual_seed",
    "manual_seed_all",
    "map_location",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_history",
    "memory_reserved",
    "memory_snapshot",
    "memory_stats",
    "memory_summary",
    "record_memory_history",
    "reset_peak_memory_stats",
    "seed",
    "seed_all",
    "set_allocator",
    "set_device",
    "set_per_process_memory_fraction",
    "set_rng_state",
    "set_rng_state_all",
    "set_stream",
    "stream",
    "synchronize",
    "use_allocator",
]


class device:
    """Choose this thread's current device for a ``with`` block. None or -1 keeps it."""

    def __init__(self, device: DeviceLike) -> None:
        self._device = device
        self._previous = PreviousSettings()

    def __enter__(self) -> None:
        previous = _functions._cuda_current_device()
        if self._device is not None:
            set_device(self._device)
        self._previous.push(previous)

    def __exit__(self, *exception: object) -> None:
        _functions._cuda_set_device(self._previous.pop())
