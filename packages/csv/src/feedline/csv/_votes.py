"""What each column of a table says of its first cell: whether it is like the cells below it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from enum import Enum, auto

from feedline.csv._sample import is_date, is_missing, is_value, is_year

_NUMBER_OR_MONTH = re.compile(rb"\d+(\W[A-Z][a-z]{2}\b)?|\b[A-Z][a-z]{2}(?=\W\d)")
_URL_OR_FILE = re.compile(rb"([a-z0-9]+://).+|\S+(\.[A-Za-z]\w{1,3})")
_NUMBERED_NAME = re.compile(rb"([A-Za-z][A-Za-z_ ]*)([01])")


class Vote(Enum):
    """What one column says of its first cell."""

    NAME = auto()
    """It is a word above numbers or dates, or the empty name of pandas' index."""
    NEW = auto()
    """It is unlike the text below it: none of the few categories, say, or a number."""
    NONE = auto()
    SIMILAR = auto()
    """It could be one of the cells below it, but so could a name."""
    OTHER_SIZE = auto()
    """It is a number above numbers, none of which has as many digits."""
    VALUE = auto()
    """It is a number or a date like one below it."""
    CATEGORY = auto()
    """It is one of the categories below it. Now and then a name is too: `spam`, `male`."""
    PATTERN = auto()
    """It is built like the text below it, as codes, file names and URLs are."""


def count_votes(row: list[bytes], columns: list[Sequence[bytes]]) -> Counter[Vote]:
    """Compare each cell of the row with the column below it."""
    votes = list(map(_vote, row, columns))
    if not row[0]:  # The column of row labels often has no name.
        counts_rows = list(columns[0]) == [b"%d" % i for i in range(len(columns[0]))]
        votes[0] = Vote.NAME if counts_rows and len(columns[0]) > 1 else Vote.NONE
    for position in _numbered_names(row):
        if votes[position] in (Vote.CATEGORY, Vote.PATTERN):
            votes[position] = Vote.SIMILAR
    return Counter(votes)


def _vote(cell: bytes, column: Sequence[bytes]) -> Vote:
    if all(map(is_missing, column)):
        return Vote.NONE
    if is_value(cell):
        return _vote_on_value(cell, column)
    present = [other for other in column if not is_missing(other)]
    holds_values = sum(map(is_value, present)) >= 0.8 * len(present)
    if not cell:
        return Vote.SIMILAR if holds_values else Vote.NONE
    if holds_values:
        if cell in column:
            return Vote.CATEGORY
        return Vote.SIMILAR if is_missing(cell) else Vote.NAME
    return _vote_on_text(cell, column, present)


def _vote_on_value(cell: bytes, column: Sequence[bytes]) -> Vote:
    if not any(map(is_value, column)):
        return Vote.NEW
    if is_date(cell) and not any(map(is_date, column)):
        return Vote.NAME
    sizes = map(size_of, filter(is_value, column))
    return Vote.VALUE if size_of(cell) in sizes else Vote.OTHER_SIZE


def _vote_on_text(cell: bytes, column: Sequence[bytes], present: list[bytes]) -> Vote:
    distinct = set(present)
    if distinct == {cell} and len(present) < len(column):
        return Vote.NONE  # A survey's tick box repeats its name where it is ticked.
    if cell in column:
        return Vote.CATEGORY if 2 * len(distinct) <= len(present) + 1 else Vote.SIMILAR
    pattern = _pattern(cell)
    if pattern != cell and most(_pattern(other) == pattern for other in present):
        return Vote.PATTERN
    if 4 * len(distinct) <= len(present):
        return Vote.NEW
    if cell.endswith(b"?") and not any(other.endswith(b"?") for other in present):
        return Vote.NEW  # A survey's question stands above its answers.
    if _is_sentence(cell) and most(b" " in other for other in present):
        return Vote.SIMILAR
    if b" " not in cell and all(b" " in other for other in present):
        return Vote.NEW
    return Vote.NONE


def _numbered_names(row: list[bytes]) -> set[int]:
    """Return the positions of neighbours such as `player1,player2`."""
    positions: set[int] = set()
    for start, cell in enumerate(row):
        if match := _NUMBERED_NAME.fullmatch(cell):
            stem, first, end = match[1], int(match[2]), start + 1
            while end < len(row) and row[end] == b"%b%d" % (stem, first + end - start):
                end += 1
            if end > start + 1:
                positions.update(range(start, end))
    return positions


def size_of(cell: bytes) -> object:
    """Return what values of one kind share: their digits before any mark, and whether one comes."""
    if is_date(cell) or is_year(cell):
        return is_date(cell)
    unsigned = cell.lstrip(b"+-")
    rest = unsigned.lstrip(b"0123456789")
    return len(unsigned) - len(rest), bool(rest)


def most(answers: Iterable[bool]) -> bool:
    """Whether more than half of the answers are true."""
    counts = Counter(answers)
    return counts[True] > counts[False]


def _pattern(cell: bytes) -> bytes:
    """Return a URL's scheme, a file's suffix, or the cell with a mark for each number or month."""
    if match := _URL_OR_FILE.fullmatch(cell):
        return match[1] or match[2]
    return _NUMBER_OR_MONTH.sub(b"#", cell)


def _is_sentence(cell: bytes) -> bool:
    return len(cell.split()) > 4 or (b" " in cell and cell.endswith((b".", b"!", b"?")))
