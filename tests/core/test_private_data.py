"""Temporary files have no names, and a cache is no more readable than its sources."""

import os

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays, read

SPILLS = {
    "a cache that is being built": "list(GeneratorDataset(rows).cache())",
    "a finished cache": "ds = from_arrays({'v': np.arange(9999)}).cache(); list(ds); wait()",
    "a cache for shuffle": (
        "ds = from_arrays({'v': np.arange(9999)}).batch(9).unbatch().shuffle(); list(ds); wait()"
    ),
    "an unpacked archive": (
        "np.savez_compressed('a.npz', v=np.arange(9999)); ds = read('a.npz'); list(ds); wait()"
    ),
    "workers": (
        "it = iter(from_arrays({'v': range(99)}).map(lambda v: np.ones(1 << 18), 'v', "
        "num_parallel_workers=2)); next(it); wait()"
    ),
}


@pytest.mark.parametrize("name", SPILLS)
def test_nothing_is_left_after_a_kill(name, script, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    program = script(
        f"""
        from feedline.core._internal.store import memory
        memory.MEMORY_LIMIT = 100
        def wait():
            print("ready", flush=True)
            time.sleep(100)
        def rows():
            yield from ({{"v": np.full(100, v)}} for v in range(20_000))
            wait()
        {SPILLS[name]}
        """,
        env=os.environ | {"TMPDIR": str(temporary)},
    )
    assert program.stdout.readline() == "ready\n"
    program.kill()
    program.wait()
    assert list(temporary.iterdir()) == []


@pytest.fixture
def source(tmp_path):
    def write(name, mode):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        np.savez(path, v=np.arange(5))
        path.chmod(mode)
        return path

    before = os.umask(0o022)
    yield write
    os.umask(before)


def rights_of_others(ds, folder):
    """Return the bits for the group and for others of the stored files that they can reach."""
    list(ds.cache(folder))
    (data,) = folder.glob("data-*")
    reachable = data.iterdir() if data.stat().st_mode & 0o077 else ()
    modes = [path.stat().st_mode & 0o077 for path in (folder / "manifest.json", *reachable)]
    return int(np.bitwise_or.reduce(modes))


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_a_cache_has_the_mode_of_its_source(mode, source, tmp_path):
    assert rights_of_others(read(source("a.npz", mode)), tmp_path / "cache") == mode & 0o077


def test_the_most_private_source_decides(source, tmp_path):
    ds = read(source("a.npz", 0o644)).concat(read(source("b.npz", 0o600)).map(int, "v"))
    assert rights_of_others(ds, tmp_path / "first") == 0
    assert rights_of_others(read(tmp_path / "first"), tmp_path / "second") == 0
    assert rights_of_others(ds.cache(), tmp_path / "third") == 0


def test_a_private_folder_counts(source, tmp_path):
    path = source("private/a.npz", 0o644)
    path.parent.chmod(0o700)
    assert rights_of_others(read(path), tmp_path / "cache") == 0


def test_a_file_that_user_code_names_counts(source, tmp_path):
    path = str(source("a.npz", 0o600))
    ds = GeneratorDataset(lambda: iter(np.load(path)["v"]), ["v"])
    assert rights_of_others(ds, tmp_path / "cache") == 0


def test_a_cache_becomes_private_with_its_source(source, tmp_path):
    path = source("a.npz", 0o644)
    assert rights_of_others(read(path), tmp_path / "cache") == 0o044
    path.chmod(0o600)
    assert rights_of_others(read(path), tmp_path / "cache") == 0


def test_the_file_behind_a_mapped_array_counts(tmp_path):
    np.save(path := tmp_path / "a.npy", np.arange(9))
    path.chmod(0o600)
    ds = from_arrays({"v": np.load(path, mmap_mode="r")[2:]})
    assert rights_of_others(ds, tmp_path / "cache") == 0
