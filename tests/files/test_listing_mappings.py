"""Many files, mounts that cannot map them, and what counts as a change."""

import errno
import os
import time
from pathlib import Path

import numpy as np
import pytest

from feedline.core import FileChangedError, read
from feedline.core.files import MappedFile, _local


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["csv", "arrow", "npy", "npz"])
def folder(request):
    """Sixty files that hold the numbers below 120."""
    Path("t").mkdir()
    for number in range(60):
        path, values = f"t/{number:02}.{request.param}", np.arange(2) + 2 * number
        if request.param == "csv":
            pytest.importorskip("feedline.csv")
            np.savetxt(path, values, "%d", header="data", comments="")
        elif request.param == "arrow":
            pa = pytest.importorskip("pyarrow")
            with pa.ipc.new_file(path, pa.schema({"data": pa.int64()})) as writer:
                writer.write(pa.table({"data": values}))
        elif request.param == "npy":
            np.save(path, values)
        else:
            np.savez_compressed(path, data=values)
    return "t"


def shuffled(dataset):
    return sorted(dataset.shuffle(seed=0).to_arrays()["data"].tolist())


def test_a_bounded_number_of_files_is_mapped(folder, monkeypatch):
    before, real, counts = _local.mapping_count(), _local.Mapped, []

    class Counted(real):
        def __init__(self, *_):
            counts.append(_local.mapping_count())

    monkeypatch.setattr(_local, "Mapped", Counted)
    monkeypatch.setattr(_local, "_KEPT_MAPPINGS", before + 5)
    monkeypatch.setattr(_local, "_MOST_MAPPINGS", before + 10)
    dataset = read(folder)
    assert len(dataset) == 120 and shuffled(dataset) == list(range(120))
    assert max(counts) <= before + 20 and _local.mapping_count() <= before + 5


@pytest.mark.parametrize("can_map_copies", [True, False])
def test_a_mount_that_cannot_map_is_read(folder, monkeypatch, can_map_copies):
    real = _local.Mapped

    class Refused(real):
        def __init__(self, descriptor, size):
            if os.fstat(descriptor).st_nlink or not can_map_copies:
                raise OSError(errno.ENODEV, "No such device")

    monkeypatch.setattr(_local, "Mapped", Refused)
    assert shuffled(read(folder)) == list(range(120))


def later():
    time.sleep(0.02)  # File times move in ticks of some milliseconds.


@pytest.mark.parametrize("size", [100, 1 << 20])
@pytest.mark.parametrize("touch", [lambda: os.chmod("a", 0o400), lambda: os.link("a", "b")])
def test_modes_and_links_are_no_change(size, touch):
    Path("a").write_bytes(bytes(size))
    file = MappedFile("a")
    later()
    touch()
    file.check()
    assert MappedFile("a").identity() == file.identity()


@pytest.mark.parametrize("size", [100, 1 << 20])
def test_a_write_is_a_change_though_the_time_is_set_back(size):
    Path("a").write_bytes(bytes(size))
    file, status = MappedFile("a"), os.stat("a")
    later()
    with open("a", "r+b") as raw:
        raw.seek(size // 31)
        raw.write(b"x")
    os.utime("a", ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(FileChangedError):
        file.check()


def test_a_cache_outlives_a_copy_of_its_files_that_keeps_their_times():
    np.save("a.npy", np.arange(3))
    read("a.npy").cache("c").to_arrays()
    built, status = sorted(os.listdir("c")), os.stat("a.npy")
    Path("copy").write_bytes(Path("a.npy").read_bytes())
    os.utime("copy", ns=(status.st_atime_ns, status.st_mtime_ns))
    os.replace("copy", "a.npy")
    assert read("a.npy").cache("c").to_arrays()["data"].tolist() == [0, 1, 2]
    assert sorted(os.listdir("c")) == built


def test_a_cache_of_a_large_file_follows_its_contents_and_not_its_mode():
    np.save("a.npy", np.zeros(100_000, np.int64))
    read("a.npy").cache("c").to_arrays()
    built, status = sorted(os.listdir("c")), os.stat("a.npy")
    later()
    os.chmod("a.npy", status.st_mode | 0o100)
    assert read("a.npy").cache("c").to_arrays()["data"].sum() == 0
    assert sorted(os.listdir("c")) == built
    values = np.zeros(100_000, np.int64)
    values[3000] = 7
    np.save("a.npy", values)
    os.utime("a.npy", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert read("a.npy").cache("c").to_arrays()["data"].sum() == 7


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="it reads Linux's list")
@pytest.mark.parametrize("size", [1 << 10, 1 << 27])
def test_a_file_is_unmapped_once_nothing_uses_it(size):
    with open("sparse", "wb") as file:
        file.truncate(size)
    mapped, maps = MappedFile("sparse"), Path("/proc/self/maps")
    path = mapped.path
    assert mapped.view()[-1] == 0
    assert path in maps.read_text()
    del mapped
    deadline = time.monotonic() + 30  # A large file is unmapped by another thread.
    while path in maps.read_text() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert path not in maps.read_text()
