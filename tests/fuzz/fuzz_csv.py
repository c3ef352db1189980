"""`read_csv`, with options that the first three bytes choose, and against Python's `csv`."""

import csv
import gzip
import io
from unittest.mock import patch

import numpy as np
from fuzzing import attempt, file_of, kernels

from feedline.core._internal.readers import row_index
from feedline.csv import _files, read_csv
from feedline.parse import simd
from feedline.schema import ClassLabel, DataError, Hashed, Timestamp

TABLES = [
    b'a,b,c\n1,2.5,"x, ""y"""\r\n3,NA,2024-01-01\n',
    "Sales\n\ncity;zip;share;\r\nKöln;01234;0,5;\r\n;;;\n".encode("utf-16"),
    b"\xef\xbb\xbfsep=|\nv|t\ntrue|2024-01-01T10:00Z\nfalse|\n",
    b'# note\nx\ty\n"1,234.5"\t9007199254740993\n7\t1/2/2020\n',
    b"v\n1\n\n5 kg\n",
    gzip.compress(b"1,2\n3,4\n", mtime=0),
]
TYPES = [
    (None, b"1.234,5;x\n-7;\n"),
    (np.float32, b"1e-3,-0.30000000000000004\n,inf\n"),
    (np.int16, b"-32768,3.0\n+7, 1e2\n"),
    (np.uint64, b"18446744073709551615,0\n"),
    (bool, b"true,N\n0,yes\n"),
    (bytes, b'\xff,"a\n""b"\n'),
    (Hashed(1000), b'site,"a ""b"""\n' + b"x" * 70 + b",\n"),
    (ClassLabel(["x", "y"]), b"x,y\n1,x\n"),
    (Timestamp(unit="ns"), b"2024-02-29T10:00:00.123456789+01:30,2024-01-01\n"),
    (Timestamp("%d/%m/%y %H:%M"), b"29/02/24 10:05,\n"),
]
OPTIONS = [
    {"header": False},
    {"header": True},
    {"delimiter": ";"},
    {"decimal": ",", "thousands": "."},
    {"skip_rows": 1},
    {"na_values": ["-7", "x"]},
    {"encoding": "cp1252"},
    {"on_error": "skip"},
]
INFERRED, IN_BULK, AS_TEXT = 0, 16, 32
SEEDS = [bytes([INFERRED + n, 0, 0]) + text for n, text in enumerate(TABLES)]
SEEDS += [bytes([how, 0, 0]) + TABLES[0] for how in (IN_BULK, AS_TEXT)]
SEEDS += [bytes([how, n, 1]) + text for n, (_, text) in enumerate(TYPES) for how in (1, IN_BULK)]
SEEDS += [bytes([2, 0, 1 << n | 2 * (n > 1)]) + TYPES[0][1] * 2 for n in range(len(OPTIONS))]
SEEDS += [bytes([IN_BULK, 0, 0]) + b"1.234567890123456789e-07,2e+10\n"]


def columns(path, **options):
    arrays = read_csv(path, threads=1, **options).to_arrays()
    return {name: (array.dtype, array.tolist()) for name, array in arrays.items()}


def check(data):
    (how, kind, flags), text = data[:3].ljust(3, b"\0"), data[3:]
    if how & AS_TEXT:
        check_cells(file_of(text, "table.csv"), text)
        return
    options = {"types": TYPES[kind % len(TYPES)][0]}
    for bit, option in enumerate(OPTIONS):
        options |= option if flags >> bit & 1 else {}
    size = (3, 7, 64, 1000)[how % 4]
    if how & IN_BULK:  # The vector kernels need many rows, and more than one tile of them.
        text, size = text * min(40_000 // (len(text) + 1), 600), 5000 + size
    path = file_of(text, "table.csv")
    whole = attempt(DataError, columns, path, **options)
    with (
        kernels(simd.available()[-1]),
        patch.object(_files, "SECTION_BYTES", size),
        patch.object(row_index, "SECTION_BYTES", size),
    ):
        in_pieces = attempt(DataError, columns, path, index=not how & 4, **options)
    assert repr(in_pieces) == repr(whole)


def check_cells(path, text):
    found = attempt(DataError, columns, path, types=str, delimiter=",", header=False, skip_rows=0)
    lines = io.StringIO(text.decode("utf-8-sig", "replace"), newline="")
    rows = attempt(csv.Error, list, csv.reader(lines, strict=True))
    if found and rows and text.isascii() and b"\0" not in text and b"sep=" not in text.lower():
        ours = zip(*(values for _, values in found.values()), strict=True)
        assert filled(ours) == filled(rows)


def filled(rows):
    """Blank rows and blank columns at the end may be left out."""
    cells = ([(i, cell) for i, cell in enumerate(row) if cell.strip(" \t")] for row in rows)
    return list(filter(None, cells))
