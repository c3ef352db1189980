"""Saying what is wrong with a row, where it is, and what to do about it."""

import re
import sys
import warnings
from collections.abc import Callable

import numpy as np

from feedline.parse import MAX_ROW_BYTES, Layout, Problem, Reading
from feedline.schema import Bytes, ClassLabel, DataError, Timestamp
from feedline.schema.errors import excerpt, listing

ENCODING_FIX = "Pass the file's encoding, such as encoding='cp1252' for Excel on Windows."


class CsvError(DataError):
    """A CSV file cannot be read as asked.

    Attributes:
        file: The file's name.
        line: The line, counted from 1. Like the others, it is `None` where it does not apply.
        column: The column's name.
        value: The cell or row at fault, as bytes if it is not valid UTF-8.
    """

    file: str | None = None
    line: int | None = None
    column: str | None = None
    value: str | bytes | None = None


class CsvWarning(UserWarning):
    """A file was read without loss, but perhaps not as its reader expects."""


def place(file: str, line: int | None = None, column: str | None = None) -> str:
    parts = [file]
    if line:
        parts.append(f"line {line}")
    if column:
        parts.append(f"column {column!r}")
    return ", ".join(parts)


def csv_error(
    problem: str,
    file: str,
    line: int | None = None,
    column: str | None = None,
    value: str | bytes | None = None,
) -> CsvError:
    error = CsvError(f"{place(file, line, column)}: {problem}")
    error.file, error.line, error.column, error.value = file, line, column, value
    return error


def warn(message: str) -> None:
    """Warn, naming the user's line that led here."""
    level, frame = 2, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(
        ("feedline.", "contextlib")
    ):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, CsvWarning, stacklevel=level)


def readable(cell: bytes) -> str | bytes:
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell


def unfinished_row(start: bytes, too_long: bool) -> str:
    limit = f"the limit of {MAX_ROW_BYTES >> 20} MiB for a row"
    if not start.startswith(b'"'):
        return f"the row is longer than {limit}. Is this a CSV file?"
    return (
        f"the quote that opens {excerpt(readable(start), 40)} is not closed "
        f"{f'within {limit}' if too_long else 'before the end of the file'}. Close it, and write "
        "a quote within quotes twice. If the file was cut off, fetch it again."
    )


def broken_row(
    problem: Problem, cells: list[bytes], layout: Layout, near_top: bool
) -> tuple[int, str]:
    """Return which field of a row that could not be split is at fault, and what is wrong."""
    if problem == Problem.AFTER_QUOTE:
        position = next((i for i, cell in enumerate(cells) if cell.startswith(b'"')), 0)
        return position, (
            f"text follows the closing quote in {excerpt(readable(cells[position]))}. A quote may "
            "be unclosed; within quotes, write a quote twice."
        )
    row = excerpt(readable(layout.dialect.delimiter.encode().join(cells)))
    if len(cells) == layout.width:
        return -1, (
            f"{row} has a value after the last named column, which is empty at the top of the "
            "file. Name it in the header, or with names=."
        )
    fixes = ["Mend the row, or pass on_error='skip' to leave such rows out."]
    if len(cells) > layout.width:
        fixes.append(f"A cell that holds {layout.dialect.delimiter!r} must be in quotes.")
        if layout.width == 1 and re.fullmatch(rb"\s*-?\d+,\d+\s*", b",".join(cells)):
            fixes.append("If that is a decimal comma, pass decimal=','.")
    if near_top:
        fixes.append("If the header is further down, pass skip_rows=; or else delimiter=.")
    found = "1 field" if len(cells) == 1 else f"{len(cells)} fields"
    return len(cells), f"{row} has {found}, but {layout.width} are expected. {' '.join(fixes)}"


def bad_cell(
    problem: Problem, cell: bytes, name: str, reading: Reading, dtype: np.dtype[np.generic]
) -> str:
    """Say what is wrong with a cell that should have become `dtype`."""
    feature, value = reading.feature, excerpt(readable(cell))
    kind = dtype.name if not isinstance(feature, Timestamp | ClassLabel | Bytes) else repr(feature)

    def declare(example: str) -> str:
        return f"types={{{name!r}: {example}}}"

    if problem == Problem.NOT_UTF8 or isinstance(readable(cell), bytes):
        return f"{value} is not valid UTF-8. {ENCODING_FIX} {declare('bytes')} keeps the raw bytes."
    if problem == Problem.GAP:
        is_integer = not isinstance(feature, ClassLabel) and feature.dtype.kind in "iu"
        other_fix = f", or pass {declare('float')}" if is_integer else ""
        text = (
            f"the value is missing ({value}), and {kind} has no place for a gap. Fill it with "
            f"defaults={{{name!r}: ...}}{other_fix}."
        )
    elif problem == Problem.LEADING_ZERO:
        text = f"{value} would lose its leading zero as {kind}. Pass {declare('str')}."
    elif isinstance(feature, ClassLabel):
        classes = listing(feature.names or range(feature.num_classes))
        text = f"{value} is not one of the classes {classes}. Add it to the ClassLabel, or mend it."
    elif isinstance(feature, Timestamp):
        text = f"{value} does not fit {kind}. Give Timestamp the format= or unit= that it has."
    elif problem == Problem.WRONG_TYPE:
        fix = _number_fix(cell, feature.dtype.kind != "f", declare)
        text = f"{value} is not a valid {feature.dtype.name}. {fix}"
    else:
        text = (
            f"{value} does not fit {kind} without changing. Pass a wider type, or {declare('str')}."
        )
    if reading.guessed:
        text += " (The type was inferred from the start of the data.)"
    return text


def _number_fix(cell: bytes, is_integer: bool, declare: Callable[[str], str]) -> str:
    if is_integer and re.fullmatch(rb"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", cell):
        return f"Pass {declare('float')}."
    return marks_fix(cell) or (
        f"Pass na_values=[{excerpt(readable(cell), 30)}] if it stands for a gap, or "
        f"{declare('str')}."
    )


def marks_fix(cell: bytes) -> str:
    """Name the options that would make a number of this cell, if there are any."""
    text = cell.decode(errors="replace").strip()
    grouped = re.fullmatch(r"[+-]?[1-9]\d{0,2}([^\d])(?:\d{2,3}\1)*\d{3}(?:(?!\1)([.,])\d+)?", text)
    fixes = []
    if grouped and grouped[1] in ",. '\u2019\u00a0\u202f":
        decimal = ", decimal=','" if grouped[2] == "," or grouped[1] == "." else ""
        fixes.append(f"thousands={grouped[1]!r}{decimal}")
    if plain := re.fullmatch(r"[+-]?\d*([.,])\d+([eE][+-]?\d+)?", text):
        fixes.append(f"decimal={plain[1]!r}")
    return f"If it is a number, pass {' or '.join(fixes)}." if fixes else ""
