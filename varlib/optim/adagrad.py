"""The adaptive gradient method."""

from varlib._functions import _adagrad_step, full_like, tensor, view_as_real
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import ParamsT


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
        super().__init__(params, options_among(locals()))
        # Unlike the others, and as in PyTorch, it has state before its first step.
        for group in self.param_groups:
            for parameter in group["params"]:
                start = full_like(parameter, group["initial_accumulator_value"])
                if start.is_complex():
                    view_as_real(start).fill_(group["initial_accumulator_value"])
                self.state[parameter] = {"step": tensor(0.0, device="cpu"), "sum": start}
