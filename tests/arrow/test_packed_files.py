"""`pack` over real files gives the same packs, however its plan is found."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from feedline.core import from_arrays, read
from feedline.core._internal.sources.chunk_reading import Chunks

FILES, ROWS = 16, 120


@pytest.fixture
def chunks_read(monkeypatch):
    """The chunks that are read whole, by any dataset."""
    found, read_chunk = [], Chunks.read
    monkeypatch.setattr(
        Chunks,
        "read",
        lambda self, index, names: found.append(index) or read_chunk(self, index, names),
    )
    return found


def documents(empty=()):
    lengths = np.random.default_rng(0).integers(1, 40, FILES * ROWS)
    lengths[list(empty)] = 0
    return [[1 + row] * length for row, length in enumerate(lengths.tolist())]


def write(folder, docs, suffix, **options):
    folder.mkdir()
    for number in range(FILES):
        rows, path = docs[number * ROWS :][:ROWS], folder / f"{number:02}{suffix}"
        if suffix == ".parquet":
            pq.write_table(pa.table({"ids": rows}), path, **options)
        else:
            path.write_bytes(
                gzip.compress("".join(json.dumps({"ids": r}) + "\n" for r in rows).encode())
            )
    return folder


def own_packs(rows, **options):
    packs = rows.pack("ids", 64, eos=0, **options).shuffle(chunks=4).shard(4, 1)
    return [pack["ids"].tolist() for pack in packs]


@pytest.mark.parametrize("empty", [(), (0, 500, 501)], ids=["full", "empty rows"])
def test_statistics_spare_the_pass(tmp_path, chunks_read, empty):
    docs = documents(empty)
    rows = read(write(tmp_path / "a", docs, ".parquet"))
    found = own_packs(rows)
    assert len(chunks_read) <= FILES // 4 + 2
    assert found == own_packs(read(write(tmp_path / "b", docs, ".parquet", write_statistics=False)))
    wanted = from_arrays({"ids": docs}).pack("ids", 64, eos=0).to_arrays()["ids"].tolist()
    assert sorted(rows.pack("ids", 64, eos=0).shuffle(chunks=3).to_arrays()["ids"].tolist()) == (
        sorted(wanted)
    )


@pytest.mark.parametrize("strategy", ["concat", "best_fit"])
@pytest.mark.parametrize("suffix", [".parquet", ".jsonl.gz"])
def test_an_index_spares_later_passes(tmp_path, chunks_read, suffix, strategy):
    folder, index = write(tmp_path / "a", documents(), suffix), tmp_path / "index"
    wanted = own_packs(read(folder), strategy=strategy)
    for _ in range(2):
        chunks_read.clear()
        assert own_packs(read(folder, index=index), strategy=strategy) == wanted
    assert len(chunks_read) <= FILES // 4 + 2


def test_an_index_tells_filters_apart(tmp_path):
    path, index = tmp_path / "a.parquet", tmp_path / "index"
    pq.write_table(pa.table({"ids": [[1], [2, 2]] * 9, "k": [0, 1] * 9}), path, row_group_size=6)
    for k in (0, 1):
        packs = read(path, index=index, filters=[("k", "=", k)]).pack("ids", 9).to_arrays()
        assert packs["ids"].tolist() == [[1 + k] * 9] * (1 + k)
