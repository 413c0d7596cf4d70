"""The older form of ``parametrizations.weight_norm``."""

from __future__ import annotations

from varlib._varext import Variable
from varlib.nn.modules.module import Module
from varlib.nn.parameter import Parameter
from varlib.nn.utils import _weights
from varlib.nn.utils._members import AnyModule
from varlib.nn.utils._recomputed import Recomputed

__all__ = ["remove_weight_norm", "weight_norm"]


class WeightNorm(Recomputed):
    """The hook that ``weight_norm`` registers."""

    suffixes = ("g", "v")

    def compute_weight(self, module: Module) -> Variable:
        lengths, direction = self.members(module)
        return _weights.with_lengths(lengths, direction, self.dim)


def weight_norm(module: AnyModule, name: str = "weight", dim: int | None = 0) -> AnyModule:
    """Replace a parameter by its lengths ``name_g`` along ``dim`` and its direction ``name_v``."""
    hook = WeightNorm(name, -1 if dim is None else dim)
    weight = hook.replaced_weight(module)
    hook.install(module, Parameter(_weights.lengths_along(weight, hook.dim)), Parameter(weight))
    hook(module, ())
    return module


def remove_weight_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Make the weight an ordinary parameter again, with its present value."""
    WeightNorm.uninstall(module, name)
    return module
