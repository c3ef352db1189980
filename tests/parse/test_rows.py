import csv
import io

import numpy as np
import pytest

from feedline.parse import Dialect, Field, Layout, Problem, Reading, RowParser, Rows, find_rows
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
