"""What every transform has, and the inverse of one."""

from __future__ import annotations

import weakref
from typing import Any

from varlib import Tensor
from varlib.distributions import constraints
from varlib.distributions.distribution import Shape
from varlib.distributions.utils import _required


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


class _Fixed(Transform):
    """A map with no parameters, which therefore equals any other of its kind."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self))
