"""The base class: shapes, argument checks, `expand` and `repr`."""

from collections.abc import Sequence
from typing import Any, TypeVar

from varlib import Size, Tensor
from varlib._support.mistakes import warn
from varlib._varext import _all_samples, _plain_common_shape, _swap_grad_mode
from varlib.distributions.constraints import Constraint
from varlib.distributions.utils import lazy_property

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

    has_rsample = False
    has_enumerate_support = False
    # A subclass gives each of these as a class attribute or as a property.
    arg_constraints: Any = {}
    support: Any = None

    _validate_args = __debug__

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
        new = object.__new__(type(self)) if _instance is None else _instance
        vars(new).update(vars(self))
        new._batch_shape = Size(batch_shape)
        new._expand_parameters()
        return new

    def _expand_parameters(self) -> None:
        """Brings the parameters of a new copy up to its batch shape."""
        stored = {name: rule for name, rule in self.arg_constraints.items() if name in vars(self)}
        if not stored:
            raise self._undefined("expand")
        for name, constraint in stored.items():
            value = getattr(self, name)
            own_shape = value.shape[value.ndim - constraint.event_dim :]
            setattr(self, name, value.expand(self._batch_shape + own_shape))

    def _get_checked_instance(self, cls: type, _instance: D | None = None) -> Any:
        """A blank object for the `expand` of a subclass `cls` to fill in."""
        if _instance is None and type(self).__init__ is not cls.__init__:  # type: ignore[misc]
            raise self._undefined("expand")
        return object.__new__(type(self)) if _instance is None else _instance

    def _extended_shape(self, sample_shape: Shape = SCALAR) -> Size:
        return Size((*Size(sample_shape), *self._batch_shape, *self._event_shape))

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
        stored, ranges = self.__dict__, self.arg_constraints
        if not ranges and ranges is Distribution.arg_constraints:
            self._warn_unchecked("arg_constraints")
        for name, constraint in ranges.items():
            if name in stored or not isinstance(getattr(type(self), name, None), lazy_property):
                value = getattr(self, name)
                if not constraint._holds(value):
                    raise self._outside(name, constraint, value)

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
        support = self.support
        if support is None:
            self._warn_unchecked("support")
        elif not support._holds(value):
            raise self._outside("the value", support, value)

    def _outside(self, name: str, constraint: Constraint, value: Tensor) -> ValueError:
        shown = _all_samples(value)
        return ValueError(f"{type(self).__name__}: {name} must lie in {constraint}, but is {shown}")

    def __repr__(self) -> str:
        parts = []
        for name in self.arg_constraints:
            if name in vars(self):
                value = getattr(self, name)
                parts.append(
                    f"{name}: {_all_samples(value) if value.numel() == 1 else value.shape}"
                )
        return f"{type(self).__name__}({', '.join(parts)})"


def _fits(shape: tuple[int, ...], batch: tuple[int, ...], event: tuple[int, ...]) -> bool:
    """Whether `shape` ends in `event`, and what comes before that broadcasts with `batch`."""
    if event:
        shape, ending = tuple(shape)[: -len(event)], tuple(shape)[-len(event) :]
        if ending != event:
            return False
    return _plain_common_shape(shape, batch) is not None
