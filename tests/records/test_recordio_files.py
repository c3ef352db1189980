"""RecordIO files through feedline.core."""

import gzip

import numpy as np
import pytest

from feedline import core
from feedline.encoders import array_to_recordio_protobuf, recordio_protobuf_to_array
from feedline.mocking import check_source
from feedline.records import _recordio as plugin
from feedline.schema import DataError, Schema, Sparse, SparseRows, Tensor

FEATURES, LABELS = np.arange(600, dtype=np.float32).reshape(200, 3), np.arange(200)


@pytest.fixture
def folder(tmp_path):
    for name, rows in {"a.rec": slice(0), "b.rec": slice(70), "c.PBR": slice(70, 200)}.items():
        (tmp_path / name).write_bytes(array_to_recordio_protobuf(FEATURES[rows], LABELS[rows]))
    return tmp_path


def test_files_are_one_table(folder):
    rows = core.read(folder)
    assert len(rows) == 200 and len(core.read(folder / "*.rec")) == 70
    assert rows.schema == Schema({"features": Tensor((3,), np.float32), "label": np.int32})
    shuffled = rows.shuffle(seed=1).to_arrays()
    assert sorted(shuffled["label"]) == list(LABELS) != list(shuffled["label"])
    np.testing.assert_array_equal(shuffled["features"], FEATURES[shuffled["label"]])


def test_the_contract_of_a_source(folder):
    expected = {"features": FEATURES, "label": LABELS.astype(np.int32)}
    check_source(lambda: plugin.open_recordio(folder), expected=expected)
    for file in list(folder.iterdir()):
        file.write_bytes(gzip.compress(file.read_bytes()))
    check_source(lambda: plugin.open_recordio(folder), expected=expected)


def test_a_record_past_the_limit_is_refused(folder, monkeypatch):
    size = len(array_to_recordio_protobuf(FEATURES[:1], LABELS[:1]))
    monkeypatch.setattr(plugin._RecordScanner, "largest", size)
    assert len(core.read(folder / "b.rec")) == 70
    monkeypatch.setattr(plugin._RecordScanner, "largest", size - 1)
    with pytest.raises(DataError, match="record 1 is larger than the limit"):
        core.read(folder / "b.rec")


def test_compressed_and_remote_files(tmp_path):
    fsspec = pytest.importorskip("fsspec")
    packed = gzip.compress(array_to_recordio_protobuf(FEATURES))
    (tmp_path / "x.recordio.gz").write_bytes(packed)
    fsspec.filesystem("memory").pipe("/records/x.rec.gz", packed)
    for path in (
        tmp_path / "x.recordio.gz",
        "memory://records/*.rec.gz",
        "memory://records/x.rec.gz",
    ):
        np.testing.assert_array_equal(core.read(path).to_arrays()["features"], FEATURES)
    (tmp_path / "x.recordio.gz").write_bytes(packed[:-20])
    with pytest.raises(DataError, match="cut off"):
        core.read(tmp_path / "x.recordio.gz").to_arrays()


def test_cut_unlike_and_changed_files_are_named(folder):
    rows = core.read(folder)
    assert len(rows) == 200
    (folder / "c.PBR").write_bytes(array_to_recordio_protobuf(FEATURES)[:-1])
    with pytest.raises(core.FileChangedError, match=r"c\.PBR has changed"):
        rows.to_arrays()
    with pytest.raises(DataError, match=r"c\.PBR: record 200 is cut off"):
        core.read(folder).to_arrays()
    (folder / "c.PBR").write_bytes(array_to_recordio_protobuf(FEATURES))
    with pytest.raises(DataError, match=r"c\.PBR: record 1 has .* no label"):
        core.read(folder).to_arrays()


def test_a_cache_follows_the_file(folder):
    for count in (5, 6):
        (folder / "b.rec").write_bytes(array_to_recordio_protobuf(FEATURES[:count]))
        assert (
            len(core.read(folder / "b.rec").cache(folder / "cache").to_arrays()["features"])
            == count
        )


def test_columns_are_stacked_into_features(tmp_path):
    rows = core.from_arrays({"a": [1, 2], "y": [0.5, 1.5], "b": np.int8([[3, 4], [5, 6]])})
    for dtype in (None, np.float32):
        plugin.write_recordio(rows, tmp_path / "x.rec", label="y", dtype=dtype)
        features, labels = recordio_protobuf_to_array((tmp_path / "x.rec").read_bytes())
        assert features.tolist() == [[1, 3, 4], [2, 5, 6]] and labels.tolist() == [0.5, 1.5]
        assert features.dtype == (dtype or np.int32)
    with pytest.raises(DataError, match="column 'name' is Text"):
        plugin.write_recordio(core.from_arrays({"name": ["a"]}), tmp_path / "x.rec")


def test_sparse_files_are_read_and_written_again(tmp_path):
    body = array_to_recordio_protobuf(
        SparseRows([1.5, 2], [7, 10**9 - 1], [0, 1, 1, 2], 10**9), [1, 2, 3]
    )
    (tmp_path / "x.rec").write_bytes(body)
    rows = core.read(tmp_path / "x.rec")
    assert rows.schema["features"] == Sparse(10**9, np.float64)
    plugin.write_recordio(rows, tmp_path / "y.rec")
    assert (tmp_path / "y.rec").read_bytes() == body


@pytest.mark.parametrize("suffix", [".rec", ".rec.gz"])
def test_partition_folders_are_columns(suffix, tmp_path):
    for day, rows in (7, 2), (9, 1):
        (folder := tmp_path / f"day={day}").mkdir()
        body = array_to_recordio_protobuf(FEATURES[:rows])
        (folder / f"a{suffix}").write_bytes(gzip.compress(body) if "gz" in suffix else body)
    assert core.read(tmp_path).to_arrays()["day"].tolist() == [7, 7, 9]
