"""What a dataset can learn about the worker process that it is in."""

from typing import Any, NamedTuple

__all__ = ["get_worker_info"]


class WorkerInfo(NamedTuple):
    """One of a loader's workers. ``dataset`` is that worker's own copy."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


current: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its ``id``, ``num_workers``, ``seed`` and ``dataset``. Else None."""
    return current
