"""Backward hooks of the older kind, which see the gradients of a module's last op.

Such hooks pick gradients by position, so they get them as PyTorch's node would have them.
"""

from __future__ import annotations

import functools
from typing import Any

from varlib._varext import Variable, _replace_member, is_grad_enabled
from varlib.nn.modules._calling import Gradients, LastOpHook, run_backward_hooks, tapped
from varlib.nn.modules.batchnorm import _BatchNorm
from varlib.nn.modules.container import Sequential
from varlib.nn.modules.linear import Linear
from varlib.nn.modules.module import Module
from varlib.nn.modules.normalization import GroupNorm

# How many inputs PyTorch's nodes have. Ours count an activation's settings, and no absent operand.
_ACTIVATIONS = "Celu Elu Hardshrink Hardtanh LeakyRelu Softplus Softshrink Threshold"
_INPUT_COUNTS = {f"{name}Backward0": 1 for name in _ACTIVATIONS.split()}
_INPUT_COUNTS.update(ConvolutionBackward0=3, NativeLayerNormBackward0=3)

_AFFINE = ("weight", "bias")


def _ends_in_linear(module: Module) -> bool:
    while type(module).forward is Sequential.forward and module._modules:
        *_, module = module._modules.values()
    return type(module).forward is Linear.forward


def _transposed(gradient: Variable | None) -> Variable | None:
    return None if gradient is None else gradient.t()


class LastOp:
    """The hooks of one call."""

    def __init__(self, module: Module, hooks: list[LastOpHook]) -> None:
        self.module, self.hooks = module, hooks
        self.is_tapped = False
        self.of_results: Gradients | None = None

    def _run(self, gradients: Gradients, of_results: Gradients) -> Gradients:
        return run_backward_hooks(self.module, self.hooks, gradients, of_results)

    def forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Two kinds of normalization are several ops here, so their operands are tapped."""
        module = self.module
        self.is_tapped = (
            type(module).forward in (_BatchNorm.forward, GroupNorm.forward)
            and len(args) == 1
            and all(name in module._parameters for name in _AFFINE)
            and is_grad_enabled()
        )
        if not self.is_tapped:
            return module.forward(*args, **kwargs)
        originals = [getattr(module, name) for name in _AFFINE]
        input, *stand_ins = tapped((*args, *originals), self._at_operands)
        try:
            self._put(stand_ins)
            return module.forward(input, **kwargs)
        finally:
            self._put(originals)

    def _put(self, values: list[Any]) -> None:
        for name, value in zip(_AFFINE, values, strict=True):
            _replace_member(self.module, name, value)

    def _at_results(self, gradients: Gradients) -> None:
        self.of_results = gradients

    def _at_operands(self, gradients: Gradients) -> Gradients:
        of_results, self.of_results = self.of_results, None
        return gradients if of_results is None else self._run(gradients, of_results)

    def _at_node(self, count: int, gradients: Gradients, of_results: Gradients) -> Gradients:
        shown = self._run((gradients + (None,) * count)[:count], of_results)
        return (shown + gradients[count:])[: len(gradients)]

    def _at_product(self, gradients: Gradients, of_results: Gradients) -> Gradients:
        """PyTorch adds the bias to the product of the input and the transposed weight."""
        of_input, of_weight, *of_bias = gradients
        shown = self._run((*of_bias, of_input, _transposed(of_weight)), of_results)
        return shown[-2], _transposed(shown[-1]), *shown[:-2]

    def _at_reshape(self, of_results: Gradients) -> Gradients:
        """Where the input is no matrix, PyTorch's last op reshapes the rows of that product."""
        if (gradient := of_results[0]) is None:
            return of_results
        rows = gradient.reshape(gradient.shape[:-1].numel(), gradient.shape[-1])
        (replaced,) = self._run((rows,), of_results)
        return (None if replaced is None else replaced.reshape_as(gradient),)

    def attach(self, result: Any) -> None:
        while isinstance(result, (tuple, list, dict)) and result:
            items = result.values() if isinstance(result, dict) else result[:1]
            result = next(iter(items))
        if not isinstance(result, Variable) or (node := result.grad_fn) is None:
            return
        if self.is_tapped:
            node.register_prehook(self._at_results)
        elif node.name() not in ("AddmmBackward0", "MmBackward0") or not _ends_in_linear(
            self.module
        ):
            count = _INPUT_COUNTS.get(node.name(), len(node.next_functions))
            node.register_hook(functools.partial(self._at_node, count))
        elif result.ndim == 2:
            node.register_hook(self._at_product)
        else:
            node.register_prehook(self._at_reshape)
