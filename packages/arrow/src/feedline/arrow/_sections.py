"""Cutting a JSON Lines file, or a JSON array of objects, into runs of whole lines."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import numpy as np

from feedline.core.files import Input
from feedline.parse import count_lines
from feedline.schema import DataError

SECTION_BYTES = 1 << 21
MAX_LINE_BYTES = 1 << 27
_ARRAY_OF_OBJECTS = re.compile(rb"\s*\[(?=\s*[{\]])")
_UNDECIDED = re.compile(rb"\xef?\xbb?\xbf?\s*(\[\s*)?")
_MARKS = bytes(byte in b'"[]{},\r\n' for byte in range(256))


class Section(NamedTuple):
    """Some lines of a file, with an object on each."""

    file: str
    text: bytes
    lines_before: int
    unit: str = "line"
    """What messages call a line. Each item of an array has been put on a line of its own."""

    def place(self, line: int) -> str:
        return f"{self.file}, {self.unit} {line}"


def is_array(text: memoryview) -> bool:
    """Whether a whole file is one array of objects."""
    return bool(_ARRAY_OF_OBJECTS.match(text))


def sections(source: Input) -> Generator[Section, None, None]:
    """Yield the file in runs of whole lines that are not all blank."""
    with closing(source.pieces(SECTION_BYTES)) as pieces:
        first = _first_piece(pieces)
        if array := _ARRAY_OF_OBJECTS.match(first):
            found = _items(source.name, chain([first[array.end() :]], pieces))
        else:
            found = _lines(source.name, chain([first], pieces))
        yield from (section for section in found if section.text and not section.text.isspace())


def _first_piece(pieces: Iterator[bytes]) -> bytes:
    """Return enough of the start to tell an array from lines, without a byte-order mark."""
    first = b""
    for piece in pieces:
        first += piece
        if len(first) > MAX_LINE_BYTES or not _UNDECIDED.fullmatch(first):
            break
    return first.removeprefix(codecs.BOM_UTF8)


def _lines(file: str, pieces: Iterator[bytes]) -> Iterator[Section]:
    held: list[bytes] = []
    lines = 0
    for piece in pieces:
        if end := piece.rfind(b"\n") + 1:
            yield Section(file, text := b"".join([*held, memoryview(piece)[:end]]), lines)
            held, lines = [], lines + count_lines(text)
        held.append(piece[end:])
        if sum(map(len, held)) > MAX_LINE_BYTES:
            raise too_long(f"{file}, line {lines + 1}")
    yield Section(file, b"".join(held), lines)


def _items(file: str, pieces: Iterator[bytes]) -> Iterator[Section]:
    """Rewrite the text that follows an array's opening bracket as lines."""
    held, items = b"", 0
    # An unfinished item is scanned again from its start, so it has to double each time.
    while more := _at_least(min(len(held), MAX_LINE_BYTES - len(held)), pieces):
        text = held + more
        lines, is_last = _whole_items(text)
        yield Section(file, lines, items, "item")
        held, items = text[len(lines) :], items + lines.count(b"\n")
        if is_last:
            if any(rest.strip() for rest in chain([held], pieces)):
                raise DataError(f"{file}: more text follows its array of objects")
            return
        if len(held) > MAX_LINE_BYTES:
            raise too_long(f"{file}, item {items + 1}")
    raise DataError(f"{file} is cut off or damaged: its array does not end after item {items}")


def _at_least(size: int, pieces: Iterator[bytes]) -> bytes:
    """Return the next pieces, joined, up to the one that takes them past `size` bytes."""
    taken = []
    for piece in pieces:
        taken.append(piece)
        size -= len(piece)
        if size < 0:
            break
    return b"".join(taken)


def _whole_items(text: bytes) -> tuple[bytes, bool]:
    """Return the whole items at the start of the text as lines, and whether the array ends there.

    Only separators and line breaks are replaced, so the lines are as long as the text they use up.
    """
    unescaped = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    places = np.flatnonzero(np.frombuffer(unescaped.translate(_MARKS), bool))
    lines = np.frombuffer(text, np.uint8).copy()
    marks = lines[places]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    closes = outside & ((marks == ord("]")) | (marks == ord("}")))
    opens = outside & ((marks == ord("[")) | (marks == ord("{")))
    depth = np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int32)

    breaks = (marks == ord("\n")) | (marks == ord("\r"))
    # Within a string a line break is an error, as any other control character is.
    lines[places[breaks]] = np.where(outside[breaks], ord(" "), 0x1F)
    ends = places[outside & (marks == ord(",")) & (depth == 0)]
    last = places[(depth < 0) & (marks == ord("]")) & outside][:1]
    if len(last):
        ends = np.append(ends[ends < last], last)
    lines[ends] = ord("\n")
    return lines[: ends[-1] + 1 if len(ends) else 0].tobytes(), bool(len(last))


def too_long(place: str) -> DataError:
    return DataError(
        f"{place} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB. Is this JSON Lines, or "
        "an array of objects?"
    )
