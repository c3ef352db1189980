"""Images in the formats of other packages reach Compose as their files."""

import io
import json
import pickle
import tarfile

import cloudpickle
import numpy as np
import pytest

from feedline.core import read
from feedline.image import Compose, Resize, codecs
from feedline.schema import DataError

SHRINK = [Resize((12, 12))]


@pytest.fixture
def files(picture, saved, monkeypatch):
    monkeypatch.setattr(codecs, "decode", lambda *_: pytest.fail("a file was decoded whole"))
    return [saved(picture(20 + number, 30, number)) for number in range(9)]


def check(rows, column, files, run):
    expected = np.array(run(files, *SHRINK))
    for order in (rows, rows.shuffle(), rows.shuffle(chunks=2)):
        found = order.apply(Compose(SHRINK, column)).batch(4).to_arrays()
        assert np.array_equal(found[column], expected[found["cls"]])
        assert sorted(found["cls"]) == list(range(9))


def test_webdataset(tmp_path, files, run):
    pytest.importorskip("feedline.records")
    for shard in range(3):
        with tarfile.open(tmp_path / f"{shard}.tar", "w") as archive:
            for number in range(3 * shard, 3 * shard + 3):
                for suffix, data in {"cls": b"%d" % number, "jpg": files[number]}.items():
                    member = tarfile.TarInfo(f"{number}.{suffix}")
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    check(read(tmp_path / "*.tar"), "jpg", files, run)


@pytest.fixture
def parquet_of(tmp_path):
    """Writes columns as Hugging Face does. Those that hold bytes are images."""
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

    def write(name, **columns):
        images = [key for key, values in columns.items() if isinstance(values[0], bytes)]
        columns |= {key: [{"bytes": each, "path": "a"} for each in columns[key]] for key in images}
        about = json.dumps({"info": {"features": {key: {"_type": "Image"} for key in images}}})
        table = pa.table(columns, metadata={"huggingface": about})
        pq.write_table(table, tmp_path / name, row_group_size=3)
        return tmp_path / name

    return write


def test_parquet(parquet_of, files, run):
    path = parquet_of("a.parquet", image=files, cls=range(9))
    check(read(path), "image", files, run)
    check(read(path, types={"image": bytes}), "image", files, run)


def test_the_rows_that_a_filter_keeps_for_a_shuffle_stay_files(parquet_of, files, run):
    first = read(parquet_of("a.parquet", image=files[:4], cls=range(4)))
    second = read(parquet_of("b.parquet", photo=files[4:], cls=range(4, 9)))
    rows = first.concat(second.rename({"photo": "image"})).filter(lambda cls: cls != 5, "cls")
    shrunk, expected = rows.shuffle().apply(Compose(SHRINK)), np.array(run(files, *SHRINK))
    for dataset in (shrunk, pickle.loads(cloudpickle.dumps(shrunk))):
        found = dataset.to_arrays()
        assert sorted(found["cls"]) == [0, 1, 2, 3, 4, 6, 7, 8]
        assert np.array_equal(found["image"], expected[found["cls"]])


def test_such_files_are_decoded_for_other_stages_and_named_in_errors(parquet_of, picture, saved):
    pictures = [picture(9, 9 + number) for number in range(6)]
    files = [saved(each, "PNG") for each in pictures]
    files[5] = files[5][:60]
    rows = read(parquet_of("a.parquet", image=files, cls=range(6)))
    good = rows.filter(lambda cls: cls < 5, "cls").shuffle()
    assert good.schema == rows.schema
    assert [np.array_equal(row["image"], pictures[row["cls"]]) for row in good] == [True] * 5
    bad = rows.filter(lambda cls: cls > 2, "cls").shuffle()
    assert sorted(bad.select("cls").to_arrays()["cls"]) == [3, 4, 5]
    for dataset in (bad, bad.apply(Compose(SHRINK))):
        with pytest.raises(DataError, match=r"a\.parquet, row 6: column 'image': .*cut off"):
            dataset.to_arrays()


@pytest.mark.parametrize("mode", ["P", "L", "RGB"])
def test_a_mask_that_its_reader_takes_for_a_photo_keeps_its_ids(parquet_of, picture, saved, mode):
    mask = picture(20, 30).convert(mode)
    path = parquet_of("a.parquet", image=[saved(picture(20, 30))], mask=[saved(mask, "PNG")])
    (row,) = read(path).apply(Compose([], mask="mask"))
    assert np.array_equal(row["mask"], np.atleast_3d(mask))


def test_hugging_faces_dicts_of_bytes_and_path(parquet_of, files, run):
    types = {"image": {"bytes": bytes, "path": str}}
    rows = read(parquet_of("a.parquet", image=files), types=types).apply(Compose(SHRINK))
    assert np.array_equal(rows.to_arrays()["image"], run(files, *SHRINK))


def test_a_cache_holds_files_if_they_are_read_as_bytes(parquet_of, files, run, tmp_path):
    rows = read(parquet_of("a.parquet", image=files), types={"image": bytes}).cache(tmp_path / "c")
    assert np.array_equal(rows.apply(Compose(SHRINK)).to_arrays()["image"], run(files, *SHRINK))
