"""Datasets go to other processes whole, as `torch.multiprocessing.spawn` sends them."""

import copy
import gzip
import pickle

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays
from feedline.csv import make_csv_dataset, read_csv

TEXT = b"v,w\n" + b"".join(b"%d,1\n" % v for v in range(50))
PIPELINES = {
    "arrays": lambda path: from_arrays({"v": np.arange(50)}).shuffle(),
    "csv": lambda path: read_csv(path).stack("x", ["w"]).shuffle(),
    "saved index": lambda path: read_csv(path, index=f"{path}.index").shuffle(),
    "compressed": lambda path: read_csv(f"{path}.gz").shuffle(),
    "split": lambda path: read_csv(path).split(0.8, stratify="w")[0].shuffle(),
    "stored": lambda path: read_csv(path).cache(f"{path}.cache").shuffle(),
    "workers": lambda path: read_csv(path).map(np.negative, "v", num_parallel_workers=2).shuffle(),
    "python": lambda path: GeneratorDataset([{"v": v} for v in range(50)]),
    "tensorflow": lambda path: make_csv_dataset([path, path], 1, num_epochs=1).unbatch(),
}


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda ds: pickle.loads(pickle.dumps(ds))])
@pytest.mark.parametrize("name", PIPELINES)
def test_a_copy_goes_on_from_the_same_epoch(name, clone, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXT)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(TEXT))
    ds = PIPELINES[name](tmp_path / "t.csv").batch(8)
    list(ds.create_tuple_iterator())
    assert clone(ds).to_arrays()["v"].tolist() == ds.to_arrays()["v"].tolist()
