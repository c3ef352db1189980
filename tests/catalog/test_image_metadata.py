"""The columns that metadata.csv and metadata.jsonl give to a folder of images."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from feedline.catalog import read_images
from feedline.core import read
from feedline.schema import DataError


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(*images, **texts):
    for number, name in enumerate(images):
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), number).save(Path("d", name))
    for folder, text in texts.items():
        name = "metadata.jsonl" if text.startswith("{") else "metadata.csv"
        Path("d", "" if folder == "top" else folder, name).write_text(text)


def test_rows_are_matched_by_name():
    write(
        "a.png",
        "x/b.png",
        "e\u0301.png",
        top="file_name,age,label\nx\\b.png,7,dog\n./a.png,3,cat\né.png,5,\n",
    )
    rows = read_images("d")
    found = rows.shuffle().to_arrays()
    by_shade = np.argsort([image.max() for image in found["image"]])
    assert found["age"][by_shade].tolist() == [3, 7, 5]
    assert found["label"][by_shade].tolist() == [0, 1, -1]
    assert list(rows.schema["label"].names) == ["cat", "dog"]
    assert read_images("d", classes=["dog", "cat"], as_supervised=True)[0][1] == 1


def test_splits_have_their_own_files_and_share_their_classes():
    def line(name, label, boxes):
        return json.dumps({"file_name": name, "label": label, "boxes": boxes}) + "\n"

    train = line("1.png", "cat", [[0, 0, 1, 1.5]]) + line("2.png", "dog", [])
    write(
        "train/1.png",
        "train/2.png",
        "test/1.png",
        train=train,
        test=line("1.png", "dog", [[1, 1, 2, 2.5]]),
    )
    (row,) = read_images("d", split="test")
    assert (row["label"], row["boxes"].tolist()) == (1, [[1, 1, 2, 2.5]])
    assert read_images("d", split="train[1:]")[0]["label"] == 1


def test_folders_still_give_the_labels_that_the_file_does_not():
    write("cat/1.png", "dog/1.png", top="file_name,caption\ndog/1.png,woof\ncat/1.png,meow\n")
    row = read_images("d")[1]
    assert (row["label"], row["caption"]) == (1, "woof")
    assert "caption" not in read_images("d", metadata=False).schema


def test_a_file_as_people_type_it():
    write("a.png", "b.png", "c.png", top="File Name,label\na.png,é \nb.png,e\u0301\nc.png,É\n")
    with pytest.warns(UserWarning, match="differ only in case"):
        assert read_images("d").to_arrays()["label"].tolist() == [1, 1, 0]


def test_read_finds_the_images():
    write("a.png", top="file_name,age\na.png,3\n")
    assert list(read("d")[0]) == ["image", "file_name", "age"]


def test_a_remote_folder():
    import fsspec

    write("a.png", top="file_name,age\na.png,3\n")
    fsspec.filesystem("memory").put("d", "memory://described", recursive=True)
    assert read_images("memory://described")[0]["age"] == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file_name,n\na.png,1\n", r"b\.png has no row in 'metadata\.csv'"),
        (
            "file_name,n\na.png,1\nb.png,2\n../c.png,3\n",
            r"a row for '\.\./c\.png', which is no image",
        ),
        ("file_name,n\na.png,1\nb.png,2\na.png,3\n", r"a second row for 'a\.png'"),
        ("file_name,label\n", r"a\.png has no row"),
        ("file_name,image\na.png,1\nb.png,2\n", "has a column 'image'"),
    ],
)
def test_no_row_or_image_is_lost(text, message):
    write("a.png", "b.png", top=text)
    with pytest.raises(DataError, match=message):
        read_images("d")


def test_unmatched_rows_and_images_can_be_skipped():
    write("a.png", "b.png", top="file_name,n\nb.png,2\nc.png,3\n")
    with pytest.warns(UserWarning, match="skipped 2"):
        rows = read_images("d", on_error="skip")
    assert rows.to_arrays()["n"].tolist() == [2]


def test_a_file_that_names_no_images_is_left_out():
    write("a.png", top="camera,n\nx,1\n")
    with pytest.warns(UserWarning, match="no column 'file_name'"):
        assert list(read_images("d").schema) == ["image", "file_name"]


def test_a_cache_follows_the_file():
    for age in (3, 44):
        write(*(["a.png"] if age == 3 else []), top=f"file_name,age\na.png,{age}\n")
        assert read_images("d").cache("cache")[0]["age"] == age
