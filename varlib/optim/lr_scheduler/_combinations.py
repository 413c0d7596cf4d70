"""Schedules that are made of others."""

from bisect import bisect_right
from collections.abc import Sequence

from varlib.optim.lr_scheduler._base import LRScheduler, _set_rate
from varlib.optim.lr_scheduler._plateau import ReduceLROnPlateau
from varlib.optim.optimizer import Optimizer, StateDict


class _Combination(LRScheduler):
    """A schedule made of others, all for one optimizer."""

    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        self._require(schedulers, "needs at least one scheduler")
        for part in schedulers:
            if not isinstance(part, LRScheduler):
                raise TypeError(f"{type(self).__name__}: {type(part).__name__} is not a scheduler")
            self._require(
                not isinstance(part, ReduceLROnPlateau), "has no metric for a ReduceLROnPlateau"
            )
        self._attach(optimizer or schedulers[0].optimizer)
        self._require(
            all(part.optimizer is self.optimizer for part in schedulers),
            "all the schedulers must belong to the same optimizer",
        )
        self._schedulers = list(schedulers)
        self._last_lr = self._current_rates()

    def state_dict(self) -> StateDict:
        parts = [part.state_dict() for part in self._schedulers]
        return {**super().state_dict(), "_schedulers": parts}

    def load_state_dict(self, state_dict: StateDict) -> None:
        saved, parts = state_dict["_schedulers"], self._schedulers
        self._require(len(saved) == len(parts), f"got {len(saved)} states for {len(parts)} parts")
        super().load_state_dict({**state_dict, "_schedulers": parts})
        for part, part_state in zip(parts, saved, strict=True):
            part.load_state_dict(part_state)

    def _rewind(self) -> None:
        for part in self._schedulers:
            part._rewind()

    def _start_from_initial_rates(self) -> None:
        for group in self.optimizer.param_groups:
            _set_rate(group, group["initial_lr"])
        self._initial_step()

    def _update_lr(self, epoch: int | None = None) -> None:
        """Only ever to epoch 0, when a SequentialLR hands over to this."""
        self._start_from_initial_rates()


class SequentialLR(_Combination):
    """Runs the schedulers in turn. At each milestone, the next begins from its own epoch 0."""

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        self._require(
            len(milestones) == len(schedulers) - 1,
            f"{len(schedulers)} schedulers need one milestone fewer, not {len(milestones)}",
        )
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        self._rewind()
        self._start_from_initial_rates()

    def _initial_step(self) -> None:
        self._schedulers[bisect_right(self._milestones, 0)]._initial_step()
        self._last_lr = self._current_rates()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        turn = bisect_right(self._milestones, self.last_epoch)
        if self.last_epoch in self._milestones:
            self._schedulers[turn]._update_lr(0)
        else:
            self._schedulers[turn].step()
        self._last_lr = self._current_rates()


class ChainedScheduler(_Combination):
    """Steps all the schedulers, in order, every epoch."""

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def _initial_step(self) -> None:
        for part in self._schedulers:
            part._initial_step()
        self._last_lr = self._current_rates()

    def step(self) -> None:  # type: ignore[override]
        for part in self._schedulers:
            part.step()
        self._last_lr = self._current_rates()
