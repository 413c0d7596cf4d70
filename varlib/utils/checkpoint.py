"""Saving memory by running part of the forward pass again during the backward pass."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import varlib
from varlib._functions import _tuple_from
from varlib._support.absent import explain_absences
from varlib._support.mistakes import warn
from varlib._support.trees import leaves_of
from varlib._varext import Variable, _in_forward_mode, _vmap_depth
from varlib.autograd import Function
from varlib.autograd._derivatives import recording
from varlib.autograd.graph import saved_tensors_hooks
from varlib.random import Places, _restore_places, _save_places

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

Context = contextlib.AbstractContextManager[Any]


class CheckpointError(RuntimeError):
    """Running the function again did not repeat what it did the first time."""

    def __init__(self, *args: object) -> None:  # for inspect.signature, which finds none to inherit
        super().__init__(*args)


@contextlib.contextmanager
def _replaying(rng_state: Places | None) -> Iterator[None]:
    """Record ops, with the random numbers of the first run if there is a state."""
    present = _save_places() if rng_state else None
    try:
        if rng_state:
            _restore_places(rng_state)
        with recording():
            yield
    finally:
        if present:
            _restore_places(present)


class CheckpointFunction(Function):
    """The reentrant kind: one node, whose backward reruns the function and starts its own pass."""

    @staticmethod
    def forward(
        ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any
    ) -> Any:
        ctx.function = function
        ctx.rng_state = _save_places() if preserve_rng_state else None
        ctx.others = [None if isinstance(x, Variable) else x for x in args]
        ctx.save_for_backward(*(x if isinstance(x, Variable) else None for x in args))
        ctx.set_materialize_grads(False)
        return function(*args)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if varlib.is_grad_enabled() or ctx._in_pruned_pass:
            raise RuntimeError(
                "checkpoint: use_reentrant=True works only with a plain backward(), and not with "
                "grad(), inputs= or create_graph=True; pass use_reentrant=False"
            )
        args = [
            other if x is None else x.detach().requires_grad_(x.requires_grad)
            for x, other in zip(ctx.saved_tensors, ctx.others, strict=True)
        ]
        with _replaying(ctx.rng_state):
            result = ctx.function(*args)
        outputs = result if isinstance(result, tuple) else (result,)
        pairs = [
            (y, g) for y, g in zip(outputs, grads, strict=True) if g is not None and y.requires_grad
        ]
        if pairs:
            varlib.autograd.backward([y for y, _ in pairs], [g for _, g in pairs])
        return None, None, *(x.grad if isinstance(x, Variable) else None for x in args)


class _Placeholder:
    """What a node keeps in place of a saved value. It holds the value from recomputation to use."""

    def __init__(self, x: Variable) -> None:
        self.description = (x.shape, x.dtype, x.device)
        self.recomputed: tuple[Variable, int] | None = None  # with its version


class _AllRecomputed(BaseException):
    """Ends a recomputation early. It is no Exception, so that the function cannot catch it."""


class _Region:
    """The non-reentrant kind: the graph is recorded as usual, but without its saved values."""

    def __init__(
        self,
        run: Callable[[], Any],
        inputs: Any,
        context: Context,
        rng_state: Places | None,
        early_stop: bool,
    ) -> None:
        self.run, self.context, self.rng_state, self.early_stop = (
            run,
            context,
            rng_state,
            early_stop,
        )
        self.versions = [(x, x._version) for x in leaves_of(inputs) if isinstance(x, Variable)]
        self.placeholders: list[weakref.ref[_Placeholder]] = []
        self.is_complete = False

    def pack(self, x: Variable) -> _Placeholder:
        placeholder = _Placeholder(x)
        self.placeholders.append(weakref.ref(placeholder))
        return placeholder

    def unpack(self, placeholder: _Placeholder) -> Variable:
        while (recomputed := placeholder.recomputed) is None:  # another thread may take it first
            self.recompute()
        placeholder.recomputed = None
        value, version = recomputed
        _check_unchanged(value, version)
        return value

    def recompute(self) -> None:
        for x, version in self.versions:
            _check_unchanged(x, version)
        waiting = self.placeholders[::-1]

        def refill(x: Variable) -> Variable:
            if not waiting:
                raise CheckpointError("checkpoint: the function saved more values than at first")
            value = x.detach()
            if (placeholder := waiting.pop()()) is not None:
                if placeholder.description != (x.shape, x.dtype, x.device):
                    raise CheckpointError(
                        f"checkpoint: the function saved {(x.shape, x.dtype, x.device)} where at "
                        f"first it saved {placeholder.description}"
                    )
                placeholder.recomputed = value, x._version
            # A backward pass inside the function needs only what has been saved so far.
            if not waiting and (self.early_stop or not self.is_complete):
                raise _AllRecomputed
            return value

        with (
            contextlib.suppress(_AllRecomputed),
            _replaying(self.rng_state),
            self.context,
            saved_tensors_hooks(refill, lambda value: value),
        ):
            self.run()
        if waiting:
            raise CheckpointError("checkpoint: the function saved fewer values than at first")


def _check_unchanged(x: Variable, version: int) -> None:
    if x._version != version:
        raise RuntimeError(
            f"checkpoint: a Variable of shape {list(x.shape)} that is needed for gradient "
            "computation has been modified by an inplace operation"
        )


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Context, Context]] | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    preserve_rng_state: bool = True,
    **kwargs: Any,
) -> Any:
    """``function(*args, **kwargs)``, keeping its arguments in place of its intermediate results.

    ``use_reentrant=False`` works with every kind of backward pass. ``context_fn`` gives it a
    context manager for each of the two runs, and with ``early_stop`` the second run ends at the
    last saved value. Recomputed values always have their shapes and dtypes checked.
    """
    if determinism_check not in ("default", "none"):
        raise ValueError(
            f"checkpoint: determinism_check is {determinism_check!r}, not 'default' or 'none'"
        )
    if debug:
        raise NotImplementedError("checkpoint: debug=True is not supported; try detect_anomaly")
    # A second run could come after vmap or forward mode, and could not repeat what they do.
    if _vmap_depth() or _in_forward_mode():
        with context_fn()[0] if context_fn else contextlib.nullcontext():
            return function(*args, **kwargs)
    if use_reentrant is None:
        warn("checkpoint: pass use_reentrant, preferably False; True is assumed")
    if use_reentrant is None or use_reentrant:
        if kwargs or context_fn:
            raise ValueError(
                "checkpoint: keyword arguments and context_fn need use_reentrant=False"
            )
        if varlib.is_grad_enabled() and not any(
            isinstance(x, Variable) and x.requires_grad for x in args
        ):
            warn("checkpoint: no argument requires grad, so the result does not")
        return CheckpointFunction.apply(function, preserve_rng_state, *args)
    if not varlib.is_grad_enabled():
        return function(*args, **kwargs)
    first, second = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    rng_state = _save_places() if preserve_rng_state else None
    region = _Region(
        lambda: function(*args, **kwargs), (args, kwargs), second, rng_state, early_stop
    )
    with first, saved_tensors_hooks(region.pack, region.unpack):
        result = region.run()
    region.is_complete = True
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Apply the functions in turn, with a checkpoint around each segment but the last."""
    steps = _tuple_from(functions, "checkpoint_sequential")
    if not 0 < segments <= len(steps):
        raise ValueError(
            f"checkpoint_sequential: cannot make {segments} segments of {len(steps)} functions"
        )

    def run(start: int, stop: int, value: Any) -> Any:
        for step in steps[start:stop]:
            value = step(value)
        return value

    size = len(steps) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(
            run,
            start,
            start + size,
            input,
            use_reentrant=use_reentrant,
            preserve_rng_state=preserve_rng_state,
        )
    return run(last, len(steps), input)


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
