"""Maps between sets of values, with their inverses and the logarithms of their Jacobians."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import varlib
from varlib import Size, Tensor
from varlib._functions import (
    nn_functional_logsigmoid as logsigmoid,
    nn_functional_softplus as softplus,
)
from varlib._varext import _broadcast_all
from varlib.distributions import constraints
from varlib.distributions.constraints import Constraint
from varlib.distributions.distribution import Distribution, Shape
from varlib.distributions.utils import (
    Parameter,
    _required,
    _sum_rightmost,
    _tril_side,
    tril_matrix_to_vec,
    vec_to_tril_matrix,
)

__all__ = [
    "AbsTransform",
    "AffineTransform",
    "CatTransform",
    "ComposeTransform",
    "CorrCholeskyTransform",
    "CumulativeDistributionTransform",
    "ExpTransform",
    "IndependentTransform",
    "LowerCholeskyTransform",
    "PositiveDefiniteTransform",
    "PowerTransform",
    "ReshapeTransform",
    "SigmoidTransform",
    "SoftmaxTransform",
    "SoftplusTransform",
    "StackTransform",
    "StickBreakingTransform",
    "TanhTransform",
    "Transform",
    "identity_transform",
]


class Transform:
    """A map from the set `domain` to the set `codomain`.

    A subclass names those two constraints and defines `_call` and `_inverse`. If it is `bijective`
    it also defines `log_abs_det_jacobian`. With `cache_size=1`, the inverse of the latest result is
    the very Variable that gave it, and the reverse.
    """

    # A subclass gives each of these as an attribute or as a property.
    bijective: Any = False
    domain: Any
    codomain: Any
    sign: Any = _required()  # 1 where a map of single numbers rises, and -1 where it falls

    _cache_size = 0
    _cached_x_y: tuple[Any, Any]
    # A transform holds its inverse weakly, and the inverse holds it strongly, so no cycle keeps
    # their Variables alive.
    _inv: Any = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size == 1:
            self._cached_x_y = None, None
        elif cache_size != 0:
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, not {cache_size}")
        self._cache_size, self._inv = cache_size, None
        super().__init__()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inv": None} if type(self._inv) is weakref.ref else dict(vars(self))

    @property
    def event_dim(self) -> int:
        """How many dimensions make up one event, if the map does not change that."""
        before: int = self.domain.event_dim
        if before != self.codomain.event_dim:
            raise ValueError(f"{self} has one event_dim for its domain and one for its codomain")
        return before

    @property
    def inv(self) -> Transform:
        """The inverse map, whose own `inv` is this one."""
        inverse: Transform | None = self._inv() if type(self._inv) is weakref.ref else self._inv
        if inverse is None:
            inverse = self._make_inverse()
            self._inv = weakref.ref(inverse, self._forget_inverse)
        return inverse

    def _make_inverse(self) -> Transform:
        return _InverseTransform(self)

    def _forget_inverse(self, _: object) -> None:
        self._inv = None  # a function that leaves the transform as it was can be compiled

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same map with a cache of that size."""
        return self if cache_size == self._cache_size else self._remake(cache_size)

    def _remake(self, cache_size: int) -> Transform:
        if type(self).__init__ is not Transform.__init__:
            raise self._undefined("with_cache")
        return type(self)(cache_size)

    def __call__(self, x: Tensor) -> Tensor:
        if self._cache_size == 0:
            return self._call(x)
        pair = self._cached_x_y
        if pair[0] is not x:
            pair = self._cached_x_y = x, self._call(x)
        return pair[1]  # type: ignore[no-any-return]

    def _inv_call(self, y: Tensor) -> Tensor:
        if self._cache_size == 0:
            return self._inverse(y)
        pair = self._cached_x_y
        if pair[1] is not y:
            pair = self._cached_x_y = self._inverse(y), y
        return pair[0]  # type: ignore[no-any-return]

    def _call(self, x: Tensor) -> Tensor:
        raise self._undefined("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise self._undefined("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of the factor by which volumes grow at each event of x, which maps to y."""
        raise self._undefined("log_abs_det_jacobian")

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the result for an input of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of the inverse's result for an input of this shape."""
        return shape

    def _undefined(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _check_ndim(self, shape: Shape, least: int) -> None:
        if len(shape) < least:
            raise ValueError(f"{self} needs {least} dimensions, but got shape {list(shape)}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


# Maps that are made of others


class _InverseTransform(Transform):
    """What `inv` gives. It shares the cache of the transform that it inverts."""

    _inv: Transform

    def __init__(self, transform: Transform) -> None:
        self._cache_size, self._inv = transform._cache_size, transform

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return self._inv.codomain

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> Any:
        """The constraint that results meet."""
        return self._inv.domain

    @property
    def bijective(self) -> Any:
        return self._inv.bijective

    @property
    def sign(self) -> Any:
        return self._inv.sign

    def _remake(self, cache_size: int) -> Transform:
        return self._inv.with_cache(cache_size).inv

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _InverseTransform) and self._inv == other._inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._inv._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inv.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._inv.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._inv.forward_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._inv!r})"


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


# Maps of single numbers


class _Fixed(Transform):
    """A map with no parameters, which therefore equals any other of its kind."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self))


class _Rising(_Fixed):
    domain = constraints.real
    bijective = True
    sign = 1


class ExpTransform(_Rising):
    """`y = exp(x)`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x


def _inside_unit_interval(y: Tensor) -> Tensor:
    limits = varlib.finfo(y.dtype)
    return y.clamp(limits.tiny, 1 - limits.eps)


class SigmoidTransform(_Rising):
    """`y = 1 / (1 + exp(-x))`, kept from reaching 0 or 1."""

    codomain = constraints.unit_interval

    def _call(self, x: Tensor) -> Tensor:
        return _inside_unit_interval(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        return _inside_unit_interval(y).logit()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)


class SoftplusTransform(_Rising):
    """`y = log(1 + exp(x))`."""

    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return softplus(x, 1, 40)  # beyond 40, float64 cannot tell the result from x

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x)


def _log_tanh_slope(x: Tensor) -> Tensor:
    """log(1 - tanh(x) ** 2), which stays finite where tanh rounds to 1."""
    return 2 * (logsigmoid(2 * x) - x + math.log(2))


class TanhTransform(_Rising):
    """`y = tanh(x)`. A cache spares the inverse the results that have rounded to -1 or 1."""

    codomain = constraints.interval(-1.0, 1.0)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _log_tanh_slope(x)


class AbsTransform(_Fixed):
    """`y = abs(x)`."""

    domain = constraints.real
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


def _are_equal(a: Parameter, b: Parameter) -> bool:
    same = a == b
    return bool(same.all() if isinstance(same, Tensor) else same)


def _broadcast_with(shape: Shape, *parameters: Parameter) -> Size:
    return varlib.broadcast_shapes(shape, *[getattr(x, "shape", ()) for x in parameters])


class PowerTransform(Transform):
    """`y = x ** exponent`, for positive x."""

    domain = constraints.positive
    codomain = constraints.positive
    bijective = True

    def __init__(self, exponent: Parameter, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = _broadcast_all(exponent)

    @property
    def sign(self) -> Tensor:
        return self.exponent.sign()

    def _remake(self, cache_size: int) -> Transform:
        return PowerTransform(self.exponent, cache_size)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PowerTransform) and _are_equal(self.exponent, other.exponent)

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.exponent * y / x).abs().log()

    def forward_shape(self, shape: Shape) -> Shape:
        return _broadcast_with(shape, self.exponent)

    inverse_shape = forward_shape


class AffineTransform(Transform):
    """`y = loc + scale * x`. The last `event_dim` dimensions make up one event."""

    bijective = True

    def __init__(
        self, loc: Parameter, scale: Parameter, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @property
    def event_dim(self) -> int:
        return self._event_dim

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> Constraint:
        """The constraint that both inputs and results meet."""
        event_dim = self.event_dim
        return (
            constraints.independent(constraints.real, event_dim) if event_dim else constraints.real
        )

    codomain = domain

    @property
    def sign(self) -> Any:
        scale = self.scale
        return scale.sign() if isinstance(scale, Tensor) else int(scale > 0) - int(scale < 0)

    def _remake(self, cache_size: int) -> Transform:
        return AffineTransform(self.loc, self.scale, self.event_dim, cache_size)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, AffineTransform)
            and _are_equal(self.loc, other.loc)
            and _are_equal(self.scale, other.scale)
        )

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        scale = self.scale
        if isinstance(scale, Tensor):
            terms = _broadcast_all(scale.abs().log(), x)[0]
        else:
            terms = varlib.full_like(x, math.log(abs(scale)))
        return _sum_rightmost(terms, self.event_dim)

    def forward_shape(self, shape: Shape) -> Shape:
        return _broadcast_with(shape, self.loc, self.scale)

    inverse_shape = forward_shape


class CumulativeDistributionTransform(Transform):
    """`y = distribution.cdf(x)`, from which copulas are built."""

    codomain = constraints.unit_interval
    bijective = True
    sign = 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    @property
    def domain(self) -> Any:
        """The constraint that inputs meet."""
        return self.distribution.support

    def _remake(self, cache_size: int) -> Transform:
        return CumulativeDistributionTransform(self.distribution, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)


# Maps of vectors and matrices


class ReshapeTransform(Transform):
    """Gives each event of shape `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"ReshapeTransform: cannot make {list(in_shape)} {list(out_shape)}")
        super().__init__(cache_size)

    @constraints.dependent_property
    def domain(self) -> Constraint:
        """The constraint that inputs meet."""
        return constraints.independent(constraints.real, len(self.in_shape))

    @constraints.dependent_property
    def codomain(self) -> Constraint:
        """The constraint that results meet."""
        return constraints.independent(constraints.real, len(self.out_shape))

    def _remake(self, cache_size: int) -> Transform:
        return ReshapeTransform(self.in_shape, self.out_shape, cache_size)

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[: x.ndim - len(self.in_shape)] + self.out_shape)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(y.shape[: y.ndim - len(self.out_shape)] + self.in_shape)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.ndim - len(self.in_shape)])

    def _with_ending(self, shape: Shape, old: Size, new: Size) -> Size:
        cut = len(shape) - len(old)
        if cut < 0 or tuple(shape[cut:]) != old:
            raise ValueError(f"ReshapeTransform: shape {list(shape)} does not end in {list(old)}")
        return Size((*shape[:cut], *new))

    def forward_shape(self, shape: Shape) -> Shape:
        return self._with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._with_ending(shape, self.out_shape, self.in_shape)


class SoftmaxTransform(_Fixed):
    """`y = softmax(x, -1)`. It suits optimization, but is no bijection."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        return shape

    inverse_shape = forward_shape


def _ones_column(x: Tensor) -> Tensor:
    return x.new_ones((*x.shape[:-1], 1))


def _log_pieces_left(x: Tensor) -> Tensor:
    """The offsets that make zeros break a stick into equal pieces."""
    return varlib.arange(x.shape[-1], 0, -1, dtype=x.dtype, device=x.device).log()


class StickBreakingTransform(_Fixed):
    """A bijection onto the simplex of one more element. Each number takes a share of the rest."""

    domain = constraints.real_vector
    codomain = constraints.simplex
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        shares, one = _inside_unit_interval((x - _log_pieces_left(x)).sigmoid()), _ones_column(x)
        return varlib.cat([shares, one], -1) * varlib.cat([one, (1 - shares).cumprod(-1)], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        pieces = y[..., :-1]
        rests = (1 - pieces.cumsum(-1)).clamp(min=varlib.finfo(y.dtype).tiny)
        return pieces.log() - rests.log() + _log_pieces_left(pieces)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return (logsigmoid(_log_pieces_left(x) - x) + y[..., :-1].log()).sum(-1)

    def forward_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        return Size((*shape[:-1], shape[-1] - 1))


class CorrCholeskyTransform(Transform):
    """A bijection from `n * (n - 1) / 2` numbers onto the Cholesky factors of correlation matrices.

    The tanh of each number takes a signed share of the length that is left in its row.
    """

    domain = constraints.real_vector
    codomain = constraints.corr_cholesky
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        most = 1 - varlib.finfo(x.dtype).eps
        shares = vec_to_tril_matrix(x.tanh().clamp(-most, most), -1)
        rests = (1 - shares[..., :-1].square()).sqrt().cumprod(-1)
        identity = varlib.eye(shares.shape[-1], dtype=x.dtype, device=x.device)
        return (shares + identity) * varlib.cat([_ones_column(shares), rests], -1)

    def _inverse(self, y: Tensor) -> Tensor:
        squared_rests = varlib.cat([_ones_column(y), 1 - y[..., :-1].square().cumsum(-1)], -1)
        return (tril_matrix_to_vec(y, -1) / tril_matrix_to_vec(squared_rests, -1).sqrt()).atanh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        # Each number's tanh counts once, and shrinks the later ones of its row by half a power.
        side = y.shape[-1]
        rows, columns = varlib.tril_indices(side, side, -1, device=x.device)
        return (_log_tanh_slope(x) * (rows - columns + 1)).sum(-1) / 2

    def forward_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 1)
        side = _tril_side(shape[-1], -1)
        if side is None:
            raise ValueError(f"CorrCholeskyTransform: {shape[-1]} numbers do not fill a triangle")
        return Size((*shape[:-1], side, side))

    def inverse_shape(self, shape: Shape) -> Shape:
        self._check_ndim(shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"CorrCholeskyTransform: shape {list(shape)} is not square")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


class LowerCholeskyTransform(_Fixed):
    """Keeps the lower triangle of each matrix, and takes the exponential of its diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return x.tril(-1) + x.diagonal(0, -2, -1).exp().diag_embed()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.tril(-1) + y.diagonal(0, -2, -1).log().diag_embed()


class PositiveDefiniteTransform(_Fixed):
    """`y = L @ L.mT`, where L is the result of `LowerCholeskyTransform`."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        factor = LowerCholeskyTransform()(x)
        return factor @ factor.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform()._inverse(varlib.linalg.cholesky(y))
