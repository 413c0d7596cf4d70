"""Setting chosen elements of a parameter to zero, and keeping them there.

A pruned parameter `name` gives way to the parameter `name_orig` and the buffer `name_mask`, whose
product becomes the attribute `name` before each call. An `amount` is a count if it is an int, and
otherwise a fraction. Pruning again takes that amount from what is left.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import varlib
from varlib._varext import Variable
from varlib.nn.modules.module import Module
from varlib.nn.utils._members import AnyModule

__all__ = [
    "BasePruningMethod",
    "CustomFromMask",
    "Identity",
    "L1Unstructured",
    "LnStructured",
    "RandomStructured",
    "RandomUnstructured",
    "custom_from_mask",
    "global_unstructured",
    "identity",
    "is_pruned",
    "l1_unstructured",
    "ln_structured",
    "random_structured",
    "random_unstructured",
    "remove",
]


class BasePruningMethod:
    """The hook of a pruned parameter. A subclass has ``compute_mask`` and a ``PRUNING_TYPE``.

    That says what it is shown when it prunes again: "unstructured" a vector of the elements that
    are left, "structured" the slices along its `dim` that are left, and "global" everything.
    """

    PRUNING_TYPE: str
    dim: int
    _tensor_name: str
    _recomputes: str  # the same, for Module.__getstate__

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        """A copy of `default_mask` with more zeros, chosen by the scores `t`."""
        raise NotImplementedError(f"{type(self).__name__} has no compute_mask")

    def apply_mask(self, module: Module) -> Variable:
        """The parameter as it is after pruning."""
        original: Variable = getattr(module, f"{self._tensor_name}_orig")
        mask: Variable = getattr(module, f"{self._tensor_name}_mask")
        return mask.to(original.dtype) * original

    def prune(
        self,
        t: Variable,
        default_mask: Variable | None = None,
        importance_scores: Variable | None = None,
    ) -> Variable:
        """A pruned copy of `t`."""
        mask = varlib.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores(t, importance_scores), mask)

    def _refined(self, scores: Variable, mask: Variable) -> Variable:
        left: Any = ...
        if self.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif self.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (self.dim % mask.ndim), _slices(mask, self.dim).any(1))
        elif self.PRUNING_TYPE != "global":
            raise ValueError(f"prune: there is no PRUNING_TYPE {self.PRUNING_TYPE!r}")
        mask = mask.clone()
        mask[left] = self.compute_mask(scores[left], mask[left]).to(mask.dtype)
        return mask

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Variable | None = None,
        **kwargs: Any,
    ) -> Self:
        """Prune a parameter with ``cls(*args, **kwargs)``, and return that."""
        method, weight, key = cls(*args, **kwargs), getattr(module, name), _hook_key(module, name)
        method._tensor_name = method._recomputes = name
        scores = _scores(weight, importance_scores)
        if key is None:
            mask = method.compute_mask(scores, varlib.ones_like(weight))
            module.register_parameter(f"{name}_orig", weight)
            delattr(module, name)
        else:
            mask = method._refined(scores, getattr(module, f"{name}_mask"))
            del module._forward_pre_hooks[key]
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method


def _hook_key(module: Module, name: str) -> int | None:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key  # type: ignore[no-any-return, unused-ignore]
    return None


def _scores(weight: Variable, given: Variable | None) -> Variable:
    if given is not None and given.shape != weight.shape:
        raise AssertionError(f"prune: scores {list(given.shape)} do not fit {list(weight.shape)}")
    return weight if given is None else given


def _slices(x: Variable, dim: int) -> Variable:
    if x.ndim < 2:
        raise ValueError(f"prune: a parameter of shape {list(x.shape)} has no slices to prune")
    return x.movedim(dim, 0).flatten(1)


class _ByAmount(BasePruningMethod):
    amount: Any

    def __init__(self, amount: float) -> None:
        if not isinstance(amount, Real):
            raise TypeError(f"prune: the amount must be a number, not {amount!r}")
        if not (amount >= 0 and (isinstance(amount, Integral) or amount <= 1)):
            raise ValueError(f"prune: the amount must be a count or a fraction, not {amount}")
        self.amount = amount

    def _count(self, total: int) -> int:
        count: int = round(self.amount * (1 if isinstance(self.amount, Integral) else total))
        if count > total:
            raise ValueError(f"prune: cannot prune {count} of {total}")
        return count


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Variable) -> None:
        self.mask = mask

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        return default_mask * _scores(default_mask, self.mask).to(default_mask.dtype)


class L1Unstructured(_ByAmount):
    """Prunes the elements of the least magnitude."""

    PRUNING_TYPE = "unstructured"

    def _worth(self, t: Variable) -> Variable:
        return t.abs()

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        mask = default_mask.clone(memory_format=varlib.contiguous_format)
        if count := self._count(t.numel()):
            mask.view(-1)[self._worth(t).flatten().topk(count, largest=False).indices] = 0
        return mask


class RandomUnstructured(L1Unstructured):
    """Prunes elements at random."""

    def _worth(self, t: Variable) -> Variable:
        return -varlib.rand_like(t)


class LnStructured(_ByAmount):
    """Prunes the slices along `dim` whose norms of order `n` are least."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def _worth(self, slices: Variable) -> Variable:
        return slices.norm(self.n, 1)

    def compute_mask(self, t: Variable, default_mask: Variable) -> Variable:
        slices = _slices(t, self.dim)
        if not (count := self._count(len(slices))):
            return default_mask
        kept = self._worth(slices).topk(len(slices) - count).indices
        return default_mask * varlib.zeros_like(default_mask).index_fill_(self.dim, kept, 1)


class RandomStructured(LnStructured):
    """Prunes slices along `dim` at random."""

    def __init__(self, amount: float, dim: int = -1) -> None:
        _ByAmount.__init__(self, amount)
        self.dim = dim

    def _worth(self, slices: Variable) -> Variable:
        return varlib.rand(len(slices), device=slices.device)


def identity(module: AnyModule, name: str) -> AnyModule:
    """Give a parameter a mask of ones."""
    Identity.apply(module, name)
    return module


def custom_from_mask(module: AnyModule, name: str, mask: Variable) -> AnyModule:
    """Prune a parameter where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def random_unstructured(module: AnyModule, name: str, amount: float) -> AnyModule:
    """Prune elements of a parameter at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: AnyModule, name: str, amount: float, importance_scores: Variable | None = None
) -> AnyModule:
    """Prune where the parameter, or else the scores, have the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: AnyModule, name: str, amount: float, dim: int) -> AnyModule:
    """Prune slices of a parameter along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: AnyModule,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Variable | None = None,
) -> AnyModule:
    """Prune the slices along `dim` where the parameter, or else the scores, have the least norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Variable] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters as if they were one, with ``pruning_method(**kwargs)``."""
    method, places = pruning_method(**kwargs), [(module, name) for module, name in parameters]
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: {pruning_method.__name__} is not unstructured")
    weights, scores, masks = [], [], []
    for module, name in places:
        weights.append(weight := getattr(module, name))
        scores.append(_scores(weight, (importance_scores or {}).get((module, name))).flatten())
        masks.append(getattr(module, f"{name}_mask", varlib.ones_like(weight)).flatten())
    pieces = method._refined(varlib.cat(scores), varlib.cat(masks)).split([*map(len, masks)])
    for (module, name), weight, mask in zip(places, weights, pieces, strict=True):
        custom_from_mask(module, name, mask.view(weight.shape))


def remove(module: AnyModule, name: str) -> AnyModule:
    """Make the parameter an ordinary one again. It keeps its zeros until it is trained."""
    if (key := _hook_key(module, name)) is None:
        raise ValueError(f"prune.remove: {name!r} of {module._get_name()} is not pruned")
    parameter = getattr(module, f"{name}_orig")
    parameter.data = module._forward_pre_hooks.pop(key).apply_mask(module).detach()
    for suffix in "", "_orig", "_mask":
        delattr(module, name + suffix)
    setattr(module, name, parameter)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any parameter in the tree is pruned."""
    hooks = (hook for part in module.modules() for hook in part._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
