"""Schedules that follow a cosine or a cycle between two rates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from varlib.optim.lr_scheduler._base import LRScheduler, Rates, line_between
from varlib.optim.optimizer import Group, Optimizer


def _cosine_between(start: Any, end: Any, progress: float) -> Any:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows half a cosine down to ``eta_min`` in ``T_max`` epochs, and then back up."""

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self.T_max = T_max
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        if self._is_initial:
            return self._current_rates()
        now, before = (_cosine_between(1, 0, (self.last_epoch - i) / self.T_max) for i in (0, 1))
        if before == 0:  # at the bottom there is no height left to scale
            pairs = zip(self._current_rates(), self.base_lrs, strict=False)
            return [rate + (base - self.eta_min) * now for rate, base in pairs]
        return [
            self.eta_min + (rate - self.eta_min) * (now / before) for rate in self._current_rates()
        ]

    def _get_closed_form_lr(self) -> Rates:
        progress = self.last_epoch / self.T_max
        return [_cosine_between(base, self.eta_min, progress) for base in self.base_lrs]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows half a cosine down to ``eta_min``, again and again (Loshchilov and Hutter, 2017).

    The first descent takes ``T_0`` epochs, and each takes ``T_mult`` times as long as the last.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        for name, value in ("T_0", T_0), ("T_mult", T_mult):
            is_valid = isinstance(value, int) and value > 0
            self._require(is_valid, f"{name} must be a positive integer, not {value}")
        self.T_0 = self.T_i = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        progress = self.T_cur / self.T_i
        return [_cosine_between(base, self.eta_min, progress) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        """Set the rates for the next epoch, or for the one given, which may be a fraction."""
        self._update_lr(epoch)

    def _update_lr(self, epoch: float | None = None) -> None:
        if epoch is None and self.last_epoch >= 0:
            epoch, position, period = self.last_epoch + 1, self.T_cur + 1, self.T_i
        else:
            epoch = epoch or 0
            self._require(epoch >= 0, f"the epoch must be at least 0, not {epoch}")
            position, period = epoch, self.T_0
        while self.T_mult > 1 and position >= period:
            position, period = position - period, period * self.T_mult
        self.last_epoch, self.T_cur, self.T_i = math.floor(epoch), position % period, period
        self._set_rates(self.get_lr)


class OneCycleLR(LRScheduler):
    """Raises the rate to ``max_lr`` and then lowers it far below its start (Smith and Topin, 2019).

    The momentum moves the other way. Step after every batch, ``total_steps`` times in all, which is
    otherwise ``epochs * steps_per_epoch``.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        self._require(
            all(isinstance(count, int) and count > 0 for count in counts),
            f"total_steps, or else epochs and steps_per_epoch, must be positive integers: {counts}",
        )
        self._require(0 <= pct_start <= 1, f"pct_start must be from 0 to 1, not {pct_start}")
        self._require(
            anneal_strategy in ("cos", "linear"),
            f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}",
        )
        self.total_steps: int = math.prod(counts)
        self._schedule_phases = self._phases(pct_start * self.total_steps, three_phase)
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum

        peaks = self._per_group("max_lr", max_lr)
        levels = {
            "initial_lr": [peak / div_factor for peak in peaks],
            "max_lr": peaks,
            "min_lr": [peak / div_factor / final_div_factor for peak in peaks],
        }
        if cycle_momentum:
            self.use_beta1 = "betas" in optimizer.defaults
            self._require(
                self.use_beta1 or "momentum" in optimizer.defaults,
                f"cycle_momentum needs momentum or betas, which {type(optimizer).__name__} lacks",
            )
            levels["max_momentum"] = self._per_group("max_momentum", max_momentum)
            levels["base_momentum"] = self._per_group("base_momentum", base_momentum)
        if last_epoch == -1:
            for index, group in enumerate(optimizer.param_groups):
                group.update({name: values[index] for name, values in levels.items()})
        super().__init__(optimizer, last_epoch)

    def _phases(self, rising_steps: float, three_phase: bool) -> list[dict[str, Any]]:
        """Each phase's last step, and the keys under which a group has the values at its ends."""
        corners = [
            (rising_steps - 1, "max_lr", "base_momentum"),
            *([(2 * rising_steps - 2, "initial_lr", "max_momentum")] if three_phase else []),
            (self.total_steps - 1, "min_lr", "max_momentum"),
        ]
        starts = [(0, "initial_lr", "max_momentum"), *corners]
        return [
            {
                "end_step": end_step,
                "start_lr": start_lr,
                "end_lr": end_lr,
                "start_momentum": start_momentum,
                "end_momentum": end_momentum,
            }
            for (_, start_lr, start_momentum), (end_step, end_lr, end_momentum) in zip(
                starts, corners, strict=False
            )
        ]

    def _annealed(self, group: Group, quantity: str) -> Any:
        start = 0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        progress = (self.last_epoch - start) / length if length else 1
        ends = group[phase[f"start_{quantity}"]], group[phase[f"end_{quantity}"]]
        return self._anneal_func(*ends, progress)

    _annealing_cos, _annealing_linear = staticmethod(_cosine_between), staticmethod(line_between)

    def _anneal_func(self, start: Any, end: Any, progress: float) -> Any:
        between = self._annealing_cos if self._anneal_func_type == "cos" else self._annealing_linear
        return between(start, end, progress)

    def get_lr(self) -> Rates:
        """Sets the momentum too."""
        self._warn_outside_step()
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: step {self.last_epoch} of only {self.total_steps}")
        groups = self.optimizer.param_groups
        for group in groups if self.cycle_momentum else ():
            momentum = self._annealed(group, "momentum")
            if self.use_beta1:
                group["betas"] = (momentum, *group["betas"][1:])
            else:
                group["momentum"] = momentum
        return [self._annealed(group, "lr") for group in groups]
