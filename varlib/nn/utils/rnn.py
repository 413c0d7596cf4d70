"""Batches of sequences that differ in length, padded or packed."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import varlib
from varlib._functions import _tuple_from
from varlib._varext import Variable

__all__ = [
    "PackedSequence",
    "invert_permutation",
    "pack_padded_sequence",
    "pack_sequence",
    "pad_packed_sequence",
    "pad_sequence",
    "unpack_sequence",
    "unpad_sequence",
]


class _Fields(NamedTuple):
    data: Variable
    batch_sizes: Variable
    sorted_indices: Variable | None
    unsorted_indices: Variable | None


_Fields.data.__doc__ = "The first step of every sequence, then the second, and so on."
_Fields.batch_sizes.__doc__ = "How many sequences reach each step. It stays on the CPU."
_Fields.sorted_indices.__doc__ = "Where in the batch each came from, or None if they were in order."
_Fields.unsorted_indices.__doc__ = "The permutation that puts them back, or None."


class PackedSequence(_Fields):
    """The steps of sequences that are sorted from longest to shortest, with no padding."""

    __slots__ = ()

    def __new__(
        cls,
        data: Any,
        batch_sizes: Variable | None = None,
        sorted_indices: Variable | None = None,
        unsorted_indices: Variable | None = None,
    ) -> Self:
        if batch_sizes is None:  # as when a tuple is rebuilt from a list of its items
            data, batch_sizes, sorted_indices, unsorted_indices = (*data, None, None)[:4]
        if not isinstance(batch_sizes, Variable) or not batch_sizes.is_cpu:
            raise ValueError("PackedSequence: batch_sizes must be a Variable on the CPU")
        if unsorted_indices is None:
            unsorted_indices = invert_permutation(sorted_indices)
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Convert the data as ``Variable.to`` does. The indices follow it to its device."""
        data = self.data.to(*args, **kwargs)
        if data is self.data:
            return self
        orders = self.sorted_indices, self.unsorted_indices
        return type(self)(
            data, self.batch_sizes, *(x if x is None else x.to(data.device) for x in orders)
        )

    def cpu(self) -> Self:
        """Move to the CPU."""
        return self.to("cpu")

    def cuda(self, device: Any = "cuda") -> Self:
        """Move to a CUDA device."""
        return self.to(device)

    def float(self) -> Self:
        """Convert the data to float32."""
        return self.to(varlib.float32)

    def double(self) -> Self:
        """Convert the data to float64."""
        return self.to(varlib.float64)

    def half(self) -> Self:
        """Convert the data to float16."""
        return self.to(varlib.float16)

    def long(self) -> Self:
        """Convert the data to int64."""
        return self.to(varlib.int64)

    @property
    def is_cuda(self) -> bool:
        """Whether the data is on a CUDA device."""
        return self.data.is_cuda


def invert_permutation(permutation: Variable | None) -> Variable | None:
    """The indices that undo these, or None for None."""
    return None if permutation is None else permutation.argsort()


def pack_padded_sequence(
    input: Variable,
    lengths: Variable | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    """Pack [steps, batch, ...]. With ``enforce_sorted`` the lengths must already be falling."""
    counts, order = varlib.as_tensor(lengths, dtype=varlib.int64, device="cpu"), None
    steps = input.transpose(0, 1) if batch_first else input
    if (
        counts.shape != steps.shape[1:2]
        or not steps.numel()
        or counts.min() < 1
        or counts.max() > len(steps)
    ):
        raise RuntimeError(
            f"pack_padded_sequence: lengths {counts.tolist()!r:.80} must be positive and suit "
            f"shape {list(input.shape)}"
        )
    if not enforce_sorted:
        counts, order = counts.sort(descending=True, stable=True)
        order = order.to(input.device)
        steps = steps.index_select(1, order)
    elif (counts.diff() > 0).any():
        raise RuntimeError("pack_padded_sequence: sort the lengths, or pass enforce_sorted=False")
    is_used = varlib.arange(int(counts[0]), device="cpu")[:, None] < counts
    return PackedSequence(steps[: len(is_used)][is_used], is_used.sum(1), order)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Variable, Variable]:
    """The inverse of ``pack_padded_sequence``: the padded batch in its first order, and lengths."""
    data, sizes, _, order = sequence
    length = len(sizes) if total_length is None else total_length
    if length < len(sizes):
        raise ValueError(f"pad_packed_sequence: total_length {length} is below {len(sizes)} steps")
    is_used = varlib.arange(int(sizes[0]), device="cpu") < sizes[:, None]
    padded = data.new_full((length, is_used.shape[1], *data.shape[1:]), padding_value)
    lengths = is_used.sum(0)
    padded[: len(sizes)][is_used] = data
    padded = padded.transpose(0, 1) if batch_first else padded
    if order is None:
        return padded, lengths
    return padded.index_select(0 if batch_first else 1, order), lengths[order.cpu()]


def pad_sequence(
    sequences: Iterable[Variable],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Variable:
    """Stack sequences [length, ...] into [longest, batch, ...], padding the shorter ones."""
    listed = _tuple_from(sequences, "pad_sequence")
    if not listed or padding_side not in ("left", "right"):
        raise RuntimeError(
            f"pad_sequence: cannot pad {len(listed)} sequences on the {padding_side}"
        )
    longest, padded = max(map(len, listed)), []
    for x in listed:
        margins = (0, longest - len(x))[:: 1 if padding_side == "right" else -1]
        amounts = [*[0, 0] * (x.ndim - 1), *margins]
        padded.append(varlib._functions._constant_pad(x.to(listed[0]), amounts, padding_value))
    return varlib.stack(padded, 0 if batch_first else 1)


def unpad_sequence(
    padded_sequences: Variable, lengths: Variable, batch_first: bool = False
) -> list[Variable]:
    """The inverse of ``pad_sequence``."""
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length].clone() for row, length in zip(rows, lengths, strict=True)]


def pack_sequence(sequences: Sequence[Variable], enforce_sorted: bool = True) -> PackedSequence:
    """Pack a list of sequences [length, ...]."""
    lengths = [len(x) for x in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Variable]:
    """The inverse of ``pack_sequence``."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
