"""The names that a random program can use, besides `torch` and its own variables."""

import copy
import functools

import numpy as np


@functools.lru_cache(maxsize=256)
def _halves(shape, seed):
    """Small multiples of 1/2, so that most arithmetic is exact in any order."""
    return np.asarray(np.random.default_rng(seed).integers(-4, 5, shape) / 2)


def _functions(torch):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return 2 * grad * ctx.saved_tensors[0]

    class Reverse(torch.autograd.Function):
        """Returns its argument."""

        @staticmethod
        def forward(ctx, x):
            return x

        @staticmethod
        def backward(ctx, grad):
            return -grad

    class Flatten(torch.autograd.Function):
        """Returns a view of its argument, where the layout allows."""

        @staticmethod
        def forward(ctx, x):
            ctx.shape = x.shape
            return x.view(-1)

        @staticmethod
        def backward(ctx, grad):
            return grad.reshape(ctx.shape)

    class Pair(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1, x * 2

        @staticmethod
        def backward(ctx, first, second):
            return first + 2 * second

    class AddInto(torch.autograd.Function):
        """Hands one gradient to both arguments."""

        @staticmethod
        def forward(ctx, x, y):
            ctx.mark_dirty(x)
            return x.add_(y.clone())

        @staticmethod
        def backward(ctx, grad):
            return grad, grad

    class TanhInPlace(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x)
            ctx.save_for_backward(x.tanh_())
            return x

        @staticmethod
        def backward(ctx, grad):
            (y,) = ctx.saved_tensors
            return grad * (1 - y * y)

    return Square, Reverse, Flatten, Pair, AddInto, TanhInPlace


@functools.cache
def vocabulary(torch, halves=_halves):
    functions = {function.__name__: function for function in _functions(torch)}

    def numbers(shape, seed, dtype="float64"):
        return torch.tensor(halves(shape, seed), dtype=getattr(torch, dtype))

    def like(x, seed):
        return torch.tensor(halves(tuple(x.shape), seed), dtype=x.dtype)

    def mask(shape, seed):
        return numbers(shape, seed) > 0

    def loss(*outputs):
        return sum((x * like(x, i)).sum() for i, x in enumerate(outputs))

    def own(grads, recorded):
        """What autograd.grad gives can have any layout, and can be the very seed."""
        with torch.set_grad_enabled(recorded):
            row_major = torch.contiguous_format
            return [None if x is None else x.clone(memory_format=row_major) for x in grads]

    def lazy(x):
        """A row-major clone that, in varlib, shares its memory at any size."""
        is_whole = x.is_contiguous() and x.untyped_storage().nbytes() == x.nbytes
        if torch.__name__ == "varlib" and is_whole:
            return x._lazy_clone()
        return x.clone(memory_format=torch.contiguous_format)

    def pair(x):
        """PyTorch crashes after a write to a second result that retains its gradient."""
        first, second = functions["Pair"].apply(x)
        return first, second.clone()

    def ends(views):
        return views[0], views[-1]

    def apart(operand, target):
        """varlib copes with an operand that overlaps the target. PyTorch has to be given a copy."""
        overlaps = torch.__name__ == "torch" and torch.is_tensor(operand)
        if overlaps and operand.untyped_storage() is target.untyped_storage():
            return operand.clone()
        return operand

    words = numbers, like, mask, loss, own, lazy, pair, ends, apart
    return {"torch": torch, "copy": copy} | functions | {word.__name__: word for word in words}
