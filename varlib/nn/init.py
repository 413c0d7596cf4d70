"""Ways to fill a parameter with first values. Each works in place, unrecorded, and returns it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import varlib
from varlib._support.exports import defined_names
from varlib._support.mistakes import warn
from varlib._varext import Variable
from varlib.autograd import no_grad

_GAINS = {"tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4, "linear": 1, "sigmoid": 1} | {
    f"{kind}{n}d": 1 for kind in ("conv", "conv_transpose") for n in (1, 2, 3)
}
_UNIFORM_BOUND = math.sqrt(3)  # in standard deviations
_MOST_PROPOSALS = 10_000  # for each element of trunc_normal_, roughly


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor by which weights make up for an activation. ``param`` is leaky_relu's slope."""
    if nonlinearity == "leaky_relu" and type(param) not in (bool, str):
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: no gain for {nonlinearity!r} with param {param!r}")
    return _GAINS[nonlinearity]


def _calculate_fan_in_and_fan_out(tensor: Variable) -> tuple[int, int]:
    """Named as in PyTorch, since custom layers often call it."""
    ndim = tensor.ndim
    if ndim < 2:
        raise ValueError(f"a weight needs at least 2 dimensions, not shape {list(tensor.shape)}")
    field = math.prod(tensor.shape[2:]) if ndim > 2 else 1
    return tensor.size(1) * field, tensor.size(0) * field


@no_grad()
def uniform_(tensor: Variable, a: float = 0.0, b: float = 1.0, generator: Any = None) -> Variable:
    """Uniform between a and b."""
    return tensor.uniform_(a, b, generator=generator)


@no_grad()
def normal_(
    tensor: Variable, mean: float = 0.0, std: float = 1.0, generator: Any = None
) -> Variable:
    """Independent normal draws with this mean and standard deviation."""
    return tensor.normal_(mean, std, generator=generator)


@no_grad()
def trunc_normal_(
    tensor: Variable,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Any = None,
) -> Variable:
    """Normal, given that the value lies between a and b."""
    if not (std > 0 and a <= b and math.isfinite(mean) and math.isfinite(std)):
        raise ValueError(
            f"trunc_normal_: needs a finite mean, a finite std > 0 and a <= b, but got {mean}, "
            f"{std}, {a} and {b}"
        )
    if tensor.is_complex():
        raise NotImplementedError(f"trunc_normal_: not implemented for {tensor.dtype}")
    if tensor.is_meta:
        return tensor
    if mean < a - 2 * std or mean > b + 2 * std:
        warn(f"trunc_normal_: the mean {mean} is more than 2 std from [{a}, {b}]")
    low, high = (a - mean) / std, (b - mean) / std
    nearest = max(low, min(0.0, high))  # to the mean, where the density is greatest
    mass = (math.erf(high / math.sqrt(2)) - math.erf(low / math.sqrt(2))) / 2

    def propose_normal(values: Variable) -> Variable:
        values.normal_(mean, std, generator=generator)
        return (values < a) | (values > b)

    def propose_uniform(values: Variable) -> Variable:
        z = ((values.uniform_(a, b, generator=generator) - mean) / std).clamp_(low, high)
        chances = varlib.empty_like(values).uniform_(generator=generator)
        return chances.log() > (nearest * nearest - z * z) / 2

    # PyTorch's two ways, so that a seed gives its numbers, unless they would all but never end.
    if mass > 0.3:
        return _fill_by_rejection(tensor, propose_normal)
    if abs(nearest) < 100 and (high - low) * max(abs(nearest), 1) < _MOST_PROPOSALS:
        return _fill_by_rejection(tensor, propose_uniform)
    return tensor.copy_(_normal_tail(tensor, low, high, generator) * std + mean).clamp_(a, b)


def _fill_by_rejection(tensor: Variable, propose: Callable[[Variable], Variable]) -> Variable:
    """`propose` fills its argument and says which elements to reject. Each round draws them all."""
    is_missing = propose(tensor)
    while is_missing.any():
        values = varlib.empty_like(tensor)
        is_rejected = propose(values)
        tensor.copy_(varlib.where(is_missing, values, tensor))
        is_missing &= is_rejected
    return tensor


def _normal_tail(model: Variable, low: float, high: float, generator: Any) -> Variable:
    """Standard normal draws from a range to one side of 0, by Marsaglia's method (1964)."""
    if high < 0:
        return -_normal_tail(model, -high, -low, generator)
    share = -math.expm1((low - high) * (low + high) / 2)  # of the proposals that are below `high`

    def propose(values: Variable) -> Variable:
        excess = -2 * values.uniform_(0, share, generator=generator).neg().log1p()
        values.copy_(excess.sqrt().hypot(values.new_tensor(low)))
        return varlib.rand_like(values, generator=generator) * values > low

    return _fill_by_rejection(varlib.empty_like(model, dtype=varlib.float64), propose)


@no_grad()
def constant_(tensor: Variable, val: float) -> Variable:
    """One value throughout."""
    return tensor.fill_(val)


def ones_(tensor: Variable) -> Variable:
    """1 in every element."""
    return constant_(tensor, 1)


def zeros_(tensor: Variable) -> Variable:
    """0 in every element."""
    return constant_(tensor, 0)


@no_grad()
def eye_(tensor: Variable) -> Variable:
    """The identity matrix."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, but got shape {list(tensor.shape)}")
    tensor.zero_().diagonal().fill_(1)
    return tensor


@no_grad()
def dirac_(tensor: Variable, groups: int = 1) -> Variable:
    """The filters of a convolution that passes on as many of its channels as it can."""
    if tensor.ndim not in (3, 4, 5) or groups < 1 or len(tensor) % groups:
        raise ValueError(f"dirac_: shape {list(tensor.shape)} is not {groups} groups of filters")
    centres = tensor.zero_()[:, :, *(size // 2 for size in tensor.shape[2:])]
    centres.unflatten(0, (groups, len(tensor) // groups)).diagonal(0, 1, 2).fill_(1)
    return tensor


@no_grad()
def sparse_(
    tensor: Variable, sparsity: float, std: float = 0.01, generator: Any = None
) -> Variable:
    """Normal, but with this share of each column of a matrix set to 0 (Martens, 2010)."""
    if tensor.ndim != 2:
        raise ValueError(f"sparse_: expected a matrix, but got shape {list(tensor.shape)}")
    zeros = math.ceil(sparsity * len(tensor))
    tensor.normal_(0, std, generator=generator)
    for column in range(tensor.shape[1]):
        tensor[varlib.randperm(len(tensor))[:zeros], column] = 0
    return tensor


def _xavier_deviation(tensor: Variable, gain: float) -> float:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    return gain * math.sqrt(2 / (fan_in + fan_out or 1))


def xavier_uniform_(tensor: Variable, gain: float = 1.0, generator: Any = None) -> Variable:
    """Uniform, with variance gain^2 * 2 / (fan_in + fan_out) (Glorot and Bengio, 2010)."""
    bound = _UNIFORM_BOUND * _xavier_deviation(tensor, gain)
    return uniform_(tensor, -bound, bound, generator)


def xavier_normal_(tensor: Variable, gain: float = 1.0, generator: Any = None) -> Variable:
    """Normal, with the variance of ``xavier_uniform_``."""
    return normal_(tensor, 0, _xavier_deviation(tensor, gain), generator)


def _calculate_correct_fan(tensor: Variable, mode: str) -> int:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    if mode == "fan_in":
        return fan_in
    if (side := mode.lower()) not in ("fan_in", "fan_out"):
        raise ValueError(f"the mode must be 'fan_in' or 'fan_out', not {mode!r}")
    return fan_in if side == "fan_in" else fan_out


def _kaiming_deviation(tensor: Variable, a: float, mode: str, nonlinearity: str) -> float:
    fan = _calculate_correct_fan(tensor, mode)
    if tensor.numel() == 0:
        warn("initializing a Variable with no elements does nothing")
    return calculate_gain(nonlinearity, a) / math.sqrt(fan or 1)


def kaiming_uniform_(
    tensor: Variable,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Variable:
    """Uniform, with variance gain^2 / fan (He and others, 2015). ``a`` is leaky_relu's slope."""
    bound = _UNIFORM_BOUND * _kaiming_deviation(tensor, a, mode, nonlinearity)
    return uniform_(tensor, -bound, bound, generator)


def kaiming_normal_(
    tensor: Variable,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Any = None,
) -> Variable:
    """Normal, with the variance of ``kaiming_uniform_``."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


@no_grad()
def orthogonal_(tensor: Variable, gain: float = 1, generator: Any = None) -> Variable:
    """A random matrix with orthonormal rows or columns, over dim 0 and all the others."""
    _calculate_fan_in_and_fan_out(tensor)
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    draws = tensor.new_empty(rows, columns).normal_(generator=generator)
    q, r = varlib.linalg.qr(draws.T if rows < columns else draws)
    q = q * r.diagonal().sign() * gain  # the signs make every such matrix equally likely
    return tensor.copy_((q.T if rows < columns else q).reshape(tensor.shape))


if not TYPE_CHECKING:
    __all__ = defined_names(globals())

# PyTorch's old spellings.
uniform, normal, constant, eye, dirac, sparse = uniform_, normal_, constant_, eye_, dirac_, sparse_
xavier_uniform, xavier_normal, orthogonal = xavier_uniform_, xavier_normal_, orthogonal_
kaiming_uniform, kaiming_normal = kaiming_uniform_, kaiming_normal_
