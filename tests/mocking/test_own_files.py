import copy
import datetime
import pickle
import subprocess
import sys

import numpy as np
import pytest

from feedline.catalog import load, read_images
from feedline.core import from_arrays, read
from feedline.csv import make_csv_dataset, read_csv, read_text
from feedline.mocking import fake, mock_data
from feedline.schema import ClassLabel, DataError, Hashed, Image, Json, Sequence, Sparse, Timestamp

ROWS = [
    {"shop": "Oslo", "count": 3, "price": 9.5, "day": datetime.date(2024, 1, 1)},
    {"shop": "Lima", "count": None, "price": -1.0, "day": datetime.date(2024, 1, 2)},
    {"shop": "", "count": 5, "day": datetime.date(2024, 1, 3)},
]
TEXT = "shop,count,price,day\nOslo,3,9.5,2024-01-01\nLima,,-1.0,2024-01-02\n,5,,2024-01-03\n"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"columns": ["price", "SHOP"]},
        {"types": {"shop": Hashed(100), "count": np.int16}, "defaults": {"count": 7}},
        {"types": {"shop": ClassLabel(["Lima", "Oslo"])}, "defaults": {"shop": "Lima"}},
        {"na_values": {"price": ["-1.0"]}, "defaults": {"price": 0.5}},
        {"defaults": "unknown"},
        {"names": ["a", "b", "c", "d"], "header": True},
    ],
)
def test_own_rows_read_as_the_real_file_does(tmp_path, options):
    (tmp_path / "real.csv").write_text(TEXT)
    real = read_csv(tmp_path / "real.csv", **options).to_arrays()
    with mock_data(files={"sales.csv": ROWS}):
        mocked = read_csv("/nowhere/sales.csv", **options).to_arrays()
    assert list(mocked) == list(real)
    for name, column in real.items():
        assert mocked[name].dtype.kind == column.dtype.kind
        np.testing.assert_array_equal(mocked[name], column)


@pytest.mark.parametrize(
    "filters",
    [
        [("count", ">", 3)],
        [("count", "!=", 3)],
        [("day", ">=", datetime.date(2024, 1, 2)), ("shop", "in", ["Oslo", "Lima"])],
        [[("price", "<", 0)], [("shop", "not in", ["Lima"])]],
    ],
)
def test_filters_keep_the_rows_that_pyarrow_keeps(tmp_path, filters):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "real.parquet")
    expected = pq.read_table(tmp_path / "real.parquet", filters=filters)["shop"].to_pylist()
    with mock_data(files={"*.parquet": ROWS}):
        assert read("a.parquet", filters=filters).to_arrays()["shop"].tolist() == expected


def test_each_form_of_rows_and_of_paths():
    pd = pytest.importorskip("pandas")
    files = {
        "logs/train-1.csv": {"v": np.array([2, 3])},
        "logs/train-0.csv": ({"v": v} for v in (0, 1)),
        "logs/validation.csv": pd.DataFrame({"v": [4]}),
        "other/*.jsonl": from_arrays({"v": [5]}),
    }

    def values(path, **options):
        return read(path, **options).to_arrays()["v"].tolist()

    with mock_data(files=files):
        assert values("logs") == values("logs/*.csv") == [0, 1, 2, 3, 4]
        assert values("logs", split="train") == [0, 1, 2, 3]
        assert values(["logs/validation.csv", "logs/train-1.csv"]) == [4, 2, 3]
        assert values("other") == values("/a/other/b.jsonl") == [5]
        with pytest.raises(DataError, match="no split 'test'"):
            values("logs", split="test")
        with pytest.raises(ValueError, match=r"but not 'real\.csv'"):
            values(["logs/validation.csv", "real.csv"])


def test_a_schema_gives_own_rows_their_types():
    schema = {"label": ClassLabel(["no", "yes"]), "image": Image((2, 2, 3)), "notes": Json()}
    row = {"label": "yes", "image": np.full((2, 2, 3), 7, np.uint8), "notes": {"a": [1]}}
    files = {"a.tar": [row], "bad.tar": [row | {"label": "maybe"}], "photos": [row]}
    with mock_data(3, schemas={"*.tar": schema, "photos": schema}, files=files):
        (found,) = read("a.tar")
        assert (found["label"], found["image"].sum(), found["notes"]) == (1, 84, {"a": [1]})
        assert len(read("other.tar")) == 3
        assert read_images("photos", classes=["yes", "no"], as_supervised=True)[0][1] == 0
        with pytest.raises(DataError, match=r"bad\.tar, column 'label'.*maybe"):
            read("bad.tar")


def test_own_rows_reach_other_readers_and_processes():
    chat = [{"turns": [{"role": "user"}, {"tool": 1}]}, {"turns": []}]
    with mock_data(files={"*.txt": {"text": ["a", "b"]}, "*.csv": ROWS, "*.jsonl": chat}):
        assert [row["text"] for row in read_text("book.txt")] == ["a", "b"]
        assert list(read("chat.jsonl")) == chat
        (batch,) = make_csv_dataset("a.csv", 3, shuffle=False, num_epochs=1)
        assert len(batch["shop"]) == 3
        code = "from feedline.core import read; print(len(read('a.csv')))"
        assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"3"


@pytest.mark.parametrize("rows", ["a,b", [1, 2], {"a": [1], "b": [1, 2]}, 5])
def test_what_is_not_rows_raises(rows):
    with (
        pytest.raises((TypeError, DataError), match=r"files\['a\.csv'\]"),
        mock_data(files={"a.csv": rows}),
    ):
        pass


def test_info_agrees_with_a_dict_of_sizes():
    with mock_data({"train": 10, "test": 6, "train[:1%]": 2}):
        for split in ("train", "test", "all", "train[:80%]+test", "train[:1%]", "test[2:5000]"):
            ds, info = load("mnist", split, with_info=True)
            assert info.splits[split].num_examples == len(ds)
        assert list(info.splits) == ["train", "test"]
        assert pickle.loads(pickle.dumps(copy.copy(info))).splits.total_num_examples == 16
    with mock_data(3):
        assert load("mnist", with_info=True)[1].splits["train"].num_examples == 60_000


def test_fake_rows_of_json_and_sparse_features():
    rows = fake({"a": Json(), "b": Sequence(Json())}, 40, missing=0.5).to_arrays()
    assert {type(value) for value in rows["a"]} == {dict, type(None)}
    records = pytest.importorskip("feedline.records")
    with mock_data(4, schemas={"*.libsvm": {"features": Sparse(10), "label": float}}):
        rows = records.read_libsvm("a.libsvm", num_features=50, dtype=np.float64).to_arrays()
    assert (rows["features"].shape, rows["features"].dtype) == ((4, 50), np.float64)


@pytest.mark.parametrize(
    ("paths", "options"),
    [
        ("logs", {}),
        ("logs/*/*.csv", {}),
        ("logs/day=2", {}),
        (["logs/day=2/a.csv", "logs/day=2/a.csv"], {}),
        ("train", {"split": "train"}),
        ("train/a.csv", {}),
        ("a.csv", {"types": {"t": Timestamp()}}),
    ],
)
def test_paths_give_the_rows_that_real_files_do(paths, options, tmp_path, monkeypatch):
    names = ["a.csv", "logs/day=2/a.csv", "logs/day=10/a.csv"]
    names += ["train/a.csv", "train/train.csv", "train/test.csv"]
    files = {name: {"v": [n], "t": ["2024-01-02"]} for n, name in enumerate(names)}
    options = {"types": {"t": str}} | options
    monkeypatch.chdir(tmp_path)
    with mock_data(files=files):
        mocked = read(paths, **options).to_arrays()
    for number, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"v,t\n{number},2024-01-02\n")
    np.testing.assert_equal(mocked, read(paths, **options).to_arrays())


def test_a_gap_rounds_no_id():
    with mock_data(files={"a.csv": {"id": [2**60 + 1, None]}}):
        assert read("a.csv", defaults={"id": 0}).to_arrays()["id"].tolist() == [2**60 + 1, 0]
        with pytest.raises(DataError):
            read("a.csv").to_arrays()
