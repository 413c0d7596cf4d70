"""Adam with Nesterov's momentum."""

from varlib._functions import _nadam_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


class NAdam(_FusedOptimizer):
    """Adam, with a look ahead along a momentum that slowly grows (Dozat, 2016)."""

    _fused_step = staticmethod(_nadam_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))
