"""`read_csv` with everything inferred, and with nothing inferred against Python's `csv`."""

import csv
import gzip
import io
from unittest.mock import patch

from fuzzing import attempt, file_of, kernels

from feedline.csv import _files, _index, read_csv
from feedline.parse import simd
from feedline.schema import DataError

SEEDS = [
    b'\0a,b,c\n1,2.5,"x, ""y"""\r\n3,NA,2024-01-01\n',
    b"\1" + "Sales\n\ncity;zip;share;\r\nKöln;01234;0,5;\r\n;;;\n".encode("utf-16"),
    b"\2\xef\xbb\xbfsep=|\nv|t\ntrue|2024-01-01T10:00Z\nfalse|\n",
    b'\3# note\nx\ty\n"1,234.5"\t9007199254740993\n7\t1/2/2020\n',
    b"\4v\n1\n\n5 kg\n",
    b"\5" + gzip.compress(b"1,2\n3,4\n", mtime=0),
]
SEEDS += [options + SEEDS[0][1:] for options in (b"\x10", b"\x20")]


def columns(path, **options):
    arrays = read_csv(path, threads=1, **options).to_arrays()
    return {name: (array.dtype, array.tolist()) for name, array in arrays.items()}


def check(data):
    options, text = sum(data[:1]), data[1:]
    path = file_of(text, "table.csv")
    if options & 16:
        attempt(DataError, columns, path, on_error="skip", types=float if options & 1 else None)
    elif options & 32:
        check_cells(path, text)
    else:
        whole = attempt(DataError, columns, path)
        size = (3, 7, 64, 1000)[options % 4]
        with (
            kernels(simd.available()[-1]),
            patch.object(_files, "SECTION_BYTES", size),
            patch.object(_index, "SECTION_BYTES", size),
        ):
            in_pieces = attempt(DataError, columns, path, index=not options & 4)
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
