"""Collections of samples."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from varlib import _varext
from varlib._functions import _tuple_from
from varlib._support.mistakes import warn
from varlib._varext import Generator, Variable

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples by index. A subclass defines ``__getitem__`` and ``__len__``.

    If it also has ``__getitems__``, a loader passes that each batch's list of indices.
    """

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__")

    def __add__(self, other: Dataset[Sample]) -> ConcatDataset[Sample]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Sample]):
    """A stream of samples. A subclass defines ``__iter__``."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__")

    def __add__(self, other: Dataset[Sample]) -> ChainDataset[Sample]:  # type: ignore[override]
        return ChainDataset([self, other])


def samples_at(dataset: Any, indices: Any) -> Any:
    """A list of samples, from the dataset's ``__getitems__`` if it has one."""
    fetch_many = getattr(dataset, "__getitems__", None)
    return fetch_many(indices) if fetch_many else [dataset[index] for index in indices]


class TensorDataset(Dataset[tuple[Variable, ...]]):
    """Sample i is row i of each Variable."""

    def __init__(self, *tensors: Variable) -> None:
        for tensor in tensors:
            if not isinstance(tensor, Variable):
                raise TypeError(f"TensorDataset: expected Variables, not {type(tensor).__name__}")
        if len(lengths := {len(tensor) for tensor in tensors}) != 1:
            raise AssertionError(f"TensorDataset: expected one length, but got {sorted(lengths)}")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Variable, ...]:
        return tuple(tensor[index] for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Sample i has sample i of each dataset: as a tuple, or as a dict if they are keywords."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("StackDataset: give datasets either by position or by keyword")
        self.datasets = args or kwargs
        if len(lengths := {len(dataset) for dataset in self._parts()}) != 1:
            raise ValueError(f"StackDataset: expected one length, but got {sorted(lengths)}")
        self._length = lengths.pop()

    def _parts(self) -> Iterable[Any]:
        return self.datasets.values() if isinstance(self.datasets, dict) else self.datasets

    def _joined(self, samples: Iterable[Any]) -> Any:
        is_named = isinstance(self.datasets, dict)
        return dict(zip(self.datasets, samples, strict=True)) if is_named else tuple(samples)

    def __getitem__(self, index: Any) -> Any:
        return self._joined([dataset[index] for dataset in self._parts()])

    def __getitems__(self, indices: Sequence[Any]) -> list[Any]:
        if type(self).__getitem__ is not StackDataset.__getitem__:
            return [self[index] for index in indices]
        columns = [samples_at(dataset, indices) for dataset in self._parts()]
        return [self._joined(row) for _, *row in zip(indices, *columns, strict=True)]

    def __len__(self) -> int:
        return self._length


class Subset(Dataset[Sample]):
    """The samples of a dataset at the given indices."""

    def __init__(self, dataset: Dataset[Sample], indices: Sequence[int]) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> Sample:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Iterable[Any]) -> Any:
        if type(self).__getitem__ is not _USUAL_SUBSET_ITEM:
            return [self[index] for index in indices]
        return samples_at(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


_USUAL_SUBSET_ITEM = Subset.__getitem__


class ConcatDataset(Dataset[Sample]):
    """Datasets end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets: list[Dataset[Sample]] = (listed := [*_tuple_from(datasets, "ConcatDataset")])
        if any(isinstance(dataset, IterableDataset) for dataset in listed):
            raise AssertionError("ConcatDataset: an IterableDataset needs a ChainDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, listed)))

    def __getitem__(self, index: int) -> Sample:
        index = range(len(self))[index]
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1] if self.datasets else 0


class ChainDataset(IterableDataset[Sample]):
    """Streams end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for dataset in self.datasets:
            if not isinstance(dataset, IterableDataset):
                raise AssertionError(f"ChainDataset: a {type(dataset).__name__} is not a stream")
            yield dataset

    def __iter__(self) -> Iterator[Sample]:
        return itertools.chain.from_iterable(self._streams())

    def __len__(self) -> int:
        return sum(map(len, self._streams()))


def _counts(lengths: Sequence[float], total: int) -> list[int]:
    """Fractions that add up to 1 are rounded down, and what is left is dealt out in turn."""
    lengths = _tuple_from(lengths, "random_split")
    if math.isclose(sum(lengths), 1) and all(0 <= share <= 1 for share in lengths):
        counts = [math.floor(total * share) for share in lengths]
        for i in range(total - sum(counts)):
            counts[i % len(counts)] += 1
        if 0 in counts:
            warn(f"random_split: part {counts.index(0)} gets no samples")
        return counts
    if sum(lengths) != total or any(length < 0 or length % 1 for length in lengths):
        raise ValueError(f"random_split: {list(lengths)} adds up to neither 1 nor {total} samples")
    return [int(length) for length in lengths]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets of these sizes, or of these fractions."""
    counts = _counts(lengths, len(dataset))
    order = _varext.randperm(len(dataset), generator=generator)
    return [Subset(dataset, part.tolist()) for part in order.split(counts)]
