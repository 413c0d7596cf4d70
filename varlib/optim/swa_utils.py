"""Averaging a model's weights over the course of training (Izmailov et al., 2018)."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import varlib
from varlib._varext import Variable
from varlib.autograd import no_grad
from varlib.nn import Module
from varlib.nn.modules.batchnorm import _BatchNorm
from varlib.optim.lr_scheduler._base import LRScheduler, Rates
from varlib.optim.optimizer import Optimizer

__all__ = [
    "SWALR",
    "AveragedModel",
    "get_ema_avg_fn",
    "get_ema_multi_avg_fn",
    "get_swa_avg_fn",
    "get_swa_multi_avg_fn",
    "update_bn",
]

Count = Variable | int
Average = Callable[[Variable, Variable, Count], Variable]
MultiAverage = Callable[[Sequence[Variable], Sequence[Variable], Count], None]


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that gives all models the same weight."""

    @no_grad()
    def average(mean: Variable, new: Variable, count: Count) -> Variable:
        return mean + (new - mean) / (count + 1)

    return average


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` under which a model's weight shrinks by `decay` at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")

    @no_grad()
    def average(mean: Variable, new: Variable, count: Count) -> Variable:
        return decay * mean + (1 - decay) * new

    return average


def _in_place(average: Average) -> MultiAverage:
    @no_grad()
    def update(means: Sequence[Variable], news: Sequence[Variable], count: Count) -> None:
        for mean, new in zip(means, news, strict=True):
            mean.copy_(average(mean, new, count))

    return update


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`."""
    return _in_place(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`."""
    return _in_place(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of a model, whose parameters are the average of those given to `update_parameters`.

    `avg_fn(mean, new, count)` gives a parameter's next average, and `multi_avg_fn` updates a list
    of them in place. Buffers are averaged too with `use_buffers`, and are otherwise copied.
    """

    n_averaged: Variable

    def __init__(
        self,
        model: Module,
        device: int | str | varlib.device | None = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, and not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", varlib.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the averaged model."""
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        """Adds the model's present parameters to the average."""
        parameters: list[tuple[Variable, Variable]]
        parameters = list(zip(self.module.parameters(), model.parameters(), strict=True))
        buffers = list(zip(self.module.buffers(), model.buffers(), strict=True))
        averaged, copied = (parameters + buffers, []) if self.use_buffers else (parameters, buffers)
        if self.n_averaged == 0:
            averaged, copied = [], parameters + buffers
        groups: dict[tuple[varlib.device, varlib.dtype], tuple[list[Variable], list[Variable]]] = {}
        for mean, new in averaged:
            means, news = groups.setdefault((mean.device, mean.dtype), ([], []))
            means.append(mean.detach())
            news.append(new.detach().to(mean.device))
        update = self.multi_avg_fn or _in_place(self.avg_fn or get_swa_avg_fn())
        for (device, _), (means, news) in groups.items():
            update(means, news, self.n_averaged.to(device))
        for target, source in copied:
            target.detach().copy_(source.detach())
        self.n_averaged.add_(1)


def update_bn(
    loader: Iterable[Any], model: Module, device: int | str | varlib.device | None = None
) -> None:
    """Measures the statistics of a model's batch norms anew, in one pass over the loader.

    A batch is the model's input, or a list or tuple that begins with it.
    """
    momenta = {layer: layer.momentum for layer in model.modules() if isinstance(layer, _BatchNorm)}
    if not momenta:
        return
    was_training = model.training
    try:
        for layer in momenta:
            layer.reset_running_stats()
            layer.momentum = None
        model.train()
        with no_grad():
            for batch in loader:
                x = batch[0] if isinstance(batch, (list, tuple)) else batch
                model(x if device is None else x.to(device))
    finally:
        for layer, momentum in momenta.items():
            layer.momentum = momentum
        model.train(was_training)


class SWALR(LRScheduler):
    """Takes the rate to `swa_lr` in `anneal_epochs`, along a cosine or a line, and stays there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self._require(
            anneal_strategy in ("cos", "linear"),
            f"anneal_strategy must be 'cos' or 'linear', not {anneal_strategy!r}",
        )
        self._require(
            isinstance(anneal_epochs, int) and anneal_epochs >= 0,
            f"anneal_epochs must be an integer, at least 0, not {anneal_epochs}",
        )
        for group, rate in zip(
            optimizer.param_groups, self._per_group("swa_lr", swa_lr), strict=True
        ):
            group["swa_lr"] = rate
        self._anneal_strategy, self.anneal_epochs = anneal_strategy, anneal_epochs
        super().__init__(optimizer, last_epoch)

    def _way_left(self, step: int) -> float:
        if step >= self.anneal_epochs:
            return 0.0
        progress = max(step, 0) / self.anneal_epochs
        is_cosine = self._anneal_strategy == "cos"
        return (1 + math.cos(math.pi * progress)) / 2 if is_cosine else 1 - progress

    def get_lr(self) -> Rates:
        self._warn_outside_step()
        step = self._step_count - 1
        left = self._way_left(step)
        shrink = left and left / self._way_left(step - 1)
        groups = self.optimizer.param_groups
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * shrink for group in groups]
