"""The helpers of ``autograd.functional`` and ``_vmap_internals``, for libraries' own Jacobians."""

from collections.abc import Callable, Sequence
from typing import Any

import varlib
from varlib._varext import Variable


def _vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    allow_none_pass_through: bool = False,
) -> Callable[..., Any]:
    """``vmap``. With the last option, an item of the function's result may be None."""
    if not allow_none_pass_through:
        return varlib.vmap(func, in_dims, out_dims)

    def mapped(*args: Any) -> Any:
        returned: list[Any] = []

        def present(*samples: Any) -> Any:
            returned.append(result := func(*samples))
            return tuple(x for x in result if x is not None) if type(result) is tuple else result

        outputs = varlib.vmap(present, in_dims, out_dims)(*args)
        if type(outputs) is not tuple:
            return outputs
        remaining = iter(outputs)
        return tuple(None if x is None else next(remaining) for x in returned[-1])

    return mapped


def _as_tuple(inp: Any, arg_name: str | None = None, fn_name: str | None = None) -> Any:
    """Whether it was a tuple, and the tuple. Without the names, only the tuple, and unchecked."""
    if arg_name is None and fn_name is None:
        return tuple(inp) if isinstance(inp, (tuple, list)) else (inp,)
    values = inp if isinstance(inp, tuple) else (inp,)
    for value in values:
        if not isinstance(value, Variable):
            raise TypeError(
                f"{fn_name}: the {arg_name} must be a Tensor or a tuple of Tensors, but have a "
                f"{type(value).__name__}"
            )
    return values is inp, values


def _tuple_postprocess(res: Any, to_unpack: bool | tuple[bool, bool]) -> Any:
    """Undo `_as_tuple`, given what it said of the outer level, or of the outer and the inner."""
    keeps_outer, keeps_inner = to_unpack if isinstance(to_unpack, tuple) else (to_unpack, True)
    rows = res if keeps_inner else tuple(row[0] for row in res)
    return rows if keeps_outer else rows[0]


def _grad_preprocess(
    inputs: Sequence[Variable], create_graph: bool, need_graph: bool
) -> tuple[Variable, ...]:
    """Stand-ins to differentiate for, which keep their history only under `create_graph`."""
    return tuple(
        x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_(need_graph)
        for x in inputs
    )


def _grad_postprocess(inputs: Any, create_graph: bool) -> Any:
    """Nested tuples of results, detached unless a graph was asked for."""
    if isinstance(inputs, Variable):
        return inputs if create_graph else inputs.detach()
    return tuple(_grad_postprocess(item, create_graph) for item in inputs)


def _construct_standard_basis_for(
    tensors: tuple[Variable, ...], tensor_numels: tuple[int, ...]
) -> tuple[Variable, ...]:
    """The identity over all the tensors' elements, cut into a block of columns for each."""
    blocks, first = [], 0
    for like, count in zip(tensors, tensor_numels, strict=True):
        blocks.append(like.new_zeros(sum(tensor_numels), count))
        blocks[-1].diagonal(-first).fill_(1)
        first += count
    return tuple(blocks)
