"""CSV files whose headers have been read, and runs of their rows."""

import codecs
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from feedline.core.extend import read_ahead
from feedline.core.files import Input, MappedFile
from feedline.csv._faults import CsvError, broken_row, csv_error, readable, unfinished_row
from feedline.csv._header import Header, NeedsMoreText, read_header
from feedline.csv._options import FormatOptions
from feedline.parse import MAX_ROW_BYTES, Fault, Rows, count_lines, find_rows, last_field, split_row
from feedline.schema.columns import Indices

SECTION_BYTES = 1 << 21
_SAMPLE_BYTES = 1 << 16
_END_OF_FILE = b"\r\n\x1a"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True, eq=False, repr=False)
class CsvFile:
    input: Input
    header: Header
    encoding: str | None
    """What its bytes are decoded from as they are read; None for UTF-8."""
    mapped: MappedFile | None

    def view(self) -> memoryview:
        """Return the mapped text, without the blank lines at its end."""
        assert self.mapped is not None
        text = self.mapped.view()
        return text[: max(_content_end(text), len(self.header.preamble))]

    def sections(self) -> Generator["Section", None, None]:
        """Yield all rows in order. Inflating and fetching run ahead on a thread."""
        dialect, start = self.header.layout.dialect, len(self.header.preamble)
        rest, lines = b"", 0
        with closing(read_ahead(self.input.pieces(SECTION_BYTES, self.encoding), 3)) as pieces:
            for piece, final in _with_end(pieces):
                text = rest + piece
                if len(text) < start and not final:
                    rest = text
                    continue
                # Line ends wait for what follows: a CR may have an LF, and the last are no rows.
                content = memoryview(text)[: max(_content_end(memoryview(text)), start)]
                starts, end = find_rows(content, dialect, start, len(content), final)
                section = Section(self, memoryview(text), starts, np.append(starts[1:], end), lines)
                if len(starts):
                    yield section
                if len(text) - end > MAX_ROW_BYTES + 2 or (final and end < len(content)):
                    raise section.unfinished(end)
                rest, start, lines = text[end:], 0, lines + count_lines(content[:end])


def _with_end(pieces: Iterator[bytes]) -> Iterator[tuple[bytes, bool]]:
    for piece in pieces:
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

    def broken(self, fault: Fault, line: int | None = None) -> CsvError:
        """Return the error for a row that could not be split into the right fields."""
        header, cells = self.file.header, self.cells(fault.row)
        line = line or self.line_at(self.starts[fault.row])
        near_top = line <= count_lines(header.preamble) + 3
        position, problem = broken_row(fault.problem, cells, header.layout, near_top)
        column = header.names[position] if 0 <= position < len(header.names) else None
        value = readable(header.layout.dialect.delimiter.encode().join(cells))
        return csv_error(problem, self.file.input.name, line, column, value)

    def unfinished(self, offset: int) -> CsvError:
        """Return the error for the row at `offset`, whose end was not found."""
        header, row = self.file.header, self.text[offset : offset + MAX_ROW_BYTES]
        position, start = last_field(row, header.layout.dialect)
        problem = unfinished_row(bytes(row[start : start + 100]), len(row) == MAX_ROW_BYTES)
        column = header.names[position] if position < len(header.names) else None
        return csv_error(problem, self.file.input.name, self.line_at(offset + start), column)


def open_files(inputs: list[Input], given: FormatOptions, encoding: str | None) -> list[CsvFile]:
    """Open the files that are not empty. Those that begin alike share one parsed header."""
    named = codecs.lookup(encoding).name if encoding else None
    headers: list[Header] = []
    files = []
    for source in inputs:
        decoding = _encoding_of(source, named)
        if decoding and source.mapped():
            source, decoding = source.as_utf8(decoding), None
        header = next((h for h in headers[-8:] if _begins_with(source, h, decoding)), None)
        if header is None and (header := _find_header(source, given, decoding)):
            headers.append(header)
        if header:
            files.append(CsvFile(source, header, decoding, source.mapped()))
    if not files:
        raise csv_error(
            "the file is empty" if not given.skip_rows else "no row is left after skip_rows",
            inputs[0].name,
        )
    return files


def _encoding_of(source: Input, named: str | None) -> str | None:
    """Return what to decode the file from, or `None` for UTF-8. A byte-order mark decides."""
    start = source.head if source.compression == "none" else _head(source, 4, None)[0]
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark))
    encoding = next(marked, named)
    return None if source.was_text or encoding in ("utf-8", "utf-8-sig") else encoding


def _head(source: Input, size: int, encoding: str | None) -> tuple[bytes, bool]:
    """Return at least the first `size` bytes as UTF-8, and whether that is all."""
    if mapped := source.mapped():
        with MappedFile.reading([mapped]):
            return bytes(mapped.view()[:size]), mapped.size <= size
    text = b""
    with closing(source.pieces(size, encoding)) as pieces:
        for piece in pieces:
            if len(text) >= size:
                return text, False
            text += piece
    return text, True


def _begins_with(source: Input, header: Header, encoding: str | None) -> bool:
    # Without a header line there is nothing to tell two dialects apart.
    if header.written_names is None or not header.preamble.endswith((b"\n", b"\r")):
        return False
    text = _head(source, len(header.preamble) + 1, encoding)[0]
    cuts_a_line_end = text.startswith(b"\r\n", len(header.preamble) - 1)
    return text.startswith(header.preamble) and not cuts_a_line_end


def _find_header(source: Input, given: FormatOptions, encoding: str | None) -> Header | None:
    size = _SAMPLE_BYTES
    while True:
        try:
            return read_header(*_head(source, size, encoding), source.name, given)
        except NeedsMoreText:
            size = min(size * 8, MAX_ROW_BYTES + 1)


def with_decimal_comma(files: list[CsvFile]) -> list[CsvFile]:
    headers = {}
    for header in {file.header for file in files}:
        layout = header.layout._replace(dialect=replace(header.layout.dialect, decimal=","))
        headers[header] = replace(header, layout=layout, decimal_is_known=True)
    return [replace(file, header=headers[file.header]) for file in files]
