"""The calls into NumPy that the C core makes. Importing this module is what imports NumPy."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from varlib._support.settings import _limit_blas_threads
from varlib._varext import Variable

_limit_blas_threads()


def matmul(left: NDArray[Any], right: NDArray[Any], out: NDArray[Any]) -> None:
    # Infinities and NaNs are ordinary results here, whatever np.seterr says.
    with np.errstate(all="ignore"):
        np.matmul(left, right, out=out)


def _lapack(fill: Callable[..., None]) -> Callable[..., bool]:
    """Make a function that fills its last arguments return whether LAPACK succeeded."""

    @functools.wraps(fill)
    def attempt(*arrays: NDArray[Any]) -> bool:
        try:
            with np.errstate(all="ignore"):
                fill(*arrays)
        except np.linalg.LinAlgError:
            return False
        return True

    return attempt


@_lapack
def solve(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any]) -> None:
    if a.ndim == 2 < b.ndim:  # side by side, the right sides share one factorization
        rows = np.moveaxis(b, -2, 0)
        solved = np.linalg.solve(a, rows.reshape(len(a), -1))
        out[...] = np.moveaxis(solved.reshape(rows.shape), 0, -2)
    else:  # with fewer dimensions than a, NumPy 1 might take b for vectors
        out[...] = np.linalg.solve(a, np.broadcast_to(b, out.shape))


def solve_vectors(a: NDArray[Any], b: NDArray[Any], out: NDArray[Any]) -> bool:
    return solve(a, b[..., None], out[..., None])


@_lapack
def invert(a: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.linalg.inv(a)


@_lapack
def cholesky(a: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.linalg.cholesky(a)
    if np.isnan(np.diagonal(out, 0, -2, -1)).any():  # OpenBLAS lets a NaN pass for positive
        raise np.linalg.LinAlgError


@_lapack
def det(a: NDArray[Any], out: NDArray[Any]) -> None:
    out[...] = np.linalg.det(a)


@_lapack
def slogdet(a: NDArray[Any], signs: NDArray[Any], logs: NDArray[Any]) -> None:
    signs[...], logs[...] = np.linalg.slogdet(a)


def path_of_lapack_user() -> bytes:
    """The file of the extension through which NumPy links to LAPACK, or else nothing."""
    module = sys.modules.get(f"{np.linalg.__name__}._umath_linalg")
    return os.fsencode(getattr(module, "__file__", ""))


def decompose(name: str, a: NDArray[Any], options: dict[str, Any]) -> tuple[Any, ...] | int:
    """The results of numpy.linalg's function, or the position of a matrix that it fails on."""
    function = getattr(np.linalg, name)

    def attempt(matrices: NDArray[Any]) -> Any:
        # On those that are not finite, svd can loop for ever and eigh can lose a NaN.
        if name != "qr" and not np.isfinite(matrices).all():
            part: Any = {"L": np.tril, "U": np.triu, None: np.asarray}[options.get("UPLO")]
            if not np.isfinite(part(matrices)).all():
                return None
        try:
            with np.errstate(all="ignore"):
                return function(matrices, **options)
        except np.linalg.LinAlgError:
            return None

    results = attempt(a)
    if results is None:
        matrices = a.reshape(-1, *a.shape[-2:])
        return next((i for i, matrix in enumerate(matrices) if attempt(matrix) is None), 0)
    if options.get("mode") == "raw":  # which gives the matrices in Fortran's order
        return np.swapaxes(results[0], -1, -2).copy(), results[1]
    return results if isinstance(results, tuple) else (results,)


_WIDER = {"uint16": "int32", "uint32": "int64", "uint64": "int64"}


def readable(data: Any, wanted: str | None) -> NDArray[Any]:
    """The data as an array, in one of varlib's dtypes if its own can be converted to one."""
    array = np.asarray(data)
    if array.dtype == object and not isinstance(data, np.ndarray):  # such as a frame of mixed types
        array = np.array(array.tolist()) if array.size else np.empty(array.shape)
    name = array.dtype.name
    if name not in _WIDER:
        return array
    if name == "uint64" and not wanted and (largest := int(array.max(initial=0))) >= 2**63:
        raise ValueError(f"the uint64 value {largest} does not fit in int64; ask for a float dtype")
    with np.errstate(all="ignore"):
        return array.astype("float32" if wanted == "bfloat16" else wanted or _WIDER[name])


# For each ufunc behind an operator, the method that answers when an array is on the left.
REFLECTED_OPERATORS = {
    np.add: "__radd__",
    np.subtract: "__rsub__",
    np.multiply: "__rmul__",
    np.divide: "__rtruediv__",
    np.floor_divide: "__rfloordiv__",
    np.remainder: "__rmod__",
    np.power: "__rpow__",
    np.matmul: "__rmatmul__",
    np.bitwise_and: "__rand__",
    np.bitwise_or: "__ror__",
    np.bitwise_xor: "__rxor__",
    np.left_shift: "__rlshift__",
    np.right_shift: "__rrshift__",
    np.less: "__gt__",
    np.less_equal: "__ge__",
    np.equal: "__eq__",
    np.not_equal: "__ne__",
    np.greater: "__lt__",
    np.greater_equal: "__le__",
}


def apply_ufunc(
    variable: Variable, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any
) -> Any:
    """NumPy's own result, computed on arrays over the Variables, and then wrapped as one."""

    def unwrapped(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(unwrapped, value))
        return value.numpy() if isinstance(value, Variable) else value

    def wrapped(result: Any, out: Any) -> Any:
        if out is not None:
            return out
        is_plain = type(result) is np.ndarray or isinstance(result, np.generic)
        return variable.__array_wrap__(np.asarray(result)) if is_plain and wraps else result

    # As for any class with __array_wrap__, `outer` and a mere `where=` leave the result an array.
    wraps = method != "outer" and any(isinstance(value, Variable) for value in inputs)
    named = {name: unwrapped(value) for name, value in options.items()}
    results = getattr(ufunc, method)(*unwrapped(inputs), **named)
    outs = options.get("out", (None,) * ufunc.nout)
    return tuple(map(wrapped, results, outs)) if ufunc.nout > 1 else wrapped(results, outs[0])


def converted(array: NDArray[Any], dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    """The array in the form that a caller of ``__array__`` asked for."""
    result = array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
    if copy is False and result is not array:
        raise ValueError(f"__array__: converting {array.dtype} to {result.dtype} needs a copy")
    return result
