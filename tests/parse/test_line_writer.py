"""Lines of CSV and JSON, against Python's own modules."""

import csv
import io
import json
import random

import numpy as np
import pytest

from feedline.parse.line_writer import Lines, rows_starting_with
from feedline.schema import TextColumn

ROWS = 300
SIGNS = [*map(chr, range(0x80)), "é", "\ufeff", "😀"]


def random_texts(rng, count):
    """Their lengths lie around the steps in which they are copied, and a few are far longer."""
    signs = rng.choice(["ab", 'abcdefgh"', "abc ", SIGNS])
    lengths = [0, 1, 2, 15, 16, 17, 31, 32, 33, rng.choice([5, 5, 100, 30_000])]
    return ["".join(rng.choices(signs, k=rng.choice(lengths))) for _ in range(count)]


def filled(lines, labels, rng):
    """Add a column of a random kind for each label, and return the rows of their values."""
    columns = []
    for label in labels:
        is_null = np.array([rng.random() < 0.2 for _ in range(ROWS)])
        kind = rng.choice(["text", "codes", "int64", "int8", "float64"])
        if kind == "text":
            values = random_texts(rng, ROWS)
            lines.add_text(label, TextColumn.from_array(["before", *values])[1:], is_null)
        elif kind == "codes":
            entries, codes = random_texts(rng, 7), rng.choices(range(7), k=ROWS)
            lines.add_text(label, TextColumn.from_array(entries), is_null, np.array(codes))
            values = [entries[code] for code in codes]
        else:
            numbers = [rng.randrange(-(2**63), 2**63) >> rng.randrange(64) for _ in range(ROWS)]
            lines.add_numbers(label, array := np.array(numbers).astype(kind), is_null)
            values = array.tolist()
        columns.append([None if null else v for v, null in zip(values, is_null, strict=True)])
    return list(zip(*columns, strict=True))


def texts_of(lines):
    parts = (TextColumn(*lines.format(*rows)) for rows in [(0, 1), (1, 1), (1, ROWS)])
    return [text for part in parts for text in part.tolist()]


@pytest.mark.parametrize("seed", range(20))
def test_json_is_what_python_writes(seed):
    rng, lines = random.Random(seed), Lines(ROWS, b"}", is_json=True)
    names = ["a", "b" * 12, "c" * 13, "d" * 40]
    labels = [f'{start}"{name}":'.encode() for start, name in zip("{,,,", names, strict=True)]
    objects = [dict(zip(names, row, strict=True)) for row in filled(lines, labels, rng)]
    expected = [json.dumps(row, ensure_ascii=False, separators=(",", ":")) for row in objects]
    assert texts_of(lines) == expected


@pytest.mark.parametrize("seed", range(20))
def test_csv_is_what_python_reads(seed):
    rng, lines = random.Random(seed), Lines(ROWS, b"\n", is_json=False)
    rows = filled(lines, [b";"] * rng.choice([1, 2, 6]), rng)
    found = csv.reader(io.StringIO("".join(texts_of(lines)), newline=""), delimiter=";")
    assert list(found) == [["" if value is None else str(value) for value in row] for row in rows]


@pytest.mark.parametrize(
    ("offsets", "codes"),
    [([0, 2, 1], None), ([0, 1, 9], None), ([-1, 1, 2], None), ([0, 3], [0, 1]), ([0, 3], [0, -1])],
)
def test_nothing_is_read_outside_the_text(offsets, codes):
    lines = Lines(2, b"\n", is_json=False)
    with pytest.raises(ValueError, match="outside the text"):
        lines.add_text(b",", TextColumn(np.zeros(3, np.uint8), np.array(offsets)), None, codes)
        lines.format(0, 2)


def test_an_empty_row_starts_with_nothing():
    assert rows_starting_with(TextColumn.from_array(["", "=a", "a=", "+", ""]), b"=+") == [1, 3]
