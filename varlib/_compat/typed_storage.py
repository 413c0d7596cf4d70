"""What ``x.storage()`` gives, with which programs measure memory and tell what is aliased."""

from typing import Any

from varlib._varext import Storage, Variable, empty


class TypedStorage:
    """All the memory of a Variable, as elements of its dtype."""

    def __init__(self, source: Variable) -> None:
        self._storage = source.untyped_storage()
        self.dtype, self.device = source.dtype, source.device

    def _elements(self) -> Variable:
        return empty(0, dtype=self.dtype, device=self.device).set_(self._storage)

    def untyped(self) -> Storage:
        return self._storage

    def data_ptr(self) -> int:
        return self._storage.data_ptr()

    def nbytes(self) -> int:
        return self._storage.nbytes()

    def element_size(self) -> int:
        return self.dtype.itemsize

    def size(self) -> int:
        return self.nbytes() // self.element_size()

    __len__ = size

    def tolist(self) -> Any:
        return self._elements().tolist()

    def __getitem__(self, index: int) -> Any:
        return self._elements()[index].item()

    def __setitem__(self, index: int, value: Any) -> None:
        self._elements()[index] = value
