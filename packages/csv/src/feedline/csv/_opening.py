"""Reading the start of each input, to make a `CsvFile` of it."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from feedline.core.extend import map_in_order, survey_threads
from feedline.core.files import Input, MappedFile
from feedline.csv._faults import csv_error
from feedline.csv._files import CsvFile
from feedline.csv._header import Header, NeedsMoreText, read_header, text_header
from feedline.csv._options import FormatOptions
from feedline.csv._quoting import choose_quoting
from feedline.parse import MAX_ROW_BYTES, marked_encoding

_SAMPLE_BYTES = 1 << 16
_START_BYTES = 1 << 12
_SHARED_HEADERS = 8
_QUOTE_SEARCH_BYTES = 256 << 20
_SHORT_QUOTE_SEARCH_BYTES = 1 << 20


class _Start(NamedTuple):
    source: Input
    decoding: str | None
    text: bytes
    """Its first `_START_BYTES` or more, as UTF-8."""
    final: bool
    """Whether that is all of it."""

    def head(self, size: int) -> tuple[bytes, bool]:
        """Return at least the first `size` bytes, and whether that is all."""
        if self.final or len(self.text) >= size:
            return self.text, self.final
        return _head(self.source, size, self.decoding)


def open_files(
    inputs: list[Input],
    given: FormatOptions,
    encoding: str | None,
    infers: Callable[[Header], bool] = lambda _: False,
) -> list[CsvFile]:
    """Open the files that are not empty. Those that begin alike share one parsed header.

    `infers` says whether a file's types will be inferred. Only then is much of a tab-separated
    file searched for its first quoted cell.
    """
    headers: list[Header] = []
    files = []
    for number, start in enumerate(_starts(inputs, encoding)):
        header = next((h for h in headers[-_SHARED_HEADERS:] if _begins_with(start, h)), None)
        if header is None:
            if (header := _find_header(start, given)) is None:
                continue
            headers.append(header)
        if given.quoting is None and header.layout.dialect.delimiter == "\t":
            header = _with_quoting(start, header, given, infers(header))
        files.append(CsvFile(start.source, header, start.decoding, start.source.mapped(), number))
    if not files:
        raise csv_error(
            "the file is empty" if not given.skip_rows else "no row is left after skip_rows",
            inputs[0].name,
        )
    return files


def open_text_files(inputs: list[Input], encoding: str | None) -> list[CsvFile]:
    files = []
    for number, (source, decoding, text, _) in enumerate(_starts(inputs, encoding)):
        header = text_header(text, source.name)
        files.append(CsvFile(source, header, decoding, source.mapped(), number))
    return files


def _starts(inputs: list[Input], encoding: str | None) -> Iterator[_Start]:
    """Yield the start of each input. Those of remote files are fetched in parallel."""
    named = codecs.lookup(encoding).name if encoding else None

    def start_of(source: Input) -> _Start:
        # The first file's header is always parsed, which takes a longer start.
        size = _SAMPLE_BYTES if source is inputs[0] else _START_BYTES
        text, final = _head(source, size, None)
        if (decoding := _encoding_of(source, text, named)) is None:
            return _Start(source, None, text, final)
        if source.mapped():  # It is copied as UTF-8, so that it can still be read in place.
            source, decoding = source.as_utf8(decoding), None
        return _Start(source, decoding, *_head(source, size, decoding))

    waits = all(source.is_remote and source.allows_threads for source in inputs)
    return map_in_order(start_of, inputs, min(survey_threads(inputs), len(inputs)) if waits else 1)


def _with_quoting(start: _Start, header: Header, given: FormatOptions, reads_far: bool) -> Header:
    """Return the header of a tab-separated file under the one quoting that fits its rows."""
    body, width, mapped = len(header.preamble), header.layout.width, start.source.mapped()
    size = _QUOTE_SEARCH_BYTES if reads_far and mapped else _SHORT_QUOTE_SEARCH_BYTES
    with MappedFile.reading([mapped] if mapped else []):
        if mapped:
            text, final = mapped.view()[:size], mapped.size <= size
        else:
            head, final = start.head(size)
            text = memoryview(head)
        quoting = choose_quoting(text, final, body, width, start.source.name)
    if quoting is None:  # Each row is then checked as it is read.
        dialect = replace(header.layout.dialect, doubts_quotes=True)
        return replace(header, layout=header.layout._replace(dialect=dialect))
    if quoting == header.layout.dialect.quoting:
        return header
    return _find_header(start, replace(given, delimiter="\t", quoting=quoting)) or header


def _encoding_of(source: Input, start: bytes, named: str | None) -> str | None:
    """Return what to decode the file from, or `None` for UTF-8. A byte-order mark decides."""
    encoding = marked_encoding(start) or named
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


def _begins_with(start: _Start, header: Header) -> bool:
    # Without a header line there is nothing to tell two dialects apart.
    if header.written_names is None or not header.preamble.endswith((b"\n", b"\r")):
        return False
    text, _ = start.head(len(header.preamble) + 1)
    cuts_a_line_end = text.startswith(b"\r\n", len(header.preamble) - 1)
    return text.startswith(header.preamble) and not cuts_a_line_end


def _find_header(start: _Start, given: FormatOptions) -> Header | None:
    size = _SAMPLE_BYTES
    while True:
        try:
            return read_header(*start.head(size), start.source.name, given)
        except NeedsMoreText:
            size = min(size * 8, MAX_ROW_BYTES + 1)
