import gzip
import os
import shutil

import numpy as np
import pytest

from feedline.core.extend import source_of
from feedline.core.files import Input
from feedline.csv import _files, read_csv, read_text
from feedline.schema import Text


@pytest.fixture
def paths(write):
    def rows(first, count):
        return "v,t\n" + "".join(f'{v},"a\nb"\n\n' for v in range(first, first + count))

    return [write(rows(0, 300)), write(rows(0, 0)), write(rows(300, 200).rstrip())]


def shuffled(paths, **options):
    return read_csv(paths, **options).shuffle().to_arrays()["v"].tolist()


def test_a_saved_index_gives_the_same_order_and_spares_the_scan(
    paths, tmp_path, chunks_of, monkeypatch
):
    chunks_of(100)
    expected = shuffled(paths)
    assert shuffled(paths, index=tmp_path / "index") == expected
    copies = [shutil.copy2(path, f"{path}.copy") for path in paths]
    monkeypatch.delattr(_files, "find_rows")
    assert shuffled(copies, index=tmp_path / "index") == expected


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("end", ["", "\r\n\r\n", "\x1a"])
@pytest.mark.parametrize("rows", [[2], [1, 2], [0, 2], [2, 1, 0], [0, 0, 2]])
def test_the_last_row_stops_where_the_text_does(write, tmp_path, is_saved, end, rows):
    index = tmp_path / "index" if is_saved else True
    table = source_of(read_csv(write(f"u,v\n7,0\n\n7,1\n7,2{end}"), types=int, index=index))
    assert table.gather(np.array(rows), ["v"])["v"].tolist() == rows


@pytest.mark.parametrize("size", [255, 256, 257, 65_535, 65_536, 65_537])
def test_offsets_fit_the_narrowest_type_that_an_index_takes(write, size):
    lines = ["a" * (size - 4), "b", "c"]
    paths = [write(f"{lines[0]}\n"), write("b\nc")]
    assert read_text(paths).to_arrays()["text"].tolist() == lines
    assert sorted(read_text(write("\n".join(lines))).shuffle().to_arrays()["text"]) == lines


def test_it_is_rebuilt_when_a_file_changes_but_not_in_size(write, tmp_path):
    def text(middle):
        return "v\n" + "1\n" * 20_000 + middle + "1\n" * 20_000

    path = write(text("22\n333\n"))
    assert sorted(shuffled(path, index=tmp_path / "index"))[-2:] == [22, 333]
    write(text("4\n5\n66\n"), path.name)
    os.utime(path, (1, 1))
    assert sorted(shuffled(path, index=tmp_path / "index"))[-3:] == [4, 5, 66]


def test_a_damaged_index_is_rebuilt(paths, tmp_path):
    read_csv(paths, index=tmp_path / "index")
    offsets = np.load(*tmp_path.glob("index/*/0.npy"), mmap_mode="r+")
    offsets[100] += 1  # It still looks like the start of a row.
    assert shuffled(paths, index=tmp_path / "index") == shuffled(paths)


def test_it_is_no_more_readable_than_its_files(paths, tmp_path):
    paths[2].chmod(0o600)
    read_csv(paths, index=tmp_path / "index")
    stored = [*tmp_path.glob("index/*/*"), tmp_path / "index/manifest.json"]
    assert {path.stat().st_mode & 0o077 for path in stored} == {0}


def test_a_cache_is_not_overwritten(paths, tmp_path):
    list(read_csv(paths).cache(tmp_path / "c"))
    with pytest.raises(FileExistsError, match="folder of its own"):
        read_csv(paths, index=tmp_path / "c")


def test_without_an_index_the_files_are_a_stream(paths):
    ds = read_csv(paths, index=False)
    assert ds.to_arrays()["v"].tolist() == list(range(500))
    with pytest.raises(TypeError, match="stream"):
        len(ds)


def test_an_index_is_no_url(paths):
    with pytest.raises(ValueError, match="local or shared disk"):
        read_csv(paths, index="memory://index")


@pytest.mark.parametrize("options", [{}, {"defaults": {"n": 7}}, {"na_values": ["x"]}])
def test_a_later_rank_reads_no_compressed_file_to_open_them(tmp_path, monkeypatch, options):
    texts = {
        "a.csv.gz": "n;at;on;t\n1;2024-01-02T03:04:05Z;true;é\n;;;x\n".encode(),
        "b.csv.gz": b"",
        "c.csv.gz": "t,n,on,at\ny,2,false,2024-01-02T03:04:05+01:00\n".encode("utf-16"),
    }
    for name, text in texts.items():
        (tmp_path / name).write_bytes(gzip.compress(text))
    paths, index = [tmp_path / name for name in texts], tmp_path / "index"
    for reader, own in [(read_csv, options), (read_text, {})]:
        plain = reader(paths, **own)
        reader(paths, index=index)
        reader(paths, index=index, **own)
        with monkeypatch.context() as patch:
            patch.delattr(Input, "pieces")
            later = reader(paths, index=index, **own)
        assert later.schema == plain.schema and repr(later.to_arrays()) == repr(plain.to_arrays())
        assert iter(later.batch(2)).state_dict() == iter(plain.batch(2)).state_dict()
    paths[1].write_bytes(gzip.compress(b"n,at,on,t\nmany,,,\n"))
    with pytest.warns(UserWarning, match="many"):
        assert read_csv(paths, index=index).schema["n"] == Text()
