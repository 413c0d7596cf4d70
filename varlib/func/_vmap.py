"""``vmap``. The batching itself is in C, below every op (docs/internals.md)."""

import functools
from collections.abc import Callable
from typing import Any

from varlib._support.trees import leaves_of, with_leaves
from varlib._varext import (
    Variable,
    _call_in_level,
    _into_level,
    _level_of,
    _out_of_level,
    _share_elements,
    _vmap_depth,
    _written_sample,
    cat,
)
from varlib.autograd.grad_mode import no_grad
from varlib.random import _restore_places, _save_places

Dims = Any  # an int or None, or a tree of them
Dim = int | None
RANDOMNESS = ("error", "same", "different")


def vmap(
    func: Callable[..., Any],
    in_dims: Dims = 0,
    out_dims: Dims = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that maps ``func`` over a dimension of its arguments, with one pass for them all.

    ``in_dims`` gives that dimension, or None, for each positional argument, and ``out_dims`` its
    place in each result. Keyword arguments are shared by all samples.
    """
    if randomness not in RANDOMNESS:
        raise RuntimeError(f"vmap: randomness must be one of {RANDOMNESS}, not {randomness!r}")
    if chunk_size is not None and chunk_size <= 0:
        raise ValueError(f"vmap: chunk_size must be None or positive, not {chunk_size}")
    if not isinstance(in_dims, (int, tuple)):
        raise ValueError(f"vmap: in_dims must be an int or a tuple, not {type(in_dims).__name__}")
    if type(out_dims) is not int and not all(
        dim is None or isinstance(dim, int) for dim in leaves_of(out_dims)
    ):
        raise ValueError(f"vmap: out_dims must hold only ints and None, not {out_dims!r}")
    draws = RANDOMNESS.index(randomness)

    @functools.wraps(func, updated=())
    def transformed(*args: Any, **kwargs: Any) -> Any:
        inputs, mapped, size = _batch_first(args, in_dims)

        def run(inputs: list[Any], size: int) -> _Outputs:
            call = functools.partial(_per_sample, func, args, kwargs, inputs, mapped, out_dims)
            return _call_in_level(call, size, draws)  # type: ignore[no-any-return]

        if chunk_size is None or chunk_size >= size:
            tree, outputs, dims = run(inputs, size)
        else:
            tree, outputs, dims = _in_chunks(run, inputs, mapped, size, chunk_size, randomness)
        for i, dim in enumerate(dims):
            if dim:
                outputs[i] = outputs[i].movedim(0, dim)
        return outputs[0] if isinstance(tree, Variable) else with_leaves(tree, outputs)

    return transformed


# The function's own result, its leaves with the batch first, and where each one's batch is to go.
_Outputs = tuple[Any, list[Any], list[Dim]]


def dims_for_leaves(dims: Dims, tree: Any) -> list[Dim] | None:
    """A dimension for each leaf, where one may stand for a subtree. None if the forms differ."""
    if type(dims) is int or dims is None or not isinstance(dims, (tuple, dict, list)):
        return [dims] if type(tree) is Variable else [dims] * len(leaves_of(tree))
    if isinstance(dims, dict):
        if not isinstance(tree, dict) or tree.keys() != dims.keys():
            return None
        dims, tree = [dims[key] for key in tree], list(tree.values())
    if not isinstance(tree, (tuple, list)) or len(tree) != len(dims):
        return None
    found: list[Dim] = []
    for i, part in enumerate(dims):
        if (more := dims_for_leaves(part, tree[i])) is None:
            return None
        found += more
    return found


def _batch_first(args: tuple[Any, ...], in_dims: Dims) -> tuple[list[Any], list[int], int]:
    """The arguments' leaves with the batch first, the places of the mapped, and their size."""
    inputs = leaves_of(args)
    dims = [in_dims] * len(inputs) if type(in_dims) is int else dims_for_leaves(in_dims, args)
    if dims is None:
        raise ValueError(
            f"vmap: in_dims={in_dims!r} is not nested as the {len(args)} positional arguments are"
        )
    mapped, sizes = [], []
    for i, dim in enumerate(dims):
        if dim is None:
            continue
        x = inputs[i]
        if not isinstance(x, Variable) or not isinstance(dim, int):
            raise ValueError(
                f"vmap: cannot map over dimension {dim!r} of {type(x).__name__}; in_dims takes an "
                "int for a Variable, and None for anything else"
            )
        if not -x.ndim <= dim < x.ndim:
            raise ValueError(f"vmap: in_dims has {dim} for an argument of shape {list(x.shape)}")
        if dim:
            x = inputs[i] = x.movedim(dim, 0)
        mapped.append(i)
        sizes.append(len(x))
    if not sizes:
        raise ValueError("vmap: needs at least one positional Variable to map over")
    if sizes.count(sizes[0]) != len(sizes):
        raise ValueError(f"vmap: the mapped dimensions must have one size, but have {sizes}")
    return inputs, mapped, sizes[0]


def _per_sample(
    func: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    inputs: list[Any],
    mapped: list[int],
    out_dims: Dims,
) -> _Outputs:
    """What happens within the level."""
    samples = inputs.copy()
    originals = {}  # which keep their layout, whatever the function does to its arguments
    for i in mapped:
        samples[i] = _into_level(inputs[i])
        originals[i] = samples[i].detach()
    tree = func(*with_leaves(args, samples), **kwargs)
    for i in mapped:
        if written := _written_sample(samples[i], originals[i]):
            _write_back(inputs, i, *written)
    if isinstance(tree, Variable) and isinstance(out_dims, tuple) and len(out_dims) == 1:
        out_dims = out_dims[0]
    dims = dims_for_leaves(out_dims, tree)
    if dims is None:
        raise ValueError(f"vmap: out_dims={out_dims!r} is not nested as the function's result is")
    return tree, list(map(_whole_batch, leaves_of(tree), dims)), dims


def _write_back(inputs: list[Any], place: int, sample: Variable, is_recorded: bool) -> None:
    """The samples are a copy of the argument, so no other argument has seen the write."""
    x = inputs[place]
    for i, other in enumerate(inputs):
        if i != place and isinstance(other, Variable) and _share_elements(x, other):
            raise RuntimeError(
                f"vmap: the function writes to an argument of shape {list(x.shape)} that shares "
                "memory with another; clone() one of them first"
            )
    if is_recorded:
        x.copy_(_out_of_level(sample))
    else:
        with no_grad():
            x.copy_(_out_of_level(sample))


def _whole_batch(y: Any, dim: Dim) -> Any:
    if dim is None:
        level = _level_of(y) if isinstance(y, Variable) else None
        if level and level[0] == _vmap_depth():
            raise ValueError("vmap: out_dims has None for a result that differs between samples")
        return y
    if not isinstance(y, Variable):
        raise ValueError(
            f"vmap: the function must return Variables, not {type(y).__name__}, except where "
            "out_dims has None"
        )
    if not -y.ndim - 1 <= dim <= y.ndim:
        raise IndexError(f"vmap: out_dims has {dim} for a result of shape {list(y.shape)}")
    return _out_of_level(y)


def _in_chunks(
    run: Callable[[list[Any], int], _Outputs],
    inputs: list[Any],
    mapped: list[int],
    size: int,
    chunk_size: int,
    randomness: str,
) -> _Outputs:
    state = _save_places() if randomness == "same" else None
    chunks = []
    for start in range(0, size, chunk_size):
        if state is not None:
            _restore_places(state)
        part = inputs.copy()
        for i in mapped:
            part[i] = inputs[i][start : start + chunk_size]
        tree, outputs, dims = run(part, min(chunk_size, size - start))
        chunks.append(outputs)
    joined = [
        parts[0] if dim is None else cat(parts) for dim, *parts in zip(dims, *chunks, strict=True)
    ]
    return tree, joined, dims
