import numpy as np
import pytest

from feedline.core import from_arrays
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
    monkeypatch.setattr("feedline.ray._data._BLOCK_BYTES", 1)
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
