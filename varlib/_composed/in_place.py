"""The in-place methods that are functions too. Each takes its method's signatures."""

from varlib import _varext
from varlib._composed.compose import FUNCTION, KEEPS_HALVES, defined
from varlib._functions import _COMPOSED  # type: ignore[attr-defined]

for name in _COMPOSED["in_place"][0].split():
    method = getattr(_varext.Variable, name)
    for signature in method._overloads:
        _varext._define_op(signature, f"The same as input.{name}.", FUNCTION | KEEPS_HALVES, method)
    defined.add(name)
