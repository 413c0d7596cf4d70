"""A picture of segments and their blocks: one bar for each segment."""

import html
import os
from collections.abc import Iterator
from pathlib import Path

from varlib.cuda._snapshot import Record, memory_snapshot
from varlib.memory import _format_bytes

_STATES = {
    "active_allocated": ("#2f6fb3", "allocated"),
    "active_awaiting_free": ("#e69f00", "waiting for a stream"),
    "inactive": ("#dddddd", "cached"),
}
_MARGIN, _HEADER, _ROW, _BAR_HEIGHT, _BAR_WIDTH = 12, 64, 46, 20, 960
_FRAMES_SHOWN = 12


def _escape(text: object) -> str:
    """XML has no way to write most control characters, nor surrogates, so those are spelled out."""
    spelled = (c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in str(text))
    return html.escape("".join(spelled))


def _text(x: int, y: int, text: str) -> str:
    return f'<text x="{x}" y="{y}">{_escape(text)}</text>'


def _tooltip(block: Record) -> str:
    lines = [f"{_format_bytes(block['size'])} at {block['address']:#x}"]
    lines[0] += f", {_STATES[block['state']][1]}"
    for frame in block["frames"][:_FRAMES_SHOWN]:
        lines.append(f"{frame['name']} ({frame['filename']}:{frame['line']})")
    return _escape("\n".join(lines))


def _draw_segment(segment: Record, top: int) -> Iterator[str]:
    yield _text(
        _MARGIN,
        top,
        f"cuda:{segment['device']}, stream {segment['stream']:#x}, {segment['segment_type']} "
        f"segment at {segment['address']:#x}: {_format_bytes(segment['allocated_size'])} of "
        f"{_format_bytes(segment['total_size'])} allocated",
    )
    scale = _BAR_WIDTH / segment["total_size"]
    # One tiny block can hold a whole segment back, so each gets a pixel, over the cached ones.
    for block in sorted(segment["blocks"], key=lambda block: block["state"] != "inactive"):
        x = _MARGIN + (block["address"] - segment["address"]) * scale
        width = max(block["size"] * scale, 1)
        outline = ' stroke="white" stroke-width="0.5"' if width > 3 else ""
        yield (
            f'<rect x="{x:.2f}" y="{top + 6}" width="{width:.2f}" height="{_BAR_HEIGHT}" '
            f'fill="{_STATES[block["state"]][0]}"{outline}><title>{_tooltip(block)}</title></rect>'
        )


def _draw_header(segments: list[Record]) -> Iterator[str]:
    allocated = _format_bytes(sum(segment["allocated_size"] for segment in segments))
    reserved = _format_bytes(sum(segment["total_size"] for segment in segments))
    yield _text(_MARGIN, 20, f"{allocated} allocated, {reserved} reserved")
    for position, (colour, meaning) in enumerate(_STATES.values()):
        x = _MARGIN + 180 * position
        yield f'<rect x="{x}" y="29" width="12" height="12" fill="{colour}"/>'
        yield _text(x + 18, 40, meaning)


def _svg(segments: list[Record]) -> str:
    width, height = _BAR_WIDTH + 2 * _MARGIN, _HEADER + _ROW * len(segments)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        *_draw_header(segments),
    ]
    for row, segment in enumerate(segments):
        parts += _draw_segment(segment, _HEADER + _ROW * row)
    return "\n".join([*parts, "</svg>\n"])


def draw_memory(
    path: str | os.PathLike[str], snapshot: list[Record] | Record | None = None
) -> None:
    """Draw segments and blocks into a self-contained ``.svg`` or ``.html`` file.

    It shows the present, or what ``memory_snapshot`` or ``memory_history`` gave earlier. Pointing
    at a block shows its size, and where it was allocated if ``record_memory_history`` was on.
    """
    suffix = Path(path).suffix.lower()
    if suffix not in (".svg", ".html"):
        raise ValueError(f"draw_memory: the path must end in .svg or .html, but is {path!r}")
    if snapshot is None:
        snapshot = memory_snapshot()
    text = _svg(snapshot["segments"] if isinstance(snapshot, dict) else snapshot)
    if suffix == ".html":
        text = f'<!DOCTYPE html>\n<meta charset="utf-8">\n<title>CUDA memory</title>\n{text}'
    Path(path).write_text(text, encoding="utf-8")
