"""Checking derivatives against central differences."""

from __future__ import annotations

import itertools
from functools import partial

import varlib
from varlib._support.dtypes import as_reals, is_inexact
from varlib._support.mistakes import warn
from varlib._varext import Variable, _push_forward, float64
from varlib.autograd._derivatives import (
    jacobian_blocks,
    map_gradients,
    or_zero_blocks,
    or_zeros,
    pull_back,
    recording,
    unit_vectors,
    zero_block,
)
from varlib.autograd.function import Function, _UnrecordedBackwardError

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A derivative is wrong."""

    def __init__(self, *args: object) -> None:  # for inspect.signature, which finds none to inherit
        super().__init__(*args)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _varying(inputs: Sequence[object]) -> list[Variable]:
    return [x for x in inputs if isinstance(x, Variable) and x.requires_grad]


def _like(x: Variable, reals: Variable) -> Variable:
    return varlib.view_as_complex(reals) if x.is_complex() else reals


def _random_like(like: Variable, seed: int) -> Variable:
    """Values in [-1, 1] that leave varlib's own stream of random numbers alone."""
    import random

    source = random.Random(seed)
    model = as_reals(like.detach())
    values = [source.uniform(-1, 1) for _ in range(model.numel())]
    return _like(like, model.new_tensor(values).view(model.shape))


def _check_inputs(varying: list[Variable]) -> None:
    if not varying:
        raise ValueError("gradcheck: at least one input must require grad")
    for x in varying:
        if x.dtype.to_real() != float64:
            warn(
                f"gradcheck: an input is {x.dtype}, but the tolerances suit float64 and complex128"
            )
        if any(stride == 0 and size > 1 for stride, size in zip(x.stride(), x.shape, strict=True)):
            raise RuntimeError("gradcheck: an input is expanded; call contiguous() on it first")


def _check_batched(
    product: Callable[[Variable], list[Variable]], like: Variable, what: str
) -> None:
    """Compare a product with the Jacobian under vmap with a loop."""
    vectors = [_random_like(like, seed) for seed in range(2)]
    looped = [varlib.stack(column) for column in zip(*map(product, vectors), strict=True)]
    try:
        batches = map_gradients(product, varlib.stack(vectors))
    except RuntimeError as error:
        raise GradcheckError(f"While computing batched {what}, got: {error}") from error
    for batch, expected in zip(or_zeros(batches, looped), looped, strict=True):
        if not varlib.allclose(batch, expected):
            raise GradcheckError(f"The batched {what} are {batch},\nbut a loop gives {expected}")


class _Undefined(Function):
    """The identity, but no gradient comes back through it."""

    @staticmethod
    def forward(ctx: Any, x: Variable) -> Variable:
        return x.clone()

    @staticmethod
    def backward(ctx: Any, grad: Variable) -> None:
        return None


class _Check:
    """Compares Jacobians, or in fast mode one random projection of each."""

    def __init__(
        self,
        func: Callable[..., Any],
        inputs: tuple[Any, ...],
        eps: float,
        atol: float,
        rtol: float,
        fast_mode: bool,
    ) -> None:
        self.atol, self.rtol = atol, rtol
        self.func, self.inputs, self.eps, self.fast_mode = func, inputs, eps, fast_mode
        self.varying = _varying(inputs)
        self.outputs = self.evaluate(inputs)
        # Outputs that were marked as not differentiable are passed over, unless all are.
        tracked = [i for i, y in enumerate(self.outputs) if y.requires_grad]
        self.checked = tracked or range(len(self.outputs))
        self.differences = [self.numerical(as_reals(x.data)) for x in self.varying]

    def evaluate(self, inputs: Sequence[Any]) -> list[Variable]:
        outputs = [as_reals(y) for y in _as_tuple(self.func(*inputs)) if is_inexact(y)]
        if self.fast_mode:
            return [(y * _random_like(y, seed)).sum() for seed, y in enumerate(outputs)]
        return outputs

    def slopes(self, data: Variable, index: Any, direction: Variable | float) -> list[Variable]:
        """Of each output. The input itself moves, so func may also reach it through a closure."""
        original = data[index].clone()
        sides = []
        try:
            for step in (self.eps, -self.eps):
                data[index] = original + step * direction
                sides.append([y.detach().clone() for y in self.evaluate(self.inputs)])
        finally:
            data[index] = original
        return [(up - down) / (2 * self.eps) for up, down in zip(*sides, strict=True)]

    def numerical(self, x: Variable) -> list[Variable]:
        if self.fast_mode:
            return self.slopes(x, ..., _random_like(x, -1))
        indices = itertools.product(*map(range, x.shape))
        return self.joined([self.slopes(x, index, 1.0) for index in indices], x)

    def joined(self, columns: list[list[Variable]], x: Variable) -> list[Variable]:
        """Each output's Jacobian, from the outputs' slopes for each element of x."""
        if not columns:
            return [zero_block(y, x) for y in self.outputs]
        pairs = zip(self.outputs, zip(*columns, strict=True), strict=True)
        return [varlib.stack(slopes, -1).view((*y.shape, *x.shape)) for y, slopes in pairs]

    def tangents(self, x: Variable, direction: Variable) -> list[Variable]:
        def evaluate(dual: Variable) -> list[Variable]:
            return self.evaluate([dual if value is x else value for value in self.inputs])

        outputs, tangents = _push_forward(evaluate, (x,), (direction,))
        return or_zeros(tangents, outputs)

    def by_forward_mode(self, x: Variable) -> list[Variable]:
        if self.fast_mode:
            return self.tangents(x, _random_like(x, -1))
        parts = as_reals(x.detach())
        units = unit_vectors(parts, 0, parts.numel())
        return self.joined([self.tangents(x, _like(x, unit)) for unit in units], parts)

    def analytical(self, y: Variable) -> list[Variable]:
        blocks = or_zero_blocks(jacobian_blocks(y, self.varying, False), y, self.varying)
        blocks = [*map(as_reals, blocks)]
        if self.fast_mode:
            return [(block * _random_like(block, -1)).sum() for block in blocks]
        return blocks

    def compare(self, i: int, j: int, block: Variable, failure: str) -> None:
        expected = self.differences[j][i].to(block.device)  # the output's may not be the input's
        if not ((block - expected).abs() <= self.atol + self.rtol * expected.abs()).all():
            raise GradcheckError(
                f"{failure} for output {i} with respect to input {j},\n"
                f"numerical: {expected}\nanalytical: {block}"
            )

    def check_forward(self) -> None:
        for j, x in enumerate(self.varying):
            blocks = self.by_forward_mode(x)
            for i in self.checked:
                self.compare(i, j, blocks[i], "Jacobian computed with forward mode mismatch")

    def check_backward(self, nondet_tol: float) -> None:
        for i in self.checked:
            blocks, repeated = self.analytical(self.outputs[i]), self.analytical(self.outputs[i])
            for j, block in enumerate(blocks):
                if ((block - repeated[j]).abs() > nondet_tol).any():
                    raise GradcheckError(
                        f"Backward is not reentrant: running it twice for output {i} gave "
                        f"gradients that differ by more than nondet_tol={nondet_tol}"
                    )
                self.compare(i, j, block, "Jacobian mismatch")

    def check_batched_forward(self) -> None:
        for j, x in enumerate(self.varying):
            _check_batched(partial(self.tangents, x), x, f"tangents for input {j}")

    def check_batched_backward(self) -> None:
        def gradients(y: Variable, seed: Variable) -> list[Variable]:
            return or_zeros(pull_back([y], self.varying, [seed], False), self.varying)

        for i, y in enumerate(self.outputs):
            _check_batched(partial(gradients, y), y, f"gradients for output {i}")

    def check_linearity(self) -> None:
        zeros = [varlib.zeros_like(y) for y in self.outputs]
        for grad in pull_back(self.outputs, self.varying, zeros, False):
            if grad is not None and (grad != 0).any():
                raise GradcheckError("backward not multiplied by grad_output")

    def check_undefined(self) -> None:
        """A gradient of None must count as zeros: for all outputs at once, and for each alone."""
        outputs = _varying(_as_tuple(self.func(*self.inputs)))
        everything = range(len(outputs))
        for chosen in everything, *([i] for i in everything if len(outputs) > 1):
            ends = [_Undefined.apply(y) if i in chosen else y for i, y in enumerate(outputs)]
            try:
                grads = pull_back(ends, self.varying, [*map(varlib.zeros_like, ends)], False)
            except (AttributeError, RuntimeError, TypeError) as error:
                raise GradcheckError(
                    f"backward fails on undefined gradients (None) for outputs {[*chosen]}; pass "
                    "check_undefined_grad=False if it need not take them"
                ) from error
            if any(grad is not None and grad.any() for grad in grads):
                raise GradcheckError(
                    f"backward must give None or zeros from undefined gradients (None) for outputs "
                    f"{[*chosen]} and zeros for the rest"
                )


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """Whether func's gradients for the inputs that require grad match central differences.

    A mismatch raises GradcheckError unless ``raise_exception`` is false. ``fast_mode`` compares
    along one random direction for each input and output.

    ``check_forward_ad`` checks tangents too. ``check_undefined_grad`` gives the backward None in
    place of gradients, and the batched checks compare ``vmap`` with a loop. The backward pass
    guarantees what ``check_grad_dtypes`` asks about, and ``masked`` concerns only sparse inputs.
    """
    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("gradcheck: either forward mode or reverse mode must be checked")
    if check_batched_grad and not check_backward_ad:
        raise AssertionError("gradcheck: check_batched_grad=True needs reverse mode to be checked")
    if check_batched_forward_grad and not check_forward_ad:
        raise AssertionError(
            "gradcheck: check_batched_forward_grad=True needs check_forward_ad=True"
        )
    inputs = _as_tuple(inputs)
    _check_inputs(_varying(inputs))
    try:
        with recording():
            check = _Check(func, inputs, eps, atol, rtol, fast_mode)
            if check_backward_ad:
                check.check_backward(nondet_tol)
                check.check_linearity()
            if check_backward_ad and check_undefined_grad:
                check.check_undefined()
            if check_batched_grad:
                check.check_batched_backward()
            if check_forward_ad:
                check.check_forward()
            if check_batched_forward_grad:
                check.check_batched_forward()
    except _UnrecordedBackwardError as error:
        if raise_exception:
            raise GradcheckError(*error.args) from None
        return False
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def _random_grad_output(output: Variable, seed: int, with_gaps: bool) -> Variable:
    values = _random_like(output, seed)
    return (varlib.stack([values, values], -1)[..., 0] if with_gaps else values).detach()


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    gen_non_contig_grad_outputs: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    **options: Any,
) -> bool:
    """``gradcheck``, with the same options, of func's gradient.

    That gradient is a function of the inputs and of ``grad_outputs``, which are random by default.
    ``check_fwd_over_rev`` and ``check_rev_over_rev`` choose the modes that differentiate it.
    """
    inputs = _as_tuple(inputs)
    if grad_outputs is None:
        with recording():
            outputs = _varying(_as_tuple(func(*inputs)))
        grad_outputs = [
            _random_grad_output(y, seed, gen_non_contig_grad_outputs).requires_grad_()
            for seed, y in enumerate(outputs)
        ]

    def gradient(*args: Any) -> list[Variable]:
        own, seeds = args[: len(inputs)], args[len(inputs) :]
        outputs, varying = _varying(_as_tuple(func(*own))), _varying(own)
        if len(seeds) != len(outputs):
            raise RuntimeError(
                f"gradgradcheck: got {len(seeds)} gradients for {len(outputs)} outputs"
            )
        return or_zeros(pull_back(outputs, varying, seeds, True), varying)

    return gradcheck(
        gradient,
        inputs + _as_tuple(grad_outputs),
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        **options,
    )
