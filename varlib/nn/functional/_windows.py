"""The sliding windows over the last dimensions of a Variable, as views."""

from __future__ import annotations

from typing import NamedTuple

from varlib._composed.compose import Ints, Tensor
from varlib.nn.functional._padding import pad_constant


class Axis(NamedTuple):
    """How the windows move along one dimension of the input."""

    size: int
    kernel: int
    stride: int
    dilation: int
    padding: int

    @property
    def reach(self) -> int:
        """How many elements a window spans, gaps included."""
        return (self.kernel - 1) * self.dilation + 1

    @property
    def steps(self) -> int:
        """How many windows there are."""
        return (self.size + 2 * self.padding - self.reach) // self.stride + 1


def per_axis(name: str, values: Ints, rank: int, lowest: int = 1) -> Ints:
    """One value for each axis, from as many or from one for all."""
    if len(values) not in (1, rank):
        raise RuntimeError(f"{name} must be an int or a tuple of {rank}, not {values}")
    if min(values) < lowest:
        raise RuntimeError(f"{name} must be at least {lowest}, not {values}")
    return values if len(values) == rank else values * rank


def check_rank(x: Tensor, rank: int) -> None:
    if x.ndim not in (rank + 1, rank + 2):
        raise RuntimeError(
            f"expected {rank + 2} dimensions, or {rank + 1} without a batch, "
            f"but got shape {list(x.shape)}"
        )


def axes_of(
    x: Tensor,
    rank: int,
    kernel: Ints,
    stride: Ints,
    dilation: Ints,
    padding: Ints,
) -> list[Axis]:
    """Checks the arguments that describe the windows over the last `rank` dimensions."""
    check_rank(x, rank)
    padding = per_axis("padding", padding, rank, lowest=0)
    columns = (
        x.shape[-rank:],
        per_axis("kernel_size", kernel, rank),
        per_axis("stride", stride, rank),
        per_axis("dilation", dilation, rank),
        padding,
    )
    axes = list(map(Axis, *columns))
    if any(axis.steps < 1 for axis in axes):
        raise RuntimeError(
            f"a window that spans {[axis.reach for axis in axes]} does not fit in shape "
            f"{list(x.shape)} with padding {padding}"
        )
    return axes


def windows(x: Tensor, axes: list[Axis]) -> Tensor:
    """From [..., *sizes] to [..., *kernel, *steps], as a view of x padded with zeros."""
    first = x.ndim - len(axes)
    if any(axis.padding for axis in axes):
        x = pad_constant(x, [(axis.padding, axis.padding) for axis in axes], 0)
    for done, axis in enumerate(axes):
        dim = first + 2 * done
        x = x.unfold(dim, axis.reach, axis.stride)
        if axis.dilation > 1:
            x = x[..., :: axis.dilation]
        # Moved at once, so that the next unfold's gradient is added up along long rows.
        x = x.movedim(-1, first + done)
    return x
