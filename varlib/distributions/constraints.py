"""Sets of values: the supports of distributions, and the ranges of their parameters."""

from math import inf

import varlib
from varlib import Tensor
from varlib._varext import _all_samples, _surely_within
from varlib.distributions.utils import Parameter

__all__ = [
    "Constraint",
    "boolean",
    "greater_than",
    "greater_than_eq",
    "half_open_interval",
    "independent",
    "integer_interval",
    "interval",
    "less_than",
    "lower_cholesky",
    "lower_triangular",
    "nonnegative",
    "nonnegative_integer",
    "positive",
    "positive_definite",
    "positive_integer",
    "real",
    "real_vector",
    "simplex",
    "square",
    "symmetric",
    "unit_interval",
]

# The kinds of range, as in src/kernels/range.h.
_CLOSED, _OPEN_BELOW, _OPEN_ABOVE, _WHOLE = 0, 1, 2, 4


class Constraint:
    """A set whose members each take up the last `event_dim` dimensions of a Variable."""

    is_discrete = False
    event_dim = 0

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        # A faster way that a base class knows is not a way to make another check.
        checker = next(base for base in cls.__mro__ if "check" in vars(base))
        if "_holds" not in vars(checker) and "_holds" not in vars(cls):
            cls._holds = Constraint._holds  # type: ignore[method-assign]

    def check(self, value: Tensor) -> Tensor:
        """Whether each event in `value` belongs to the set."""
        raise NotImplementedError(f"{type(self).__name__} does not define check")

    def _holds(self, value: Tensor) -> bool:
        """Whether every event does. Subclasses override this where they know a faster way."""
        return bool(_all_samples(self.check(value)).all())

    def __repr__(self) -> str:
        bounds = ", ".join(f"{name}={bound}" for name, bound in vars(self).items())
        return f"{type(self).__name__.lstrip('_')}({bounds})"


class _Real(Constraint):
    """Every number but NaN."""

    def check(self, value: Tensor) -> Tensor:
        return value == value

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(value, -inf, inf, _CLOSED) or not _all_samples(value).isnan().any()


class _Boolean(Constraint):
    """The numbers 0 and 1."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(value, 0, 1, _WHOLE) or Constraint._holds(self, value)


class _GreaterThan(Constraint):
    """The numbers above a bound."""

    def __init__(self, lower_bound: Parameter) -> None:
        self.lower_bound = lower_bound

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(value, self.lower_bound, inf, _OPEN_BELOW) or Constraint._holds(
            self, value
        )


class _GreaterThanEq(_GreaterThan):
    """The numbers from a bound upwards."""

    def check(self, value: Tensor) -> Tensor:
        return value >= self.lower_bound

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(value, self.lower_bound, inf, _CLOSED) or Constraint._holds(
            self, value
        )


class _IntegerGreaterThan(_GreaterThan):
    """The whole numbers from a bound upwards."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _is_whole(value) & (value >= self.lower_bound)

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(value, self.lower_bound, inf, _WHOLE) or Constraint._holds(
            self, value
        )


class _LessThan(Constraint):
    """The numbers below a bound."""

    def __init__(self, upper_bound: Parameter) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return value < self.upper_bound


class _Interval(Constraint):
    """The numbers between two bounds, both included."""

    def __init__(self, lower_bound: Parameter, upper_bound: Parameter) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(
            value, self.lower_bound, self.upper_bound, _CLOSED
        ) or Constraint._holds(self, value)


class _HalfOpenInterval(_Interval):
    """The numbers from the lower bound up to but not including the upper one."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(
            value, self.lower_bound, self.upper_bound, _OPEN_ABOVE
        ) or Constraint._holds(self, value)


class _IntegerInterval(_Interval):
    """The whole numbers between two bounds, both included."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return _is_whole(value) & super().check(value)

    def _holds(self, value: Tensor) -> bool:
        return _surely_within(
            value, self.lower_bound, self.upper_bound, _WHOLE
        ) or Constraint._holds(self, value)


def _is_whole(value: Tensor) -> Tensor:
    return value % 1 == 0


class _IndependentConstraint(Constraint):
    """Takes more dimensions as one event, all of whose parts must meet the base constraint."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if reinterpreted_batch_ndims < 0:
            raise ValueError(f"independent: cannot take {reinterpreted_batch_ndims} dimensions")
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"{self} needs {self.event_dim} dimensions, but got {value.ndim}")
        result = self.base_constraint.check(value)
        count = self.reinterpreted_batch_ndims
        return result.flatten(-count).all(-1) if count else result

    def _holds(self, value: Tensor) -> bool:
        return value.ndim >= self.event_dim and self.base_constraint._holds(value)

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint}, {self.reinterpreted_batch_ndims})"


class _Simplex(Constraint):
    """Vectors with no negative element that add up to 1, within 1e-6."""

    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)

    def _holds(self, value: Tensor) -> bool:
        return (
            _surely_within(value, 0, 1, _CLOSED)
            and _surely_within(value.detach().sum(-1), 1 - 9e-7, 1 + 9e-7, _CLOSED)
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


class _LowerCholesky(_LowerTriangular):
    """Lower triangular matrices whose diagonals are positive."""

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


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
