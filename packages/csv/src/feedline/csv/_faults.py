"""Saying what is wrong with a row, where it is, and what to do about it."""

import re
import sys
import warnings

from feedline.parse import MAX_ROW_BYTES, Layout, Problem
from feedline.schema import DataError
from feedline.schema.errors import excerpt

ENCODING_FIX = "Name the file's encoding: if Excel on Windows wrote it, pass encoding='cp1252'."
MERGED_LINES = "quotes join this line and the next into one row, though each would be a row alone."
QUOTING_FIX = (
    "If quotes are plain text, pass quoting=False; if they enclose cells, pass quoting=True."
)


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


def _plain_quotes_fix(for_tensorflow: bool) -> str:
    option = "use_quote_delim" if for_tensorflow else "quoting"
    return f"If quotes are plain text, pass {option}=False."


def unfinished_row(start: bytes, too_long: bool, for_tensorflow: bool) -> str:
    limit = f"the limit of {MAX_ROW_BYTES >> 20} MiB for a row"
    if not start.startswith(b'"'):
        return f"the row is longer than {limit}. Is this a CSV file?"
    return (
        f"the quote that opens {excerpt(readable(start), 40)} is not closed "
        f"{f'within {limit}' if too_long else 'before the end of the file'}. Close it, and write "
        "a quote within quotes twice. If the file was cut off, fetch it again. "
        f"{_plain_quotes_fix(for_tensorflow)}"
    )


def has_unclosed_quote(cells: list[bytes]) -> bool:
    """Whether a cell took in the lines after it, up to a quote that did not end it."""
    return any(b"\n" in cell or b"\r" in cell for cell in cells if cell.startswith(b'"'))


def broken_row(
    problem: Problem, cells: list[bytes], layout: Layout, near_top: bool, for_tensorflow: bool
) -> tuple[int, str]:
    """Return which field of a row that could not be split is at fault, and what is wrong."""
    if problem == Problem.MERGED_LINES:
        return -1, f"{MERGED_LINES} {QUOTING_FIX}"
    if problem == Problem.AFTER_QUOTE:
        position = next((i for i, cell in enumerate(cells) if cell.startswith(b'"')), 0)
        return position, (
            f"text follows the closing quote in {excerpt(readable(cells[position]))}. A quote may "
            f"be unclosed; within quotes, write a quote twice. {_plain_quotes_fix(for_tensorflow)}"
        )
    row = excerpt(readable(layout.dialect.delimiter.encode().join(cells)))
    if len(cells) == layout.width:
        return -1, (
            f"{row} has a value after the last named column, which is empty at the top of the "
            "file. Name it in the header, or give names for all the columns."
        )
    fixes = ["Mend the row."]
    if has_unclosed_quote(cells):  # Skipping it would raise too, since it may hold good rows.
        fixes.append(_plain_quotes_fix(for_tensorflow))
    else:
        option = "ignore_errors=True" if for_tensorflow else "on_error='skip'"
        fixes.append(f"To leave such rows out, pass {option}.")
    if len(cells) > layout.width:
        fixes.append(f"A cell that holds {layout.dialect.delimiter!r} must be in quotes.")
        is_number = layout.width == 1 and re.fullmatch(rb"\s*-?\d+,\d+\s*", b",".join(cells))
        if is_number and not for_tensorflow:
            fixes.append("If that is a decimal comma, pass decimal=','.")
    if near_top and not for_tensorflow:
        fixes.append("If the header is further down, set skip_rows=; or else delimiter=.")
    found = "1 field" if len(cells) == 1 else f"{len(cells)} fields"
    return len(cells), f"{row} has {found}, but {layout.width} are expected. {' '.join(fixes)}"
