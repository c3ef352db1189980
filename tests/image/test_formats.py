"""Images in the formats of other packages reach Compose as their files."""

import io
import tarfile

import numpy as np
import pytest

from feedline.core import read
from feedline.image import Compose, Resize, codecs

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


@pytest.mark.parametrize("is_hugging_face", [False, True])
def test_parquet(tmp_path, files, run, is_hugging_face):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    table = pa.table({"image": files, "cls": range(9)})
    if is_hugging_face:
        features = '{"info": {"features": {"image": {"_type": "Image"}}}}'
        columns = {"image": [{"bytes": file, "path": "a.jpg"} for file in files], "cls": range(9)}
        table = pa.table(columns, metadata={"huggingface": features})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=3)
    check(read(tmp_path / "a.parquet"), "image", files, run)
