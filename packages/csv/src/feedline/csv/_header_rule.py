"""Whether a table's first row holds names: each of its cells is compared with those below it."""

import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

from feedline.csv._sample import Sample, is_date, is_missing, is_value, is_word, is_year


class Vote(Enum):
    """What one column says of its first cell."""

    NAME = auto()
    """It is a word above numbers or dates."""
    NEW = auto()
    """It is none of the few categories below it, or is a number above text."""
    NONE = auto()
    SIMILAR = auto()
    """It could be one of the cells below it, but so could a name."""
    OTHER_SIZE = auto()
    """It is a number above numbers, none of which has as many digits."""
    VALUE = auto()
    """It is a number or a date like one below it."""
    TEXT = auto()
    """It is one of the categories below it, or differs from those cells only in its digits."""


class Verdict(Enum):
    NAMES = auto()
    DATA = auto()
    EITHER = auto()
    NO_EVIDENCE = auto()
    """The row is text above text, as most headers of tables without numbers are."""


def judge(sample: Sample, top: int) -> Verdict:
    """Return what the row `top` of the sample is."""
    row = sample.row(top)
    named = [i for i in sample.number_columns(top + 1) if i < len(row) and is_word(row[i])]
    if 2 * len(named) > len(row):  # The other columns could not outvote these.
        return Verdict.NAMES

    # Files that were joined end to end repeat their header.
    rows = sample.rows(top + 1)
    below = [other for other in rows if other != row] or rows
    columns: list[Sequence[bytes]] = list(zip(*below, strict=True))
    columns += [()] * (len(row) - len(columns))
    votes = Counter(map(_vote, row, columns))
    labels = Verdict.DATA if votes[Vote.TEXT] else _judge_labels(row, below, columns, votes)
    for_names = votes[Vote.NAME] + votes[Vote.NEW]
    for_data = votes[Vote.VALUE] + votes[Vote.OTHER_SIZE] + votes[Vote.TEXT]

    if labels is Verdict.NAMES:
        return Verdict.NAMES
    if votes[Vote.NAME]:
        is_header = for_names > for_data or labels is Verdict.EITHER
        return Verdict.NAMES if is_header else Verdict.EITHER
    if labels is Verdict.EITHER:
        return Verdict.EITHER
    most_are_alike = 2 * (for_data + votes[Vote.SIMILAR]) >= sum(map(bool, row))
    if any(map(is_value, row)):
        is_data = for_data > for_names or not (for_names or any(map(is_word, row)))
        return Verdict.DATA if is_data else Verdict.EITHER
    if for_data:
        return Verdict.DATA if most_are_alike and for_data > for_names else Verdict.EITHER
    if (most_are_alike and votes[Vote.SIMILAR] > for_names) or len(below) < len(rows):
        return Verdict.EITHER
    return Verdict.NO_EVIDENCE


def _vote(cell: bytes, column: Sequence[bytes]) -> Vote:
    present = [other for other in column if not is_missing(other)]
    if not cell or not present:
        return Vote.NONE
    values = list(filter(is_value, present))
    holds_values = len(values) >= 0.8 * len(present)
    if is_value(cell):
        if not values:
            return Vote.NEW
        if is_date(cell) and not any(map(is_date, values)):
            return Vote.NAME
        return Vote.VALUE if _size(cell) in map(_size, values) else Vote.OTHER_SIZE
    if holds_values:
        if cell in column:
            return Vote.TEXT
        return Vote.SIMILAR if is_missing(cell) else Vote.NAME
    return _vote_on_text(cell, column, present)


def _vote_on_text(cell: bytes, column: Sequence[bytes], present: list[bytes]) -> Vote:
    distinct = set(present)
    if distinct == {cell} and len(present) < len(column):
        return Vote.NONE  # A survey's tick box repeats its name where it is ticked.
    if cell in column:
        return Vote.TEXT if 2 * len(distinct) <= len(present) + 1 else Vote.SIMILAR
    pattern = _without_digits(cell)
    if pattern != cell and _most([_without_digits(other) == pattern for other in present]):
        return Vote.TEXT
    if _is_sentence(cell) and _most([b" " in other for other in present]):
        return Vote.SIMILAR
    return Vote.NEW if 4 * len(distinct) <= len(present) else Vote.NONE


def _judge_labels(
    row: list[bytes], below: list[list[bytes]], columns: list[Sequence[bytes]], votes: Counter[Vote]
) -> Verdict:
    """Judge a row that ends in rising numbers, as names such as `0,1,2` or `id,2019,2020` do."""
    positions = [i for i, cell in enumerate(row) if is_value(cell)]
    if not positions or any(row[i] and not is_value(row[i]) for i in range(positions[0], len(row))):
        return Verdict.DATA
    span = slice(positions[0], positions[-1] + 1)
    numbers, count = _numbers(row[span]), len(positions)
    if not _rise(numbers):
        return Verdict.DATA

    others = [_numbers(other[span]) for other in below]
    is_typical = _most(
        [_most([_size(cell) == _size(row[i]) for cell in columns[i] if cell]) for i in positions]
    )
    is_odd_one_out = bool(below) and not is_typical
    has_corner, has_words = positions[0] > 0, any(row[: positions[0]])
    are_years = all(map(is_year, row[span]))
    from_zero = row[span] == [b"%d" % i for i in range(count)] and not (has_words and count < 3)
    from_one = row[span] == [b"%d" % (i + 1) for i in range(count)] and has_words and count > 2

    if are_years and has_corner and count > 1 and is_odd_one_out:
        return Verdict.NAMES
    if from_zero and votes[Vote.NEW] and count > 1:
        return Verdict.NAMES
    counts_alone = (from_zero or from_one) and bool(below) and not any(map(_count_up, others))
    if counts_alone and (count >= 6 or (count + has_corner >= 3 and is_odd_one_out)):
        return Verdict.NAMES
    others_seldom_rise = count > 2 and 10 * sum(map(_rise, others)) <= len(others)
    if (
        from_zero
        or from_one
        or (are_years and not is_typical)
        or others_seldom_rise
        or 2 * votes[Vote.OTHER_SIZE] > count
        or (not below and count > 1)
    ):
        return Verdict.EITHER
    return Verdict.DATA


def _size(cell: bytes) -> object:
    """Return what values of one kind share: their digits before any mark, and whether one comes."""
    if is_date(cell) or is_year(cell):
        return is_date(cell)
    unsigned = cell.lstrip(b"+-")
    rest = unsigned.lstrip(b"0123456789")
    return len(unsigned) - len(rest), bool(rest)


def _numbers(cells: list[bytes]) -> list[float]:
    try:
        return [float(cell.replace(b",", b".")) for cell in cells]
    except ValueError:
        return []


def _rise(numbers: list[float]) -> bool:
    return bool(numbers) and all(a < b for a, b in pairwise(numbers))


def _count_up(numbers: list[float]) -> bool:
    return bool(numbers) and all(b == a + 1 for a, b in pairwise(numbers))


def _most(answers: list[bool]) -> bool:
    return 2 * sum(answers) > len(answers)


def _without_digits(cell: bytes) -> bytes:
    """Return the cell with a mark for each number, and for the month of a date in words."""
    return re.sub(rb"\d+(\W[A-Z][a-z]{2}\b)?|\b[A-Z][a-z]{2}(?=\W\d)", b"#", cell)


def _is_sentence(cell: bytes) -> bool:
    return len(cell.split()) > 4 or (b" " in cell and cell.endswith((b".", b"!", b"?")))
