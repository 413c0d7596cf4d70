"""As much of sparse tensors as libraries use to interpolate: a list of entries, and its products.

It is no Variable, so every other op refuses it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import varlib
from varlib._varext import Size, Variable

_PRODUCTS_AT_ONCE = 1 << 20


class AbsentLayout:
    """A layout that programs compare with, and that no Variable has."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


sparse_coo, sparse_csr, sparse_csc, sparse_bsr, sparse_bsc = (
    AbsentLayout(f"sparse_{kind}") for kind in ("coo", "csr", "csc", "bsr", "bsc")
)


class SparseTensor:
    """`values[k]` lies at `indices[:, k]`. Entries at one place add up, and the rest is zero."""

    is_sparse = True
    layout = sparse_coo

    def __init__(self, indices: Variable, values: Variable, size: Sequence[int]) -> None:
        self._places, self._entries, self.shape = indices, values, Size(size)
        self.dtype, self.device, self.is_cuda = values.dtype, values.device, values.is_cuda
        self.ndim = len(self.shape)

    def _indices(self) -> Variable:
        return self._places

    def _values(self) -> Variable:
        return self._entries.detach()

    def _nnz(self) -> int:
        return len(self._entries)

    def dim(self) -> int:
        return self.ndim

    ndimension = dim

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def transpose(self, dim0: int, dim1: int) -> SparseTensor:
        order = list(range(self.ndim))
        order[dim0], order[dim1] = order[dim1], order[dim0]
        return SparseTensor(self._places[order], self._entries, [self.shape[d] for d in order])

    @property
    def mT(self) -> SparseTensor:
        return self.transpose(-2, -1)

    def t(self) -> SparseTensor:
        if self.ndim > 2:
            raise RuntimeError(f"t: expected at most 2 dimensions, not shape {list(self.shape)}")
        return self.transpose(0, -1)

    def to_dense(self) -> Variable:
        zeros = self._entries.new_zeros(self.shape)
        return zeros.index_put(tuple(self._places), self._entries, accumulate=True)

    def __matmul__(self, other: Variable) -> Variable:
        return mm(self, other[:, None])[:, 0] if other.ndim == 1 else mm(self, other)

    def __repr__(self) -> str:
        return f"SparseTensor(size={tuple(self.shape)}, nnz={self._nnz()}, dtype={self.dtype})"


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: varlib.dtype | None = None,
    device: Any = None,
    check_invariants: bool | None = None,
) -> SparseTensor:
    """The indices are always checked."""
    values = varlib.as_tensor(values, dtype, device)
    indices = varlib.as_tensor(indices, varlib.int64, values.device)
    if indices.ndim != 2 or not len(indices) or values.shape != indices.shape[1:]:
        raise RuntimeError(
            "sparse_coo_tensor: expected indices [dimensions, entries] and values [entries], not "
            f"{list(indices.shape)} and {list(values.shape)}"
        )
    needed = (indices.amax(1) + 1).tolist() if len(values) else [0] * len(indices)
    size = needed if size is None else size
    fits = len(size) == len(needed) and all(map(int.__le__, needed, Size(size)))
    if not fits or (indices < 0).any():
        raise RuntimeError(f"sparse_coo_tensor: the indices do not lie within size {list(size)}")
    return SparseTensor(indices, values, size)


def mm(mat1: SparseTensor | Variable, mat2: Variable) -> Variable:
    """The product of a sparse matrix and a dense one."""
    if not isinstance(mat1, SparseTensor):
        return varlib.mm(mat1, mat2)
    if not isinstance(mat2, Variable):
        raise NotImplementedError(f"sparse.mm: mat2 must be dense, not a {type(mat2).__name__}")
    if (mat1.ndim, mat2.ndim, mat1.dtype) != (2, 2, mat2.dtype) or mat1.shape[1] != len(mat2):
        raise RuntimeError(
            f"sparse.mm: cannot multiply {mat1.dtype} {list(mat1.shape)} by {mat2.dtype} "
            f"{list(mat2.shape)}"
        )
    result = mat2.new_zeros(mat1.shape[0], mat2.shape[1])
    length = max(_PRODUCTS_AT_ONCE // max(mat2.shape[1], 1), 1)
    parts = mat1._places.split(length, 1), mat1._entries.split(length)
    for (rows, columns), values in zip(*parts, strict=True):
        result.index_add_(0, rows, mat2.index_select(0, columns) * values[:, None])
    return result


class _SparseType(type):
    """Such as sparse.FloatTensor, which makes and recognizes the sparse tensors of one dtype."""

    dtype: varlib.dtype

    def __call__(cls, indices: Any, values: Any, size: Sequence[int] | None = None) -> Any:
        return sparse_coo_tensor(indices, values, size, dtype=cls.dtype)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, SparseTensor) and value.dtype == cls.dtype


def __getattr__(name: str) -> type:
    if not name.endswith("Tensor"):
        raise AttributeError(name)
    made: type = _SparseType(name, (), {"dtype": getattr(varlib, name).dtype})
    return globals().setdefault(name, made)  # type: ignore[no-any-return]
