"""Everything that a file's first lines decide: its dialect, its names, and where its rows start."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice

from feedline.csv._dialects import find_delimiter, find_marks
from feedline.csv._faults import ENCODING_FIX, csv_error, unfinished_row
from feedline.csv._first_rows import FirstRows
from feedline.csv._names import unique_names
from feedline.csv._options import FormatOptions
from feedline.csv._sample import Sample, filled_width
from feedline.parse import MAX_ROW_BYTES, Dialect, Layout, count_lines, find_rows
from feedline.schema.errors import excerpt, listing

MAX_COLUMNS = 250_000
_EXCEL_DELIMITER_LINE = re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;]*(\r\n?|\n)', re.IGNORECASE)
_LINE_END = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True, eq=False, repr=False)
class Header:
    """Files that begin with the same `preamble` share one."""

    preamble: bytes
    """The bytes before the first row."""
    layout: Layout
    names: tuple[str, ...]
    written_names: tuple[str, ...] | None
    decimal_is_known: bool


class NeedsMoreText(Exception):
    """The text ends before the header does."""


def read_header(text: bytes, final: bool, name: str, given: FormatOptions) -> Header | None:
    """Return the header of a file that begins with `text`, or None if it holds nothing."""
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    if b"\0" in _LINE_END.split(text[:200], maxsplit=1)[0] or text[:4] == b"PAR1":
        raise csv_error(
            "this is not UTF-8 text. If it is text, pass encoding='utf-16-le' or the like.", name
        )
    delimiter = given.delimiter
    if hint := _EXCEL_DELIMITER_LINE.match(text, start):
        start, delimiter = hint.end(), delimiter or hint[1].decode()
    if given.skip_rows:
        skipped = list(islice(_LINE_END.finditer(text, start), given.skip_rows))
        start = skipped[-1].end() if len(skipped) == given.skip_rows else len(text)

    if delimiter is None:
        sample = find_delimiter(text, start, final, name, given.decimal, given.skip_rows is None)
    else:
        keeps = given.keep_empty_rows and given.header is False
        sample = Sample(
            text, start, final, Dialect(delimiter, given.quoting, keep_empty_rows=keeps)
        )
    enough_rows = 3 if len(text) < 4 << 20 else 1
    if not final and len(text) <= MAX_ROW_BYTES and len(sample.rows) < enough_rows:
        raise NeedsMoreText
    if not sample.rows:
        if sample.end >= len(text):
            return None
        problem = unfinished_row(text[sample.end :][:100], too_long=not final)
        raise csv_error(problem, name, count_lines(text[: sample.end]) + 1)
    if len(sample.rows[0]) > MAX_COLUMNS:
        raise csv_error(
            f"{len(sample.rows[0]):,} columns exceed the limit of {MAX_COLUMNS:,}", name
        )
    return _header_of(sample, start, name, given)


def _header_of(sample: Sample, start: int, name: str, given: FormatOptions) -> Header:
    first_rows = FirstRows(sample, name, given)
    top = first_rows.title_rows()
    has_header = given.header if given.header is not None else first_rows.is_header(top)
    written = _written_names(sample, top, name, given) if has_header else None
    body = top + 1 if has_header else top
    width, filled = _widths(sample.rows[top], sample.rows[body:], given.names or ())
    if given.names and len(given.names) != filled:
        names = f"{len(given.names)} names: {listing(given.names)}"
        raise csv_error(f"it has {filled} columns, but there are {names}", name, sample.line(top))
    decimal, thousands = find_marks(sample, body, name, given.decimal, given.thousands)
    dialect = replace(
        sample.dialect,
        decimal=decimal or ".",
        thousands=thousands,
        keep_blank_lines=width == 1,
        keep_empty_rows=given.keep_empty_rows,
    )
    first_row = sample.starts[top] if top or width > 1 or has_header else start
    if has_header:
        first_row = find_rows(sample.text, sample.dialect, first_row, first_row + 1)[1]
    return Header(
        sample.text[:first_row],
        Layout(dialect, width, filled),
        given.names or unique_names((written or [""] * filled)[:filled]),
        None if written is None else written[:filled],
        bool(decimal),
    )


def _widths(first: list[bytes], body: list[list[bytes]], names: Sequence[str]) -> tuple[int, int]:
    """Return the number of fields in a row, with and without the empty ones at its end."""
    sizes, width = {len(row) for row in body}, len(first)
    used = max(*map(filled_width, [first, *body]), min(len(names), width))
    if len(sizes) == 1 and used <= min(width, *sizes):
        (width,) = sizes
    return width, max(min(used, width), 1)


def _written_names(sample: Sample, top: int, file: str, given: FormatOptions) -> tuple[str, ...]:
    # After a delimiter and a space, as in `"a", "b"`, the quotes are still there.
    has_quotes_left = given.quoting and b' "' in sample.text[sample.starts[top] :][:4096]
    names = []
    for cell in sample.rows[top]:
        try:
            name = cell.decode(given.names_encoding).strip()
        except UnicodeDecodeError:
            if not given.names:
                problem = f"the name {excerpt(cell)} is not valid UTF-8. {ENCODING_FIX}"
                raise csv_error(problem, file, sample.line(top), value=cell) from None
            name = ""
        names.append(name[1:-1] if has_quotes_left and re.fullmatch(r'"[^"]*"', name) else name)
    return tuple(names)
