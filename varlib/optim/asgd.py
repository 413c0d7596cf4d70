"""Averaged stochastic gradient descent."""

from varlib._functions import _asgd_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


class ASGD(_FusedOptimizer):
    """SGD with a decaying rate, which averages the parameters (Polyak and Juditsky, 1992).

    The state's "ax" is their mean since step ``t0``.
    """

    _fused_step = staticmethod(_asgd_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))
