"""Read the examples' data files, also after a spreadsheet or an editor has saved them again."""

import codecs
import csv
import math
import re
from collections.abc import Sequence
from pathlib import Path

DATA = Path(__file__).resolve().parent / "data"
DELIMITERS = ",;\t| "
SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average"}


def read_table(path: Path, columns: Sequence[str]) -> list[list[float]]:
    """Return each row's numbers in the named columns. Raise ValueError for a damaged file."""
    lines = read_lines(path)
    header_line, delimiter, header = find_header(path, lines, columns)
    positions = [header.index(name) for name in columns]
    rows = []
    for number, line in enumerate(lines[header_line:], start=header_line + 1):
        cells = split(line, delimiter)
        if not any(cells) or line.startswith("# "):  # not "#" alone: "#N/A" is a bad cell
            continue
        try:
            if len(cells) <= max(positions) or any(cells[len(header) :]):
                raise ValueError(f"expected {len(header)} cells, found {len(cells)}")
            if cells[0].lower().rstrip(":") in SUMMARIES:
                raise ValueError(f"{cells[0]!r} looks like a summary, not data: remove the row")
            rows.append([parse_number(cells[i], header[i], delimiter) for i in positions])
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    if not rows:
        raise ValueError(f"{path}: no rows below the header")
    return rows


def read_lines(path: Path) -> list[str]:
    raw = path.read_bytes()
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Names and numbers are ASCII, so a title in some other encoding does no harm.
    return raw.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace").splitlines()


def find_header(path: Path, lines: list[str], columns: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the line number, delimiter and names of the first line that names every column."""
    for number, line in enumerate(lines, start=1):
        for delimiter in DELIMITERS:
            names = split(line.lower(), delimiter)
            if set(columns) <= set(names):
                return number, delimiter, names
    raise ValueError(f"{path}: no header row names the columns {', '.join(columns)}")


def split(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def parse_number(cell: str, column: str, delimiter: str) -> float:
    if not cell:
        raise ValueError(f"the column {column!r} is empty")
    # Spreadsheets that put semicolons between cells put points between thousands.
    marks = ",." if delimiter == ";" else ","
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}[{marks}]\d{{3}}", cell):
        raise ValueError(
            f"{cell!r} could have a decimal mark or a thousands separator: "
            "remove the separator, or add a fourth decimal"
        )
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{cell!r} is not a finite number, in the column {column!r}")
    return number
