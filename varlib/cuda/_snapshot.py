"""What the allocators hold and have done, in the format of PyTorch's snapshots."""

import operator
from collections import deque
from typing import Any

from varlib import _functions
from varlib.cuda._devices import device_count

Record = dict[str, Any]
Frames = list[tuple[str, int, str]]

# The C core fills these in. They stay readable after recording has stopped.
_trace: deque[tuple[str, int, int, int, int, Frames]] = deque()
_origins: dict[int, Frames] = {}


def record_memory_history(enabled: bool = True, max_entries: int = 100_000) -> None:
    """Start afresh, or stop, noting each allocation's Python stack and the allocators' actions."""
    global _trace, _origins
    if not enabled:
        _functions._cuda_record_history(None)
        _origins = {}  # nothing would remove a block's entry when it is freed
    elif operator.index(max_entries) < 0:
        raise ValueError(f"record_memory_history: max_entries cannot be {max_entries}")
    else:
        _trace, _origins = _functions._cuda_record_history(max_entries)


def _frames(frames: Frames) -> list[Record]:
    return [{"filename": file, "line": line, "name": name} for file, line, name in frames]


def _block(address: int, size: int, requested: int, state: str) -> Record:
    frames = _frames([] if state == "inactive" else _origins.get(address, []))
    return dict(address=address, size=size, requested_size=requested, state=state, frames=frames)


def _segment(device: int, stream: int, is_small: bool, raw_blocks: list[Any]) -> Record:
    blocks = [_block(*block) for block in raw_blocks]
    return {
        "device": device,
        "address": blocks[0]["address"],
        "total_size": sum(block["size"] for block in blocks),
        "allocated_size": sum(b["size"] for b in blocks if b["state"] == "active_allocated"),
        "active_size": sum(b["size"] for b in blocks if b["state"] != "inactive"),
        "requested_size": sum(block["requested_size"] for block in blocks),
        "stream": stream,
        "segment_type": "small" if is_small else "large",
        "segment_pool_id": (0, 0),
        "is_expandable": False,
        "frames": [],
        "blocks": blocks,
    }


def memory_snapshot() -> list[Record]:
    """Every device's segments and their blocks, as ``torch.cuda.memory_snapshot`` gives them."""
    segments = [_segment(*segment) for segment in _functions._cuda_segments()]
    return sorted(segments, key=lambda segment: (segment["device"], segment["address"]))


def memory_history() -> Record:
    """The segments and each device's recorded actions. Pickled, PyTorch's viewer can open it."""
    traces: list[list[Record]] = [[] for _ in range(device_count())]
    for action, device, address, size, stream, frames in _trace.copy():
        place = "device_free" if action == "oom" else "addr"
        entry = {"action": action, place: address, "size": size, "stream": stream}
        traces[device].append(entry | {"frames": _frames(frames)})
    return {"segments": memory_snapshot(), "device_traces": traces}
