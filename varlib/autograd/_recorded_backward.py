"""A custom Function's backward in a pass that is itself to be differentiated.

A backward that works under ``no_grad`` or in NumPy leaves no record, and its derivative would
silently count as 0. Here that is noticed, so that whoever needs the derivative gets an exception.
"""

import contextlib
import functools
from typing import Any

import varlib
from varlib._support.dtypes import in_double_precision, is_inexact
from varlib._varext import Variable, _has_tangent, _level_of, _push_forward
from varlib.autograd._derivatives import pull_back, purpose
from varlib.autograd.function import (
    FunctionCtx,
    _NotDifferentiable,
    _UnrecordedBackwardError,
)

Grads = tuple[Any, ...]

# How far a backward's values may be from what its graph gives. Iterative solvers are not exact.
_TOLERANCE = 1e-3


def differentiated_backward(ctx: FunctionCtx, grads: Grads) -> Grads:
    if purpose.transposes:
        _check_transposable(ctx, grads)
    results = _run(ctx, grads)
    if ctx._meets_tangents(grads):
        _check_tangents_pass(ctx, grads, results)
    if purpose.discards_record or not varlib.is_grad_enabled():
        return results
    unrecorded = _unrecorded(ctx, results)
    if not unrecorded or not _should_have_been_recorded(ctx, grads, unrecorded):
        return results
    refuse = functools.partial(
        _UnrecordedBackwardError,
        f"trying to differentiate twice {ctx._forward_cls.__name__}, whose backward autograd "
        "cannot follow, as under no_grad or in NumPy",
    )
    sources = *grads, *ctx._input_stand_ins()
    guarded = _NotDifferentiable.apply(refuse, (*unrecorded.values(),), *sources)
    replacements = dict(zip(unrecorded, guarded, strict=True))
    return tuple(replacements.get(i, result) for i, result in enumerate(results))


def _run(ctx: FunctionCtx, grads: Grads) -> Grads:
    results = ctx._forward_cls.backward(ctx, *grads)
    return results if isinstance(results, tuple) else (results,)


def _needed(ctx: FunctionCtx, results: Grads) -> dict[int, Variable]:
    pairs = enumerate(zip(results, ctx.needs_input_grad, strict=False))
    return {i: x for i, (x, is_needed) in pairs if is_needed and is_inexact(x) and not x.is_meta}


def _unrecorded(ctx: FunctionCtx, results: Grads) -> dict[int, Variable]:
    return {i: x for i, x in _needed(ctx, results).items() if not x.requires_grad}


def _are_zeros(results: dict[int, Variable]) -> bool:
    """A batch cannot be read, and so may be anything."""
    return not any(_level_of(x) or x.any() for x in results.values())


def _should_have_been_recorded(
    ctx: FunctionCtx, grads: Grads, unrecorded: dict[int, Variable]
) -> bool:
    """Whether the results depend on `grads` without a record of it. Plain zeros do not."""
    are_zeros = _are_zeros(unrecorded)
    if not purpose.differentiates_again:  # then backward runs just once, as in PyTorch
        return not are_zeros and all(g.requires_grad for g in grads if is_inexact(g))
    # A NaN shows through a product with a derivative that happens to be 0 here.
    fill = varlib.nan if are_zeros else 1.0
    probes = tuple(
        varlib.full_like(g, fill, requires_grad=True) if is_inexact(g) else g for g in grads
    )
    with contextlib.suppress(RuntimeError, ValueError):  # from numpy(), or from a check for NaN
        return not _are_zeros(_unrecorded(ctx, _run(ctx, probes)))
    return True


def _check_tangents_pass(ctx: FunctionCtx, grads: Grads, results: Grads) -> None:
    """Raise if a result has no tangent, and would have none even if all of `grads` had one."""
    bare = [
        i
        for i, x in _needed(ctx, results).items()
        if not (_has_tangent(x) or any(x is g for g in grads))
    ]
    if not bare:
        return

    def run(*duals: Variable) -> list[Variable]:
        remaining = iter(duals)
        probed = _needed(
            ctx, _run(ctx, tuple(next(remaining) if is_inexact(g) else g for g in grads))
        )
        return [probed[i] for i in bare if i in probed]

    ones = tuple(varlib.ones_like(g) for g in grads if is_inexact(g))
    pairs = zip(*_push_forward(run, ones, ones), strict=True)
    if any(tangent is None and (_level_of(x) or x.any()) for x, tangent in pairs):
        raise _UnrecordedBackwardError(
            f"trying to differentiate twice {ctx._forward_cls.__name__}, whose backward forward "
            "mode cannot follow, as after detach() or in NumPy"
        )


def _uneven_like(x: Variable) -> Variable:
    angles = varlib.arange(1, x.numel() + 1, dtype=x.dtype.to_real(), device=x.device)
    values = (1j * angles).exp() if x.is_complex() else angles.sin()
    return values.view(x.shape).requires_grad_()


def _products(x: Variable, y: Variable) -> Variable:
    """The terms of the real inner product, in float64."""
    return (in_double_precision(x.detach()).conj() * y).real


def _check_transposable(ctx: FunctionCtx, grads: Grads) -> None:
    """Raise unless backward is a recorded linear map B, for which <Bu, Bu> = <u, B'Bu>."""
    probes = tuple(_uneven_like(g) if is_inexact(g) else g for g in grads)
    inputs = [u for u in probes if is_inexact(u)]
    results = [*_needed(ctx, _run(ctx, probes)).values()]
    seeds = [x.detach() for x in results]
    back = pull_back(results, inputs, seeds, False)
    terms = [_products(u, v) for u, v in zip(inputs, back, strict=True) if v is not None]
    left = sum(_products(x, x).sum().item() for x in seeds)
    right, scale = sum(x.sum().item() for x in terms), sum(x.abs().sum().item() for x in terms)
    if abs(left - right) > _TOLERANCE * max(left, scale) or (left != 0 and not terms):
        raise NotImplementedError(
            f"jvp: {ctx._forward_cls.__name__} has a backward that is not linear, or that autograd "
            "cannot follow, as under no_grad or in NumPy; give it a jvp method and use func.jvp"
        )
