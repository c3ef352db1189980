"""A row group that is too large to be decoded at once."""

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import Hashed

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
runs = pytest.importorskip("feedline.arrow._runs")


def test_its_pieces_are_hashed_as_each_value_alone_is(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_MOST_SMALL_ROWS", 1000)
    monkeypatch.setattr(runs, "_PIECE_ROWS", 700)
    draws = np.random.default_rng(0).integers(0, 3000, 5000).tolist()
    columns = {
        "few": [f"f{n % 9}" if n % 5 else None for n in draws],
        "many": list(map(hex, draws)),
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    hashed = Hashed(10**6)
    rows = read(tmp_path / "a.parquet", types=dict.fromkeys(columns, hashed))
    wanted = [[hashed.encode_example(text or "") for text in texts] for texts in columns.values()]
    assert rows.stack("ids", list(columns)).to_arrays()["ids"].T.tolist() == wanted
    assert [column.tolist() for column in rows.to_arrays().values()] == wanted
