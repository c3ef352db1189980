"""Whether the quotes in a tab-separated file enclose cells or are plain text.

Spreadsheets, R and pandas quote such files, while most files of sentences are written without.
"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from feedline.csv._faults import MERGED_LINES, QUOTING_FIX, csv_error, readable
from feedline.csv._sample import is_word
from feedline.parse import (
    Dialect,
    Fault,
    Layout,
    Problem,
    RowParser,
    Rows,
    count_lines,
    find_quoted_line,
    find_rows,
    split_row,
)
from feedline.schema.errors import excerpt

_JUDGED_BYTES = 1 << 20
_JUDGED_LINES = 2000
_LINES_OF_AN_OPEN_QUOTE = 20
_QUOTED = Dialect("\t", doubts_quotes=True)
_PLAIN = replace(_QUOTED, quoting=False)
_ENCLOSED = re.compile(rb'"((?:[^"]|"")*)" *')
_ENCLOSED_WITH_BACKSLASHES = re.compile(rb'"(?:[^"\\]|\\.)*"')
_REASONS_TO_QUOTE = b",;|"


def choose_quoting(text: memoryview, final: bool, body: int, width: int, name: str) -> bool | None:
    """Return whether cells are quoted, or None if they may be but nothing proves it.

    The rows start at `body` and have `width` fields. The judgement rests on those that follow the
    first cell that begins with a quote. If both readings fit them, it raises.
    """
    start = find_quoted_line(text, _PLAIN, body)
    if start < 0:
        return None
    part = text[: start + _JUDGED_BYTES]
    final = final and len(part) == len(text)
    starts, end = find_rows(part, _QUOTED, start, len(part), final)
    is_open = end < len(part) and (final or count_lines(part[end:]) > _LINES_OF_AN_OPEN_QUOTE)
    lines, lines_end = find_rows(part, _PLAIN, start, len(part) if is_open else end, final)
    if not len(lines):
        return None

    faults = _faults(part, starts, end, Layout(_QUOTED, width, width))
    merged = [fault for fault in faults if fault.problem == Problem.MERGED_LINES]
    bad_if_quoted = len(faults) - len(merged) + is_open
    bad_if_plain = len(_faults(part, lines, lines_end, Layout(_PLAIN, width, width)))
    if bad_if_plain > bad_if_quoted:
        return True
    rows = [split_row(part[offset:], _PLAIN) for offset in lines[:_JUDGED_LINES].tolist()]
    if bad_if_quoted > bad_if_plain:
        return _is_quoted_but_damaged(rows)
    if merged:
        line = count_lines(text[: starts[merged[0].row]]) + 1
        raise csv_error(f"{MERGED_LINES} {QUOTING_FIX}", name, line)
    has_quoted_header = find_quoted_line(text[:body], _PLAIN, 0) >= 0
    if bad_if_quoted or has_quoted_header or _has_doubled_quotes(rows):
        return True
    above = bytes(text[body:start][:_JUDGED_BYTES]).splitlines()[:_JUDGED_LINES]
    if (found := _needlessly_quoted(rows, [line.split(b"\t") for line in above])) is None:
        return None
    row, cell = found
    raise csv_error(
        f"the quotes of {excerpt(readable(cell))} could be part of the text. {QUOTING_FIX}",
        name,
        count_lines(text[: lines[row]]) + 1,
        value=readable(cell),
    )


def _faults(text: memoryview, starts: NDArray[np.int64], end: int, layout: Layout) -> list[Fault]:
    rows = Rows([text], starts, np.append(starts, end)[1:])
    return RowParser(layout, {}).parse(rows, all_faults=True)[1]


def _has_doubled_quotes(rows: list[list[bytes]]) -> bool:
    enclosed = (_ENCLOSED.fullmatch(cell) for row in rows for cell in row)
    return any(match and b'""' in match[1] for match in enclosed)


def _is_quoted_but_damaged(rows: list[list[bytes]]) -> bool:
    """Whether most of the cells with a quote are written as a program that quotes would."""
    with_quotes = [cell for row in rows for cell in row if b'"' in cell]
    has_backslashes = any(b'\\"' in cell for cell in with_quotes)
    if has_backslashes and all(map(_ENCLOSED_WITH_BACKSLASHES.fullmatch, with_quotes)):
        return True  # Spark and R write \" for a quote. As plain text, such cells would be wrong.
    enclosed = sum(bool(_ENCLOSED.fullmatch(cell)) for cell in with_quotes)
    is_systematic = 2 * enclosed > len(rows) or _has_doubled_quotes(rows)
    return is_systematic and 2 * enclosed > len(with_quotes)


def _needlessly_quoted(
    rows: list[list[bytes]], above: list[list[bytes]]
) -> tuple[int, bytes] | None:
    """Return a cell, with its row, that is in quotes although its column has such cells without."""
    unquoted: defaultdict[int, bytearray] = defaultdict(bytearray)
    for row in above + rows:
        for position, cell in enumerate(row):
            if not cell.startswith(b'"') and is_word(cell):
                unquoted[position] += cell
    for number, row in enumerate(rows):
        for position, cell in enumerate(row):
            if not (match := _ENCLOSED.fullmatch(cell)) or not unquoted[position]:
                continue
            inner, others = match[1], unquoted[position]
            has_spaces = not inner or inner != inner.strip()
            has_mark = any(mark in inner and mark not in others for mark in _REASONS_TO_QUOTE)
            if b'"' in others or not (has_spaces or has_mark):
                return number, cell
    return None
