"""CUDA devices, their streams and their memory. The driver is loaded at the first use."""

import typing as _typing

from varlib import _functions
from varlib._support import absent as _absent, exports as _exports
from varlib._support.setting_stack import PreviousSettings as _PreviousSettings
from varlib._varext import OutOfMemoryError as OutOfMemoryError
from varlib.cuda._devices import (
    DeviceLike as _DeviceLike,
    current_device as current_device,
    device_count as device_count,
    get_device_name as get_device_name,
    init as init,
    is_available as is_available,
    set_device as set_device,
    synchronize as synchronize,
)
from varlib.cuda._drawing import draw_memory as draw_memory
from varlib.cuda._driver import is_initialized as is_initialized
from varlib.cuda._loading import map_location as map_location
from varlib.cuda._snapshot import (
    memory_history as memory_history,
    memory_snapshot as memory_snapshot,
    record_memory_history as record_memory_history,
)
from varlib.cuda.memory import (
    PluggableAllocator as PluggableAllocator,
    allocator_name as allocator_name,
    empty_cache as empty_cache,
    max_memory_allocated as max_memory_allocated,
    max_memory_reserved as max_memory_reserved,
    mem_get_info as mem_get_info,
    memory_allocated as memory_allocated,
    memory_reserved as memory_reserved,
    memory_stats as memory_stats,
    memory_summary as memory_summary,
    reset_peak_memory_stats as reset_peak_memory_stats,
    set_allocator as set_allocator,
    set_per_process_memory_fraction as set_per_process_memory_fraction,
    use_allocator as use_allocator,
)
from varlib.cuda.random import (
    get_rng_state as get_rng_state,
    get_rng_state_all as get_rng_state_all,
    initial_seed as initial_seed,
    manual_seed as manual_seed,
    manual_seed_all as manual_seed_all,
    seed as seed,
    seed_all as seed_all,
    set_rng_state as set_rng_state,
    set_rng_state_all as set_rng_state_all,
)
from varlib.cuda.streams import (
    Event as Event,
    Stream as Stream,
    current_stream as current_stream,
    default_stream as default_stream,
    set_stream as set_stream,
    stream as stream,
)


class device:
    """Choose this thread's current device for a ``with`` block. None or -1 keeps it."""

    def __init__(self, device: _DeviceLike) -> None:
        self._device = device
        self._previous = _PreviousSettings()

    def __enter__(self) -> None:
        previous = _functions._cuda_current_device()
        if self._device is not None:
            set_device(self._device)
        self._previous.push(previous)

    def __exit__(self, *exception: object) -> None:
        _functions._cuda_set_device(self._previous.pop())


if not _typing.TYPE_CHECKING:
    __all__ = _exports.gathered_names(globals())
    __getattr__ = _absent.explain_absences(__name__)
