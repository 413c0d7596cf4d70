"""Schedules that scale the rates, by a rule or by a function of the epoch."""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType

from varlib._functions import _tuple_from
from varlib.optim.lr_scheduler._base import (
    LRScheduler,
    Rates,
    _line_between,
    _snapshot,
)
from varlib.optim.optimizer import Optimizer, StateDict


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
        factor, rates = self._change(self.last_epoch), []
        for group in self.optimizer.param_groups:
            rate = group["lr"]
            rates.append((rate if type(rate) is float else _snapshot(rate)) * factor)
        return rates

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
        pairs = zip(rates, self.lr_lambdas)  # noqa: B905, as a keyword makes zip slow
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
