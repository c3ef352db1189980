"""`filters=` for formats that have none of their own: by `key=value` folders."""

import datetime as dt

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import DataError

FOLDERS = [
    "day=2024-01-01/shop=9/code=01",
    "day=2024-01-02/shop=10/code=10",
    "day=2024-01-03/shop=__HIVE_DEFAULT_PARTITION__/code=11",
]


@pytest.fixture(params=["npz", "csv", "jsonl"])
def root(request, tmp_path):
    if request.param != "npz":
        pytest.importorskip("feedline.csv" if request.param == "csv" else "feedline.arrow")
    for number, name in enumerate(FOLDERS):
        (tmp_path / name).mkdir(parents=True)
        path = tmp_path / name / f"train.{request.param}"
        if request.param == "npz":
            np.savez(path, id=[number])
        else:
            path.write_text(
                f"id\n{number}\n" if request.param == "csv" else f'{{"id": {number}}}\n'
            )
    return tmp_path


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ([("day", ">=", "2024-01-02")], [1, 2]),
        ([("day", "<", dt.date(2024, 1, 2))], [0]),
        ([("day", "=", np.datetime64("2024-01-03"))], [2]),
        ([("shop", ">", "9")], [1]),
        ([("shop", "!=", 9)], [1]),
        ([("shop", "not in", [9])], [1, 2]),
        ([("shop", "in", [None, 9])], [0, 2]),
        ([[("code", "=", 1)], [("code", "=", "11"), ("day", "!=", "2024-01-01")]], [0, 2]),
    ],
)
def test_folders_decide(root, filters, expected):
    assert read(root, filters=filters).to_arrays()["id"].tolist() == expected


def test_other_files_stay_unopened_and_still_decide_the_types(root):
    whole = read(root).schema
    next((root / FOLDERS[0]).iterdir()).write_bytes(b"\x1f\x8b damaged")
    ds = read(root, split="train", filters=[("shop", "=", 10)])
    assert ds.to_arrays()["code"].tolist() == ["10"]
    assert ds.schema["code"] == whole["code"]


def test_what_folders_cannot_decide_is_refused(root):
    with pytest.raises(DataError, match=r"'id' is not the key.*'day'.*filter_batches"):
        read(root, filters=[("id", ">", 0)])
    with pytest.raises(DataError, match="none of the 3 files"):
        read(root, filters=[("shop", ">", 10)])
