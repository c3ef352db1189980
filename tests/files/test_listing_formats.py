"""Partitions, splits and columns that only some files have, in each format."""

import json
import pickle
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from feedline.core import FormatError, StateError, read
from feedline.core.files import partition_columns
from feedline.schema import ClassLabel, DataError, Text


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, **columns):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    if path.suffix == ".npz":
        np.savez(path, **columns)
    elif path.suffix == ".npy":
        np.save(path, np.rec.fromarrays(list(columns.values()), names=list(columns)))
    elif path.suffix == ".csv":
        pytest.importorskip("feedline.csv")
        lines = [columns, *(row.values() for row in rows)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    else:
        pa = pytest.importorskip("pyarrow")
        pytest.importorskip("feedline.arrow")
        if path.suffix == ".jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        elif path.suffix == ".parquet":
            pytest.importorskip("pyarrow.parquet").write_table(pa.table(columns), path)
        else:
            with pa.ipc.new_file(path, pa.table(columns).schema) as writer:
                writer.write(pa.table(columns))


def lists(dataset):
    copy = pickle.loads(pickle.dumps(dataset))
    return {name: column.tolist() for name, column in copy.to_arrays().items()}


@pytest.fixture(params=["csv", "jsonl", "parquet", "arrow", "npy", "npz"])
def suffix(request):
    return request.param


@pytest.fixture(params=["disk", "memory"])
def place(request, tmp_path):
    """Returns the path or URL of something in the folder `t`."""
    if request.param == "disk":
        return lambda path="": f"t/{path}"
    memory = pytest.importorskip("fsspec").filesystem("memory")

    def url(path=""):
        for file in filter(Path.is_file, Path("t").rglob("*")):
            memory.pipe_file(f"{tmp_path}/{file}", file.read_bytes())
        return f"memory://{tmp_path}/t/{path}"

    return url


def test_partition_folders_are_columns(suffix, place):
    write(f"t/day=2024-01-31/n=7/shop=a%2Fb/0.{suffix}", v=[1, 2])
    write(f"t/day=2024-02-01/n=-1/shop=01/0.{suffix}", v=[3])
    assert lists(read(place())) == {
        "v": [1, 2, 3],
        "day": [date(2024, 1, 31)] * 2 + [date(2024, 2, 1)],
        "n": [7, 7, -1],
        "shop": ["a/b", "a/b", "01"],
    }
    assert lists(read(place("day=2024-02-*"), columns=["day", "v"])) == {
        "day": [date(2024, 2, 1)],
        "v": [3],
    }
    assert lists(read(place(), columns=["n"])) == {"n": [7, 7, -1]}


def test_a_file_outside_the_partitions_has_a_gap(suffix):
    write(f"t/early.{suffix}", v=[1])
    write(f"t/n=5/0.{suffix}", v=[2])
    np.testing.assert_equal(lists(read(f"t/**/*.{suffix}"))["n"], [np.nan, 5])
    assert lists(read(f"t/**/*.{suffix}", defaults={"n": 0}))["n"] == [0, 5]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_partition_may_be_declared(suffix):
    write(f"t/day=2024-01-31/month=01/k=b/0.{suffix}", v=[1])
    types = {"day": Text(), "month": np.int8, "k": ClassLabel(["a", "b"])}
    expected = {"v": [1], "day": ["2024-01-31"], "month": [1], "k": [1]}
    assert lists(read("t", types=types)) == expected


def test_a_renamed_partition_ends_states_and_caches(suffix):
    write(f"t/n=1/0.{suffix}", v=[1, 2, 3])
    rows = read("t").iterator()
    next(rows)
    state = rows.state_dict()
    assert lists(read("t").cache("c"))["n"] == [1, 1, 1]
    Path("t/n=1").rename("t/n=2")
    assert lists(read("t").cache("c"))["n"] == [2, 2, 2]
    with pytest.raises(StateError):
        read("t").iterator().load_state_dict(state)


def test_a_cache_follows_the_default_of_a_partition(suffix):
    write(f"t/n=__HIVE_DEFAULT_PARTITION__/0.{suffix}", v=[1])
    write(f"t/n=5/0.{suffix}", v=[2])
    for default in (0, -1):
        assert lists(read("t", defaults={"n": default}).cache("c"))["n"] == [5, default]


def test_a_stored_column_outranks_its_folder(suffix):
    write(f"t/v=9/0.{suffix}", v=[1])
    assert lists(read("t")) == {"v": [1]}


def test_a_split_keeps_its_partitions(suffix, place):
    write(f"t/train/n=1/0.{suffix}", v=[1])
    write(f"t/train/n=2/0.{suffix}", v=[2])
    write(f"t/test/n=3/0.{suffix}", v=[3])
    with pytest.raises(DataError, match="split='train'"):
        read(place())
    assert lists(read(place(), split="train")) == {"v": [1, 2], "n": [1, 2]}
    assert lists(read(place(), split="test")) == {"v": [3], "n": [3]}


@pytest.mark.parametrize("holder", [0, 1])
def test_a_column_that_only_some_files_have(suffix, holder):
    write(f"t/{holder}.{suffix}", v=[holder], n=[5], s=["x"])
    write(f"t/{1 - holder}.{suffix}", v=[1 - holder])
    if suffix != "jsonl":  # There a key that is absent is a null.
        with pytest.raises(DataError):
            lists(read("t"))
    dataset = read("t", defaults={"n": -1, "s": "none"})
    found = lists(dataset)
    assert (found["n"][holder], found["n"][1 - holder], found["v"]) == (5, -1, [0, 1])
    assert found["s"][1 - holder] == "none" and dataset.schema["n"].dtype == np.int64
    assert sorted(lists(read("t", columns=["n"], defaults={"n": -1}))["n"]) == [-1, 5]


def test_one_number_fills_a_tensor_that_a_file_lacks():
    np.savez("0.npz", v=[0], box=[[1, 2]])
    np.savez("1.npz", v=[1])
    assert lists(read("*.npz", defaults={"box": 0}))["box"] == [[1, 2], [0, 0]]


@pytest.mark.parametrize("deeper", ["cat/1.png", "n=1/0.parquet", "more/0.csv"])
def test_a_table_does_not_hide_deeper_data_of_another_kind(deeper, place):
    pytest.importorskip("feedline.catalog")
    write("t/labels.npz", v=[1])
    Path("t", deeper).parent.mkdir()
    Path("t", deeper).write_text("unread")
    with pytest.raises(FormatError, match="format='npz'"):
        read(place())
    assert lists(read(place(), format="npz")) == {"v": [1]}


@pytest.mark.filterwarnings("error::UserWarning")
def test_json_and_caches_beside_data_do_not_decide_the_format():
    write("t/rows/0.npz", v=[1])
    Path("t/params.json").write_text("{}")
    read("t").cache("t/cache").to_arrays()
    assert lists(read("t")) == {"v": [1]}


def test_a_url_of_an_unknown_kind_names_the_formats():
    pytest.importorskip("fsspec")
    with pytest.raises(FormatError, match="Known formats"):
        read("nosuchscheme://bucket/t")


@pytest.mark.parametrize(
    ("texts", "dtype"),
    [(["1", "-2"], "int64"), (["1", "01"], "T"), (["2024-02-29"], "M8[D]"), (["2023-02-29"], "T")],
)
def test_a_partition_gets_a_type_that_keeps_its_spelling(texts, dtype):
    (column,) = partition_columns([f"k={text}"] for text in texts).values()
    assert column.values.dtype == np.dtype(dtype) and list(map(str, column.values)) == texts
