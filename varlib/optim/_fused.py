"""The base of the optimizers that need only gradients. A step is one call into C, for all groups.

Any numeric option may be a Variable with one element, which is read at every step. ``foreach``
and ``fused`` choose among PyTorch's implementations of the same rule; here there is one.
"""

from collections.abc import Callable
from typing import Any

from varlib._functions import tensor
from varlib._support.mistakes import refuse_overrides
from varlib._varext import Variable
from varlib.autograd import enable_grad
from varlib.optim.optimizer import Group, Optimizer, ParamsT

PLAIN = (float, int)  # which can be checked with no call
_NEVER_NEGATIVE = (
    "lr",
    "lr_decay",
    "weight_decay",
    "momentum",
    "momentum_decay",
    "alpha",
    "eps",
    "initial_accumulator_value",
)
_NUMBERS = ("step", "mu_product", "eta", "mu")  # in the state, and always on the CPU
_UNSUPPORTED = {
    "differentiable": "steps are never recorded; write the update with ops to differentiate it",
    "capturable": "varlib has no CUDA graphs",
}


def options_among(arguments: dict[str, Any]) -> dict[str, Any]:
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

    def _check_betas(self, betas: Any) -> None:
        if len(betas) != 2:
            raise ValueError(f"{type(self).__name__}: betas must be a pair, not {betas}")
        for index, beta in enumerate(betas):
            if not (type(beta) in PLAIN and 0 <= beta < 1):
                self._check_number(f"betas[{index}]", beta, below=1)

    def _check_options(self, group: Group) -> None:
        name, defaults = type(self).__name__, self.defaults
        for option in _NEVER_NEGATIVE:
            if option in defaults and not (type(value := group[option]) in PLAIN and value >= 0):
                self._check_number(option, value)
        if "betas" in defaults:
            self._check_betas(group["betas"])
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
            for key in _NUMBERS if isinstance(entry, dict) else ():
                if isinstance(number := entry.get(key), (int, float)):
                    entry[key] = tensor(float(number), device="cpu")
                elif isinstance(number, Variable) and number.is_cuda:  # as after map_location
                    entry[key] = number.cpu()

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update every parameter that has a gradient, after calling ``closure`` if there is one."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        self._fused_step(self.param_groups, self.state)
        return loss
