"""Everything that a file's first lines decide: its dialect, its names, and where its rows start."""

import codecs
import re
from dataclasses import dataclass
from itertools import islice

from feedline.csv._dialects import find_delimiter, sample_under
from feedline.csv._faults import ENCODING_FIX, csv_error, unfinished_row
from feedline.csv._first_rows import FirstRows
from feedline.csv._marks import find_marks
from feedline.csv._names import unique_names
from feedline.csv._options import FormatOptions
from feedline.csv._sample import Sample
from feedline.parse import MAX_ROW_BYTES, Dialect, Layout, count_lines, find_rows
from feedline.schema.errors import excerpt, listing

MAX_COLUMNS = 250_000
TEXT_COLUMN = "text"
_MOST_SUGGESTED_NAMES = 30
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
    for_tensorflow: bool

    @property
    def is_plain_text(self) -> bool:
        return self.layout.dialect.delimiter == "\n"


class NeedsMoreText(Exception):
    """The text ends before the header does."""


def read_header(text: bytes, final: bool, name: str, given: FormatOptions) -> Header | None:
    """Return the header of a file that begins with `text`, or None if it holds nothing."""
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    _require_text(text, name)
    delimiter = given.delimiter
    if hint := _EXCEL_DELIMITER_LINE.match(text, start):
        start, delimiter = hint.end(), delimiter or hint[1].decode()
    if given.skip_rows:
        skipped = list(islice(_LINE_END.finditer(text, start), given.skip_rows))
        start = skipped[-1].end() if len(skipped) == given.skip_rows else len(text)

    if delimiter is None:
        sample = find_delimiter(text, start, final, name, given)
    else:
        sample = sample_under(delimiter, text, start, final, given)
    enough_rows = 3 if len(text) < 4 << 20 else 1
    if not final and len(text) <= MAX_ROW_BYTES and len(sample) < enough_rows:
        raise NeedsMoreText
    if not sample:
        if sample.end >= len(text):
            return None
        problem = unfinished_row(text[sample.end :][:100], not final, given.for_tensorflow)
        raise csv_error(problem, name, count_lines(text[: sample.end]) + 1)
    if sample.widths[0] > MAX_COLUMNS:
        raise csv_error(f"{sample.widths[0]:,} columns exceed the limit of {MAX_COLUMNS:,}", name)
    return _header_of(sample, start, name, given)


def text_header(text: bytes, name: str) -> Header:
    """Return the header of a file of plain lines that begins with `text`."""
    _require_text(text, name)
    preamble = codecs.BOM_UTF8 if text.startswith(codecs.BOM_UTF8) else b""
    layout = Layout(Dialect("\n", quoting=False, keep_blank_lines=True), 1, 1)
    return Header(preamble, layout, (TEXT_COLUMN,), None, True, False)


def _require_text(text: bytes, name: str) -> None:
    if b"\0" in _LINE_END.split(text[:200], maxsplit=1)[0] or text[:4] == b"PAR1":
        bits = 32 if b"\0\0" in text[:4] else 16
        encoding = f"utf-{bits}-{'be' if text.startswith(bytes(1)) else 'le'}"
        raise csv_error(f"this is not UTF-8 text. If it is text, pass {encoding=}.", name)


def _header_of(sample: Sample, start: int, name: str, given: FormatOptions) -> Header:
    first_rows = FirstRows(sample, name, given)
    top = first_rows.title_rows()
    has_header = given.header if given.header is not None else first_rows.is_header(top)
    written = _written_names(sample, top, name, given) if has_header else None
    body = top + 1 if has_header else top
    width, filled = _widths(sample, top, body, given)
    if written is not None and not given.for_tensorflow and first_rows.lacks_a_name(top):
        if first_rows.has_row_names(top) or len(given.names or ()) == sample.width:
            written, width, filled = ("", *written), sample.width, sample.width
        elif width > 1 and len(sample) > body + 1:
            raise csv_error(_lacks_a_name(written), name, sample.line(top))
    if given.names and len(given.names) != filled:
        names = f"{len(given.names)} names: {listing(given.names)}"
        raise csv_error(f"it has {filled} columns, but there are {names}", name, sample.line(top))
    decimal, thousands = find_marks(sample, body, given.decimal, given.thousands)
    dialect = Dialect(
        sample.dialect.delimiter,
        sample.dialect.quoting,
        decimal or ".",
        thousands,
        keep_blank_lines=width == 1,
        keep_empty_rows=given.for_tensorflow,
        doubts_points=decimal is None and sample.dialect.delimiter == ";",
    )
    first_row = int(sample.offsets[top]) if top or width > 1 or has_header else start
    if has_header:
        first_row = find_rows(sample.text, sample.dialect, first_row, first_row + 1)[1]
    own = (written or ("",) * filled)[:filled]
    keeps_empty_name = given.for_tensorflow and len(set(own)) == len(own)
    return Header(
        sample.text[:first_row],
        Layout(dialect, width, filled),
        given.names or (own if keeps_empty_name else unique_names(own)),
        None if written is None else own,
        bool(decimal),
        given.for_tensorflow,
    )


def _lacks_a_name(written: tuple[str, ...]) -> str:
    problem = f"the header has {len(written)} names, but each row has {len(written) + 1} fields."
    if len(written) > _MOST_SUGGESTED_NAMES:
        return f"{problem} Name them all with names=, and pass header=True."
    first, last = (list(unique_names(names)) for names in [("", *written), (*written, "")])
    return (
        f"{problem} If the first column has no name, pass names={first}, header=True; if the "
        f"last, pass names={last}, header=True."
    )


def _widths(sample: Sample, top: int, body: int, given: FormatOptions) -> tuple[int, int]:
    """Return the number of fields in a row, with and without the empty ones at its end."""
    sizes, width = set(sample.widths[body:]), sample.widths[top]
    used = max(*sample.filled_widths[top:], min(len(given.names or ()), width))
    if given.for_tensorflow and not given.names:
        used = width
    if len(sizes) == 1 and used <= min(width, *sizes):
        (width,) = sizes
    return width, max(min(used, width), 1)


def _written_names(sample: Sample, top: int, file: str, given: FormatOptions) -> tuple[str, ...]:
    names = []
    for cell in sample.written_row(top):
        try:
            name = cell.decode(given.names_encoding)
        except UnicodeDecodeError:
            if not given.names:
                problem = f"the name {excerpt(cell)} is not valid UTF-8. {ENCODING_FIX}"
                raise csv_error(problem, file, sample.line(top), value=cell) from None
            name = ""
        names.append(name)
    if given.for_tensorflow:
        return tuple(names)
    names = [name.strip() for name in names]
    # After a delimiter and a space, as in `"a", "b"`, the quotes are still there.
    if sample.dialect.quoting and b' "' in sample.text[sample.offsets[top] :][:4096]:
        names = [name[1:-1] if re.fullmatch(r'"[^"]*"', name) else name for name in names]
    return tuple(names)
