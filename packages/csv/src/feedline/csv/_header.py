"""Everything that a file's first lines decide: its dialect, its names, and where its rows start."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Any

from feedline.csv._dialects import find_delimiter, find_marks
from feedline.csv._faults import ENCODING_FIX, csv_error, unfinished_row, warn
from feedline.csv._names import unique_names
from feedline.csv._sample import Sample, filled_width, is_gap, is_value
from feedline.parse import MAX_ROW_BYTES, Dialect, Layout, count_lines, find_rows
from feedline.schema.errors import excerpt, listing

MAX_COLUMNS = 250_000
_MOST_TITLE_ROWS = 30
_LINE_END = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True, eq=False, repr=False)
class Format:
    """What the user said about how files are written. None means "find out"."""

    names: tuple[str, ...] | None = None
    header: bool | None = None
    delimiter: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    skip_rows: int | None = None
    known_names: frozenset[str] = frozenset()
    """Names that the user expects. A first row that has them all is the header."""
    quoting: bool = True
    keep_empty_rows: bool = False
    names_encoding: str = "utf-8"


@dataclass(frozen=True, eq=False, repr=False)
class Header:
    """Files that begin with the same `preamble` share one."""

    preamble: bytes
    """The bytes before the first row."""
    layout: Layout
    names: tuple[str, ...]
    written_names: tuple[str, ...] | None
    decimal_is_known: bool


class NeedsMore(Exception):
    """The text ends before the header does."""


def read_header(text: bytes, final: bool, name: str, given: Format) -> Header | None:
    """The header of a file that begins with `text`, or None if it holds nothing."""
    start = len(codecs.BOM_UTF8) * text.startswith(codecs.BOM_UTF8)
    if b"\0" in _LINE_END.split(text[:200], maxsplit=1)[0] or text[:4] == b"PAR1":
        raise csv_error(
            "this is not UTF-8 text. If it is text, pass encoding='utf-16-le' or the like.", name
        )
    delimiter = given.delimiter
    if hint := re.compile(rb'"?sep=([^\w\r\n"\x80-\xff])"?[,;]*(\r\n?|\n)', re.IGNORECASE).match(
        text, start
    ):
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
    if (
        not final
        and len(text) <= MAX_ROW_BYTES
        and len(sample.rows) < (3 if len(text) < 1 << 22 else 1)
    ):
        raise NeedsMore
    if not sample.rows:
        if sample.end >= len(text):
            return None
        problem = unfinished_row(text[sample.end :][:100], too_long=not final)
        raise csv_error(problem, name, count_lines(text[: sample.end]) + 1)
    if len(sample.rows[0]) > MAX_COLUMNS:
        raise csv_error(
            f"{len(sample.rows[0]):,} columns exceed the limit of {MAX_COLUMNS:,}", name
        )
    return _Top(sample, name, given).header(start)


class _Top:
    """The reasoning about one file's first rows."""

    def __init__(self, sample: Sample, name: str, given: Format):
        self._sample, self._rows, self._name, self._given = sample, sample.rows, name, given

    def header(self, start: int) -> Header:
        sample, given = self._sample, self._given
        top = self._title_rows()
        has_header = given.header if given.header is not None else self._is_header(top)
        written = self._decode(self._rows[top], top) if has_header else None
        width, filled = self._widths(top, has_header)
        decimal, thousands = find_marks(
            sample, top + has_header, self._name, given.decimal, given.thousands
        )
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
        names = given.names or unique_names((written or [""] * filled)[:filled])
        layout = Layout(dialect, width, filled)
        return Header(
            sample.text[:first_row], layout, names, written and written[:filled], bool(decimal)
        )

    def _line(self, row: int) -> int:
        return count_lines(self._sample.text[: self._sample.starts[row]]) + 1

    def _show(self, row: int) -> str:
        return listing((cell.decode(errors="replace") for cell in self._rows[row]), 5)

    def _has_names(self, row: int, names: Sequence[str] | frozenset[str]) -> bool:
        cells = {cell.decode(errors="replace").casefold() for cell in self._rows[row]}
        return bool(names) and all(name.casefold() in cells for name in names)

    def _title_rows(self) -> int:
        """How many rows stand above the table."""
        sample, given = self._sample, self._given
        if (
            given.skip_rows is not None
            or given.header is False
            or self._has_names(0, given.known_names)
        ):
            return 0
        for top in range(1, min(len(self._rows), _MOST_TITLE_ROWS)):
            above, row = self._rows[top - 1], self._rows[top]
            is_sparse = sum(map(bool, above)) == 1 and bool(above[0])
            if not (is_sparse or above[0].startswith(b"#") or len(above) != sample.width):
                break
            named = [cell for cell in row if cell]
            if (
                len(row) != sample.width
                or len(named) < max(2, filled_width(row) - 1)
                or row[0].startswith(b"#")
            ):
                continue
            if len(set(named)) < len(named):
                break
            if any(map(is_value, named)):
                if is_sparse and _names_then_labels(row) and (len(row) > 2 or _is_year(row[1])):
                    raise self._unsure_of_header(top)
                break
            if self._has_names(top, given.known_names):
                return top
            if self._names_numbers(top):
                # A "#" line as wide as the table may be the header itself.
                if filled_width(above) == sample.width:
                    raise self._unsure_of_header(top)
                if all(filled_width(r) == 1 or r[0].startswith(b"#") for r in self._rows[:top]):
                    return top
            if top + 1 < len(self._rows) and filled_width(row) > filled_width(self._rows[0]):
                raise self._unsure_of_header(top)
            break
        numeric = sample.value_columns(2)
        second = [self._rows[1][i] for i in numeric if len(self._rows[1]) == sample.width]
        words = {cell for cell in second if not is_value(cell) and not is_gap(cell)}
        apart = len(self._rows) > 1 and self._line(1) > self._line(0) + 1
        if len(self._rows) > 4 and len(words) == len(numeric) >= 2 - apart:
            raise self._unsure_of_header(1)
        return 0

    def _names_numbers(self, top: int) -> bool:
        """Whether this row has a word above a column of numbers."""
        row = self._rows[top]
        return any(_is_word(row[i]) for i in self._sample.value_columns(top + 1) if i < len(row))

    def _unsure_of_header(self, top: int) -> Exception:
        return csv_error(
            f"{self._show(top)} looks like a header, below {self._show(0)}. If it is, pass "
            f"skip_rows={self._line(top) - 1 - self._hint_lines()}; if the first row is, "
            "skip_rows=0.",
            self._name,
            self._line(top),
        )

    def _hint_lines(self) -> int:
        return int(b"sep=" in self._sample.text[:8].lower())

    def _is_header(self, top: int) -> bool:
        row, given = self._rows[top], self._given
        if self._has_names(top, given.names or given.known_names):
            return True
        values = [cell for cell in row if is_value(cell)]
        words = [cell for cell in row if not is_value(cell) and not is_gap(cell)]
        names_numbers = self._names_numbers(top)
        if given.names:
            if not names_numbers:
                return False
        elif not values or (
            names_numbers and (len(words) > len(values) or _names_then_labels(row))
        ):
            return True
        elif not words and not _could_be_labels(values):
            warn(
                f"{self._name}: the first row holds numbers, so it is read as data and the columns "
                "are named column_1, column_2 and so on. Pass header=False to confirm that, or "
                "header=True."
            )
            return False
        elif len(values) < len(row) and _are_labels(values):
            return True
        raise csv_error(
            f"the first row, {self._show(top)}, could be names or data. Pass header=True or "
            "header=False.",
            self._name,
            self._line(top),
        )

    def _widths(self, top: int, has_header: bool) -> tuple[int, int]:
        """The fields in a row, and how many are left without the empty ones at its end."""
        first, body, names = self._rows[top], self._rows[top + has_header :], self._given.names
        sizes = {len(row) for row in body}
        used = max(map(filled_width, [first, *body]))
        if names:
            used = max(used, min(len(names), len(first)))
        width = len(first)
        if len(sizes) == 1 and used <= min(width, *sizes):
            (width,) = sizes
        filled = max(min(used, width), 1)
        if names and len(names) != filled:
            problem = f"it has {filled} columns, but there are {len(names)} names: {listing(names)}"
            raise csv_error(problem, self._name, self._line(top))
        return width, filled

    def _decode(self, row: list[bytes], top: int) -> tuple[str, ...]:
        names = []
        for cell in row:
            try:
                name = cell.decode(self._given.names_encoding).strip()
            except UnicodeDecodeError:
                if not self._given.names:
                    problem = f"the name {excerpt(cell)} is not valid UTF-8. {ENCODING_FIX}"
                    raise csv_error(problem, self._name, self._line(top), value=cell) from None
                name = ""
            # After a delimiter and a space, as in `"a", "b"`, the quotes are still there.
            quoted = self._given.quoting and re.fullmatch(r'"[^"]*"', name)
            names.append(
                name[1:-1]
                if quoted and b' "' in self._sample.text[self._sample.starts[top] :][:4096]
                else name
            )
        return tuple(names)


def _is_word(cell: bytes) -> bool:
    """Whether the cell could be a name, unlike a number and the marks for a missing one."""
    marks = rb"(?i)[?.*_-]+|[+-]?inf(inity)?|none"
    return not (is_value(cell) or is_gap(cell) or re.fullmatch(marks, cell))


def _names_then_labels(row: list[bytes]) -> bool:
    """Whether names are followed by rising numbers or dates, as in `id,2019,2020`."""
    values = [cell for cell in row if is_value(cell)]
    keys: Sequence[Any] = _as_floats(values) or values
    leads = not is_value(row[0]) and row[: filled_width(row)][-len(values) :] == values
    return leads and all(a < b for a, b in pairwise(keys))


def _is_year(cell: bytes) -> bool:
    return bool(re.fullmatch(rb"(19|20)\d\d", cell))


def _as_floats(values: list[bytes]) -> list[float]:
    try:
        return [float(value) for value in values]
    except ValueError:
        return []


def _could_be_labels(values: list[bytes]) -> bool:
    """Columns named by numbers, such as years or wavelengths, come in rising order."""
    numbers = _as_floats(values)
    return numbers == [0] or (len(numbers) > 1 and all(a < b for a, b in pairwise(numbers)))


def _are_labels(values: list[bytes]) -> bool:
    """Whether these are consecutive years, or pandas' 0, 1, 2 and so on."""
    numbers = _as_floats(values)
    consecutive = len(numbers) > 1 and all(b - a == 1 for a, b in pairwise(numbers))
    return consecutive and (1800 <= numbers[0] <= 2200 or (numbers[0] == 0 and len(numbers) > 2))
