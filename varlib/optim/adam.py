"""Adaptive moment estimation."""

from varlib._functions import _adam_step, _tuple_from
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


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
        super().__init__(params, {**options_among(locals()), "betas": _tuple_from(betas, "betas")})
