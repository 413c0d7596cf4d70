"""Functions of any number of Variables or shapes, which the parser of ops cannot describe.

The ops that ``torch.functional`` defines can be imported from here too.
"""

from __future__ import annotations

from varlib._functions import (
    block_diag as _block_diag,
    cartesian_prod as _cartesian_prod,
    cdist,
    einsum as _einsum,
    istft,
    lu,
    meshgrid as _meshgrid,
    norm,
    split,
    stft,
    tensordot,
    unique,
    unique_consecutive,
    unravel_index,
)
from varlib._support.absent import explain_absences
from varlib._support.exports import make_overridable
from varlib._support.mistakes import warn
from varlib._varext import Size, Variable, _plain_common_shape

TYPE_CHECKING = False  # spares `import varlib` the import of typing
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cartesian_prod",
    "cdist",
    "einsum",
    "istft",
    "lu",
    "meshgrid",
    "norm",
    "split",
    "stft",
    "tensordot",
    "unique",
    "unique_consecutive",
    "unravel_index",
]


def _variables(name: str, arguments: tuple[Any, ...]) -> Sequence[Variable]:
    """The arguments, or the items of the one list or tuple that was given."""
    is_packed = len(arguments) == 1 and isinstance(arguments[0], (list, tuple))
    items: Sequence[Variable] = arguments[0] if is_packed else arguments
    for item in items:
        if not isinstance(item, Variable):
            raise TypeError(f"{name}: expected Variables, but got a {type(item).__name__}")
    return items


def _common_shape(name: str, shapes: Sequence[Sequence[int]]) -> Size:
    sizes = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for d, size in enumerate(shape, len(sizes) - len(shape)):
            if size < 0 or (size != 1 and sizes[d] not in (1, size)):
                raise RuntimeError(f"{name}: cannot broadcast shapes {[list(s) for s in shapes]}")
            sizes[d] = sizes[d] if size == 1 else size
    return Size(sizes)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that all of these broadcast to."""
    if (shape := _plain_common_shape(*shapes)) is not None:
        return shape
    return _common_shape("broadcast_shapes", [(s,) if isinstance(s, int) else s for s in shapes])


def broadcast_tensors(*tensors: Variable) -> tuple[Variable, ...]:
    """The Variables, as views that are expanded to their common shape where they lack it."""
    items = _variables("broadcast_tensors", tensors)
    shapes = [x.shape for x in items]
    if (shape := _plain_common_shape(*shapes)) is None:
        shape = _common_shape("broadcast_tensors", shapes)
    return tuple([x if x.shape == shape else x.expand(shape) for x in items])


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Variable, ...]:
    """Views of the vectors, each expanded over the grid of them all.

    With "ij" (the default) vector k runs along dim k. With "xy" the first two swap places.
    """
    vectors = _variables("meshgrid", tensors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f"meshgrid: indexing must be 'ij' or 'xy', not {indexing!r}")
    if indexing == "xy" and len(vectors) > 1:
        second, first, *others = _meshgrid([vectors[1], vectors[0], *vectors[2:]])
        return (first, second, *others)
    grids = _meshgrid(vectors)
    if indexing is None and len(vectors) > 1:
        warn("meshgrid: pass the indexing argument; the default is 'ij', and NumPy's is 'xy'")
    return grids


def cartesian_prod(*tensors: Variable) -> Variable:
    """A row for each way to take one element from each vector."""
    return _cartesian_prod(_variables("cartesian_prod", tensors))


#: The index that brings a Variable up to 1, 2 or 3 dimensions, by the number that it has.
_NEW_DIMS: dict[int, tuple[Any, ...]] = {
    1: (None,),
    2: ((None, None), None),
    3: ((None, None, None), (None, ..., None), (..., None)),
}


def _at_least(name: str, arguments: tuple[Any, ...], ndim: int) -> Any:
    if len(arguments) == 1 and isinstance(x := arguments[0], Variable):
        return x if x.ndim >= ndim else x[_NEW_DIMS[ndim][x.ndim]]
    return tuple([_at_least(name, (item,), ndim) for item in _variables(name, arguments)])


def atleast_1d(*tensors: Any) -> Any:
    """Each Variable, as a vector if it has no dimensions."""
    return _at_least("atleast_1d", tensors, 1)


def atleast_2d(*tensors: Any) -> Any:
    """Each Variable, as a row if it has fewer than two dimensions."""
    return _at_least("atleast_2d", tensors, 2)


def atleast_3d(*tensors: Any) -> Any:
    """Each Variable, as a matrix with a last dimension of 1 if it has fewer than three."""
    return _at_least("atleast_3d", tensors, 3)


def block_diag(*tensors: Variable) -> Variable:
    """A matrix with these along its diagonal and zeros elsewhere. Vectors count as rows."""
    return _block_diag(_variables("block_diag", tensors))


def _subscripts(sublist: Any) -> str:
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
    if not isinstance(sublist, (list, tuple)):
        raise TypeError(f"einsum: expected a list of subscripts, not a {type(sublist).__name__}")
    if not all(item is ... or (isinstance(item, int) and 0 <= item < 52) for item in sublist):
        raise ValueError(f"einsum: subscripts are ... or integers in [0, 52), not {sublist}")
    return "".join("..." if item is ... else letters[item] for item in sublist)


def einsum(*args: Any) -> Variable:
    """Sums products of the operands' elements, as an equation in Einstein's notation says.

    These are all the matrix product::

        einsum("ij,jk->ik", a, b)
        einsum("ij,jk", [a, b])  # the output is the letters that appear once, in order
        einsum(a, [0, 1], b, [1, 2], [0, 2])

    "..." stands for any further dimensions, and a letter repeated in one operand takes a diagonal.
    """
    if len(args) < 2:
        raise ValueError("einsum: expected an equation and operands, or operands and subscripts")
    if isinstance(args[0], str):
        is_packed = len(args) == 2 and isinstance(args[1], (list, tuple))
        return _einsum(args[0], args[1] if is_packed else args[1:])
    equation = ",".join(map(_subscripts, args[1::2]))
    if len(args) % 2:
        equation += "->" + _subscripts(args[-1])
    return _einsum(equation, args[:-1:2])


make_overridable(globals(), [name for name in __all__ if name != "broadcast_shapes"])


if not TYPE_CHECKING:
    __getattr__ = explain_absences(__name__)
