"""Rectified Adam."""

from varlib._functions import _radam_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


class RAdam(_FusedOptimizer):
    """Adam, with steps that are damped while the mean square is still noisy (Liu et al., 2020)."""

    _fused_step = staticmethod(_radam_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))
