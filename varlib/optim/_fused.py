"""The optimizers that need only gradients. Each step is one call into C, for all the groups.

Any numeric option may be a Variable with one element, which is read at every step. ``foreach``
and ``fused`` choose among PyTorch's implementations of the same rule; here there is one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from varlib._functions import (
    _adagrad_step,
    _adam_step,
    _rmsprop_step,
    _sgd_step,
    _tuple_from,
    full_like,
    tensor,
)
from varlib._support.mistakes import refuse_overrides
from varlib._varext import Variable
from varlib.autograd import enable_grad
from varlib.optim.optimizer import Group, Optimizer, ParamsT

_PLAIN = (float, int)  # which can be checked with no call
_NEVER_NEGATIVE = (
    "lr",
    "lr_decay",
    "weight_decay",
    "momentum",
    "alpha",
    "eps",
    "initial_accumulator_value",
)
_UNSUPPORTED = {
    "differentiable": "steps are never recorded; write the update with ops to differentiate it",
    "capturable": "varlib has no CUDA graphs",
}


def _options(arguments: dict[str, Any]) -> dict[str, Any]:
    """The options among a constructor's ``locals()``."""
    return {k: v for k, v in arguments.items() if k not in ("self", "params", "__class__")}


class _FusedOptimizer(Optimizer):
    _fused_step: Callable[[Any, Any], None]

    def __init__(self, params: ParamsT, defaults: dict[str, Any]) -> None:
        self.defaults = defaults
        self._check_options(defaults)  # even those that every group overrides
        super().__init__(params, defaults)

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        refuse_overrides(cls, _FusedOptimizer, "step", "_init_group")

    def _check_number(self, option: str, value: Any, below: float | None = None) -> None:
        if isinstance(value, Variable) and value.numel() != 1:
            problem = "must have one element"
        elif not value >= 0:
            problem = "must be at least 0"
        elif below is not None and value >= below:
            problem = f"must be less than {below}"
        else:
            return
        raise ValueError(f"{type(self).__name__}: {option} {problem}, but is {value}")

    def _check_options(self, group: Group) -> None:
        name, defaults = type(self).__name__, self.defaults
        for option in _NEVER_NEGATIVE:
            if option in defaults and not (type(value := group[option]) in _PLAIN and value >= 0):
                self._check_number(option, value)
        for option, reason in _UNSUPPORTED.items():
            if group.get(option):
                raise NotImplementedError(f"{name}: {option}=True is not supported: {reason}")
        if group.get("fused") and group.get("foreach"):
            raise RuntimeError(f"{name}: fused and foreach cannot both be True")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also takes what older versions of PyTorch saved: fewer options, and plain step counts."""
        super().__setstate__(state)
        for group in self.param_groups:
            for option, default in self.defaults.items():
                group.setdefault(option, default)
        for entry in self.state.values():
            count = entry.get("step") if isinstance(entry, dict) else None
            if isinstance(count, (int, float)):
                entry["step"] = tensor(float(count))
            elif isinstance(count, Variable) and count.is_cuda:  # as after map_location="cuda"
                entry["step"] = count.cpu()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, after calling ``closure`` if there is one."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        self._fused_step(self.param_groups, self.state)
        return loss


class SGD(_FusedOptimizer):
    """Gradient descent, with optional momentum in the form of Sutskever et al. (2013)."""

    _fused_step = staticmethod(_sgd_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float | Variable = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                f"SGD: nesterov needs a momentum and no dampening, not {momentum} and {dampening}"
            )
        super().__init__(params, _options(locals()))


class Adam(_FusedOptimizer):
    """Steps by the gradient's running mean over its root mean square (Kingma and Ba, 2015).

    ``amsgrad`` divides by the largest mean square so far (Reddi et al., 2018).
    """

    _fused_step = staticmethod(_adam_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-3,
        betas: tuple[float | Variable, float | Variable] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, {**_options(locals()), "betas": _tuple_from(betas, "betas")})

    def _check_options(self, group: Group) -> None:
        super()._check_options(group)
        if len(group["betas"]) != 2:
            raise ValueError(f"{type(self).__name__}: betas must be a pair, not {group['betas']}")
        for index, beta in enumerate(group["betas"]):
            if not (type(beta) in _PLAIN and 0 <= beta < 1):
                self._check_number(f"betas[{index}]", beta, below=1)


class AdamW(Adam):
    """Adam whose weight decay shrinks the parameters directly (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-3,
        betas: tuple[float | Variable, float | Variable] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **_options(locals()), decoupled_weight_decay=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # which may have been saved by an Adam
            group["decoupled_weight_decay"] = True


class RMSprop(_FusedOptimizer):
    """Divides the gradient by its running root mean square (Tieleman and Hinton, 2012).

    ``centered`` divides by its running standard deviation instead (Graves, 2013).
    """

    _fused_step = staticmethod(_rmsprop_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, _options(locals()))


class Adagrad(_FusedOptimizer):
    """Divides the gradient by the root of the sum of all its squares (Duchi et al., 2011)."""

    _fused_step = staticmethod(_adagrad_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, _options(locals()))
        # Unlike the others, and as in PyTorch, it has state before its first step.
        for group in self.param_groups:
            for parameter in group["params"]:
                start = full_like(parameter, group["initial_accumulator_value"])
                self.state[parameter] = {"step": tensor(0.0), "sum": start}
