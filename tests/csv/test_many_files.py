"""Columns that come from folders or that only some files have, and very many files."""

import gzip
import pickle

import numpy as np
import pytest

from feedline.core.extend import RowIndex
from feedline.csv import CsvError, _tables, read_csv
from feedline.schema import ClassLabel, DataError, Hashed

WAYS = [{}, {"index": False}]


@pytest.fixture
def days(write, tmp_path):
    write("", "t/day=2024-01-01/kind=cat/empty.csv")
    write("v\n1\n2\n", "t/day=2024-01-01/kind=dog/0.csv")
    write("v\n3\n", "t/day=2024-01-02/kind=cat/0.csv")
    return tmp_path / "t"


@pytest.mark.parametrize("way", WAYS)
def test_folders_are_columns(days, read, way):
    columns = read(days, **way)
    assert list(columns) == ["v", "day", "kind"]
    assert columns["kind"] == ["dog", "dog", "cat"]
    assert [str(day) for day in columns["day"]] == ["2024-01-01", "2024-01-01", "2024-01-02"]
    assert read(days, columns=["KIND", "v"], **way) == {"KIND": columns["kind"], "v": [1, 2, 3]}
    assert read(days, columns=["kind"], **way) == {"kind": columns["kind"]}
    assert read(days, types={"kind": ClassLabel(["cat", "dog"])}, **way)["kind"] == [1, 1, 0]
    assert read(days, types=np.float32, **way)["kind"] == columns["kind"]


def test_folder_columns_follow_their_rows(days):
    ds = pickle.loads(pickle.dumps(read_csv(days)))
    for seed in range(5):
        assert {r["v"]: r["kind"] for r in ds.shuffle(seed=seed)} == {1: "dog", 2: "dog", 3: "cat"}


def test_a_column_of_the_files_wins_over_a_folder(write, read, tmp_path):
    write("v,n\n1,7\n", "t/n=2/0.csv")
    assert read(tmp_path / "t") == {"v": [1], "n": [7]}


def test_skipped_rows_take_their_folder_values_with_them(write, read, tmp_path):
    write("v\n1\nx\n", "t/n=1/0.csv")
    write(gzip.compress(b"v\ny\n2\n"), "t/n=2/0.csv.gz")
    with pytest.warns(UserWarning, match="skipped 2"):
        assert read(tmp_path / "t", types=int, on_error="skip") == {"v": [1, 2], "n": [1, 2]}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("cell", "options", "expected"),
    [
        ("7", {"defaults": {"c": -1}}, [-1, 7, -1]),
        ("7", {"defaults": {"C": 0.5}}, [0.5, 7.0, 0.5]),
        ("7", {"defaults": {"c": None}}, [None, 7.0, None]),
        ("x", {"defaults": {"c": "?"}}, ["?", "x", "?"]),
        ("true", {"defaults": {"c": False}}, [False, True, False]),
        ("b", {"defaults": {"c": "a"}, "types": {"c": ClassLabel(["a", "b"])}}, [0, 1, 0]),
        (
            "a",
            {"defaults": {"c": "a"}, "types": {"c": Hashed(9)}},
            [Hashed(9).encode_example("a")] * 3,
        ),
    ],
)
def test_a_column_that_some_files_lack_takes_its_default(write, read, way, cell, options, expected):
    paths = [write("a\n1\n"), write(f"c,a\n{cell},2\n"), write("a\n3\n")]
    (name,) = options["defaults"]
    columns = read(paths, **options, **way)
    assert columns == {"a": [1, 2, 3], name: expected}
    assert isinstance(expected[1], np.integer) or type(columns[name][1]) is type(expected[1])


def test_such_columns_can_be_stacked_and_shuffled(write, tmp_path):
    write("a\n1\n", "t/n=5/0.csv")
    write("a,c\n2,7\n", "t/n=6/0.csv")
    ds = read_csv(tmp_path / "t", defaults={"c": 0}).stack("x", ["a", "c", "n"]).shuffle()
    assert sorted(ds.to_arrays()["x"].tolist()) == [[1, 0, 5], [2, 7, 6]]


def test_a_lacking_column_needs_a_default_of_its_own(write):
    paths = [write("a\n1\n"), write("a,c\n2,7\n")]
    for options in ({}, {"defaults": 0}, {"defaults": {"a": 0}}):
        with pytest.raises(CsvError, match=r"0\.csv: it lacks the column 'c'.*defaults="):
            read_csv(paths, **options)
    with pytest.raises(DataError, match="'c': some files lack it"):
        read_csv(paths, types={"c": int}, defaults={"c": None})
    with pytest.raises(ValueError, match="'d'"):
        read_csv(paths, defaults={"c": 0, "d": 0})


def test_a_shuffle_maps_only_some_files_at_once(write, monkeypatch):
    monkeypatch.setattr(RowIndex, "MOST_FILES_AT_ONCE", 10)
    counts, rows = [], _tables.Rows

    def counted_rows(buffers, *spans):
        counts.append(len(buffers))
        return rows(buffers, *spans)

    monkeypatch.setattr(_tables, "Rows", counted_rows)
    ds = read_csv([write(f"v\n{i}\n") for i in range(300)]).shuffle()
    assert sorted(ds.to_arrays()["v"].tolist()) == list(range(300))
    assert max(counts) == 10


def test_an_error_in_a_shuffle_of_files_names_its_own_file(write):
    paths = [write("v\n" + "1\n" * 500), write("v\n2\nx\n"), write("v\n" + "3\n" * 500)]
    with pytest.raises(CsvError, match=r"1\.csv, line 3.*'x'"):
        read_csv(paths, types=int).shuffle().to_arrays()
