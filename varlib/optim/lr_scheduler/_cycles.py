"""Schedules whose rates fall and rise."""

import math
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from varlib.optim.lr_scheduler._base import LRScheduler, Rates, _line_between, _set_rate
from varlib.optim.optimizer import Group, Optimizer, StateDict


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
        now = _cosine_between(1.0, 0.0, self.last_epoch / self.T_max)
        before = _cosine_between(1.0, 0.0, (self.last_epoch - 1) / self.T_max)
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


class _WithMomentum(LRScheduler):
    """A schedule that also moves the optimizer's momentum, or its first beta."""

    def _find_momentum(self) -> None:
        defaults, name = self.optimizer.defaults, type(self.optimizer).__name__
        self.use_beta1 = "betas" in defaults
        self._require(
            self.use_beta1 or "momentum" in defaults,
            f"cycle_momentum needs momentum or betas, which {name} lacks",
        )

    def _set_momentum(self, group: Group, momentum: Any) -> None:
        if self.use_beta1:
            group["betas"] = (momentum, *group["betas"][1:])
        else:
            group["momentum"] = momentum


class CyclicLR(_WithMomentum):
    """Moves the rate in straight lines from ``base_lr`` to ``max_lr`` and back (Smith, 2017).

    The momentum moves the other way. Step after every batch. With "triangular2" each cycle is half
    as high as the last, and with "exp_range" the height shrinks by ``gamma`` at every step. A
    ``scale_fn`` of the cycle or of the step, as ``scale_mode`` says, replaces the ``mode``.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        base_lrs = self._per_group("base_lr", base_lr)
        self.max_lrs = self._per_group("max_lr", max_lr)
        steps = step_size_up, step_size_up if step_size_down is None else step_size_down
        self._require(steps[0] > 0 <= steps[1], f"cannot go up and down in {steps} steps")
        self.total_size = float(sum(steps))
        self.step_ratio = step_size_up / self.total_size
        self._require(
            scale_fn or mode in ("triangular", "triangular2", "exp_range"),
            f"mode must be 'triangular', 'triangular2' or 'exp_range', not {mode!r}",
        )
        self.mode, self.gamma, self._scale_fn_custom = mode, gamma, scale_fn
        usual_scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self.scale_mode = scale_mode if scale_fn else usual_scale_mode
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._find_momentum()
            self.base_momentums = self._per_group("base_momentum", base_momentum)
            self.max_momentums = self._per_group("max_momentum", max_momentum)
        for index, group in enumerate(optimizer.param_groups if last_epoch == -1 else ()):
            _set_rate(group, base_lrs[index])
            if cycle_momentum:
                group["max_momentum"] = self.max_momentums[index]
                group["base_momentum"] = self.base_momentums[index]
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        """The height of cycle or step ``x``, as a share of the whole range."""
        if self._scale_fn_custom:
            return self._scale_fn_custom(x)
        if self.mode == "exp_range":
            return float(self.gamma**x)
        return 0.5 ** (x - 1) if self.mode == "triangular2" else 1.0

    def get_lr(self) -> Rates:
        """Sets the momentum too."""
        self._warn_outside_step()
        cycles, phase = divmod(self.last_epoch / self.total_size, 1)
        peak = self.step_ratio
        height = phase / peak if phase <= peak else (1 - phase) / (1 - peak)
        height *= self.scale_fn(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            ranges = self.max_momentums, self.base_momentums
            for group, high, low in zip(self.optimizer.param_groups, *ranges, strict=False):
                self._set_momentum(group, _line_between(high, low, height))
        return [
            _line_between(*ends, height) for ends in zip(self.base_lrs, self.max_lrs, strict=True)
        ]

    def state_dict(self) -> StateDict:
        """A ``scale_fn`` that is an object is saved as its attributes. A function is left out."""
        custom = self._scale_fn_custom
        is_object = hasattr(custom, "__dict__") and not isinstance(custom, FunctionType)
        return {
            **super().state_dict(),
            "_scale_fn_custom": dict(vars(custom)) if is_object else None,
        }

    def load_state_dict(self, state_dict: StateDict) -> None:
        super().load_state_dict({**state_dict, "_scale_fn_custom": self._scale_fn_custom})
        if attributes := state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(attributes)


class OneCycleLR(_WithMomentum):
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
            self._find_momentum()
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

    def _position(self) -> tuple[dict[str, Any], float]:
        """The current phase, and how much of it has passed."""
        start = 0
        for phase in self._schedule_phases:
            if self.last_epoch <= phase["end_step"] or phase is self._schedule_phases[-1]:
                break
            start = phase["end_step"]
        length = phase["end_step"] - start
        return phase, (self.last_epoch - start) / length if length else 1

    _annealing_cos, _annealing_linear = staticmethod(_cosine_between), staticmethod(_line_between)

    def _anneal_func(self, start: Any, end: Any, progress: float) -> Any:
        between = self._annealing_cos if self._anneal_func_type == "cos" else self._annealing_linear
        return between(start, end, progress)

    def get_lr(self) -> Rates:
        """Sets the momentum too."""
        self._warn_outside_step()
        if self.last_epoch > self.total_steps:
            raise ValueError(f"OneCycleLR: step {self.last_epoch} of only {self.total_steps}")
        (phase, progress), rates = self._position(), []
        for group in self.optimizer.param_groups:
            if self.cycle_momentum:
                start, end = group[phase["start_momentum"]], group[phase["end_momentum"]]
                self._set_momentum(group, self._anneal_func(start, end, progress))
            start, end = group[phase["start_lr"]], group[phase["end_lr"]]
            rates.append(self._anneal_func(start, end, progress))
        return rates
