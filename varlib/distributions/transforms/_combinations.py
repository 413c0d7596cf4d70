"""Maps that are made of others."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import varlib
from varlib import Tensor
from varlib.distributions import constraints
from varlib.distributions.constraints import Constraint
from varlib.distributions.distribution import Shape
from varlib.distributions.transforms._base import Transform
from varlib.distributions.utils import _sum_rightmost


def _event_dims(parts: Iterable[Transform], least: int = 0) -> tuple[int, int]:
    """How many dimensions an event must have before a chain of maps, and then has after it."""
    before = now = least
    for part in parts:
        needed = part.domain.event_dim
        if needed > now:
            before, now = before + needed - now, needed
        now += part.codomain.event_dim - needed
    return before, now


def _over_events(constraint: Constraint, event_dim: int) -> Constraint:
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


class ComposeTransform(Transform):
    """The maps in `parts`, one after another. A cache is kept by each of them."""

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else parts

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        """The constraint that inputs meet."""
        parts = self.parts
        return _over_events(parts[0].domain, _event_dims(parts)[0]) if parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        """The constraint that results meet."""
        parts = self.parts
        return (
            _over_events(parts[-1].codomain, _event_dims(parts)[1]) if parts else constraints.real
        )

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.parts)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)

    def _make_inverse(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = self
        return inverse

    def _remake(self, cache_size: int) -> Transform:
        return ComposeTransform(self.parts, cache_size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ComposeTransform) and self.parts == other.parts

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        parts = self.parts
        if not parts:
            return varlib.zeros_like(x)
        event_dim, total = _event_dims(parts)[0], None
        for count, part in enumerate(parts, 1):
            image = y if count == len(parts) else part(x)
            extra = event_dim - part.domain.event_dim
            term = _sum_rightmost(part.log_abs_det_jacobian(x, image), extra)
            total = term if total is None else total + term
            x, event_dim = image, extra + part.codomain.event_dim
        return total  # type: ignore[return-value]

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape

    def __repr__(self) -> str:
        lines = ",\n    ".join(map(repr, self.parts))
        return f"{type(self).__name__}(\n    {lines}\n)"


identity_transform = ComposeTransform([])


class IndependentTransform(Transform):
    """Takes more dimensions as one event, over which `log_abs_det_jacobian` then sums."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.base_transform = base_transform.with_cache(cache_size)
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        """The constraint that inputs meet."""
        return constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims)

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Constraint:
        """The constraint that results meet."""
        return constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)

    @property
    def bijective(self) -> Any:
        return self.base_transform.bijective

    @property
    def sign(self) -> Any:
        return self.base_transform.sign

    def _remake(self, cache_size: int) -> Transform:
        return IndependentTransform(self.base_transform, self.reinterpreted_batch_ndims, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        base = self.base_transform
        self._check_ndim(x.shape, base.domain.event_dim + self.reinterpreted_batch_ndims)
        return base(x)

    def _inverse(self, y: Tensor) -> Tensor:
        base = self.base_transform
        self._check_ndim(y.shape, base.codomain.event_dim + self.reinterpreted_batch_ndims)
        return base.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = self.base_transform.log_abs_det_jacobian(x, y)
        return _sum_rightmost(terms, self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


class _Piecewise(Transform):
    """A map for each of the pieces into which `_cut` divides a value."""

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        parts = list(tseq)
        if not all(isinstance(part, Transform) for part in parts):
            raise AssertionError(f"{type(self).__name__}: expected transforms, not {parts}")
        super().__init__(cache_size)
        self.transforms = [part.with_cache(cache_size) for part in parts] if cache_size else parts
        self.dim = dim

    @property
    def bijective(self) -> bool:
        return all(part.bijective for part in self.transforms)

    def _cut(self, value: Tensor) -> Sequence[Tensor]:
        raise NotImplementedError

    def _join(self, pieces: list[Tensor]) -> Tensor:
        raise NotImplementedError

    def _check_length(self, value: Tensor, length: int) -> None:
        if not -value.ndim <= self.dim < value.ndim or value.shape[self.dim] != length:
            raise AssertionError(
                f"{self} needs size {length} along dimension {self.dim}, "
                f"but got shape {list(value.shape)}"
            )

    def _call(self, x: Tensor) -> Tensor:
        return self._join([f(x) for f, x in zip(self.transforms, self._cut(x), strict=True)])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([f.inv(y) for f, y in zip(self.transforms, self._cut(y), strict=True)])

    def _log_jacobians(self, x: Tensor, y: Tensor) -> list[Tensor]:
        pieces = zip(self.transforms, self._cut(x), self._cut(y), strict=True)
        return [f.log_abs_det_jacobian(x, y) for f, x, y in pieces]


class CatTransform(_Piecewise):
    """Applies each of `tseq` to its own slice along `dim`. The slices have the given `lengths`."""

    def __init__(
        self,
        tseq: Sequence[Transform],
        dim: int = 0,
        lengths: Sequence[int] | None = None,
        cache_size: int = 0,
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        count = len(self.transforms)
        self.lengths = [1] * count if lengths is None else list(lengths)
        if len(self.lengths) != count:
            raise AssertionError(f"CatTransform: {count} transforms have lengths {self.lengths}")

    @property
    def event_dim(self) -> int:
        return max(part.event_dim for part in self.transforms)

    @property
    def length(self) -> int:
        """The size of a value along `dim`."""
        return sum(self.lengths)

    @constraints.dependent_property
    def domain(self) -> Constraint:
        """The constraint that inputs meet."""
        return constraints.cat([part.domain for part in self.transforms], self.dim, self.lengths)

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        """The constraint that results meet."""
        return constraints.cat([part.codomain for part in self.transforms], self.dim, self.lengths)

    def _remake(self, cache_size: int) -> Transform:
        return CatTransform(self.transforms, self.dim, self.lengths, cache_size)

    def _cut(self, value: Tensor) -> Sequence[Tensor]:
        self._check_length(value, self.length)
        return value.split(self.lengths, self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return varlib.cat(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        event_dim = self.event_dim
        pairs = zip(self.transforms, self._log_jacobians(x, y), strict=True)
        terms = [_sum_rightmost(term, event_dim - part.event_dim) for part, term in pairs]
        dim = self.dim % x.ndim - x.ndim + event_dim  # counted from the end of the batch
        return varlib.cat(terms, dim) if dim < 0 else sum(terms[1:], terms[0])


class StackTransform(_Piecewise):
    """Applies each of `tseq` to its own index along `dim`."""

    @constraints.dependent_property
    def domain(self) -> Constraint:
        """The constraint that inputs meet."""
        return constraints.stack([part.domain for part in self.transforms], self.dim)

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        """The constraint that results meet."""
        return constraints.stack([part.codomain for part in self.transforms], self.dim)

    def _remake(self, cache_size: int) -> Transform:
        return StackTransform(self.transforms, self.dim, cache_size)

    def _cut(self, value: Tensor) -> Sequence[Tensor]:
        self._check_length(value, len(self.transforms))
        return value.unbind(self.dim)

    def _join(self, pieces: list[Tensor]) -> Tensor:
        return varlib.stack(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join(self._log_jacobians(x, y))
