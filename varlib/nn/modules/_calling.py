"""Calling a Module that has hooks."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from varlib._support.mistakes import warn
from varlib._varext import Variable, is_grad_enabled
from varlib.autograd import Function

if TYPE_CHECKING:
    from varlib.nn.modules.module import Module

Gradients = tuple[Variable | None, ...]


GLOBAL_HOOKS: dict[str, dict[int, Any]] = {
    kind: {} for kind in ("forward_pre", "forward", "backward_pre", "backward")
}


class WrappedHook:
    """A hook that has options. Any other is stored as it is, where programs look for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"a hook must be callable, not {type(function).__name__}")
        self.function = function

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


class ForwardHook(WrappedHook):
    def __init__(
        self, function: Callable[..., Any], with_kwargs: bool, always_call: bool = False
    ) -> None:
        super().__init__(function)
        self.with_kwargs, self.always_call = with_kwargs, always_call


class LastOpHook(WrappedHook):
    """A backward hook on the node of the first Variable in a module's result."""


def forward_hook(hook: Callable[..., Any], with_kwargs: bool, always_call: bool = False) -> Any:
    return ForwardHook(hook, with_kwargs, always_call) if with_kwargs or always_call else hook


def _takes_kwargs(hook: object) -> bool:
    return isinstance(hook, ForwardHook) and hook.with_kwargs


def _call(hook: Any, module: Module, args: Any, kwargs: dict[str, Any], *result: Any) -> Any:
    if _takes_kwargs(hook):
        return hook(module, args, kwargs, *result)
    return hook(module, args, *result)


class _Tap(Function):
    """Passes Variables through, and their gradients through a callback."""

    @staticmethod
    def forward(ctx: Any, callback: Callable[[Gradients], Gradients], *values: Variable) -> Any:
        ctx.callback = callback
        ctx.set_materialize_grads(False)
        return values

    @staticmethod
    def backward(ctx: Any, *gradients: Variable | None) -> Any:
        return None, *ctx.callback(gradients)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Variable | None) -> Any:
        return tangents


def tapped(values: tuple[Any, ...], callback: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """The values, with a callback on their gradients. It gets None for those that have none."""
    places = [i for i, x in enumerate(values) if isinstance(x, Variable) and x.requires_grad]
    if not places:
        return values
    count = len(values)

    def on_gradients(gradients: Gradients) -> Gradients:
        by_place = dict(zip(places, gradients, strict=True))
        replaced = callback(tuple(map(by_place.get, range(count))))
        return tuple(replaced[i] for i in places)

    outputs = dict(zip(places, _Tap.apply(on_gradients, *(values[i] for i in places)), strict=True))
    return tuple(outputs.get(i, x) for i, x in enumerate(values))


def run_backward_hooks(
    module: Module, hooks: list[Any], gradients: Gradients, *more: Any
) -> Gradients:
    for hook in hooks:
        replaced = hook(module, gradients, *more)
        if replaced is not None and len(replaced) != len(gradients):
            raise RuntimeError(
                f"backward hook: got {len(replaced)} gradients in place of {len(gradients)}"
            )
        gradients = gradients if replaced is None else tuple(replaced)
    return gradients


class _BackwardHooks:
    """One call's full backward hooks, which see the gradients of its arguments and its results."""

    def __init__(self, module: Module, pre_hooks: list[Any], hooks: list[Any]) -> None:
        self.module, self.pre_hooks, self.hooks = module, pre_hooks, hooks
        self.argument_count, self.taps_arguments = 0, False
        self.of_results: Gradients | None = None

    def _at_arguments(self, gradients: Gradients) -> Gradients:
        of_results, self.of_results = self.of_results, None
        if of_results is None:
            return gradients
        return run_backward_hooks(self.module, self.hooks, gradients, of_results)

    def _at_results(self, gradients: Gradients) -> Gradients:
        self.of_results = gradients = run_backward_hooks(self.module, self.pre_hooks, gradients)
        if not self.taps_arguments:
            self._without_arguments()
        return gradients

    def _without_arguments(self) -> None:
        if self.hooks:
            warn("backward hook: no input requires grad, so grad_input holds only None")
        if any(grad is not None for grad in self._at_arguments((None,) * self.argument_count)):
            raise RuntimeError(
                "backward hook: no input requires grad, so it can return no gradient"
            )

    def tap_arguments(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        passed = tapped(args, self._at_arguments)
        self.argument_count, self.taps_arguments = len(args), passed is not args
        return passed

    def tap_result(self, result: Any) -> Any:
        if not isinstance(result, (Variable, tuple)):
            warn(f"backward hook: not called for a result of type {type(result).__name__}")
        if not isinstance(result, tuple):
            return tapped((result,), self._at_results)[0]
        return getattr(result, "_make", type(result))(tapped(result, self._at_results))


_NOTHING: dict[int, Any] = {}


class _NoHooks:
    """Stands in for a module that never had a hook, which asking for its dicts would slow."""

    _forward_pre_hooks = _forward_hooks = _backward_pre_hooks = _backward_hooks = _NOTHING


def _run_pre_hooks(module: Module, own: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
    for hook in [*GLOBAL_HOOKS["forward_pre"].values(), *own._forward_pre_hooks.values()]:
        replaced = _call(hook, module, args, kwargs)
        if replaced is None:
            continue
        if not _takes_kwargs(hook):
            args = replaced if isinstance(replaced, tuple) else (replaced,)
        elif isinstance(replaced, tuple) and len(replaced) == 2:
            args, kwargs = replaced
        else:
            raise RuntimeError(f"forward pre-hook: expected None or (args, kwargs): {replaced!r}")
    return args, kwargs


def _forward_hooks(own: Any) -> list[tuple[int, Any]]:
    return [*GLOBAL_HOOKS["forward"].items(), *own._forward_hooks.items()]


def _backward_hooks(module: Module, own: Any) -> tuple[_BackwardHooks | None, list[LastOpHook]]:
    """The full hooks, if there are any, and those of the older kind."""
    pre_hooks = [*GLOBAL_HOOKS["backward_pre"].values(), *own._backward_pre_hooks.values()]
    hooks = [*GLOBAL_HOOKS["backward"].values(), *own._backward_hooks.values()]
    if not pre_hooks and not hooks:
        return None, hooks
    full = [hook for hook in hooks if not isinstance(hook, LastOpHook)]
    older = [hook for hook in hooks if isinstance(hook, LastOpHook)]
    return _BackwardHooks(module, pre_hooks, full) if pre_hooks or full else None, older


def call_with_hooks(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    """This is ``Module._call_impl``."""
    result, called = None, set()
    own = module if "_may_have_hooks" in module.__dict__ else _NoHooks
    try:
        backward, on_last_op = _backward_hooks(module, own)
        args, kwargs = _run_pre_hooks(module, own, args, kwargs)
        if backward and is_grad_enabled():
            args = backward.tap_arguments(args)
        if on_last_op:
            from varlib.nn.modules._last_op import LastOp

            last_op = LastOp(module, on_last_op)
            result = last_op.forward(args, kwargs)
        else:
            result = module.forward(*args, **kwargs)
        for key, hook in _forward_hooks(own):
            called.add(key)
            replaced = _call(hook, module, args, kwargs, result)
            result = result if replaced is None else replaced
    except Exception:
        for key, hook in _forward_hooks(own):
            if key not in called and isinstance(hook, ForwardHook) and hook.always_call:
                try:
                    _call(hook, module, args, kwargs, result)
                except Exception as error:
                    warn(f"forward hook: {error!r} is silenced, since the call had already raised")
        raise
    if backward and is_grad_enabled():
        result = backward.tap_result(result)
    if on_last_op:
        last_op.attach(result)
    return result
