import tracemalloc

import numpy as np
import pytest

from feedline.core import Table, from_arrays, from_source
from feedline.core._internal.stages.order import reorder
from feedline.csv import read_csv
from feedline.schema import Schema


class RowNumbers(Table):
    schema = Schema({"row": np.int64})

    def __len__(self):
        return 35 * 10**9

    def gather(self, indices, columns):
        return {"row": indices.copy()}


@pytest.mark.parametrize("ranks", [1, 8, 256])
def test_with_block_rows_a_rank_reads_little_more_than_its_share(ranks):
    def blocks(rank):
        ds = from_source(RowNumbers()).shuffle(block_rows=64).shard(ranks, rank)
        return set(ds.take(256 * 2560 // ranks).to_arrays()["row"] // 64)

    first = blocks(0)
    assert len(first) <= 1.05 * 256 * 40 / ranks
    assert ranks == 1 or first.isdisjoint(blocks(ranks - 1))


@pytest.mark.filterwarnings("error")
def test_an_exact_shuffle_of_more_than_fits_in_memory_names_block_rows(tmp_path, monkeypatch):
    (tmp_path / "t.csv").write_text("v\n" + "123456789\n" * 300_000)
    monkeypatch.setattr(reorder, "available_memory", lambda: 2_000_000)
    rows = read_csv(tmp_path / "t.csv")
    for large in (rows, rows.cache(tmp_path / "cache")):
        with pytest.warns(UserWarning, match=r"block_rows=\d+"):
            next(iter(large.shuffle()))
    with pytest.warns(UserWarning, match="Split with key="):
        next(iter(rows.split(0.9)[0].shuffle(block_rows=99)))
    for fine in (
        rows.shuffle(block_rows=99),
        rows.cache().shuffle(),
        from_arrays({"v": [1]}).shuffle(),
    ):
        next(iter(fine))


def test_to_arrays_holds_little_beside_a_large_result():
    rows = from_arrays({"x": np.zeros((80_000, 2048), np.uint8)})
    tracemalloc.start()
    try:
        result = rows.to_arrays()["x"]
        _, peak = tracemalloc.get_traced_memory()  # The result's own mapping is not counted.
    finally:
        tracemalloc.stop()
    assert result.shape == (80_000, 2048) and peak < result.nbytes / 4
