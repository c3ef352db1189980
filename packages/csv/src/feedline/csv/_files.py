"""CSV files whose headers have been read, and runs of their rows."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from feedline.core.extend import read_ahead
from feedline.core.files import Input, MappedFile
from feedline.csv._faults import CsvError, broken_row, csv_error, readable, unfinished_row
from feedline.csv._header import Header
from feedline.parse import (
    MAX_ROW_BYTES,
    Fault,
    Field,
    Reading,
    RowParser,
    Rows,
    count_lines,
    find_rows,
    last_field,
    split_row,
)
from feedline.schema import Bytes
from feedline.schema.columns import Indices

SECTION_BYTES = 1 << 21
_SMALL_FILE_BYTES = 1 << 17
_END_OF_FILE = b"\r\n\x1a"


@dataclass(frozen=True, eq=False, repr=False)
class CsvFile:
    input: Input
    header: Header
    encoding: str | None
    """What its bytes are decoded from as they are read; None for UTF-8."""
    mapped: MappedFile | None
    number: int
    """Its place among the inputs, the empty ones included."""

    @property
    def first_row(self) -> int:
        return len(self.header.preamble)

    def view(self) -> memoryview:
        """Return the mapped text, as far as it may hold rows."""
        assert self.mapped is not None
        return self.mapped.view()[: self._end]

    @cached_property
    def _end(self) -> int:
        assert self.mapped is not None
        return len(self._content(self.mapped.view(), self.first_row, final=True))

    def _content(self, text: memoryview, start: int, final: bool) -> memoryview:
        """Leave out the blank lines at the end of CSV. In plain text they are rows."""
        if not self.header.is_plain_text:
            return text[: max(_content_end(text), start)]
        return text[:-1] if not final and bytes(text[-1:]) == b"\r" else text

    def find_rows(self, start: int, stop: int) -> tuple[Indices, int]:
        return find_rows(self.view(), self.header.layout.dialect, start, stop)

    def unfinished(self, offset: int) -> CsvError:
        no_rows = np.empty(0, np.int64)
        return Section(self, self.view(), no_rows, no_rows).unfinished(offset)

    def row_rules(self) -> list[Any]:
        dialect = self.header.layout.dialect
        rules = [dialect.delimiter, dialect.keep_blank_lines]
        return rules if dialect.quoting else [*rules, "no quoting"]

    def sections(self) -> Generator["Section", None, None]:
        """Yield all rows in order. A large file is inflated or fetched on a thread, ahead."""
        dialect, start = self.header.layout.dialect, self.first_row
        rest, lines = b"", 0
        pieces = self.input.pieces(SECTION_BYTES, self.encoding)
        if self.input.size is None or self.input.size > _SMALL_FILE_BYTES:
            pieces = read_ahead(pieces, 3)
        with closing(pieces):
            for piece, final in _with_end(pieces):
                text = rest + piece
                if len(text) < start and not final:
                    rest = text
                    continue
                # Line ends wait for what follows: a CR may have an LF, and the last are no rows.
                content = self._content(memoryview(text), start, final)
                starts, end = find_rows(content, dialect, start, len(content), final)
                section = Section(self, memoryview(text), starts, np.append(starts[1:], end), lines)
                if len(starts):
                    yield section
                if len(text) - end > MAX_ROW_BYTES + 2 or (final and end < len(content)):
                    raise section.unfinished(end)
                rest, start, lines = text[end:], 0, lines + count_lines(content[:end])


def _with_end(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    """Yield each piece with whether it is the last. Only a short one waits to find that out."""
    for piece in pieces:
        while len(piece) < SECTION_BYTES:
            if not (more := next(pieces, b"")):
                yield piece, True
                return
            piece += more
        yield piece, False
    yield b"", True


def _content_end(text: memoryview) -> int:
    """Return where the text ends, without its last line ends and any end-of-file mark."""
    end = len(text)
    while end:
        start = max(end - 256, 0)
        if tail := bytes(text[start:end]).rstrip(_END_OF_FILE):
            return start + len(tail)
        end = start
    return 0


class Section(NamedTuple):
    """Rows of one file: row `i` is `text[starts[i]:stops[i]]`."""

    file: CsvFile
    text: memoryview
    starts: Indices
    stops: Indices
    lines_before: int = 0

    def rows(self) -> Rows:
        return Rows([self.text], self.starts, self.stops)

    def line_at(self, offset: int) -> int:
        return self.lines_before + count_lines(self.text[:offset]) + 1

    def cells(self, row: int) -> list[bytes]:
        return split_row(
            self.text[self.starts[row] : self.stops[row]], self.file.header.layout.dialect
        )

    def column(self, position: int) -> list[bytes]:
        """Return the distinct cells of one field. Rows that cannot be split give empty ones."""
        parser = RowParser(self.file.header.layout, {"": Field(position, Reading(Bytes()))})
        cells: Any = parser.parse(self.rows(), all_faults=True)[0][""]
        return list(dict.fromkeys(cells.tolist()))

    def broken(self, fault: Fault, line: int | None = None) -> CsvError:
        """Return the error for a row that could not be split into the right fields."""
        header, cells = self.file.header, self.cells(fault.row)
        line = line or self.line_at(self.starts[fault.row])
        near_top = line <= count_lines(header.preamble) + 3
        position, problem = broken_row(
            fault.problem, cells, header.layout, near_top, header.for_tensorflow
        )
        column = header.names[position] if 0 <= position < len(header.names) else None
        value = readable(header.layout.dialect.delimiter.encode().join(cells))
        return csv_error(problem, self.file.input.name, line, column, value)

    def unfinished(self, offset: int) -> CsvError:
        """Return the error for the row at `offset`, whose end was not found."""
        header, row = self.file.header, self.text[offset : offset + MAX_ROW_BYTES]
        if header.is_plain_text:
            problem = f"the line is longer than the limit of {MAX_ROW_BYTES >> 20} MiB"
            return csv_error(problem, self.file.input.name, self.line_at(offset))
        position, start = last_field(row, header.layout.dialect)
        problem = unfinished_row(
            bytes(row[start : start + 100]), len(row) == MAX_ROW_BYTES, header.for_tensorflow
        )
        column = header.names[position] if position < len(header.names) else None
        return csv_error(problem, self.file.input.name, self.line_at(offset + start), column)


def with_decimal(files: list[CsvFile], decimal: str) -> list[CsvFile]:
    """Return the files with a decimal mark that later rows have shown."""
    headers = {}
    for header in {file.header for file in files}:
        dialect = replace(header.layout.dialect, decimal=decimal, doubts_points=False)
        layout = header.layout._replace(dialect=dialect)
        headers[header] = replace(header, layout=layout, decimal_is_known=True)
    return [replace(file, header=headers[file.header]) for file in files]
