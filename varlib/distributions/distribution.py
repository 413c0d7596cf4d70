"""The base class: shapes, argument checks, `expand` and `repr`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from varlib import Size, Tensor
from varlib._support.mistakes import warn
from varlib._varext import (
    _all_samples,
    _first_outside,
    _plain_common_shape,
    _surely_meets,
    _swap_grad_mode,
)
from varlib.distributions.constraints import Constraint
from varlib.distributions.utils import _required, lazy_property

__all__ = ["Distribution"]
Shape = Sequence[int]
D = TypeVar("D", bound="Distribution")
SCALAR = Size()


class Distribution:
    """A batch of probability distributions. A draw has the shape `batch_shape + event_shape`.

    A subclass stores its parameters, names their ranges in the dict `arg_constraints`, and then
    calls this constructor. Unless `validate_args` is false, a parameter outside its range, or a
    value outside the constraint `support`, raises `ValueError`.
    """

    # A subclass gives each of these as a class attribute or as a property.
    has_rsample: Any = False
    has_enumerate_support: Any = False
    arg_constraints: Any = _required()
    support: Any = _required()

    _validate_args = __debug__
    _batched: tuple[str, ...] = ()  # the parameters that have just the batch's shape
    _built_in: type | None = None  # the nearest class that is one of varlib's families
    _has_later_init = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "__init__" in vars(cls) and cls.__module__.startswith(f"{__package__}."):
            cls._built_in = cls
        # Only a mixin, such as nn.Module, makes the call of the next constructor worth its time.
        later = cls.__mro__[cls.__mro__.index(Distribution) + 1 : -1]
        cls._has_later_init = any("__init__" in vars(base) for base in later)

    def __init__(
        self,
        batch_shape: Shape = SCALAR,
        event_shape: Shape = SCALAR,
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape = batch_shape if type(batch_shape) is Size else Size(batch_shape)
        self._event_shape = event_shape if type(event_shape) is Size else Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()
        if self._has_later_init:
            super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turns the checks on or off for distributions that were given no `validate_args`."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args: expected True or False, not {value!r}")
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape over which the parameters vary."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one member of the batch."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value of a draw."""
        raise self._undefined("mean")

    @property
    def mode(self) -> Tensor:
        """The value at which the density or mass is greatest."""
        raise self._undefined("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance of each element of a draw from its mean."""
        raise self._undefined("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of `variance`."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Shape = SCALAR) -> Tensor:
        """Draws with no history, of shape `sample_shape + batch_shape + event_shape`."""
        was_enabled = _swap_grad_mode(False)
        try:
            return self.rsample(sample_shape)
        finally:
            _swap_grad_mode(was_enabled)

    def rsample(self, sample_shape: Shape = SCALAR) -> Tensor:
        """As `sample`, but gradients flow from the draws to the parameters."""
        raise self._undefined("rsample")

    def sample_n(self, n: int) -> Tensor:
        """An old spelling of `sample((n,))`."""
        warn("sample_n(n) is deprecated; use sample((n,))", FutureWarning)
        return self.sample(Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density or mass at `value`."""
        raise self._undefined("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw no greater than `value`."""
        raise self._undefined("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._undefined("icdf")

    def entropy(self) -> Tensor:
        """The entropy of each member of the batch, in nats."""
        raise self._undefined("entropy")

    def perplexity(self) -> Tensor:
        """The exponential of `entropy()`: how many equally likely outcomes would give as much."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along dimension 0. The batch's sizes are 1 unless `expand`."""
        raise self._undefined("enumerate_support")

    def expand(self: D, batch_shape: Shape, _instance: D | None = None) -> D:
        """This distribution over a larger batch, with views of the same parameters."""
        new: D = self._get_checked_instance(self._built_in or type(self), _instance)
        shape = batch_shape if type(batch_shape) is Size else Size(batch_shape)
        if self._built_in:
            self._expand_into(new, shape)
        else:
            self._expand_by_constraints(new, shape)
        new._batch_shape, new._event_shape = shape, self._event_shape
        new._validate_args = self._validate_args
        return new

    def _expand_into(self, new: Any, shape: Size) -> None:
        """Gives a blank object this family's own attributes, for a batch of that shape."""
        for name in self._batched:
            setattr(new, name, getattr(self, name).expand(shape))

    def _expand_by_constraints(self, new: Any, shape: Size) -> None:
        """The same for a user's family, of which only `arg_constraints` tells anything."""
        stored, cls = vars(self), type(self)
        ranges = {name: rule for name, rule in self.arg_constraints.items() if name in stored}
        if not ranges:
            raise self._undefined("expand")
        for name, value in stored.items():
            if name in ranges:
                own_shape = value.shape[value.ndim - ranges[name].event_dim :]
                vars(new).setdefault(name, value.expand(shape + own_shape))
            elif not isinstance(getattr(cls, name, None), lazy_property):
                vars(new).setdefault(name, value)

    def _get_checked_instance(self, cls: type, _instance: D | None = None) -> Any:
        """A blank object for the `expand` of a subclass `cls` to fill in."""
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise NotImplementedError(
                f"{type(self).__name__} has an __init__ of its own, "
                f"so it cannot use the expand of {cls.__name__}"
            )
        return object.__new__(type(self))

    def _extended_shape(self, sample_shape: Shape = SCALAR) -> Size:
        shape = Size(sample_shape) + self._batch_shape + self._event_shape
        return shape  # type: ignore[return-value]

    def _undefined(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}")

    def _set_validate_args(self, value: bool) -> None:
        self._validate_args = value
        if value:
            self._validate_parameters()

    def _warn_unchecked(self, name: str) -> None:
        message = f"{type(self).__name__} does not define {name}, so it cannot check its arguments"
        warn(f"{message}; define it, or pass validate_args=False")

    def _validate_parameters(self) -> None:
        try:
            ranges = self.arg_constraints
        except NotImplementedError:
            self._warn_unchecked("arg_constraints")
            return
        if (name := _first_outside(self, ranges, lazy_property)) is not None:
            raise self._outside(name, ranges[name], getattr(self, name))

    def _validate_sample(self, value: Tensor) -> None:
        if not isinstance(value, Tensor):
            found = type(value).__name__
            raise ValueError(f"{type(self).__name__}: the value must be a Variable, not a {found}")
        batch, event = self._batch_shape, self._event_shape
        if (event or (batch and value.shape != batch)) and not _fits(value.shape, batch, event):
            raise ValueError(
                f"{type(self).__name__}: a value of shape {list(value.shape)} does not fit "
                f"batch shape {list(batch)} and event shape {list(event)}"
            )
        try:
            support = self.support
        except NotImplementedError:
            support = None
        if support is None:
            self._warn_unchecked("support")
        elif not (_surely_meets(support, value) or support._holds(value)):
            raise self._outside("the value", support, value)

    def _outside(self, name: str, constraint: Constraint, value: Tensor) -> ValueError:
        shown = _shown(value)
        return ValueError(f"{type(self).__name__}: {name} must lie in {constraint}, but is {shown}")

    def __repr__(self) -> str:
        try:
            names = [n for n in self.arg_constraints if n in vars(self) or n in self._batched]
        except NotImplementedError:
            names = []
        parts = []
        for name in names:
            value = getattr(self, name)
            is_large = isinstance(value, Tensor) and value.numel() != 1
            parts.append(f"{name}: {value.shape if is_large else _shown(value)}")
        return f"{type(self).__name__}({', '.join(parts)})"


def without_history(draw: Callable[..., Tensor], *args: Any) -> Tensor:
    """For a `sample` that does not go through `rsample`, since a subclass may wrap each."""
    was_enabled = _swap_grad_mode(False)
    try:
        return draw(*args)
    finally:
        _swap_grad_mode(was_enabled)


def _shown(value: object) -> object:
    return _all_samples(value) if isinstance(value, Tensor) else value


def _fits(shape: tuple[int, ...], batch: tuple[int, ...], event: tuple[int, ...]) -> bool:
    """Whether `shape` ends in `event`, and what comes before that broadcasts with `batch`."""
    if event:
        shape, ending = tuple(shape)[: -len(event)], tuple(shape)[-len(event) :]
        if ending != event:
            return False
    return _plain_common_shape(shape, batch) is not None
