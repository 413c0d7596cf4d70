"""Schedules for an optimizer's learning rates. Call ``step()`` after the optimizer's.

Most schedules scale whatever rate a group has at the time, so several can act on one optimizer.
"""

import copy
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, SupportsFloat

from varlib._functions import _tuple_from
from varlib._support.exports import defined_names
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.optim.optimizer import Group, Optimizer, StateDict

Rates = list[Any]  # one for each group: a float, or a Variable if the group's rate is one
_EPOCH_WARNING = "lr_scheduler.step: the epoch argument is deprecated; call step() once an epoch"


def _snapshot(rate: Any) -> Any:
    return rate.detach().clone() if isinstance(rate, Variable) else rate


def _set_rate(group: Group, rate: Any) -> None:
    if isinstance(group["lr"], Variable):
        group["lr"].detach().fill_(float(rate))
    else:
        group["lr"] = rate


def _line_between(start: Any, end: Any, progress: float) -> Any:
    return start + (end - start) * progress


class LRScheduler:
    """The base of all schedules. A subclass defines ``get_lr``, for the epoch ``last_epoch``.

    To resume, build the schedule, and then load the state dicts of it and of its optimizer.
    """

    _is_initial = False
    _get_lr_called_within_step = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for index, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", _snapshot(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(
                    f"{type(self).__name__}: resuming from last_epoch={last_epoch} needs "
                    f"'initial_lr' in param_groups[{index}]; load the optimizer's state first"
                )
        self.base_lrs = [_snapshot(group["initial_lr"]) for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._initial_step()

    def get_lr(self) -> Rates:
        """Work out the rates for ``last_epoch``. To read the current ones, use ``get_last_lr``."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def get_last_lr(self) -> Rates:
        """The rates that the schedule last set."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Set the rates for the next epoch, or for the one given."""
        if self._step_count == 1 and not self.optimizer._has_stepped:
            warn("lr_scheduler.step() came before optimizer.step(), so the first rate is unused")
        self._step_count += 1
        if epoch is not None:
            warn(_EPOCH_WARNING)
        self._update_lr(epoch)

    def state_dict(self) -> StateDict:
        """Every attribute but the optimizer."""
        return {key: value for key, value in vars(self).items() if key != "optimizer"}

    def load_state_dict(self, state_dict: StateDict) -> None:
        """Take up a result of ``state_dict``. The current rates are in the optimizer's own."""
        vars(self).update(state_dict)

    def _get_closed_form_lr(self) -> Rates:
        """The rates for ``last_epoch``, whatever they are now."""
        return self.get_lr()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"{type(self).__name__}: {type(optimizer).__name__} is not an Optimizer"
            )
        self.optimizer = optimizer

    def _initial_step(self) -> None:
        self._step_count = 0
        self._is_initial = True
        try:
            self.step()
        finally:
            self._is_initial = False

    def _rewind(self) -> None:
        """Undo the count of the step that the constructor took."""
        self.last_epoch = max(self.last_epoch - 1, -1)

    def _update_lr(self, epoch: int | None = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr if epoch is None else self._get_closed_form_lr)

    def _current_rates(self) -> Rates:
        rates = []
        for group in self.optimizer.param_groups:
            rate = group["lr"]
            rates.append(rate if type(rate) is float else _snapshot(rate))
        return rates

    def _set_rates(self, compute: Callable[[], Rates]) -> None:
        self._get_lr_called_within_step = True
        try:
            rates, groups = [*compute()], self.optimizer.param_groups
        finally:
            self._get_lr_called_within_step = False
        if len(rates) != len(groups):  # as when a group was added after the schedule began
            raise ValueError(
                f"{type(self).__name__}: has {len(rates)} rates for {len(groups)} groups"
            )
        # Plain floats skip the calls, which would cost as much as a compiled training step.
        for index, group in enumerate(groups):
            if type(group["lr"]) is type(rates[index]) is float:
                group["lr"] = rates[index]
            else:
                _set_rate(group, rates[index])
                rates[index] = _snapshot(group["lr"])
        self._last_lr = rates

    def _warn_outside_step(self) -> None:
        if not self._get_lr_called_within_step:
            warn("get_lr() works out the next rates for step(); get_last_lr() has the current ones")

    def _require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {problem}")

    def _per_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, (list, tuple)) else [value] * count
        self._require(len(values) == count, f"{name} has {len(values)} values for {count} groups")
        return values


class _Scaling(LRScheduler):
    """A schedule that multiplies the rates of all groups by the same factor."""

    def _change(self, epoch: int) -> float:
        """The factor from the previous epoch to this one."""
        raise NotImplementedError

    def _total(self, epoch: int) -> float:
        """The factor from the initial rate to this epoch's."""
        raise NotImplementedError

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        factor = self._change(self.last_epoch)
        return [rate * factor for rate in self._current_rates()]

    def _get_closed_form_lr(self) -> Rates:
        return [rate * self._total(self.last_epoch) for rate in self.base_lrs]


class StepLR(_Scaling):
    """Multiplies the rate by ``gamma`` every ``step_size`` epochs."""

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self._require(step_size > 0, f"step_size must be positive, not {step_size}")
        self.step_size = step_size
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1

    def _total(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_Scaling):
    """Multiplies the rate by ``gamma`` at each of the ``milestones``."""

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones: dict[int, int] = dict(Counter(_tuple_from(milestones, "MultiStepLR")))
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return self.gamma ** self.milestones.get(epoch, 0)

    def _total(self, epoch: int) -> float:
        return self.gamma ** sum(times for at, times in self.milestones.items() if at <= epoch)


class ExponentialLR(_Scaling):
    """Multiplies the rate by ``gamma`` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma

    def _total(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_Scaling):
    """Holds the rate at ``factor`` times its own for the first ``total_iters`` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 <= factor <= 1, f"factor must be from 0 to 1, not {factor}")
        self.factor = factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self._total(0)
        return 1 / self.factor if epoch == self.total_iters else 1

    def _total(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def get_lr(self) -> Rates:
        if self.factor:
            return super().get_lr()
        self._warn_outside_step()
        return self._get_closed_form_lr()  # no multiple of zero brings the rate back


class _Ramp(_Scaling):
    """A factor that changes every epoch until ``total_iters``, and is not zero before then."""

    total_iters: int

    def _change(self, epoch: int) -> float:
        if epoch == 0:
            return self._total(0)
        if self._is_initial or epoch > self.total_iters:
            return 1
        return self._total(epoch) / self._total(epoch - 1)

    def _progress(self, epoch: int) -> float:
        return min(epoch / self.total_iters, 1) if epoch and self.total_iters else min(epoch, 1)


class LinearLR(_Ramp):
    """Takes the rate in a line from ``start_factor`` times its own to ``end_factor`` times."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, f"start_factor must be in (0, 1], not {start_factor}")
        self._require(0 <= end_factor <= 1, f"end_factor must be in [0, 1], not {end_factor}")
        self.start_factor = start_factor
        self.end_factor = end_factor
        self.total_iters = total_iters
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: int) -> float:
        return float(_line_between(self.start_factor, self.end_factor, self._progress(epoch)))


class PolynomialLR(_Ramp):
    """Takes the rate to zero over ``total_iters`` epochs, as a power of the part that is left."""

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        self.total_iters = total_iters
        self.power = power
        super().__init__(optimizer, last_epoch)

    def _total(self, epoch: int) -> float:
        return math.pow(1 - self._progress(epoch), self.power)


class _FromFunctions(LRScheduler):
    """A schedule given by a function of the epoch, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"{type(self).__name__}: lr_lambda must be callable, not {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> StateDict:
        """Functions are left out. Of a callable object, the attributes are saved."""
        attributes = [
            None
            if isinstance(function, FunctionType)
            else copy.copy(getattr(function, "__dict__", None))
            for function in self.lr_lambdas
        ]
        return {**super().state_dict(), "lr_lambdas": attributes}

    def load_state_dict(self, state_dict: StateDict) -> None:
        saved = self._per_group("lr_lambdas", state_dict["lr_lambdas"])
        super().load_state_dict({**state_dict, "lr_lambdas": self.lr_lambdas})
        for function, attributes in zip(self.lr_lambdas, saved, strict=True):
            if attributes:
                vars(function).update(attributes)

    def _scaled(self, rates: Rates) -> Rates:
        pairs = zip(rates, self.lr_lambdas, strict=False)
        return [rate * function(self.last_epoch) for rate, function in pairs]


class LambdaLR(_FromFunctions):
    """Sets the rate to its initial value times ``lr_lambda(epoch)``."""

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FromFunctions):
    """Multiplies the rate by ``lr_lambda(epoch)`` every epoch."""

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        return self._current_rates() if self._is_initial else self._scaled(self._current_rates())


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

    _annealing_cos, _annealing_linear = staticmethod(_cosine_between), staticmethod(_line_between)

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


_LRScheduler = LRScheduler  # PyTorch's older name, which many programs subclass

# Old pickles name modules below this one, and Python looks for those only where there is a path.
__path__: list[str] = []


if not TYPE_CHECKING:
    __all__ = defined_names(globals())
