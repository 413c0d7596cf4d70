"""The schedule that follows a metric."""

import math
from collections.abc import Sequence
from typing import SupportsFloat

from varlib._support.mistakes import warn
from varlib.optim.lr_scheduler._base import _EPOCH_WARNING, LRScheduler, _set_rate
from varlib.optim.optimizer import Optimizer


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by ``factor`` after more than ``patience`` epochs without improvement.

    An improvement beats the best metric by ``threshold``, relatively ("rel") or absolutely ("abs").
    The ``cooldown`` epochs after a reduction do not count. Reductions within ``eps`` are skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(factor < 1, f"factor must be less than 1, not {factor}")
        self._require(mode in ("min", "max"), f"mode must be 'min' or 'max', not {mode!r}")
        self._require(
            threshold_mode in ("rel", "abs"),
            f"threshold_mode must be 'rel' or 'abs', not {threshold_mode!r}",
        )
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lrs = self._per_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, (list, tuple)) else min_lr
        self.eps = eps
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = 0
        self._last_lr = self._current_rates()
        self._reset()

    def _reset(self) -> None:
        self.best = self.mode_worse
        self.num_bad_epochs = self.cooldown_counter = 0

    @property
    def in_cooldown(self) -> bool:
        """Whether the last reduction is so recent that bad steps are not yet counted."""
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of this epoch's metric."""
        metric = float(metrics)
        if epoch is not None:
            warn(_EPOCH_WARNING)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._is_better(metric, self.best):
            self.best, self.num_bad_epochs = metric, 0
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._current_rates()

    def _is_better(self, metric: float, best: float) -> bool:
        change = -self.threshold if self.mode == "min" else self.threshold
        target = best * (1 + change) if self.threshold_mode == "rel" else best + change
        return metric < target if self.mode == "min" else metric > target

    def _reduce_lr(self, epoch: int) -> None:
        groups = self.optimizer.param_groups
        if len(self.min_lrs) != len(groups):
            if self.default_min_lr is None:
                raise RuntimeError(
                    f"ReduceLROnPlateau: min_lrs has {len(self.min_lrs)} values, but the optimizer "
                    f"now has {len(groups)} groups"
                )
            self.min_lrs = self._per_group("min_lr", self.default_min_lr)
        for group, floor in zip(groups, self.min_lrs, strict=True):
            reduced = max(float(group["lr"]) * self.factor, floor)
            if float(group["lr"]) - reduced > self.eps:
                _set_rate(group, reduced)
