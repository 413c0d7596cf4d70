"""The older form of ``parametrizations.spectral_norm``."""

from __future__ import annotations

from varlib._varext import Variable
from varlib.nn.modules.module import Module
from varlib.nn.utils import _weights
from varlib.nn.utils._members import AnyModule
from varlib.nn.utils._recomputed import Recomputed

__all__ = ["remove_spectral_norm", "spectral_norm"]


class SpectralNorm(Recomputed):
    """The hook that ``spectral_norm`` registers."""

    suffixes = ("orig", "u", "v")

    def __init__(
        self, name: str = "weight", n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12
    ) -> None:
        super().__init__(name, dim)
        _weights.check_iterations(n_power_iterations)
        self.n_power_iterations, self.eps = n_power_iterations, eps

    def compute_weight(self, module: Module, do_power_iteration: bool = True) -> Variable:
        weight, u, v = self.members(module)
        matrix = _weights.as_matrix(weight, self.dim)
        if do_power_iteration and module.training:  # this form moves v first
            _weights.iterate(matrix.mH, v, u, self.n_power_iterations, self.eps)
        return weight / _weights.largest_singular_value(matrix, u, v)


def spectral_norm(
    module: AnyModule,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> AnyModule:
    """Rename a parameter to ``name_orig``, and divide by its largest singular value each call."""
    hook = SpectralNorm(name, n_power_iterations, _weights.output_dim(module, dim), eps)
    weight = hook.replaced_weight(module)
    hook.install(
        module, weight, *_weights.random_directions(_weights.as_matrix(weight, hook.dim), eps)
    )
    setattr(module, name, weight.data)
    return module


def remove_spectral_norm(module: AnyModule, name: str = "weight") -> AnyModule:
    """Make the weight an ordinary parameter again, with its present value."""
    SpectralNorm.uninstall(module, name, do_power_iteration=False)
    return module
