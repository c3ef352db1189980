"""`survey_files`: facts about files, found once and kept by an index."""

import os
import shutil
import stat
from pathlib import Path

import pytest

from feedline.core import from_arrays
from feedline.core.extend import file_fingerprints, survey_files
from feedline.core.files import Input, find_files


@pytest.fixture
def data(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for name in "abc":
        (folder / f"{name}.txt").write_text(name * 3)
    return folder


def surveyed(folder, index, settings="text"):
    """Returns the facts, and how many files had to be read for them."""
    files, asked = find_files(folder, [".txt"]), []

    def find(number):
        asked.append(number)
        return b"".join(files[number].pieces(100))

    return survey_files(files, find, settings, 2, index), len(asked)


def test_facts_are_kept_until_a_file_or_a_setting_changes(data, tmp_path):
    index, facts = tmp_path / "index", [b"aaa", b"bbb", b"ccc"]
    turns = ["text", "text", "other", "text", "other"]
    assert [surveyed(data, index, each) for each in turns] == [(facts, n) for n in (3, 0, 3, 0, 0)]
    (data / "b.txt").write_text("BBB")
    assert surveyed(data, index) == ([b"aaa", b"BBB", b"ccc"], 3)
    files = find_files(data, [".txt"])
    assert file_fingerprints(files, index) == [file.fingerprint() for file in files]


def test_another_mount_shares_the_index(data, tmp_path):
    surveyed(data, tmp_path / "index")
    shutil.copytree(data, tmp_path / "mounted")
    assert surveyed(tmp_path / "mounted", tmp_path / "index") == ([b"aaa", b"bbb", b"ccc"], 0)


def test_the_index_is_as_private_as_the_files_and_is_no_cache(data, tmp_path):
    (data / "a.txt").chmod(0o600)
    surveyed(data, tmp_path / "index")
    kept = list((tmp_path / "index").rglob("*.npy"))
    assert kept and not any(stat.S_IMODE(os.stat(path).st_mode) & 0o077 for path in kept)
    from_arrays({"n": [1]}).cache(tmp_path / "cache").to_arrays()
    with pytest.raises(FileExistsError, match="holds a cache"):
        surveyed(data, tmp_path / "cache")


class Stored(Input):
    """An object of a store, as its listing shows it."""

    def __init__(self, name, tag):
        super().__init__(name, "none")
        self._tag = tag

    def identity(self):
        return self._tag

    def version(self):
        return self._tag and (self.name, 5, self._tag)


def test_a_file_without_a_version_is_always_read(tmp_path):
    for fact in (b"old", b"new"):
        assert survey_files([Stored("a", None)], [fact].__getitem__, 1, 1, tmp_path) == [fact]


def test_an_index_of_the_first_version_is_still_read(tmp_path):
    index = shutil.copytree(Path(__file__).parent / "survey_v1", tmp_path / "index")
    files = [Stored("s3://bucket/a", "one"), Stored("s3://bucket/b", "two")]
    assert survey_files(files, None, ["rows", 1], 1, index) == [b"17", b"\0\xff"]
