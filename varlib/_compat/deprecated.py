"""Functions that PyTorch has deprecated, and that older libraries still call."""

import math
from numbers import Number
from typing import Any

import varlib
from varlib._varext import OpFunction, Variable


def range(start: float, end: float, step: float = 1, **options: Any) -> Variable:
    """``arange`` that includes its end, and gives floats unless told otherwise."""
    if not step or not 0 <= (steps := (end - start) / step) < math.inf:
        raise RuntimeError(f"range: steps of {step} do not lead from {start} to {end}")
    if options.get("dtype") is None and options.get("out") is None:
        options["dtype"] = varlib.get_default_dtype()
    return varlib.arange(start, start + (int(steps) + 0.5) * step, step, **options)


def chain_matmul(*matrices: Variable, out: Variable | None = None) -> Variable:
    """``linalg.multi_dot`` of one or more matrices."""
    if not matrices or any(matrix.ndim != 2 for matrix in matrices):
        shapes = [list(matrix.shape) for matrix in matrices]
        raise RuntimeError(f"chain_matmul: expected matrices, not the shapes {shapes}")
    if len(matrices) == 1:
        return varlib.cat(matrices, out=out)
    return varlib.linalg.multi_dot(matrices, out=out)


#: The ops that once took their scales by position: the names of those, and how many tensors follow.
_SCALES = {
    **dict.fromkeys(["add", "sub"], (["alpha"], 1)),
    **dict.fromkeys(["addcdiv", "addcmul"], (["value"], 2)),
    **dict.fromkeys(["addbmm", "addmm", "addmv", "addr", "baddbmm"], (["beta", "alpha"], 2)),
}


def scales_first(op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Variable | None:
    """Make a call such as ``x.addcmul_(value, a, b)``. Gives None if it is not of that kind."""
    names, count = _SCALES.get(op.__name__.rstrip("_"), ([], 1))
    if not count + 1 < len(args) <= count + 1 + len(names):
        return None
    first, *scales = args[:-count]
    if names[:1] == ["beta"] and isinstance(op, OpFunction):  # addmm(beta, input, alpha, a, b)
        first, scales[0] = scales[0], first
    tensors = first, *args[-count:]
    if not all(isinstance(x, Variable) for x in tensors):
        return None
    if not all(isinstance(x, Number) or getattr(x, "ndim", None) == 0 for x in scales):
        return None
    return op(*tensors, **dict(zip(names, scales, strict=False)), **kwargs)  # type: ignore[no-any-return]


def assert_allclose(
    actual: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = True,
    msg: str = "",
) -> None:
    """``testing.assert_close`` with wider tolerances, for anything that converts to tensors."""
    actual = varlib.as_tensor(actual)
    if not isinstance(expected, Variable):
        expected = varlib.as_tensor(expected, dtype=actual.dtype)
    if rtol is None and atol is None:
        rtol, atol = max(_TOLERANCES.get(x.dtype, (0.0, 0.0)) for x in (actual, expected))
    varlib.testing.assert_close(
        actual,
        expected,
        rtol=rtol,
        atol=atol,
        equal_nan=equal_nan,
        check_dtype=False,
        msg=msg or None,
    )


_TOLERANCES = {
    varlib.float16: (1e-3, 1e-3),
    varlib.float32: (1e-4, 1e-5),
    varlib.float64: (1e-5, 1e-8),
}
