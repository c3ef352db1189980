"""Whether a table's first row holds names, judged by the votes of its columns."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise

from feedline.csv._sample import Sample, is_value, is_word, is_year
from feedline.csv._votes import Vote, count_votes, most, size_of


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
    votes = count_votes(row, columns)
    if any(map(is_value, row)):
        return _judge_with_values(row, below, columns, votes)
    return _judge_text(row, votes, is_repeated=len(below) < len(rows))


def _judge_text(row: list[bytes], votes: Counter[Vote], is_repeated: bool) -> Verdict:
    """Judge a row with no number or date. Most such rows are names, so data needs more proof."""
    for_names = votes[Vote.NAME] + votes[Vote.NEW]
    for_data = votes[Vote.CATEGORY] + votes[Vote.PATTERN]
    if votes[Vote.NAME]:
        return Verdict.NAMES if for_names >= for_data else Verdict.EITHER
    alike, filled = for_data + votes[Vote.SIMILAR], sum(map(bool, row))
    if for_data:
        # A pattern counts twice, since a name may be a category but is hardly a code or a URL.
        is_data = for_data > for_names and 2 * (alike + votes[Vote.PATTERN]) > filled
        return Verdict.DATA if is_data else Verdict.EITHER
    if is_repeated or (alike and 2 * alike >= filled and alike >= for_names):
        return Verdict.EITHER
    return Verdict.NO_EVIDENCE


def _judge_with_values(
    row: list[bytes], below: list[list[bytes]], columns: list[Sequence[bytes]], votes: Counter[Vote]
) -> Verdict:
    """Judge a row that holds numbers or dates."""
    like_text_below = votes[Vote.CATEGORY] + votes[Vote.PATTERN]
    for_names = votes[Vote.NAME] + votes[Vote.NEW]
    for_data = votes[Vote.VALUE] + votes[Vote.OTHER_SIZE] + like_text_below
    labels = Verdict.DATA if like_text_below else _judge_labels(row, below, columns, votes)
    if labels is Verdict.NAMES:
        return Verdict.NAMES
    if votes[Vote.NAME]:
        ends_in_labels = labels is Verdict.EITHER and _are_in_order(_after_the_names(row))
        return Verdict.NAMES if for_names > for_data or ends_in_labels else Verdict.EITHER
    if labels is Verdict.EITHER:
        return Verdict.EITHER
    is_data = for_data > for_names or not (for_names or any(map(is_word, row)))
    return Verdict.DATA if is_data else Verdict.EITHER


def _judge_labels(
    row: list[bytes], below: list[list[bytes]], columns: list[Sequence[bytes]], votes: Counter[Vote]
) -> Verdict:
    """Judge whether the row's numbers are names, as in `0,1,2,label` or `id,2019,2020`."""
    positions = [i for i, cell in enumerate(row) if is_value(cell)]
    span, count = slice(positions[0], positions[-1] + 1), len(positions)
    has_corner, has_words = positions[0] > 0, any(map(is_word, row))
    are_unlike = 2 * votes[Vote.OTHER_SIZE] > count
    if not _are_in_order(row[span]):
        # Ids and codes come in any order. Alone, such numbers are mostly just an unusual row.
        if has_words:
            could_be_names = 2 * votes[Vote.OTHER_SIZE] >= count
        else:
            lacks_corner = not row[0] and len(below) > 2
            could_be_names = are_unlike and (lacks_corner or row[:3] == _counting(0, 3))
        return Verdict.EITHER if could_be_names else Verdict.DATA

    others = [_numbers(other[span]) for other in below]
    is_typical = most(
        most(size_of(cell) == size_of(row[i]) for cell in columns[i] if cell) for i in positions
    )
    are_years = all(map(is_year, row[span]))
    from_zero = row[span] == _counting(0, count) and not (has_words and count < 3)
    from_one = row[span] == _counting(1, count) and has_words and count > 2

    is_series = count > 2 or (count == 2 and _count_up(sorted(_numbers(row[span]))))
    if are_years and is_series and (has_corner or has_words) and below and not is_typical:
        return Verdict.NAMES
    if from_zero and count > 1 and (votes[Vote.NEW] or votes[Vote.NAME]):
        return Verdict.NAMES
    counts_alone = (from_zero or from_one) and bool(below) and not any(map(_count_up, others))
    if counts_alone and (count >= 6 or (count + has_corner >= 3 and are_unlike)):
        return Verdict.NAMES
    others_seldom_rise = 10 * sum(map(_rise, others)) <= len(others)
    if (
        from_zero
        or from_one
        or are_unlike
        or (are_years and not is_typical)
        or (count > 2 and _rise(_numbers(row[span])) and others_seldom_rise)
        or (not below and count > 1)
    ):
        return Verdict.EITHER
    return Verdict.DATA


def _after_the_names(row: list[bytes]) -> list[bytes]:
    """Return the cells from the first number or date on, without the empty ones."""
    first = next(i for i, cell in enumerate(row) if is_value(cell))
    return list(filter(None, row[first:]))


def _are_in_order(cells: list[bytes]) -> bool:
    """Whether the cells are rising numbers, or years with the latest first."""
    numbers = _numbers(cells)
    return _rise(numbers) or (all(map(is_year, cells)) and _rise(numbers[::-1]))


def _counting(first: int, count: int) -> list[bytes]:
    return [b"%d" % (first + i) for i in range(count)]


def _numbers(cells: list[bytes]) -> list[float]:
    try:
        return [float(cell.replace(b",", b".")) for cell in cells]
    except ValueError:
        return []


def _rise(numbers: list[float]) -> bool:
    return bool(numbers) and all(a < b for a, b in pairwise(numbers))


def _count_up(numbers: list[float]) -> bool:
    return bool(numbers) and all(b == a + 1 for a, b in pairwise(numbers))
