import gzip
import os
import pickle
import tracemalloc

import numpy as np
import pytest

from feedline.core import FileChangedError
from feedline.csv import CsvError, CsvWarning, read_csv
from feedline.parse import MAX_ROW_BYTES
from feedline.schema import ClassLabel

TYPES = {"n": np.int8, "x": np.float32, "t": str, "c": ClassLabel(["a"])}
TOP = b'n,x,t,c\r\n1,2,"two\r\nlines",a\r\n\r\n' + b"1,2,t,a\r\n" * 300
BAD_ROWS = [
    (b"one,2,t,a", "n", "one", "na_values="),
    (b"1.5,2,t,a", "n", "1.5", "float"),
    (b"128,2,t,a", "n", "128", "'n': int"),
    (b",2,t,a", "n", "", "defaults="),
    (b"1,-3e50,t,a", "x", "-3e50", "'x': float"),
    (b"1,2,\xff,a", "t", b"\xff", "encoding="),
    (b"1,2,t,b", "c", "b", "classes"),
    (b"1,2,t", "c", "1,2,t", "3 fields, but 4"),
    (b"1,2,t,a,5", None, "1,2,t,a,5", "5 fields, but 4"),
    (b'1,2,"a"b,a', "t", '1,2,"a"b,a', "quote twice"),
]


@pytest.mark.parametrize("access", ["in order", "shuffled", "compressed"])
@pytest.mark.parametrize(("row", "column", "value", "fix"), BAD_ROWS)
def test_an_error_names_file_line_column_value_and_fix(write, access, row, column, value, fix):
    text = TOP + row + b"\r\n1,2,t,a\r\n"
    path = write(gzip.compress(text) if access == "compressed" else text)
    ds = read_csv(path, types=TYPES)
    with pytest.raises(CsvError, match=fix) as caught:
        list(ds.shuffle() if access == "shuffled" else ds)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.column, error.value) == (str(path), 305, column, value)
    assert isinstance(error, ValueError) and f"{path}, line 305" in str(error)


def test_a_short_row_raises_even_if_its_missing_field_is_not_wanted(read):
    with pytest.raises(CsvError, match="line 305"):
        read(TOP + b"1,2,t\n", columns=["n"], types={"n": int})


def test_skipping_counts_and_places_the_bad_rows(write):
    text = TOP + b"".join(row + b"\n1,2,t,a\n" for row, *_ in BAD_ROWS)
    ds = read_csv(write(text), types=TYPES, on_error="skip")
    for narrowed in (ds, ds.select("n")):
        with pytest.warns(CsvWarning, match="skipped 10 bad rows"):
            assert len(narrowed.to_arrays()["n"]) == 311
        assert [error.line for error in ds.skipped.places] == list(range(305, 325, 2))
    with pytest.raises(TypeError, match="stream"):
        len(ds)


def test_skipping_never_drops_the_good_rows_that_a_stray_quote_swallowed(read):
    with pytest.raises(CsvError, match="line 3"):
        read('a,b\n1,x\n2,"open\n3,y\n4,"z"\n', types=str, on_error="skip")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_unclosed_quote(read, pack):
    with pytest.raises(CsvError, match=r"line 305, column 't'.*not closed"):
        read(pack(TOP + b'1,2,"open,a\n1,2,t,a\n'), types=TYPES)


def test_an_unclosed_quote_in_a_huge_file_is_refused_in_bounded_memory(write):
    path = write(b'a,b\n1,2\n3,4\n5,6\n7,"open\n' + b"1,2\n" * 1000)
    os.truncate(path, 64 << 30)
    tracemalloc.start()
    try:
        with pytest.raises(CsvError, match=r"line 5.*limit of 64 MiB"):
            len(read_csv(path, types=str))
        assert tracemalloc.get_traced_memory()[1] < MAX_ROW_BYTES
    finally:
        tracemalloc.stop()


def test_large_fields_and_wide_rows_below_the_limits(read):
    assert read(f'a,b\n1,"{"x," * 5_000_000}"\n')["b"] == ["x," * 5_000_000]
    names = [f"c{i}" for i in range(20_000)]
    assert read(",".join(names) + "\n" + ",".join(["7"] * 20_000)) == {name: [7] for name in names}


def test_too_many_columns(read):
    with pytest.raises(CsvError, match="limit of 250,000"):
        read("a," * 250_001 + "a\n")


def test_missing_and_empty_files(tmp_path, read):
    for path in (tmp_path / "absent.csv", tmp_path / "*.csv", tmp_path):
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            read_csv(path)
    with pytest.raises(CsvError, match="empty"):
        read("")
    assert read("a,b\n") == {"a": [], "b": []}


@pytest.mark.parametrize(
    "change",
    [
        lambda path: os.truncate(path, 10),
        lambda path: path.write_bytes(path.read_bytes().replace(b"1", b"2")),
        lambda path: (
            path.with_suffix(".new").write_bytes(b"v\n3\n"),
            path.with_suffix(".new").replace(path),
        ),
        lambda path: path.unlink(),
    ],
    ids=["cut", "rewritten", "replaced", "deleted"],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_a_file_that_changes_in_mid_epoch(write, change, threads):
    path = write(b"v\n" + b"1111111\n" * 500_000)
    iterator = iter(read_csv(path, threads=threads).shuffle().batch(1000))
    next(iterator)
    change(path)
    with pytest.raises(FileChangedError, match=path.name):
        for batch in iterator:
            assert (batch["v"] == 1111111).all()
