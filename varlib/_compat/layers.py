"""The helpers of PyTorch's ``nn`` that programs import, or that came along with copied layers."""

import copy
import enum
from collections.abc import Callable
from typing import Any

from varlib._varext import Variable
from varlib.nn import Module, ModuleList, functional
from varlib.nn.modules.batchnorm import _BatchNorm
from varlib.nn.modules.loss import _reduction_from


class SDPBackend(enum.Enum):
    """Kernels for attention, which differ only in speed. varlib has one."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


def get_enum(reduction: str) -> int:
    return ("none", "mean", "sum").index(reduction)


def legacy_get_string(
    size_average: bool | None, reduce: bool | None, emit_warning: bool = True
) -> str:
    return _reduction_from(size_average, reduce)


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList(copy.deepcopy(module) for _ in range(N))


def _get_activation_fn(activation: str) -> Callable[[Variable], Variable]:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"the activation must be 'relu' or 'gelu', not {activation!r}")
    return getattr(functional, activation)  # type: ignore[no-any-return]


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Stop every batch norm from keeping statistics, which ``vmap`` could not update."""
    layer: Any
    for layer in root.modules():
        if isinstance(layer, _BatchNorm):
            layer.running_mean = layer.running_var = layer.num_batches_tracked = None
            layer.track_running_stats = False
    return root
