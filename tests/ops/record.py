"""The record that describes an op to the generic tests."""

import operator
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

import varlib

from .compare import EXACT, Tolerance
from .dtypes import ALL_DTYPES, same
from .samples import ANY, Domain

FORMS = {"function", "method", "property", "inplace", "out"}


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """One op, or one overload of it.

    name       The name in varlib, without the underscore of the in-place form.
    reference  Takes the op's arguments, with arrays for tensors. It computes in 64 bits, and its
               result is then cast to the expected dtype.
    samples    Valid calls. The first is also the one tried on unsupported dtypes.
    variant    Tells apart the records of one name.
    forms      Which of `FORMS` exist. "out" is the function with `out=`.
    operator   The function of the `operator` module that reaches this op.
    dtypes     The supported dtypes. All others must raise.
    result     A rule from `dtypes.py`, or a tuple with one for each result. A dtype among the
               arguments overrides it.
    follows    Which tensor alone gives the dtype for `result`, where others are indices or masks.
    domain     Where random values come from, or a tuple with one for each positional argument.
    tolerance  How far a floating result may be from the reference.
    gradient   True: checked to second order. False: the result never requires a gradient.
               None: not checked.
    elementwise  Tensors broadcast, and positional numbers are operands that join in promotion.
    view       Given a contiguous tensor, a result of the same dtype shares its memory.
    strided    False if the op may refuse a tensor that is not contiguous.
    full_rank  True if the op needs regular matrices, which an expanded tensor does not hold.
    complex_samples  Further calls for complex tensors alone, such as with a complex number. An op
               that takes complex input is also given its random samples so, and its reference too.
    bad        Pairs of an exception type and a call that raises it; tensors default to float32.
    in_pytorch  False if PyTorch has no such op, so that `tests/peers` has nothing to compare.
    """

    name: str
    reference: Callable
    samples: list
    _: KW_ONLY
    variant: str = ""
    forms: str = "function method"
    operator: Callable | None = None
    dtypes: tuple = ALL_DTYPES
    result: Callable | tuple = same
    follows: int | None = None
    domain: Domain | tuple = ANY
    tolerance: Tolerance = EXACT
    gradient: bool | None = True
    elementwise: bool = False
    view: bool = False
    strided: bool = True
    full_rank: bool = False
    complex_samples: list | tuple = ()
    bad: list | tuple = ()
    in_pytorch: bool = True

    def __post_init__(self):
        if unknown := set(self.forms.split()) - FORMS:
            raise ValueError(f"{self}: unknown forms {sorted(unknown)}")

    def __repr__(self):
        return f"{self.name}.{self.variant}" if self.variant else self.name

    def has(self, form):
        return form in self.forms.split()

    @property
    def domains(self):
        return self.domain if isinstance(self.domain, tuple) else (self.domain,)

    @property
    def inplace_operator(self):
        """`operator.iadd` for `operator.add`, and None where Python has no such operator."""
        return self.operator and getattr(operator, "i" + self.operator.__name__.rstrip("_"), None)

    def __call__(self, *args, **kwargs):
        """Apply the op in a form that leaves its arguments alone."""
        if self.has("function"):
            return self.function(*args, **kwargs)
        if self.has("method"):
            return self.method(*args, **kwargs)
        if self.has("property"):
            return getattr(args[0], self.name)
        return self.inplace(args[0].clone(), *args[1:], **kwargs)

    def function(self, *args, **kwargs):
        return operator.attrgetter(self.name)(varlib)(*args, **kwargs)

    def method(self, tensor, *args, **kwargs):
        return getattr(tensor, self.name)(*args, **kwargs)

    def inplace(self, tensor, *args, **kwargs):
        return getattr(tensor, self.name + "_")(*args, **kwargs)
