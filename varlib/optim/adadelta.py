"""A method that needs no learning rate."""

from varlib._functions import _adadelta_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import Group, ParamsT


class Adadelta(_FusedOptimizer):
    """Scales the gradient by the ratio of past steps to past gradients (Zeiler, 2012)."""

    _fused_step = staticmethod(_adadelta_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        super()._check_options(group)
        if not 0 <= group["rho"] <= 1:
            raise ValueError(f"Adadelta: rho must be from 0 to 1, but is {group['rho']}")
