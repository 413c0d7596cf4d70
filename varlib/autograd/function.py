"""Ops whose forward and backward are written in Python. src/autograd/function.c records them."""

from __future__ import annotations

from varlib._varext import (
    Context,
    Variable,
    _apply_class,
    _apply_function,
    _has_tangent,
    _in_forward_mode,
    is_grad_enabled,
)
from varlib.autograd.grad_mode import no_grad

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable
    from inspect import Signature
    from typing import Any

__all__ = ["Function", "FunctionCtx", "once_differentiable"]


class FunctionCtx(Context):
    """The ``ctx`` of one call, which is also the ``grad_fn`` of its results."""

    _forward_cls: type[Function]

    def apply(self, *grads: Any) -> Any:
        """Run the Function's backward, as the backward pass does."""
        if is_grad_enabled() or _in_forward_mode():
            from varlib.autograd._recorded_backward import differentiated_backward

            return differentiated_backward(self, grads)
        return self._forward_cls.backward(self, *grads)

    def _apply_jvp(self, *tangents: Any) -> Any:
        function = self._forward_cls
        if function.jvp is Function.jvp:
            raise NotImplementedError(
                f"forward mode cannot follow {function.__name__}, which does not implement jvp"
            )
        return function.jvp(self, *tangents)

    def _meets_tangents(self, grads: tuple[Any, ...]) -> bool:
        """Whether forward mode is differentiating this run of backward."""
        return _in_forward_mode() and (self._has_tangents or any(map(_has_tangent, grads)))


class Function:
    """Subclass this with static ``forward`` and ``backward`` methods, and call ``apply``.

    Either ``forward(ctx, *args)`` prepares ``ctx`` itself, or ``forward(*args)`` leaves that to
    ``setup_context(ctx, inputs, output)``.
    """

    _backward_cls: type[FunctionCtx]
    _signature: tuple[object, Signature] | None = None  # with the forward that it belongs to
    generate_vmap_rule = False  # a forward that keeps to ops is batched either way

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        members = {"_forward_cls": cls, "__module__": cls.__module__}
        cls._backward_cls = type(f"{cls.__name__}Backward", (FunctionCtx,), members)

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the results. Nothing in here is recorded."""
        raise NotImplementedError("a custom Function must implement forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Prepare ``ctx`` for backward, where forward does not take it."""
        raise NotImplementedError("this Function does not implement setup_context")

    @classmethod
    def backward(cls, ctx: Any, *grad_outputs: Any) -> Any:
        """From a gradient for each result, compute one or None for each argument."""
        return cls.vjp(ctx, *grad_outputs)

    @staticmethod
    def vjp(ctx: Any, *grad_outputs: Any) -> Any:
        """Another name under which to define backward."""
        raise NotImplementedError("a custom Function must implement backward to be differentiated")

    @staticmethod
    def jvp(ctx: Any, *grad_inputs: Any) -> Any:
        """From a tangent for each argument, compute one or None for each result."""
        raise NotImplementedError("this Function does not implement jvp")

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> Any:
        """From whole batches of arguments, compute ``(result, out_dims)``.

        Only a forward that leaves varlib's ops, as for NumPy, needs this.
        """
        raise NotImplementedError("this Function does not implement vmap")

    apply: Any = classmethod(_apply_class)

    @classmethod
    def _apply_in_full(cls, /, *args: Any, **kwargs: Any) -> Any:
        """What ``apply`` leaves to Python: keywords, defaults and rules for vmap."""
        if cls is Function:
            raise NotImplementedError("apply: subclass Function and implement forward")
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            args = _by_position(cls, takes_ctx, args, kwargs)
        forward, setup_context = cls.forward, None if takes_ctx else cls.setup_context
        if cls.vmap is not Function.vmap:
            from varlib.func._batching_rule import forward_for

            forward = forward_for(cls, args, takes_ctx)
        return _apply_function(cls._backward_cls, forward, setup_context, args)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"a Function is not called; use {type(self).__name__}.apply(...)")


def _by_position(
    function: type[Function], takes_ctx: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """All of forward's arguments in order, since that is how gradients are matched to them."""
    import inspect

    if function._signature is None or function._signature[0] != function.forward:
        function._signature = function.forward, inspect.signature(function.forward)
    signature = function._signature[1]
    if not kwargs and len(args) >= len(signature.parameters):
        return args
    bound = signature.bind(*[None][:takes_ctx], *args, **kwargs)
    bound.apply_defaults()
    if keyword_only := kwargs.keys() & bound.kwargs.keys():
        raise TypeError(f"apply: forward must take {sorted(keyword_only)} by position too")
    if not takes_ctx:
        return bound.args
    # Backward owes no gradients for the defaults after the last argument given.
    return bound.args[1 : 1 + max(map(list(signature.parameters).index, kwargs))]


class _NotDifferentiable(Function):
    """Makes gradients look like functions of `sources`, and raises on the way back to them."""

    @staticmethod
    def forward(
        ctx: Any, refuse: Callable[[], Exception], grads: tuple[Any, ...], *sources: Any
    ) -> tuple[Any, ...]:
        ctx.refuse = refuse
        return tuple(grad.detach() if isinstance(grad, Variable) else grad for grad in grads)

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        raise ctx.refuse()

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Any:
        raise ctx.refuse()


def _marked_as_once_differentiable() -> Exception:
    return RuntimeError(
        "trying to differentiate twice a function that was marked with @once_differentiable"
    )


class _UnrecordedBackwardError(RuntimeError):
    """A derivative is wanted of a backward that left no record."""


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a backward that cannot itself be differentiated, so that trying to raises."""
    import functools

    @functools.wraps(backward)
    def guarded(ctx: FunctionCtx, *grad_outputs: Any) -> Any:
        if ctx._meets_tangents(grad_outputs):
            raise _marked_as_once_differentiable()
        with no_grad():
            grads = backward(ctx, *grad_outputs)
        if not is_grad_enabled():
            return grads
        grads = grads if isinstance(grads, tuple) else (grads,)
        sources = *grad_outputs, *ctx._input_stand_ins()
        return _NotDifferentiable.apply(_marked_as_once_differentiable, grads, *sources)

    return guarded
