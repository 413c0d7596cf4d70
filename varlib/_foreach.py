"""The `_foreach_*` functions, which apply an op to each Variable of a list.

An operand that is a list or a tuple has an item for each Variable, and any other serves them all.
"""

from collections.abc import Callable
from typing import Any

from varlib import _functions as ops
from varlib._varext import Variable

_WITH_BOTH_FORMS = """
    abs acos add addcdiv addcmul asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1
    floor frac lerp lgamma log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin
    sinh sqrt sub tan tanh trunc
""".split()  # noqa: SIM905

# The keywords of operands, in the order of their positions.
_OPERANDS = "self other tensor1 tensor2 tensors1 src mat2 exponent weight weights scalar scalars"


def _with_factors(op: Callable[..., Variable]) -> Callable[..., Variable]:
    return lambda x, a, b, value=1: op(x, a, b, value=value)


def _norm(x: Variable, ord: float = 2, dtype: Any = None) -> Variable:
    return ops.linalg_vector_norm(x, ord, dtype=dtype)


def _powsum(x: Variable, ord: float = 2, dtype: Any = None) -> Variable:
    return x.to(dtype or x.dtype).abs().pow(ord).sum()


def _over_lists(name: str, op: Callable[..., Variable]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        operands = list(args)
        if kwargs:
            operands += [kwargs.pop(key) for key in _OPERANDS.split() if key in kwargs]
        if len(operands) == 4 and isinstance(operands[3], Variable):  # a vector of factors
            operands[3] = operands[3].tolist()
        lengths = {len(x) for x in operands if isinstance(x, list | tuple)}
        if not lengths:
            raise TypeError(f"{name}: expected a list of Variables")
        if len(lengths) > 1 or 0 in lengths:
            raise RuntimeError(f"{name}: expected lists of one length above 0, not {lengths}")
        count = lengths.pop()
        columns = [x if isinstance(x, list | tuple) else [x] * count for x in operands]
        results = tuple([op(*row, **kwargs) for row in zip(*columns, strict=True)])
        return operands[0] if name[-1] == "_" else results

    function.__name__ = function.__qualname__ = name
    function.__module__ = "varlib"
    function.__doc__ = f"{name.removeprefix('_foreach_')}, for each Variable of a list."
    return function


_ops: dict[str, Callable[..., Variable]] = {
    **{name: getattr(ops, name) for name in [*_WITH_BOTH_FORMS, "clone", "max", "mm"]},
    **{f"{name}_": getattr(Variable, f"{name}_") for name in [*_WITH_BOTH_FORMS, "copy", "zero"]},
    "norm": _norm,
    "powsum": _powsum,
}
for _end in "", "_":
    _ops[f"maximum{_end}"] = _ops[f"clamp_min{_end}"]
    _ops[f"minimum{_end}"] = _ops[f"clamp_max{_end}"]
    for _name in f"addcmul{_end}", f"addcdiv{_end}":
        _ops[_name] = _with_factors(_ops[_name])

FUNCTIONS = {f"_foreach_{name}": _over_lists(f"_foreach_{name}", op) for name, op in _ops.items()}
