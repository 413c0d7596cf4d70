"""Dividing a dataset among processes."""

from collections.abc import Iterator, Sized

import varlib
from varlib.utils.data.sampler import Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """The share of process `rank` among `num_replicas`. varlib has no process group, so give both.

    The shares are made equal by repeating the first indices, or with ``drop_last`` by leaving out
    the last. All processes shuffle alike, by the `seed` and the epoch.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None or rank is None:
            raise RuntimeError(
                "DistributedSampler: varlib lacks process groups, so give num_replicas and rank"
            )
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: there is no rank {rank} among {num_replicas}")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = (len(dataset) + (0 if drop_last else num_replicas - 1)) // num_replicas
        self.total_size = self.num_samples * num_replicas

    def __iter__(self) -> Iterator[int]:
        size = len(self.dataset)
        generator = varlib.Generator().manual_seed(self.seed + self.epoch)
        order = varlib.randperm(size, generator=generator).tolist() if self.shuffle else range(size)
        return (order[i % size] for i in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Call this before each epoch, or every one has the same order."""
        self.epoch = epoch
