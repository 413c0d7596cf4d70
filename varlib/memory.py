"""What varlib has allocated, and how to give it back."""

from varlib import _varext
from varlib._support.allocators import (
    PluggableAllocator,
    allocator_name,
    set_allocator,
    use_allocator,
)

__all__ = [
    "TRACEMALLOC_DOMAIN",
    "PluggableAllocator",
    "allocated",
    "allocator_name",
    "empty_cache",
    "get_limit",
    "max_allocated",
    "max_reserved",
    "object_pool",
    "reserved",
    "reset_peak_stats",
    "set_allocator",
    "set_limit",
    "stats",
    "summary",
    "use_allocator",
]

#: The domain under which tracemalloc sees varlib's buffers.
TRACEMALLOC_DOMAIN: int = _varext._TRACEMALLOC_DOMAIN

# PyTorch's name for each statistic, and the counter behind it. CPU blocks are never split.
_STATISTICS = {
    "allocation": "blocks",
    "active": "blocks",
    "allocated_bytes": "block_bytes",
    "active_bytes": "block_bytes",
    "requested_bytes": "requested_bytes",
    "segment": "segments",
    "reserved_bytes": "segment_bytes",
    "inactive_split": None,
    "inactive_split_bytes": None,
}
_CUDA_STATISTICS = _STATISTICS | {
    "active": "active_blocks",
    "active_bytes": "active_bytes",
    "inactive_split": "split_blocks",
    "inactive_split_bytes": "split_bytes",
}
_POOLS = ("all", "small_pool", "large_pool")


def _figures(prefix: str, current: int = 0, peak: int = 0, total: int = 0) -> dict[str, int]:
    return {
        f"{prefix}.current": current,
        f"{prefix}.peak": peak,
        f"{prefix}.allocated": total,
        f"{prefix}.freed": total - current,
    }


def stats(device: str | _varext.device = "cpu") -> dict[str, int]:
    """The device's allocation statistics, under the keys of ``torch.cuda.memory_stats``."""
    counters = _varext._memory_counters(device)
    result = _figures("oversize_allocations") | _figures("oversize_segments")
    is_cuda = _varext.device(device).type == "cuda"
    for name, counter in (_CUDA_STATISTICS if is_cuda else _STATISTICS).items():
        for pool in _POOLS:
            result |= _figures(f"{name}.{pool}", *(counters[counter][pool] if counter else ()))
    result |= {
        "num_alloc_retries": counters["retries"],
        "num_ooms": counters["failures"],
        "num_oom_rejections": 0,
        "num_device_alloc": result["segment.all.allocated"],
        "num_device_free": result["segment.all.freed"],
        "num_sync_all_streams": counters["flushes"],
        "max_split_size": -1,
    }
    return dict(sorted(result.items()))


def allocated(device: str | _varext.device = "cpu") -> int:
    """The bytes that storages hold now."""
    return stats(device)["allocated_bytes.all.current"]


def reserved(device: str | _varext.device = "cpu") -> int:
    """The bytes taken from the system: those allocated, and those cached for reuse."""
    return stats(device)["reserved_bytes.all.current"]


def max_allocated(device: str | _varext.device = "cpu") -> int:
    """The peak of ``allocated`` since the start, or since ``reset_peak_stats``."""
    return stats(device)["allocated_bytes.all.peak"]


def max_reserved(device: str | _varext.device = "cpu") -> int:
    """The peak of ``reserved`` since the start, or since ``reset_peak_stats``."""
    return stats(device)["reserved_bytes.all.peak"]


def reset_peak_stats(device: str | _varext.device = "cpu") -> None:
    """Lower every peak to its current value."""
    _varext._reset_peaks(device)


def get_limit(device: str | _varext.device = "cpu") -> int | None:
    """The limit on reserved bytes, or None."""
    return _varext._memory_limit(device)


def set_limit(nbytes: int | None, device: str | _varext.device = "cpu") -> None:
    """Raise OutOfMemoryError rather than reserve more than this. None lifts the limit."""
    if nbytes is not None:
        if isinstance(nbytes, bool) or not hasattr(nbytes, "__index__"):
            raise TypeError(f"set_limit: expected an int or None, not {type(nbytes).__name__}")
        if nbytes < 0:
            raise ValueError(f"set_limit: the limit cannot be negative, but is {nbytes}")
    _varext._set_memory_limit(nbytes, device)


def _format_bytes(nbytes: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if nbytes < 1024:
            return f"{nbytes:.0f} B" if unit == "B" else f"{nbytes:.1f} {unit}"
        nbytes /= 1024
    return f"{nbytes:.1f} TiB"


def summary(device: str | _varext.device = "cpu") -> str:
    """The main statistics as a table for people to read."""
    figures, limit, pool = stats(device), get_limit(device), object_pool()
    columns = ("current", "peak", "allocated", "freed")
    rows = {
        "Requested": "requested_bytes",
        "Allocated": "allocated_bytes",
        "Reserved": "reserved_bytes",
        "Blocks": "allocation",
        "Segments": "segment",
    }
    lines = [f"{f'Memory on {device}':<18}" + "".join(f"{column:>13}" for column in columns)]
    for label, name in rows.items():
        values = [figures[f"{name}.all.{column}"] for column in columns]
        cells = [_format_bytes(v) if name.endswith("bytes") else f"{v:,}" for v in values]
        lines.append(f"{label:<18}" + "".join(f"{cell:>13}" for cell in cells))
    lines += [
        f"Limit: {'none' if limit is None else _format_bytes(limit)}; "
        f"retries: {figures['num_alloc_retries']:,}; out of memory: {figures['num_ooms']:,}",
        f"Object pool: {pool['size']:,} idle of {pool['capacity']:,}; "
        f"hits: {pool['hits']:,}; misses: {pool['misses']:,}",
    ]
    return "\n".join(lines)


def object_pool() -> dict[str, int]:
    """The pool of idle Variable objects: its ``size``, ``capacity``, ``hits`` and ``misses``."""
    return _varext._object_pool()


def empty_cache() -> None:
    """Return pooled objects and cached memory to the system."""
    _varext._empty_cache()
