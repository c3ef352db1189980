"""CSV rows and cells in `feedline.parse`, against Python's `csv`. Two bytes choose the options."""

import csv
import io
from functools import lru_cache

import numpy as np
from fuzzing import attempt, exactly, on_all_kernels

from feedline import parse
from feedline.schema import Bytes, ClassLabel, Hashed, Tensor, Text, Timestamp

FEATURES = [
    Text(),
    Hashed(1 << 40),
    Tensor((), np.float32),
    Tensor((), np.int16),
    Tensor((), bool),
    ClassLabel(["a", "bc", "é"]),
    Timestamp(),
    Timestamp("%d/%m/%y %H:%M%z", unit="ns"),
]
SEEDS = [
    b'\0\0a,"b ""c"""\r\n9" pan,"x\ny"\n\n1,2,3\n"open',
    b"\x09\3" + "é;😀\nbc;a\r".encode(),
    b"\x10\2" + b"1.5,-2,3e4,NA,5\n" * 3,
    b"\x1e\x01-7\t12\n32768\t3.0\n",
    b"\x20\0true,no\n1,F\n",
    b"\x28\0a,bc\nNA,x\n",
    b"\x30\0002024-02-29T12:30:00.25+01:00,2024-01-01\n1999-12-31 23:59:59Z,\n",
    b"\x38\00031/12/99 23:59+0100\n",
]


@lru_cache(maxsize=256)
def parser(layout, feature):
    fields = tuple(parse.Field(i, parse.Reading(feature)) for i in range(layout.width))
    if fields[0].reading.can_store_as(np.dtype(np.float32)):
        return parse.RowParser(layout, {"all": parse.Matrix(fields, np.dtype(np.float32))})
    return parse.RowParser(layout, {str(field.position): field for field in fields})


def convert(rows, layout, feature):
    """Each row's values, or None for a bad row."""
    block, faults = parser(layout, feature).parse(rows, all_faults=True)
    bad = {fault.row for fault in faults}
    values = zip(*(column.tolist() for column in block.values()), strict=True)
    return [None if number in bad else list(row) for number, row in enumerate(values)]


def read(text, dialect, feature):
    starts, end = parse.find_rows(exactly(text), dialect, 0, len(text))
    width = min(len(parse.split_row(exactly(text), dialect)), 600)
    layout = parse.Layout(dialect, width, width)
    stops = np.append(starts, end)[1:]
    rows = parse.Rows([exactly(text)], starts, stops)
    backwards = parse.Rows([exactly(text)], starts[::-1].copy(), stops[::-1].copy())
    values = convert(rows, layout, feature)
    assert repr(convert(backwards, layout, feature)[::-1]) == repr(values)
    fields = [parse.Field(i, parse.Reading(Text())) for i in range(min(width, 9))]
    kinds = parse.survey(rows, layout, fields, narrow=True).counts.tolist()
    return end, width, convert(rows, layout, Bytes()), values, kinds


def check(data):
    first, second = data[:2].ljust(2, b"\0")
    delimiter, quoting, feature = ",;\t "[first % 4], not first & 4, FEATURES[first // 8 % 8]
    text = (data[2:] * (1, 1, 5, 40)[second % 4])[:20_000]  # repeats reach a second tile
    dialect = parse.Dialect(delimiter, quoting, keep_blank_lines=True)
    end, width, cells, values, _ = on_all_kernels(read, text, dialect, feature)
    assert parse.count_lines(exactly(text)) == len((text + b".").splitlines()) - 1

    style = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    lines = io.StringIO(text.decode("latin-1"), newline="")
    reader = csv.reader(lines, delimiter=delimiter, quoting=style, strict=True)
    if (expected := attempt(csv.Error, list, reader)) is None:
        assert end < len(text) or None in cells or b'" ' in text  # spaces may follow a quote
        return
    expected = [[cell.encode("latin-1") for cell in row or [""]] for row in expected]
    assert (end, cells) == (len(text), [row if len(row) == width else None for row in expected])
    if isinstance(feature, Text):
        assert values == [
            row and attempt(UnicodeError, list, map(bytes.decode, row)) for row in cells
        ]
