"""What all schedules share."""

from collections.abc import Callable
from typing import Any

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
        # Plain floats skip all calls, which would cost as much as a compiled training step.
        index = 0
        for group in groups:
            if type(group["lr"]) is type(rate := rates[index]) is float:
                group["lr"] = rate
            else:
                _set_rate(group, rate)
                rates[index] = _snapshot(group["lr"])
            index += 1  # noqa: SIM113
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
