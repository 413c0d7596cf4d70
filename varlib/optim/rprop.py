"""Resilient backpropagation."""

from varlib._functions import _rprop_step
from varlib._varext import Variable
from varlib.optim._fused import _FusedOptimizer, options_among
from varlib.optim.optimizer import Group, ParamsT


class Rprop(_FusedOptimizer):
    """Steps against the gradient's sign, by a size for each element (Riedmiller and Braun, 1993).

    A size starts at ``lr``. It is multiplied by ``etas[1]`` while the sign holds and by ``etas[0]``
    when it flips, and stays within ``step_sizes``.
    """

    _fused_step = staticmethod(_rprop_step)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Variable = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, group: Group) -> None:
        super()._check_options(group)
        if not 0 < group["etas"][0] < 1 < group["etas"][1]:
            raise ValueError(f"Rprop: etas must lie on either side of 1, but are {group['etas']}")
