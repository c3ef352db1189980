"""What earlier releases stored must open in this one. The fixtures are never written again."""

import json
import os
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays, read
from feedline.csv import _files, make_csv_dataset, read_csv
from feedline.samplers import (
    BlockPermutation,
    Permutation,
    PKSampler,
    RandomSampler,
    WeightedRandomSampler,
)
from feedline.schema import (
    Bytes,
    ClassLabel,
    Hashed,
    Image,
    Schema,
    Sequence,
    Sparse,
    Tensor,
    Text,
    Timestamp,
)

FIXTURES = Path(__file__).parent / "fixtures"
TABLE = FIXTURES / "table.csv"

SCHEMA = Schema(
    {
        "x": Tensor((None, 3), np.float32),
        "text": Text(),
        "raw": Bytes(),
        "kind": ClassLabel(["cat", "dog"]),
        "site": Hashed(1000),
        "day": Timestamp("%d.%m.%Y"),
        "photo": Image((None, None, 3)),
        "words": Sequence({"id": np.int32}),
        "counts": Sparse(50, np.float64),
    }
)
CACHED = {
    "v": [1, 2, 3],
    "text": ["a", "", "é"],
    "raw": [b"\0", b"", b"\xff"],
    "ragged": [[1.5], [], [2.5, 3.5]],
}


def numbers():
    return from_arrays({"v": np.arange(40)})


def generated():
    return GeneratorDataset(lambda: ({"v": v} for v in range(40)), ["v"])


ORDERS = {
    "small permutation": lambda: Permutation(20, 1, 2)[:],
    "large permutation": lambda: Permutation(100_003, 1, 2)[:20],
    "huge permutation": lambda: Permutation(2**50 + 7, 1, 2)[:20],
    "blocks": lambda: BlockPermutation(1000, 16, 1)[np.arange(20)],
    "with replacement": lambda: RandomSampler(True, 20, seed=1).indices(50),
    "weighted": lambda: WeightedRandomSampler(np.arange(20), seed=1).indices(20),
    "weighted once each": lambda: WeightedRandomSampler(np.arange(20), None, False).indices(20),
    "classes": lambda: PKSampler(2, labels=np.arange(20) % 5).indices(20),
    "hashed": lambda: Hashed(1_000_000).encode_column(["", "a", "example.org", "é" * 40]),
}
PIPELINES = {
    "csv": lambda: read_csv(TABLE).shuffle(seed=1).shard(2, 1).batch(3),
    "tensorflow": lambda: make_csv_dataset([TABLE] * 2, 7, num_epochs=2, shuffle_buffer_size=5),
    "split": lambda: numbers().split(0.8, seed=1)[0].shuffle(block_rows=4).repeat(2).batch(7),
    "stratified": lambda: read_csv(TABLE).split(0.8, stratify="t")[0].batch(3),
    "grouped": lambda: read_csv(TABLE).split(0.5, group="t")[0].batch(2),
    "stream": lambda: generated().filter(lambda v: v % 5, "v").shuffle(8).repeat(2).batch(7),
    "several": lambda: numbers().concat(generated()).mix([numbers()], [1, 2]).batch(16),
    "random": lambda: numbers().random_map(lambda v, rng: rng.integers(99), "v").batch(7),
}
SINCE_VERSION_2 = {
    "kept rows": lambda: numbers().filter(lambda v: v % 5, "v").shuffle().batch(7),
    "filter": lambda: numbers().shuffle().filter(lambda v: v % 5, "v").batch(7),
    "flat_map": lambda: numbers().flat_map(lambda v: [v] * (v % 4), "v").batch(7),
    "unbatch": lambda: numbers().batch(9).unbatch().batch(7),
    "concat": lambda: generated().take(5).concat(generated()).concat(numbers()).batch(7),
    "mix until one ends": lambda: numbers().mix([generated()], [1, 2], stop="first").batch(7),
    "buckets": lambda: from_arrays(
        {"v": np.arange(40), "ids": [[1] * (v % 7) for v in range(40)]}
    ).bucket_by_length("ids", [3], [4, 3]),
}


def fixture(name):
    return json.loads((FIXTURES / name).read_text())


@pytest.mark.parametrize("name", ORDERS)
def test_orders_and_hashes_version_1(name):
    assert ORDERS[name]().tolist() == fixture("orders_v1.json")[name]


@pytest.mark.parametrize(
    ("version", "name"), [*product([1, 2], PIPELINES), *product([2], SINCE_VERSION_2)]
)
def test_state(version, name):
    saved = fixture(f"states_v{version}.json")[name]
    assert saved["state"]["version"] == version
    batches = (PIPELINES | SINCE_VERSION_2)[name]().iterator(state=saved["state"])
    assert [batch["v"].tolist() for batch in batches] == saved["rest"]


def test_schema_version_1():
    assert Schema.from_json((FIXTURES / "schema_v1.json").read_text()) == SCHEMA


@pytest.mark.parametrize("version", [1, 2])
def test_cache(version):
    columns = read(FIXTURES / f"cache_v{version}").to_arrays()
    assert {name: column.tolist() for name, column in columns.items()} == CACHED


def test_only_a_cache_with_json_has_version_3(tmp_path):
    stored = read(FIXTURES / "cache_v3")
    assert list(stored) == [{"id": 0, "v": [{"é": 2**70}, None]}, {"id": 1, "v": "text"}]
    for dataset, version in [(stored, 3), (stored.select("id"), 2)]:
        dataset.write(tmp_path / "cache")
        assert json.loads((tmp_path / "cache/manifest.json").read_text())["version"] == version


@pytest.mark.parametrize("version", [1, 2])
def test_row_index(version, tmp_path, monkeypatch):
    os.utime(table := shutil.copy(TABLE, tmp_path), (0, 0))
    folder = shutil.copytree(FIXTURES / f"index_v{version}", tmp_path / "index")
    monkeypatch.delattr(_files, "find_rows")
    assert read_csv(table, index=folder).to_arrays()["v"].tolist() == list(range(30))
