"""Listing by names alone gives what a walk through entries does, and refuses the same."""

import pytest

from feedline.core.files import _listing, list_files
from feedline.schema import DataError

NAMES = ["a/1.png", "a/b/2.PNG", "a/c.png", "a-b/3.png", "0.png", "a/.4.png", ".x/5.png", "a/6.txt"]


def make(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.mark.parametrize("ending", ["", "/"])
def test_both_ways_give_the_same_entries(tmp_path, monkeypatch, ending):
    make(tmp_path, [*NAMES, "__MACOSX/7.png", "empty/README"])
    quick = list_files(f"{tmp_path}{ending}", [".png"], nested=True)
    monkeypatch.setattr(_listing, "plain_folder", lambda *_: None)
    slow = list_files(f"{tmp_path}{ending}", [".png"], nested=True)
    assert quick.relatives == ["0.png", "a-b/3.png", "a/1.png", "a/b/2.PNG", "a/c.png"]
    assert list(quick.files) == slow.files and quick.files[1:3] == slow.files[1:3]
    assert sorted(quick.folders) == sorted(slow.folders)


@pytest.mark.parametrize(
    ("others", "message"),
    [
        (["a/_delta_log/0.json"], "Delta"),
        (["a/.hoodie_partition_metadata"], "Hudi"),
        (["metadata/1.metadata.json"], "Iceberg"),
        (["a/x-0-of-2.png", "a/x-0-of-3.png"], "two runs"),
    ],
)
def test_what_needs_a_closer_look_gets_it(tmp_path, others, message):
    make(tmp_path, NAMES + others)
    with pytest.raises(DataError, match=message):
        list_files(tmp_path, [".png"], nested=True)
