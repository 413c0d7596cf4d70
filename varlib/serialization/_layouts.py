"""Moving the views of one storage closer together, without changing which elements they share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")
_MOST_PERIODS = 16  # so that many views with as many strides take linear time


class Layout(NamedTuple):
    """Where the elements of a Variable that has some lie in its storage."""

    offset: int
    size: tuple[int, ...]
    stride: tuple[int, ...]

    def _dims(self) -> list[tuple[int, int]]:
        """The stride and size of each dimension that leads anywhere, from the innermost."""
        return sorted((s, n) for n, s in zip(self.size, self.stride, strict=True) if n > 1 and s)

    @property
    def numel(self) -> int:
        return math.prod(self.size)

    @property
    def end(self) -> int:
        return self.offset + 1 + sum((n - 1) * s for s, n in self._dims())

    def footprint(self) -> Layout:
        """A layout that has each of these elements once. Odd strides may add those in between."""
        sizes: list[int] = []
        strides: list[int] = []
        reach = 0
        for stride, size in self._dims():
            if stride > reach:
                sizes.append(size)
                strides.append(stride)
            elif stride % strides[-1] == 0:  # windows that slide along the dimension below
                sizes[-1] += (size - 1) * stride // strides[-1]
            else:
                step = math.gcd(*(stride for stride, _ in self._dims()))
                return Layout(self.offset, ((self.end - 1 - self.offset) // step + 1,), (step,))
            reach += (size - 1) * stride
        return Layout(self.offset, tuple(sizes[::-1]), tuple(strides[::-1]))

    def may_overlap_itself(self) -> bool:
        reach, count = 0, 1
        for stride, size in self._dims():
            if stride <= reach:
                return True
            reach, count = reach + (size - 1) * stride, count * size
        return count < self.numel

    def dense(self) -> Layout:
        """The layout without gaps that has the dimensions in the same order."""
        stride, step = list(self.stride), 1
        for dim in sorted(range(len(stride)), key=lambda dim: (stride[dim], self.size[dim])):
            stride[dim], step = step, step * self.size[dim]
        return Layout(0, self.size, tuple(stride))


def _runs(spans: Iterable[tuple[int, int, _T]]) -> Iterator[tuple[int, int, list[_T]]]:
    """The unions of the spans that overlap, in order, each with its spans' labels."""
    first, last = 0, 0
    labels: list[_T] = []
    for start, end, label in sorted(spans):
        if labels and start >= last:
            yield first, last, labels
            labels = []
        first, last = first if labels else start, max(last, end)
        labels.append(label)
    yield first, last, labels


def _narrowed(layouts: list[Layout], period: int) -> tuple[list[Layout], int]:
    """Cuts the storage into rows of a length, and drops the columns that no layout has.

    Gives the new length too. Nothing changes if a layout runs from one row into the next.
    """
    spans = []
    for index, (offset, size, stride) in enumerate(layouts):
        start = offset % period
        end = start + 1 + sum((n - 1) * s for n, s in zip(size, stride, strict=True) if s % period)
        if end > period:
            return layouts, period
        spans.append((start, end, index))
    shifts: dict[int, int] = {}
    width = 0
    for start, end, indices in _runs(spans):
        shifts |= dict.fromkeys(indices, width - start)
        width += end - start
    return [
        Layout(
            offset // period * width + offset % period + shifts[index],
            size,
            tuple(s if s % period else s // period * width for s in stride),
        )
        for index, (offset, size, stride) in enumerate(layouts)
    ], width


def _tightened(layouts: list[Layout]) -> list[Layout]:
    """Layouts whose spans overlap, from offset 0 and with fewer gaps."""
    if len(layouts) == 1:
        return [layouts[0].dense()]
    origin, period = min(layout.offset for layout in layouts), 1
    layouts = [layout._replace(offset=layout.offset - origin) for layout in layouts]
    for _ in range(_MOST_PERIODS):
        strides = {s for layout in layouts for s, _ in layout._dims() if s > period}
        if not strides:
            break
        common = math.gcd(*strides)
        layouts, period = _narrowed(layouts, common if common > period else min(strides))
    return layouts


def compacted(views: Iterable[Layout]) -> tuple[dict[Layout, Layout], int]:
    """Where each view goes in a storage that leaves out what none shows, and that one's length.

    The footprint of a view that may overlap itself is given a place too.
    """
    layouts = set(views)
    layouts |= {view.footprint() for view in layouts if view.may_overlap_itself()}
    places, length = {}, 0
    for _, _, run in _runs((layout.offset, layout.end, layout) for layout in layouts):
        tight = _tightened(run)
        for old, new in zip(run, tight, strict=True):
            places[old] = new._replace(offset=length + new.offset)
        length += max(layout.end for layout in tight)
    return places, length
