"""Stochastic gradient descent."""

from varlib._functions import _sgd_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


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
        super().__init__(params, options_among(locals()))
