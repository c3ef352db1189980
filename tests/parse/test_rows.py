import csv
import io

import numpy as np
import pytest

from feedline.parse import (
    Dialect,
    Field,
    Kind,
    Layout,
    Problem,
    Reading,
    RowParser,
    Rows,
    find_rows,
    survey,
)
from feedline.schema import Bytes, Text, TextColumn

LAYOUT = Layout(Dialect(), 2, 2)


def rows_in(text):
    data = np.frombuffer(text, np.uint8)
    starts, end = find_rows(data, LAYOUT.dialect, 0, len(text))
    return Rows([data], starts, np.append(starts, end)[1:])


@pytest.mark.parametrize("count", [0, 1, 3000])
@pytest.mark.parametrize("text_as_bytes", [False, True])
def test_text_equals_what_the_csv_module_wrote(count, text_as_bytes):
    choices = ["", "-", "é", 'a "b", c', "x" * 32, "y" * 33, "z" * 500]
    # Sorted cells make the first rows a poor guide to the size of the column.
    cells = sorted(np.random.default_rng(0).choice(choices, count).tolist(), key=len)
    file = io.StringIO()
    csv.writer(file).writerows([cell, "end"] for cell in cells)
    outputs = {
        "text": Field(0, Reading(Text())),
        "filled": Field(0, Reading(Text(), default="gap" * 20, na_values=("-",))),
        "bytes": Field(0, Reading(Bytes())),
    }
    parser = RowParser(LAYOUT, outputs, text_as_bytes)
    block, faults = parser.parse(rows_in(file.getvalue().encode()))
    assert not faults and isinstance(block["text"], TextColumn if text_as_bytes else np.ndarray)
    assert block["text"].tolist() == cells
    assert block["filled"].tolist() == ["gap" * 20 if c in ("", "-") else c for c in cells]
    assert block["bytes"].tolist() == [cell.encode() for cell in cells]


@pytest.mark.parametrize("all_faults", [False, True])
def test_bad_rows_leave_a_readable_column(all_faults):
    parser = RowParser(LAYOUT, {"text": Field(0, Reading(Text()))}, text_as_bytes=True)
    block, faults = parser.parse(rows_in(b"\xff,1\n" + b"a,1\n" * 9999), all_faults)
    assert faults == [(0, 0, Problem.NOT_UTF8)]
    texts = block["text"].tolist()
    assert len(texts) == 10_000 and texts[:2] == ["", "a"]


@pytest.mark.parametrize("first", ["word", "1"])
@pytest.mark.parametrize(
    ("kinds", "cells"),
    [
        ({Kind.TEXT}, ["N14228", "t", "nab", "India", "Xy", "é", "tru"]),
        ({Kind.TEXT}, ["7f3a", "0000000a", "00000000a", "1e5x", "12 kg", "_1", "N5", "-", "#1"]),
        ({Kind.REAL}, ["1e5", "12345E-2", "\u22121.5", " 1.5", ".5", "+1.5"]),
        ({Kind.GAP}, ["#N/A", "-NaN", "9x"]),
        ({Kind.GAP}, ["", "NA", "n/a", "Null", "nan", "XX", " XX"]),
        ({Kind.BOOL}, ["true", "FALSE"]),
        ({Kind.REAL}, ["Inf", "infinity", "1.5"]),
        ({Kind.ZONED_TIME}, ["2013-01-01T10:00:00Z"]),
        ({Kind.TEXT, Kind.PUNCTUATED}, ["1,000", "1\u00a0000", "1\u2019000"]),
    ],
)
def test_the_kind_of_a_cell_does_not_depend_on_the_cells_above_it(first, kinds, cells):
    text = "".join(f'"{cell}",5\n' for cell in [first, *cells]).encode()
    reading = Reading(Text(), na_values=("XX", "9x") if "9x" in cells else ("XX",))
    found = survey(rows_in(text), LAYOUT, [Field(1, reading), Field(0, reading)] * 2)
    expected = np.zeros((2, Kind.KINDS), int)
    expected[0, Kind.INTEGER] = len(cells) + 1
    expected[1, list(kinds)] = len(cells)
    expected[1, Kind.TEXT if first == "word" else Kind.INTEGER] += 1
    assert found.counts.tolist() == expected.tolist() * 2
