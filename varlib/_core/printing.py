"""The text of a Variable's repr, laid out as PyTorch lays out a tensor's."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from varlib._varext import (
    Variable,
    _level_of,
    _out_of_level,
    bool as bool_dtype,
    complex64,
    complex128,
    float64,
    get_default_dtype,
    int64,
)


@dataclass
class PrintOptions:
    """The settings that shape a repr, named as in `torch.set_printoptions`."""

    precision: int = 4  # digits after the decimal point
    threshold: float = 1000  # a Variable with more elements is summarised
    edgeitems: int = 3  # entries a summary keeps at each end of a dimension
    linewidth: int = 80
    sci_mode: bool | None = None  # None chooses the notation by the values


options = PrintOptions()

# Fixed-point notation gives way to scientific outside these limits on nonzero magnitudes.
_LARGEST_FIXED = 1e8
_SMALLEST_FIXED = 1e-4
_WIDEST_FIXED_RATIO = 1e3

_SEPARATOR = ", "


def format_variable(variable: Variable) -> str:
    """Return `repr(variable)`."""
    opening = "tensor(" if type(variable) is Variable else f"{type(variable).__name__}("
    if variable.device.type == "meta":
        contents = "..."
    elif _level_of(variable):
        samples = format_variable(_out_of_level(variable.detach(), variable))
        return "batched(" + samples.replace("\n", "\n" + " " * len("batched(")) + ")"
    elif variable.numel() == 0:
        contents = "[]"
    else:
        contents = _format_elements(variable.detach(), column=len(opening))
    suffixes = [*_describe_tensor(variable), *_describe_autograd(variable)]
    text = _append_suffixes(opening + contents, suffixes, indent=len(opening)) + ")"
    is_marked = type(variable) is not Variable and "_is_param" in vars(variable)
    return f"Parameter({text})" if is_marked else text


def _format_elements(variable: Variable, column: int) -> str:
    shown = _read_edges(variable) if variable.numel() > options.threshold else variable.tolist()
    numbers = list(_flatten(shown))
    style: _NumberStyle | _ComplexStyle
    if variable.dtype.is_complex:
        style = _ComplexStyle(
            _choose_style([number.real for number in numbers], True),
            _choose_style([number.imag for number in numbers], True),
        )
    else:
        style = _choose_style(numbers, variable.dtype.is_floating_point)
    return _lay_out(shown, variable.ndim, style, column)


def _read_edges(variable: Variable) -> Any:
    """Like `tolist()`, with `...` standing for the unread middle of each long dimension."""
    if variable.ndim == 0:
        return variable.item()
    length, edge = variable.shape[0], options.edgeitems
    if length > 2 * edge:
        head, tail = variable[:edge], variable[length - edge :]
        return [*_read_edges(head), ..., *_read_edges(tail)]
    if variable.ndim == 1:
        return variable.tolist()
    return [_read_edges(variable[index]) for index in range(length)]


def _flatten(nested: Any) -> Iterator[float]:
    if isinstance(nested, list):
        for entry in nested:
            yield from _flatten(entry)
    elif nested is not ...:
        yield nested


@dataclass(frozen=True)
class _NumberStyle:
    """The notation and column width that all the elements of one Variable share."""

    spec: str  # for format(); empty for integers and bools
    width: int

    def render(self, number: float) -> str:
        return format(number, self.spec).rjust(self.width)


@dataclass(frozen=True)
class _ComplexStyle:
    """The real parts share one style, and the imaginary parts, which are not padded, another."""

    real: _NumberStyle
    imag: _NumberStyle

    @property
    def width(self) -> int:
        return self.real.width + self.imag.width + len("j")

    def render(self, number: complex) -> str:
        return f"{self.real.render(number.real)}{number.imag:+{self.imag.spec}}j"


def _choose_style(numbers: list[float], is_floating_point: bool) -> _NumberStyle:
    spec = ""
    if is_floating_point:
        # Zeros, infinities and NaNs have no say in the notation, nor in the width: as in
        # PyTorch, they stick out of a column that is too narrow for them.
        numbers = [number for number in numbers if number != 0 and math.isfinite(number)]
        spec = _choose_float_spec([abs(number) for number in numbers])
    return _NumberStyle(spec, max((len(format(number, spec)) for number in numbers), default=1))


def _choose_float_spec(magnitudes: list[float]) -> str:
    smallest, largest = min(magnitudes, default=1.0), max(magnitudes, default=1.0)
    too_wide = (
        largest > _LARGEST_FIXED
        or smallest < _SMALLEST_FIXED
        or largest / smallest > _WIDEST_FIXED_RATIO
    )
    if too_wide if options.sci_mode is None else options.sci_mode:
        return f".{options.precision}e"
    if all(magnitude.is_integer() for magnitude in magnitudes):
        return "#.0f"  # "#" keeps the point, which tells 1. from the integer 1
    return f".{options.precision}f"


def _lay_out(nested: Any, ndim: int, style: _NumberStyle | _ComplexStyle, column: int) -> str:
    """Bracket and align nested lists whose opening bracket stands at `column`."""
    if ndim == 0:
        return style.render(nested)
    if ndim == 1:
        cells = [" ..." if number is ... else style.render(number) for number in nested]
        per_line = max(1, (options.linewidth - column) // (style.width + len(_SEPARATOR)))
        parts = [
            _SEPARATOR.join(cells[start : start + per_line])
            for start in range(0, len(cells), per_line)
        ]
    else:
        parts = [
            "..." if entry is ... else _lay_out(entry, ndim - 1, style, column + 1)
            for entry in nested
        ]
    # Matrices are set apart by one blank line, stacks of matrices by two, and so on.
    between_parts = "," + "\n" * max(1, ndim - 1) + " " * (column + 1)
    return f"[{between_parts.join(parts)}]"


def _describe_tensor(variable: Variable) -> Iterator[str]:
    """Yield the device, shape and dtype where the printed elements don't imply them."""
    is_meta = variable.device.type == "meta"
    is_empty = variable.numel() == 0
    if variable.device.type != "cpu":
        yield f"device='{variable.device}'"
    if is_meta or (is_empty and variable.ndim != 1):
        yield f"size={tuple(variable.shape)}"
    implied_dtypes = [get_default_dtype()]
    if not (is_meta or is_empty):
        default_complex = complex128 if get_default_dtype() is float64 else complex64
        implied_dtypes += [int64, bool_dtype, default_complex]
    if variable.dtype not in implied_dtypes:
        yield f"dtype={variable.dtype!r}"


def _describe_autograd(variable: Variable) -> Iterator[str]:
    if (
        variable._history_is_stale()
    ):  # reading grad_fn would rebuild it, and printing changes nothing
        yield "grad_fn=<AsStridedBackward0>"
    elif (node := variable.grad_fn) is not None:
        yield f"grad_fn=<{node.name()}>"
    elif variable.requires_grad:
        yield "requires_grad=True"
    elif variable.volatile:
        yield "volatile=True"


def _append_suffixes(text: str, suffixes: list[str], indent: int) -> str:
    """Add each suffix to the last line of `text`, or on a new line where it doesn't fit."""
    # PyTorch keeps two columns spare on the line that holds elements, and none on later lines.
    room = options.linewidth - len(text.rpartition("\n")[2]) - 2
    for suffix in suffixes:
        # Measured in PyTorch's spelling, so that both libraries break lines at the same places.
        length = len(suffix.replace("dtype=varlib.", "dtype=torch."))
        if len(_SEPARATOR) + length <= room:
            text += _SEPARATOR + suffix
            room -= len(_SEPARATOR) + length
        else:
            text += ",\n" + " " * indent + suffix
            room = options.linewidth - indent - length
    return text
