"""Adam with the infinity norm."""

from varlib._functions import _adamax_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


class Adamax(_FusedOptimizer):
    """Steps by the gradient's running mean over its decaying maximum (Kingma and Ba, 2015)."""

    _fused_step = staticmethod(_adamax_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))
