"""The factors of eig, eigh, svd and qr, with no derivative: from C, or else from numpy.linalg."""

from __future__ import annotations

from varlib import _varext as ops
from varlib._composed.compose import Tensor
from varlib._functions import _decompose
from varlib._varext import LinAlgError

TYPE_CHECKING = False  # spares the import of typing
if TYPE_CHECKING:
    from typing import Any, TypeAlias

    Forms: TypeAlias = list[tuple[Any, ...]]


def factors_of(name: str, x: Tensor, option: bool, any_signs: bool = False) -> tuple[Tensor, ...]:
    """The option asks eigh for the upper triangle, and svd and qr for square factors.

    Vectors that users never see may have `any_signs`, which is quicker for small matrices.
    """
    factors = _decompose(x, name, option, any_signs)
    return factors or _through_numpy(x, *_numpy_call(name, x, option))


def _numpy_call(name: str, x: Tensor, option: bool) -> tuple[str, Forms, dict[str, Any]]:
    """The function of numpy.linalg, its results' dtypes and shapes after the batch's, and its
    options."""
    m, n = x.shape[-2:]
    k = min(m, n)
    left, right = (m, n) if option else (k, k)
    triangle = {"UPLO": "U" if option else "L"}
    own, real, complex = x.dtype, x.dtype.to_real(), x.dtype.to_complex()
    mode = {"mode": "complete" if option else "reduced"}
    calls: dict[str, tuple[str, Forms, dict[str, Any]]] = {
        "eig": ("eig", [(complex, n), (complex, n, n)], {}),
        "eigvals": ("eigvals", [(complex, n)], {}),
        "eigh": ("eigh", [(real, n), (own, n, n)], triangle),
        "eigvalsh": ("eigvalsh", [(real, n)], triangle),
        "svd": ("svd", [(own, m, left), (real, k), (own, right, n)], {"full_matrices": option}),
        "svdvals": ("svd", [(real, k)], {"compute_uv": False}),
        "qr": ("qr", [(own, m, left), (own, left, n)], mode),
        "r": ("qr", [(own, k, n)], {"mode": "r"}),
        "raw": ("qr", [(own, m, n), (own, k)], {"mode": "raw"}),
    }
    return calls[name]


def _through_numpy(
    x: Tensor, name: str, forms: Forms, options: dict[str, Any]
) -> tuple[Tensor, ...]:
    """A CUDA device's matrices go through the host."""
    batch = x.shape[:-2]
    # NumPy would visit, and reserve room for, any number of empty matrices.
    if x.is_meta or 0 in batch or all(0 in form[1:] for form in forms):
        return tuple(x.new_empty([*batch, *sizes], dtype=dtype) for dtype, *sizes in forms)
    if ops._level_of(x):  # vmap's samples become one more dimension of the batch
        whole = _through_numpy(ops._out_of_level(x.detach(), x), name, forms, options)
        return tuple(ops._into_level(result, x) for result in whole)
    from varlib._core.numpy import decompose

    # numpy() is write access, so the input itself would stop sharing its memory.
    results = decompose(name, x.detach().to("cpu", copy=True).numpy(), options)
    if isinstance(results, int):
        culprit = f"batch element {results}" if x.ndim > 2 else "the matrix"
        raise LinAlgError(f"{culprit} has elements that are not finite, or did not converge")
    return tuple(
        ops.tensor(result, dtype=form[0], device=x.device)
        for result, form in zip(results, forms, strict=True)
    )
