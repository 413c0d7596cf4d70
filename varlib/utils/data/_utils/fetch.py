"""Reading one batch from a dataset, in the calling process or in a worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import varlib
from varlib._varext import Variable
from varlib.utils.data._utils.collate import default_collate
from varlib.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at

# Takes what the sampler gave, or None for a stream, at whose end it raises StopIteration.
Fetch = Callable[[Any], Any]

_USUAL_INDEXING = Subset.__getitem__, Subset.__getitems__, TensorDataset.__getitem__


def _is_plain_rows(dataset: Any) -> bool:
    """Whether samples are rows of Variables, with no code of the user's on the way to them."""
    while type(dataset) is Subset and "__getitems__" not in vars(dataset):
        dataset = dataset.dataset
    return (
        type(dataset) is TensorDataset
        and not hasattr(dataset, "__getitems__")
        and all(type(tensor).__getitem__ is Variable.__getitem__ for tensor in dataset.tensors)
        and (Subset.__getitem__, Subset.__getitems__, TensorDataset.__getitem__) == _USUAL_INDEXING
    )


class Source(NamedTuple):
    """A dataset, and how its samples become batches."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None  # only a stream uses this and drop_last, since it has no sampler
    drop_last: bool

    @property
    def is_stream(self) -> bool:
        return isinstance(self.dataset, IterableDataset)

    def open(self) -> Fetch:
        """The function that reads one epoch's batches."""
        if self.is_stream:
            return self._open_stream()
        if not self.is_batched:
            return self._one_sample
        if self.collate is default_collate and _is_plain_rows(self.dataset):
            return self._rows_at_once
        return self._samples

    def _one_sample(self, index: Any) -> Any:
        return self.collate(self.dataset[index])

    def _samples(self, indices: Any) -> Any:
        return self.collate(samples_at(self.dataset, indices))

    def _rows_at_once(self, indices: Any) -> Any:
        """What collating would give, by one indexing of each Variable."""
        dataset, rows = self.dataset, list(indices)
        while type(dataset) is Subset:
            rows, dataset = [dataset.indices[i] for i in rows], dataset.dataset
        if set(map(type, rows)) != {int}:
            return self.collate(samples_at(dataset, rows))
        index = varlib.tensor(rows)
        return [tensor[index] for tensor in dataset.tensors]

    def _open_stream(self) -> Fetch:
        # A chain asks an iterator for nothing more once it has ended, but outlives its errors.
        samples = itertools.chain(iter(self.dataset))
        collate, size = self.collate, self.batch_size
        if size is None:
            return lambda _: collate(next(samples))
        least = size if self.drop_last else 1

        def fetch(_: None) -> Any:
            batch = list(itertools.islice(samples, size))
            if len(batch) < least:
                raise StopIteration
            return collate(batch)

        return fetch
