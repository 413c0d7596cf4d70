"""What ``inspect.signature`` shows of an op, from its overloads in the notation of src/ops/op.h.

Nothing imports this until a signature is asked for. Some spellings that the parser takes are left
out: NumPy's, such as ``axis`` for ``dim``, and ``from`` as a keyword.
"""

import ast
import functools
import keyword
import operator
from collections.abc import Iterable, Sequence
from inspect import Parameter, Signature
from typing import Any

from varlib import _varext
from varlib._varext import Variable

Op = _varext.OpFunction | _varext.OpMethod

# The words of the notation that are not classes of the extension.
_TYPES: dict[str, Any] = {
    "Tensor": Variable,
    "Operand": Variable | float,
    "Tensors": Sequence[Variable],
    "Number": float,
    "AnyNumber": complex,
    "Flag": bool,
    "Ints": int | Sequence[int],
    "Sizes": Sequence[int],
    "Device": str | int | _varext.device,
    "object": Any,
    **{kind.__name__: kind for kind in (Any, bool, float, int, list, str, tuple)},
}


class _Omitted(Any):  # type: ignore[misc]  # it stands in for a value of any type
    """The default of a parameter that has none, but that only some of the overloads take."""

    def __repr__(self) -> str:
        return "..."


OMITTED = _Omitted()


def _annotation(text: str) -> Any:
    return eval(text, {**vars(_varext), **_TYPES})  # the text is an op's definition, never a user's


def _parameters(declarations: list[str]) -> Iterable[Parameter]:
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for declaration in declarations:
        if declaration != "*":
            name, _, rest = declaration.removeprefix("*").partition(": ")
            annotation, _, default = rest.partition(" = ")
            is_reserved = keyword.iskeyword(name)
            yield Parameter(
                name + "_" if is_reserved else name,
                Parameter.POSITIONAL_ONLY if is_reserved else kind,
                default=ast.literal_eval(default) if default else Parameter.empty,
                annotation=_annotation(annotation),
            )
        if declaration.startswith("*"):
            kind = Parameter.KEYWORD_ONLY
            if declaration != "*":  # the first of `*size` is required, and may be given by name
                yield Parameter("more", Parameter.VAR_POSITIONAL, annotation=int)


def overloads(op: Op) -> list[Signature]:
    """A signature for each of the op's overloads, in the order in which a call tries them."""
    signatures = []
    for text in op._overloads:
        declarations, _, result = text.partition("(")[2].partition(") -> ")
        parameters = list(_parameters(declarations.split(", ") if declarations else []))
        if isinstance(op, _varext.OpMethod):
            parameters[0] = Parameter("self", Parameter.POSITIONAL_ONLY)
        if op._takes_out:
            parameters.append(Parameter("out", Parameter.KEYWORD_ONLY, default=None))
        signatures.append(Signature(parameters, return_annotation=_annotation(result)))
    return signatures


def _union(annotations: Iterable[Any]) -> Any:
    distinct = list(dict.fromkeys(annotations))
    return Any if Any in distinct else functools.reduce(operator.or_, distinct)


def _merged(name: str, kind: Any, signatures: list[Signature]) -> Parameter:
    """One parameter for all those of that name."""
    versions = [s.parameters[name] for s in signatures if name in s.parameters]
    defaults = [p.default for p in versions if p.default is not p.empty]
    is_required = len(versions) == len(signatures) and all(p.kind == kind for p in versions)
    default = defaults[0] if defaults else Parameter.empty if is_required else OMITTED
    return Parameter(name, kind, default=default, annotation=_union(p.annotation for p in versions))


def merge(signatures: list[Signature]) -> Signature:
    """One signature that takes every call that any of these does.

    Parameters stay in their places for as long as the overloads agree on the names. After that
    ``*args`` takes the positional arguments, and the remaining names are keywords.
    """
    if len(signatures) == 1:
        return signatures[0]
    rows = [[p for p in s.parameters.values() if p.kind < p.KEYWORD_ONLY] for s in signatures]
    merged: dict[str, Parameter] = {}
    for place in range(max(map(len, rows))):
        first, *others = [row[place] for row in rows if place < len(row)]
        if any(other.name != first.name for other in others):
            merged["args"] = Parameter("args", Parameter.VAR_POSITIONAL)
            break
        merged[first.name] = _merged(first.name, first.kind, signatures)
    by_name = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
    rest = [p for s in signatures for p in s.parameters.values() if p.kind in by_name]
    for parameter in sorted(rest, key=lambda p: p.kind):
        if parameter.name not in merged:
            merged[parameter.name] = _merged(parameter.name, Parameter.KEYWORD_ONLY, signatures)
    result = _union(s.return_annotation for s in signatures)
    return Signature(list(merged.values()), return_annotation=result)


def signature_of(op: Op) -> Signature:
    """The op's ``__signature__``."""
    return merge(overloads(op))
