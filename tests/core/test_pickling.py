"""Datasets go to other processes whole, as `torch.multiprocessing.spawn` sends them."""

import copy
import gc
import gzip
import io
import pickle

import numpy as np
import pytest

from feedline.core import GeneratorDataset, extend, from_arrays, read
from feedline.csv import make_csv_dataset, read_csv
from feedline.schema import SparseRows

TEXT = b"v,w\n" + b"".join(b"%d,1\n" % v for v in range(50))


def numbers():
    yield from ({"v": v} for v in range(50))


PIPELINES = {
    "arrays": lambda path: from_arrays({"v": np.arange(50)}).shuffle(),
    "csv": lambda path: read_csv(path).stack("x", ["w"]).shuffle(),
    "saved index": lambda path: read_csv(path, index=f"{path}.index").shuffle(),
    "compressed": lambda path: read_csv(f"{path}.gz").shuffle(),
    "split": lambda path: read_csv(path).split(0.8, stratify="w")[0].shuffle(),
    "stored": lambda path: read_csv(path).cache(f"{path}.cache").shuffle(),
    "workers": lambda path: read_csv(path).map(np.negative, "v", num_parallel_workers=2).shuffle(),
    "python": lambda path: GeneratorDataset([{"v": v} for v in range(50)]),
    "generator": lambda path: GeneratorDataset(numbers),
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


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", None])
def test_a_copy_of_converted_text_outlives_the_original(encoding, tmp_path):
    (path := tmp_path / "t.csv").write_text("é\n1\n2\n", encoding)
    ds = read_csv(path if encoding else io.StringIO("é\n1\n2\n"), encoding=encoding)
    state, pickled = iter(ds).state_dict(), pickle.dumps(ds)
    del ds
    gc.collect()
    assert list(pickle.loads(pickled).iterator(state=state)) == [{"é": 1}, {"é": 2}]


def comparable(block):
    return {
        name: (own.data, own.indices, own.indptr) if isinstance(own, SparseRows) else own
        for name, own in block.items()
    }


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("writer", extend.installed_plugins(extend.WRITERS), ids=lambda p: p.name)
def test_a_pickle_names_its_files_and_holds_none_of_their_rows(writer, packed, tmp_path):
    path = tmp_path / f"t.{writer.name}"
    values = np.arange(50_000, dtype=np.float32)
    columns = {"label": values, "v": values} if "svm" in writer.name else {"v": values}
    writer.load()(from_arrays(columns), str(path))
    if packed and path.is_file():
        path.write_bytes(gzip.compress(path.read_bytes(), 1))
    rows = comparable((ds := read(path)).to_arrays())
    pickled = pickle.dumps(ds)
    del ds
    gc.collect()
    np.testing.assert_equal(comparable(pickle.loads(pickled).to_arrays()), rows)
    assert packed or len(pickled) < 20_000
