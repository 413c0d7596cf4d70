"""Ops written in Python, as compositions of other ops.

    @composed(WITH_OUT)
    def hstack(tensors: Tensors) -> Tensor:
        '''The docstring.'''

The annotations are the op's signature, in the notation of src/ops/op.h, and ``*size: int`` stands
for its ``*size: Ints``. The op gets the same parser, forms, volatile rule and stub as one written
in C, and its name goes before the message of any error. The function receives arguments that are
already checked, of the types below. Another function with the same name is an overload.

Operands of float16 and bfloat16 arrive as float32, and the results are rounded. An op that only
moves elements, or whose answer depends on the dtype, adds KEEPS_HALVES to its forms.

The module that uses this needs ``from __future__ import annotations``.
"""

from __future__ import annotations

from varlib import _varext

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeAlias, TypeVar

    Result = TypeVar("Result")

Tensor: TypeAlias = _varext.Variable
Operand: TypeAlias = Tensor | float
Tensors: TypeAlias = tuple[Tensor, ...]
Number: TypeAlias = float
AnyNumber: TypeAlias = complex
Flag: TypeAlias = bool
Ints: TypeAlias = tuple[int, ...]
Device: TypeAlias = _varext.device
Generator: TypeAlias = _varext.Generator
dtype: TypeAlias = _varext.dtype
layout: TypeAlias = _varext.layout

# As in src/ops/op.h.
FUNCTION, METHOD, IN_PLACE, OUT = 1, 2, 4, 8
KEEPS_HALVES, ONE_DTYPE, LIKE_INPUT = 64, 128, 256
PLAIN = FUNCTION | METHOD
WITH_OUT = PLAIN | OUT
ALL_FORMS = WITH_OUT | IN_PLACE

_HAS_VARARGS = 0x04  # inspect.CO_VARARGS

#: The names of the ops defined so far.
defined: set[str] = set()


def _parameters(function: Any) -> list[str]:
    code, types = function.__code__, function.__annotations__
    count, total = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
    names = code.co_varnames
    defaults = dict(zip(names[:count][::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}

    def describe(name: str) -> str:
        words = ["object" if word == "Any" else word for word in types[name].split()]
        declaration = f"{name}: {' '.join(words)}"
        if name not in defaults:
            return declaration
        default = defaults[name]  # the default of an Ints is a tuple of one
        return f"{declaration} = {default[0] if isinstance(default, tuple) else default!r}"

    parts = [describe(name) for name in names[:total]]
    if code.co_flags & _HAS_VARARGS:
        parts.insert(count, f"*{names[total]}: Ints")
    elif total > count:
        parts.insert(count, "*")
    return parts


def composed(
    forms: int, *, namespace: str = "", names: str = ""
) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """Define an op under the function's name, or under each of the space-separated ``names``.

    The result is the op's function, or its method if it has no function.
    """

    def define(function: Callable[..., Result]) -> Callable[..., Result]:
        rest = f"({', '.join(_parameters(function))}) -> {function.__annotations__['return']}"
        prefix = f"{namespace}." if namespace else ""
        all_names = [prefix + name for name in names.split() or [function.__name__]]
        doc = "\n".join(line.strip() for line in (function.__doc__ or "").strip().splitlines())
        for name in all_names:
            _varext._define_op(name + rest, doc, forms, function)
        defined.update(all_names)
        owner = _varext if forms & FUNCTION else Tensor
        op: Callable[..., Result] = getattr(owner, all_names[0].replace(".", "_"))
        return op

    return define


def named(kind: Callable[..., Result], *items: object) -> Result:
    """One of the extension's named tuples, which take their items as one sequence."""
    return kind(items)
