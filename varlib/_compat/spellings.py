"""Other names of what varlib has, which PyTorch's docs hardly mention and programs still use."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import varlib
from varlib._compat import _VIEW_COPIES
from varlib._varext import Variable
from varlib.nn import functional
from varlib.nn.utils import _weights


def _slice(
    input: Variable, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Variable:
    return input.movedim(dim, 0)[start:end:step].movedim(0, dim)


def _reshape(input: Variable, *args: Any, **kwargs: Any) -> Variable:
    return input.contiguous().view(*args, **kwargs)


def _copying(name: str) -> Callable[..., Any]:
    special: dict[str, Any] = {"alias": lambda input: input, "slice": _slice, "view": _reshape}
    view = special.get(name) or getattr(varlib, name, None) or getattr(Variable, name)

    def copying(input: Variable, *args: Any, **kwargs: Any) -> Any:
        result = view(input, *args, **kwargs)
        if isinstance(result, tuple):
            return tuple(map(_dense_copy, result))
        return _dense_copy(result)

    copying.__name__ = copying.__qualname__ = f"{name}_copy"
    return copying


def _dense_copy(x: Variable) -> Variable:
    return x.clone(memory_format=varlib.contiguous_format)


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _VIEW_COPIES.split():
        raise AttributeError(name)
    return globals().setdefault(name, _copying(name.removesuffix("_copy")))  # type: ignore[no-any-return]


def batch_norm(
    input: Variable,
    weight: Variable | None,
    bias: Variable | None,
    running_mean: Variable | None,
    running_var: Variable | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Variable:
    statistics = running_mean, running_var
    return functional.batch_norm(input, *statistics, weight, bias, training, momentum, eps)


def constant_pad_nd(input: Variable, pad: Sequence[int], value: float = 0) -> Variable:
    return functional.pad(input, tuple(pad), value=value)


def dropout_(input: Variable, p: float, train: bool) -> Variable:
    return functional.dropout(input, p, train, inplace=True)


def frobenius_norm(input: Variable, dim: Sequence[int], keepdim: bool = False) -> Variable:
    return varlib.linalg.vector_norm(input, 2, dim, keepdim)


def nuclear_norm(input: Variable, dim: Sequence[int] = (0, 1), keepdim: bool = False) -> Variable:
    return varlib.linalg.matrix_norm(input, "nuc", dim, keepdim)


def _weight_norm(v: Variable, g: Variable, dim: int = 0) -> Variable:
    return _weights.with_lengths(g, v, dim)


def _shape_as_tensor(input: Variable) -> Variable:
    return varlib.tensor(input.shape, dtype=varlib.int64, device="cpu")


def cond(
    pred: object,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    operands: Sequence[Any] = (),
) -> Any:
    """Python's ``if``, which ``compile`` guards. ``vmap`` refuses a batched `pred`."""
    return (true_fn if pred else false_fn)(*operands)


def while_loop(
    cond_fn: Callable[..., object], body_fn: Callable[..., Any], carried_inputs: Sequence[Any]
) -> tuple[Any, ...]:
    while cond_fn(*carried_inputs):
        carried_inputs = body_fn(*carried_inputs)
    return tuple(carried_inputs)


def get_device_module(device: Any = None) -> ModuleType:
    if device is None:
        device = "cuda" if varlib.cuda.is_available() else "cpu"
    return getattr(varlib, varlib.device(device).type)  # type: ignore[no-any-return]


def detach_variable(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(
        x.detach().requires_grad_(x.requires_grad) if isinstance(x, Variable) else x for x in inputs
    )
