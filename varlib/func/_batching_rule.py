"""Running a custom Function's own ``vmap`` in place of its forward."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from varlib._core.samples import innermost_batch
from varlib._support.trees import leaves_of, with_leaves
from varlib._varext import _call_batching_rule, _into_level, _level_of, _out_of_level
from varlib.func._vmap import RANDOMNESS, dims_for_leaves


class VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


def forward_for(function: Any, args: tuple[Any, ...], takes_ctx: bool) -> Callable[..., Any]:
    """The Function's forward, or its rule if an argument is batched. Its backward stays its own."""
    if innermost_batch(leaves_of(args))[0] is None:
        return function.forward  # type: ignore[no-any-return]
    if takes_ctx:
        raise RuntimeError(
            f"{function.__name__}: a Function with a vmap rule must define setup_context, since "
            "the rule runs in place of forward"
        )
    return functools.partial(_by_rule, function)


def _by_rule(function: Any, *args: Any) -> Any:
    """The rule sees one level, the innermost. It reaches the others by calling ``apply`` again."""
    leaves = leaves_of(args)
    like, is_mapped = innermost_batch(leaves)
    assert like is not None
    _, size, randomness = _level_of(like) or (0, 0, 0)
    dims = [0 if flag else None for flag in is_mapped]
    whole = [x if d is None else _out_of_level(x, like) for x, d in zip(leaves, dims, strict=True)]
    info = VmapInfo(size, (*RANDOMNESS, "error")[randomness])
    rule = functools.partial(
        function.vmap, info, with_leaves(args, dims), *with_leaves(args, whole)
    )
    result = _call_batching_rule(rule, like)
    is_pair = isinstance(result, tuple) and len(result) == 2
    out_dims = dims_for_leaves(result[1], result[0]) if is_pair else None
    if out_dims is None:
        raise RuntimeError(
            f"{function.__name__}.vmap must return (result, out_dims), with out_dims nested as the "
            "result is"
        )
    outputs = [
        y if dim is None else _into_level(y.movedim(dim, 0), like)
        for y, dim in zip(leaves_of(result[0]), out_dims, strict=True)
    ]
    return with_leaves(result[0], outputs)
