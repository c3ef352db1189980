import os
import threading

import numpy as np
import pytest

from feedline.core import from_arrays, from_source, read
from feedline.schema import DataError, Ragged

ray = pytest.importorskip("ray")
adapter = pytest.importorskip("feedline.ray")
pytestmark = pytest.mark.usefixtures("cluster")

ROWS = 50
COLUMNS = {
    "id": np.arange(ROWS),
    "score": np.where(np.arange(ROWS) % 7, 0.5, np.nan).astype(np.float32),
    "text": [f"é{i}" for i in range(ROWS)],
    "at": np.arange(ROWS).astype("M8[us]"),
    "image": np.arange(ROWS * 6, dtype=np.uint8).reshape(ROWS, 2, 3),
    "x": np.where(np.eye(ROWS, 2), np.nan, 1.5),
    "tokens": Ragged.from_rows([np.arange(i % 4) for i in range(ROWS)]),
}


def test_a_table_goes_to_ray_and_comes_back(monkeypatch):
    monkeypatch.setattr("feedline.ray._to_ray._BLOCK_BYTES", 1)
    ds = from_arrays(COLUMNS).repeat(20)
    rows = adapter.to_ray(ds.batch(7))
    assert rows.count() == 20 * ROWS
    batch = rows.take_batch(5)
    np.testing.assert_array_equal(batch["image"], COLUMNS["image"][:5], strict=True)

    back = adapter.from_ray(rows)
    assert (len(back), back.schema) == (20 * ROWS, ds.schema)
    expected, found = ds.to_arrays(), back.to_arrays()
    assert found.pop("tokens").tolist() == expected.pop("tokens").tolist()
    for name, column in expected.items():
        np.testing.assert_array_equal(found[name], column, strict=True)


def test_what_ray_computes_becomes_a_table_in_order():
    def widen(row):
        number = row["id"]
        return row | {
            "gap": None if number == 37 else number,
            "square": np.full((2, 2), number),
            "varying": np.ones((number % 3 + 1, number % 2 + 1)),
        }

    ds = adapter.from_ray(ray.data.range(40, override_num_blocks=4).map(widen))
    columns = ds.to_arrays()
    assert columns["id"].tolist() == columns["square"][:, 1, 1].tolist() == list(range(40))
    np.testing.assert_array_equal(columns["gap"], [*range(37), np.nan, 38, 39])
    assert [row.shape for row in columns["varying"]] == [(i % 3 + 1, i % 2 + 1) for i in range(40)]
    assert sorted(ds.shuffle().to_arrays()["id"].tolist()) == list(range(40))


def test_pandas_blocks_and_empty_blocks():
    rows = ray.data.range(40, override_num_blocks=4).filter(lambda row: row["id"] > 24)
    ds = adapter.from_ray(rows.map_batches(lambda frame: frame * 2, batch_format="pandas"))
    assert ds.to_arrays()["id"].tolist() == list(range(50, 80, 2))


def test_no_rows():
    ds = from_arrays({"id": np.arange(3)}).take(0)
    assert len(adapter.from_ray(adapter.to_ray(ds))) == 0
    with pytest.raises(DataError, match="no rows and names no columns"):
        adapter.from_ray(ray.data.from_items([]))


def test_pandas_frames_of_every_usual_type():
    pd = pytest.importorskip("pandas")

    def frame(first):
        ids = np.arange(first, first + 3)
        columns = {
            "id": ids,
            "gap": pd.array([1, None, 3] if first else [1, 2, 3], "Int64"),
            "text": [f"t{i}" for i in ids] if first else [None] * 3,
            "kind": pd.Categorical(["a", "b", f"k{first}"]),
            "at": ids.astype("M8[s]"),
            "square": [np.full((2, 2), i) for i in ids],
            "tokens": [np.arange(i % 3) for i in ids],
        }
        return pd.DataFrame(columns, index=ids[::-1] * ids)

    got = adapter.from_ray(ray.data.from_pandas([frame(0), frame(3)[:0], frame(3)])).to_arrays()
    assert list(got) == list(frame(0))
    assert got["id"].tolist() == got["square"][:, 1, 0].tolist() == list(range(6))
    np.testing.assert_array_equal(got["gap"], [1, 2, 3, 1, np.nan, 3])
    assert got["text"].tolist() == ["", "", "", "t3", "t4", "t5"]
    assert got["kind"].tolist() == ["a", "b", "k0", "a", "b", "k3"]
    np.testing.assert_array_equal(got["at"], np.arange(6).astype("M8[s]"))
    assert got["tokens"].tolist() == [[], [0], [0, 1]] * 2


def test_workers_read_a_chunk_each(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    pq.write_table(pa.table({"id": np.arange(60)}), tmp_path / "a.parquet", row_group_size=10)
    ds = read(tmp_path / "a.parquet", filters=[("id", ">=", 15)])
    marked = ds.map_batches(lambda block: block | {"pid": np.full(len(block["id"]), os.getpid())})
    rows = adapter.to_ray(marked).materialize()
    assert [len(table) for table in ray.get(rows.to_arrow_refs())] == [5, 10, 10, 10, 10]
    got = rows.take_batch(100)
    assert got["id"].tolist() == list(range(15, 60)) and os.getpid() not in got["pid"]


@pytest.mark.parametrize("obstacle", ["lock", "process"])
def test_what_workers_cannot_read_is_read_here(obstacle):
    class OnlyHere:
        def __init__(self):
            self.schema, self.pid = {"id": np.int64}, os.getpid()
            self.lock = threading.Lock() if obstacle == "lock" else None

        def __len__(self):
            return 5

        def gather(self, indices, columns):
            if os.getpid() != self.pid:
                raise FileNotFoundError("no such file on this node")
            return {"id": indices}

    assert adapter.to_ray(from_source(OnlyHere())).take_batch(9)["id"].tolist() == [0, 1, 2, 3, 4]
