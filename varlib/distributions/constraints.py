"""Sets of values: the supports of distributions, and the ranges of their parameters."""

from collections.abc import Callable, Iterable
from typing import Any

import varlib
from varlib import Tensor
from varlib._varext import _all_samples, _surely_meets, _surely_within
from varlib.distributions.utils import Parameter

__all__ = [
    "Constraint",
    "MixtureSameFamilyConstraint",
    "boolean",
    "cat",
    "corr_cholesky",
    "dependent",
    "dependent_property",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "is_dependent",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "multinomial",
    "nonnegative",
    "nonnegative_integer",
    "one_hot",
    "positive",
    "positive_definite",
    "positive_integer",
    "positive_semidefinite",
    "real",
    "real_vector",
    "simplex",
    "square",
    "stack",
    "symmetric",
    "unit_interval",
]

# As in src/bindings/library/distributions.c. The last four say where a range ends: at
# `lower_bound`, at `upper_bound`, at 0 and 1, or where that of `base_constraint` does.
_OPEN_BELOW, _OPEN_ABOVE, _WHOLE, _LOWER, _UPPER, _UNIT, _OF_BASE = 1, 2, 4, 8, 16, 32, 64


class Constraint:
    """A set whose members each take up the last `event_dim` dimensions of a Variable."""

    # A subclass gives each of these as an attribute or as a property.
    is_discrete: Any = False
    event_dim: Any = 0
    _range_flags: int | None = None  # if each element need only lie in a range, which C can check

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        # A faster way that a base class knows is not a way to make another check.
        checker = next(base for base in cls.__mro__ if "check" in vars(base))
        if "_holds" not in vars(checker) and "_holds" not in vars(cls):
            cls._holds = Constraint._holds  # type: ignore[method-assign]
        if "_range_flags" not in vars(checker):
            cls._range_flags = None

    def check(self, value: Tensor) -> Tensor:
        """Whether each event in `value` belongs to the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check")

    def _holds(self, value: Tensor) -> bool:
        """Whether every event does. Subclasses override this where they know a faster way."""
        return _surely_meets(self, value) or bool(_all_samples(self.check(value)).all())

    def __repr__(self) -> str:
        bounds = ", ".join(f"{name}={bound}" for name, bound in vars(self).items())
        return f"{type(self).__name__.lstrip('_')}({bounds})"


class _Dependent(Constraint):
    """Stands for a set that depends on other values, and so cannot be checked alone."""

    def __init__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> None:
        self._is_discrete = is_discrete
        self._event_dim = event_dim

    def _known(self, name: str, fact: Any) -> Any:
        if fact is NotImplemented:
            raise NotImplementedError(f"this dependent constraint was given no {name}")
        return fact

    @property
    def is_discrete(self) -> Any:
        """Whether the set will have only whole numbers, if that was given."""
        return self._known("is_discrete", self._is_discrete)

    @property
    def event_dim(self) -> Any:
        """How many dimensions its members will take up, if that was given."""
        return self._known("event_dim", self._event_dim)

    def __call__(
        self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented
    ) -> Any:
        """A placeholder that knows these facts too."""
        return _Dependent(
            is_discrete=self._is_discrete if is_discrete is NotImplemented else is_discrete,
            event_dim=self._event_dim if event_dim is NotImplemented else event_dim,
        )

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint cannot be checked")

    def _holds(self, value: Tensor) -> bool:
        return True  # so that the checks of arguments pass over it

    def __repr__(self) -> str:
        return f"{type(self).__name__.lstrip('_')}()"


class _DependentProperty(property, _Dependent):
    """A property that gives an instance's constraint, and on the class is a dependent one."""

    def __init__(
        self,
        fn: Callable[[Any], Any] | None = None,
        *,
        is_discrete: Any = NotImplemented,
        event_dim: Any = NotImplemented,
    ) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, is_discrete=is_discrete, event_dim=event_dim)

    def __call__(self, fn: Callable[[Any], Any]) -> Any:  # type: ignore[override]
        return _DependentProperty(fn, is_discrete=self._is_discrete, event_dim=self._event_dim)


def is_dependent(constraint: Constraint) -> bool:
    """Whether it only stands for a set that depends on other values."""
    return isinstance(constraint, _Dependent)


class _Real(Constraint):
    """Every number but NaN."""

    _range_flags = 0

    def check(self, value: Tensor) -> Tensor:
        return value == value


class _Boolean(Constraint):
    """The numbers 0 and 1."""

    is_discrete = True
    _range_flags = _WHOLE | _UNIT

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


# Libraries tell the kinds of range apart with isinstance, so none is a subclass of another.


class _BoundedBelow(Constraint):
    def __init__(self, lower_bound: Parameter) -> None:
        self.lower_bound = lower_bound


class _BoundedAbove(Constraint):
    def __init__(self, upper_bound: Parameter) -> None:
        self.upper_bound = upper_bound


class _Bounded(Constraint):
    def __init__(self, lower_bound: Parameter, upper_bound: Parameter) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound


class _GreaterThan(_BoundedBelow):
    """The numbers above a bound."""

    _range_flags = _OPEN_BELOW | _LOWER

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _GreaterThanEq(_BoundedBelow):
    """The numbers from a bound upwards."""

    _range_flags = _LOWER

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound


class _IntegerGreaterThan(_BoundedBelow):
    """The whole numbers from a bound upwards."""

    is_discrete = True
    _range_flags = _WHOLE | _LOWER

    def check(self, value: Tensor) -> Tensor:
        return _is_whole(value) & (value >= self.lower_bound)


class _LessThan(_BoundedAbove):
    """The numbers below a bound."""

    _range_flags = _OPEN_ABOVE | _UPPER

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(_Bounded):
    """The numbers between two bounds, both included."""

    _range_flags = _LOWER | _UPPER

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _HalfOpenInterval(_Bounded):
    """The numbers from the lower bound up to but not including the upper one."""

    _range_flags = _OPEN_ABOVE | _LOWER | _UPPER

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class _IntegerInterval(_Bounded):
    """The whole numbers between two bounds, both included."""

    is_discrete = True
    _range_flags = _WHOLE | _LOWER | _UPPER

    def check(self, value: Tensor) -> Tensor:
        return _is_whole(value) & (value >= self.lower_bound) & (value <= self.upper_bound)


def _is_whole(value: Tensor) -> Tensor:
    return value % 1 == 0


class _IndependentConstraint(Constraint):
    """Takes more dimensions as one event, all of whose parts must meet the base constraint."""

    _range_flags = _OF_BASE

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if reinterpreted_batch_ndims < 0:
            raise ValueError(f"independent: cannot take {reinterpreted_batch_ndims} dimensions")
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims

    @property
    def is_discrete(self) -> Any:
        return self.base_constraint.is_discrete

    @property
    def event_dim(self) -> Any:
        return self.base_constraint.event_dim + self.reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"{self} needs {self.event_dim} dimensions, but got {value.ndim}")
        result = self.base_constraint.check(value)
        count = self.reinterpreted_batch_ndims
        return result.flatten(-count).all(-1) if count else result

    def _holds(self, value: Tensor) -> bool:
        base = self.base_constraint
        return value.ndim >= base.event_dim + self.reinterpreted_batch_ndims and base._holds(value)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """The values that meet the constraints of all of a mixture's components."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    @property
    def is_discrete(self) -> Any:
        return self.base_constraint.is_discrete

    @property
    def event_dim(self) -> Any:
        return self.base_constraint.event_dim

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"{self} needs {self.event_dim} dimensions, but got {value.ndim}")
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_constraint})"


class _OneHot(Constraint):
    """Vectors of zeros and a single 1."""

    is_discrete = True
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Multinomial(_BoundedAbove):
    """Vectors of counts that add up to no more than a bound."""

    is_discrete = True
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _Simplex(Constraint):
    """Vectors with no negative element that add up to 1, within 1e-6 or a half's rounding."""

    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        is_half = value.is_floating_point() and value.itemsize == 2
        tolerance = 2 * varlib.finfo(value.dtype).eps if is_half else 1e-6
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < tolerance)

    def _holds(self, value: Tensor) -> bool:
        return (
            _surely_within(value, 0, 1)
            and _surely_within(value.detach().sum(-1), 1 - 9e-7, 1 + 9e-7)
        ) or Constraint._holds(self, value)


class _Square(Constraint):
    """Matrices with as many rows as columns."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        if value.shape[-2] == value.shape[-1]:
            return self._check_square(value)
        return value.new_zeros(value.shape[:-2], dtype=varlib.bool)

    def _check_square(self, value: Tensor) -> Tensor:
        return value.new_ones(value.shape[:-2], dtype=varlib.bool)


class _Symmetric(_Square):
    """Matrices that equal their transposes, up to rounding."""

    def _check_square(self, value: Tensor) -> Tensor:
        value = value.detach()
        return ((value - value.mT).abs() <= 1e-6 + 1e-5 * value.abs()).flatten(-2).all(-1)


class _PositiveSemidefinite(_Symmetric):
    """Symmetric matrices with no negative eigenvalue."""

    def _check_square(self, value: Tensor) -> Tensor:
        is_symmetric = super()._check_square(value)  # which also rules out NaN and infinity
        finite = value.detach().masked_fill(~is_symmetric[..., None, None], 0)
        eigenvalues: Tensor = varlib.linalg.eigvalsh(finite)
        return is_symmetric & (eigenvalues >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    """Symmetric matrices that have a Cholesky factor."""

    def _check_square(self, value: Tensor) -> Tensor:
        failure: Tensor = varlib.linalg.cholesky_ex(value.detach()).info
        return super()._check_square(value) & (failure == 0)


class _LowerTriangular(Constraint):
    """Matrices with only zeros above the diagonal."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value == value.tril()).flatten(-2).all(-1)


class _LowerCholesky(Constraint):
    """Lower triangular matrices whose diagonals are positive."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return lower_triangular.check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(Constraint):
    """The Cholesky factors of correlation matrices, whose rows have length 1 up to rounding."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        slack = 10 * value.shape[-1] * varlib.finfo(value.dtype).eps
        has_unit_rows = ((value.detach().norm(2, -1) - 1).abs() <= slack).all(-1)
        return lower_cholesky.check(value) & has_unit_rows


class _Joined(Constraint):
    """A constraint for each of the parts into which `dim` is cut."""

    def __init__(self, cseq: Iterable[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim
        if not all(isinstance(part, Constraint) for part in self.cseq):
            raise AssertionError(f"expected constraints, not {self.cseq}")

    @property
    def is_discrete(self) -> Any:
        return any(part.is_discrete for part in self.cseq)

    @property
    def event_dim(self) -> Any:
        return max(part.event_dim for part in self.cseq)


class _Cat(_Joined):
    """Slices along `dim` of the given lengths, each of which meets its own constraint."""

    def __init__(
        self, cseq: Iterable[Constraint], dim: int = 0, lengths: Iterable[int] | None = None
    ) -> None:
        super().__init__(cseq, dim)
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.cseq):
            raise AssertionError(f"cat: {len(self.cseq)} constraints have lengths {self.lengths}")

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.split(self.lengths, self.dim), strict=True)
        return varlib.cat([rule.check(part) for rule, part in parts], self.dim)


class _Stack(_Joined):
    """The indices along `dim`, each of which meets its own constraint."""

    @property
    def event_dim(self) -> Any:
        inner = super().event_dim
        return inner + (self.dim + inner < 0)

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self.cseq, value.unbind(self.dim), strict=True)
        return varlib.stack([rule.check(part) for rule, part in parts], self.dim)


dependent_property = _DependentProperty
multinomial = _Multinomial
cat = _Cat
stack = _Stack
greater_than = _GreaterThan
greater_than_eq = _GreaterThanEq
less_than = _LessThan
interval = _Interval
half_open_interval = _HalfOpenInterval
integer_interval = _IntegerInterval
independent = _IndependentConstraint

real = _Real()
real_vector = independent(real, 1)
positive = greater_than(0.0)
nonnegative = greater_than_eq(0.0)
unit_interval = interval(0.0, 1.0)
boolean = _Boolean()
nonnegative_integer = _IntegerGreaterThan(0)
positive_integer = _IntegerGreaterThan(1)
simplex = _Simplex()
square = _Square()
symmetric = _Symmetric()
positive_definite = _PositiveDefinite()
lower_triangular = _LowerTriangular()
lower_cholesky = _LowerCholesky()
positive_semidefinite = _PositiveSemidefinite()
corr_cholesky = _CorrCholesky()
one_hot = _OneHot()
dependent = _Dependent()
