"""Root mean square propagation."""

from varlib._functions import _rmsprop_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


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
        super().__init__(params, options_among(locals()))
