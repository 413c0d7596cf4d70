"""The orders in which samples are drawn.

Samplers draw the same amounts as PyTorch's at the same moments, which is not before an index is
asked for. Whatever else uses their generator then gets PyTorch's numbers too.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import varlib
from varlib import _varext
from varlib._varext import Generator

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

Index = TypeVar("Index", covariant=True)


def _check_count(owner: object, name: str, count: object) -> None:
    if not isinstance(count, int) or isinstance(count, bool) or count <= 0:
        raise ValueError(f"{type(owner).__name__}: {name} must be a positive int, not {count!r}")


def _check_flag(owner: object, name: str, flag: object, error: type[Exception]) -> None:
    if not isinstance(flag, bool):
        raise error(f"{type(owner).__name__}: {name} must be a bool, not {flag!r}")


def draw_seed(generator: Generator | None) -> int:
    return int(_varext.empty((), dtype=_varext.int64).random_(generator=generator))


class Sampler(Generic[Index]):
    """Indices into a dataset. A subclass defines ``__iter__``, and usually ``__len__``."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Every index in a new random order, or with ``replacement`` independent draws."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _check_flag(self, "replacement", replacement, TypeError)
        _check_count(self, "the length of the data", len(data_source))
        _check_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives: by default, the dataset's length."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def _draws(self) -> Iterator[list[int]]:
        size, count, generator = len(self.data_source), self.num_samples, self.generator
        is_shared = generator is not None
        if generator is None:
            generator = Generator().manual_seed(draw_seed(None))
        if self.replacement:
            step = 32 if is_shared else count
            for start in range(0, count, step):
                yield _varext.randint(
                    size, (min(step, count - start),), generator=generator
                ).tolist()
            return
        for _ in range(count // size):
            yield _varext.randperm(size, generator=generator).tolist()
        if count % size or is_shared:  # PyTorch shuffles once more even if it needs no index
            yield _varext.randperm(size, generator=generator)[: count % size].tolist()

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._draws())

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in _varext.randperm(len(self.indices), generator=self.generator).tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn with chances in proportion to the weights."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        _check_flag(self, "replacement", replacement, ValueError)
        self.weights = varlib.as_tensor(weights, dtype=_varext.float64)
        if self.weights.ndim != 1:
            raise ValueError(f"WeightedRandomSampler: the weights have shape {self.weights.shape}")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        count, generator = self.num_samples, self.generator
        yield from self.weights.multinomial(count, self.replacement, generator=generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices in lists. With ``drop_last``, a short last list is left out."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        _check_flag(self, "drop_last", drop_last, ValueError)
        self.sampler: Any = sampler
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self.sampler), self.batch_size)
        return whole + (rest > 0 and not self.drop_last)
