"""DataLoader: its arguments, and the start of each epoch."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import varlib
from varlib._support.mistakes import refuse_overrides, warn
from varlib._varext import Generator
from varlib.utils.data._utils.collate import default_collate, default_convert, pinned
from varlib.utils.data._utils.fetch import Source
from varlib.utils.data.dataset import IterableDataset
from varlib.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, draw_seed

if TYPE_CHECKING:
    from varlib.utils.data._utils.worker_pool import Workers

__all__ = ["DataLoader"]

Sample = TypeVar("Sample", covariant=True)

# The samplers and any workers are built from these.
_FIXED = {"dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "persistent_workers"}


class _Epoch(map):  # type: ignore[type-arg]
    """The iterator of a loader. Unlike a generator, a map goes on after a sample has raised."""

    order: Any

    def __len__(self) -> int:
        return len(self.order)


def _length_check(length: int) -> Callable[[Any], Any]:
    counter = itertools.count(1)

    def check(batch: Any) -> Any:
        if next(counter) == length + 1:
            warn(
                f"DataLoader: the IterableDataset gave more than its length of {length}. With "
                "workers, it must share out its samples by get_worker_info()"
            )
        return batch

    return check


class DataLoader(Generic[Sample]):
    """Iterates over a dataset in batches.

    With ``num_workers``, that many processes load ``prefetch_factor`` batches ahead each, from
    their own copies of the dataset. ``timeout`` limits the wait for a batch, in seconds.
    """

    # The defaults also serve loaders that were pickled without these attributes.
    timeout: float = 0
    worker_init_fn: Callable[[int], object] | None = None
    prefetch_factor: int | None = None
    persistent_workers = False
    pin_memory_device = ""
    in_order = True
    __initialized = False
    _context: Any = None
    _workers: Workers | None = None  # if they persist
    _reported_length: int | None = None  # of a stream, once __len__ has passed it on

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        is_stream = isinstance(dataset, IterableDataset)
        orders = bool(shuffle) + (sampler is not None) + (batch_sampler is not None)
        if orders > (0 if is_stream else 1):
            raise ValueError(
                "DataLoader: give at most one of shuffle, sampler and batch_sampler, and none for "
                "an IterableDataset"
            )
        if (batch_sampler is not None and (batch_size != 1 or drop_last)) or (
            batch_size is None and drop_last
        ):
            raise ValueError(f"DataLoader: {batch_size=} and {drop_last=} do not suit the batching")
        if min(num_workers, timeout, prefetch_factor or 0) < 0:
            raise ValueError(
                f"DataLoader: none of {num_workers=}, {timeout=} and {prefetch_factor=} can be "
                "negative"
            )
        if not num_workers and (prefetch_factor is not None or persistent_workers):
            raise ValueError("DataLoader: prefetch_factor and persistent_workers need num_workers")

        if is_stream:
            sampler = dataset  # which yields the samples themselves
        elif sampler is None:
            sampler = (
                RandomSampler(dataset, generator=generator)
                if shuffle
                else SequentialSampler(dataset)
            )
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate
        self.dataset, self.batch_size, self.drop_last = dataset, batch_size, drop_last
        self.sampler: Any = sampler
        self.batch_sampler: Any = batch_sampler
        self.collate_fn, self.generator = collate_fn, generator
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.num_workers, self.worker_init_fn, self.timeout = num_workers, worker_init_fn, timeout
        self.prefetch_factor = 2 if num_workers and prefetch_factor is None else prefetch_factor
        self.persistent_workers, self.in_order = persistent_workers, in_order
        self.multiprocessing_context = multiprocessing_context
        self._is_stream = is_stream
        self.__initialized = True  # under PyTorch's name, since subclasses clear it for a moment
        self.check_worker_number_rationality()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        refuse_overrides(cls, DataLoader, "__iter__", "_get_iterator")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(f"DataLoader: {name} cannot be set after construction")
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts workers of its own."""
        return {name: value for name, value in vars(self).items() if name != "_workers"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__initialized = True  # which version 1 pickles lack

    @property
    def multiprocessing_context(self) -> Any:
        """How workers start: a context or its name, or None for multiprocessing's default."""
        return self._context

    @multiprocessing_context.setter
    def multiprocessing_context(self, context: Any) -> None:
        if context is not None:
            if not self.num_workers:
                raise ValueError("DataLoader: multiprocessing_context needs num_workers")
            from varlib.utils.data._utils.worker_pool import checked_context

            context = checked_context(context)
        self._context = context

    def check_worker_number_rationality(self) -> None:
        """Warn if there are more workers than this process has CPUs."""
        if not self.num_workers:
            return
        cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        if cpus and self.num_workers > cpus:
            warn(f"DataLoader: {self.num_workers} worker processes will share {cpus} CPUs")

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def _source(self) -> Source:
        is_batched = self._auto_collation
        return Source(self.dataset, self.collate_fn, is_batched, self.batch_size, self.drop_last)

    def _from_workers(self, indices: Iterable[Any]) -> Workers:
        from varlib.utils.data._utils.worker_pool import Workers
        from varlib.utils.data._utils.worker_process import Job

        workers = self._workers
        if workers is None or not workers.are_running():
            prefetch = 2 if self.prefetch_factor is None else self.prefetch_factor
            if min(self.num_workers, prefetch) <= 0:
                raise AssertionError(
                    f"DataLoader: {self.num_workers} workers cannot prefetch {prefetch} batches"
                )
            self.check_worker_number_rationality()
            iter(indices)  # PyTorch starts a sampler twice here, and one may draw as it starts
            seed = draw_seed(self.generator)
            job = Job(self._source(), self.num_workers, seed, self.worker_init_fn)
            persist = self.persistent_workers
            workers = Workers(job, self._context, prefetch, self.timeout, self.in_order, persist)
            self._workers = workers if persist else None
        workers.begin_epoch(indices)
        return workers

    def _can_pin(self) -> bool:
        if self.pin_memory_device:
            warn("DataLoader: pin_memory_device has no effect: every device can use the memory")
        if not (is_available := varlib.cuda.is_available()):
            warn("DataLoader: pin_memory has no effect without CUDA")
        return is_available

    def __iter__(self) -> Iterator[Any]:
        indices = itertools.repeat(None) if self._is_stream else self._index_sampler
        if self.num_workers:
            batches = _Epoch(lambda batch: batch, self._from_workers(indices))
        elif self.timeout:
            raise AssertionError(f"DataLoader: timeout={self.timeout} needs num_workers")
        else:
            indices = iter(indices)
            draw_seed(self.generator)  # the workers' seed, which PyTorch draws even without them
            batches = _Epoch(self._source().open(), indices)
        if self.pin_memory and self._can_pin():
            batches = _Epoch(pinned, batches)
        if self._reported_length is not None:
            batches = _Epoch(_length_check(self._reported_length), batches)
        batches.order = self._index_sampler
        return batches

    def __len__(self) -> int:
        if self._is_stream:
            self._reported_length = len(self.dataset)
        return len(self._index_sampler)
