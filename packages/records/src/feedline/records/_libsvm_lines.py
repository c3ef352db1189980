"""Finding the lines of LibSVM files, and what decides how all of them are read."""

import codecs
import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from feedline.core.files import Input
from feedline.parse import MAX_ROW_BYTES, Dialect, Rows, count_lines, find_rows
from feedline.parse.libsvm import outline
from feedline.records._files import RecordFiles
from feedline.records._format import Scanner
from feedline.schema import DataError
from feedline.schema.columns import Indices

ZERO_BASED_COMMENT = b"# Column indices are zero-based"
"""As scikit-learn words it, among the first lines."""
_LINES = Dialect(" ", quoting=False)
_ZERO_BASED_HEADER = re.compile(rb"(#.*\n){0,3}" + ZERO_BASED_COMMENT)
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Summary(NamedTuple):
    """What some lines have in common. The last three are truth values."""

    highest_index: int = -1
    is_zero_based: int = 0
    has_commas: int = 0
    has_qid: int = 0

    @classmethod
    def joined(cls, parts: Iterable[Sequence[int] | Indices]) -> "Summary":
        return cls(*np.array([cls(), *parts]).max(axis=0).tolist())

    @classmethod
    def of_files(cls, files: RecordFiles) -> "Summary":
        return cls.joined(files.survey().summaries)

    @classmethod
    def of_first_lines(cls, files: RecordFiles) -> "Summary":
        samples = (section.records for section in files.sample())
        return cls.joined(outline(Rows(s.buffers, s.starts, s.stops))[1] for s in samples)


class LineScanner(Scanner):
    """A record is a line with a row, and the blank lines and comments after it."""

    kind = "libsvm/1"

    def find(self, data: bytes | memoryview, is_final: bool) -> tuple[Indices, int]:
        head = b"" if self.offset else bytes(data[:1024])
        if head.startswith(_UTF16_MARKS):
            raise DataError(f"{self.file.name} is UTF-16 text. Save it as UTF-8.")
        start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        starts, end = find_rows(data, _LINES, start, len(data), is_final)
        if len(data) - end > MAX_ROW_BYTES:
            raise DataError(
                f"{self.file.name}, line {line_number(self.file, self.offset + end)} is longer "
                f"than the limit of {MAX_ROW_BYTES >> 20} MiB"
            )
        is_row, found = outline(Rows([data], starts, np.append(starts, end)[1:]))
        declared = Summary(is_zero_based=bool(_ZERO_BASED_HEADER.match(head, start)))
        self.summary = Summary.joined([self.summary or declared, declared, found])
        return starts[is_row], end


def line_number(file: Input, offset: int) -> int:
    """Return the number of the line at an offset, from 1. It reads the file, for a message."""
    number, last = 1, b""
    with closing(file.pieces(1 << 20)) as pieces:
        for piece in pieces:
            text = piece[:offset]
            number += count_lines(text) - (last + text[:1] == b"\r\n")
            offset, last = offset - len(text), text[-1:]
            if not offset:
                break
    return number
