import os
import shutil

import numpy as np
import pytest

from feedline.csv import _index, read_csv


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
    monkeypatch.delattr(_index, "find_rows")
    assert shuffled(copies, index=tmp_path / "index") == expected


def test_it_is_rebuilt_when_a_file_changes_but_not_in_size(write, tmp_path):
    def text(middle):
        return "v\n" + "1\n" * 20_000 + middle + "1\n" * 20_000

    path = write(text("22\n333\n"))
    assert sorted(shuffled(path, index=tmp_path / "index"))[-2:] == [22, 333]
    write(text("4\n5\n66\n"), path.name)
    os.utime(path, (1, 1))
    assert sorted(shuffled(path, index=tmp_path / "index"))[-3:] == [4, 5, 66]


def test_a_damaged_index_is_named(paths, tmp_path):
    read_csv(paths, index=tmp_path / "index")
    offsets = np.load(*tmp_path.glob("index/*/*.npy"), mmap_mode="r+")
    offsets[100:200] = 0
    with pytest.raises(ValueError, match="index is damaged"):
        shuffled(paths, index=tmp_path / "index")


def test_a_cache_is_not_overwritten(paths, tmp_path):
    list(read_csv(paths).cache(tmp_path / "c"))
    with pytest.raises(FileExistsError, match="folder of its own"):
        read_csv(paths, index=tmp_path / "c")


def test_without_an_index_the_files_are_a_stream(paths):
    ds = read_csv(paths, index=False)
    assert ds.to_arrays()["v"].tolist() == list(range(500))
    with pytest.raises(TypeError, match="stream"):
        len(ds)
