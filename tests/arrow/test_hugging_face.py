"""Folders and files as Hugging Face's `datasets` writes them, on a disk and behind hf://."""

import io
import os
import sys

import numpy as np
import pytest

from feedline.core import read
from feedline.schema import ClassLabel, DataError, Image, Json, Sequence, Tensor

os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
datasets = pytest.importorskip("datasets")
pa = pytest.importorskip("pyarrow")
pillow = pytest.importorskip("PIL.Image")
pytest.importorskip("feedline.image")

import fsspec  # noqa: E402
from fsspec.implementations.dirfs import DirFileSystem  # noqa: E402

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 4, 5, 3), np.uint8)
CALLS = [{"name": "add", "a": 1}, [1, "x"], {"name": "mul", "b": {"c": None}}] * 2


def pets(names=("cat", "dog")):
    features = {
        "id": datasets.Value("int64"),
        "label": datasets.ClassLabel(names=list(names)),
        "image": datasets.Image(),
        "gray": datasets.Image(mode="L"),
        "views": datasets.List(datasets.Image()),
        "tags": datasets.List(datasets.ClassLabel(names=["1", "0"])),
        "box": {"kind": datasets.ClassLabel(num_classes=3), "by": datasets.Value("string")},
        "grid": datasets.Array2D((2, 3), "float32"),
        "call": datasets.Json(),
        "calls": datasets.List(datasets.Json()),
    }
    images = list(map(pillow.fromarray, PIXELS))
    columns = {
        "id": range(6),
        "label": [0, 1, 1, 0, -1, 1],
        "image": images,
        "gray": [pillow.fromarray(pixels[..., 0]) for pixels in PIXELS],
        "views": [images[:n] for n in range(6)],
        "tags": [[0, 1, 1][: n % 4] for n in range(6)],
        "box": [{"kind": n % 3, "by": "me"} for n in range(6)],
        "grid": np.arange(36).reshape(6, 2, 3),
        "call": CALLS,
        "calls": [CALLS[:n] for n in range(6)],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


def ids(ds):
    return ds.to_arrays()["id"].tolist()


@pytest.mark.parametrize("form", ["parquet", "saved", "saved far away"])
def test_features_are_those_of_the_library(tmp_path, form):
    path, original = tmp_path / "pets", pets()
    if form == "parquet":
        original.to_parquet(path / "pets.parquet", batch_size=4)
    else:
        original.save_to_disk(path, num_shards=2)
    if form == "saved far away":
        fsspec.filesystem("memory").put(str(path), f"/{tmp_path.name}", True)
        path = f"memory://{tmp_path.name}"
    ds = read(path)
    assert ds.schema["label"].names == ["cat", "dog"] and ds.schema["box"]["kind"].num_classes == 3
    assert ds.schema["tags"] == Sequence(ClassLabel(["1", "0"]))
    assert (ds.schema["grid"], ds.schema["call"]) == (Tensor((2, 3), np.float32), Json())
    assert isinstance(ds.schema["image"], Image)
    for rows in (ds, ds.shuffle(), ds.shuffle(chunks=2), ds.cache()):
        assert sorted(row["id"] for row in rows) == list(range(6))
        for row in rows:
            theirs = original[int(row["id"])]
            for name in ("label", "image", "tags", "grid"):
                np.testing.assert_array_equal(row[name], np.asarray(theirs[name]))
            np.testing.assert_array_equal(row["gray"][..., 0], theirs["gray"])
            assert len(row["views"]) == len(theirs["views"])
            assert all(map(np.array_equal, row["views"], theirs["views"]))
            assert (row["call"], list(row["calls"])) == (theirs["call"], theirs["calls"])
            assert row["box"] == theirs["box"]


def test_images_may_be_declared_and_are_copied_as_files(tmp_path):
    pets().select_columns(["image", "label"]).to_parquet(path := tmp_path / "a.parquet")
    batch = next(iter(read(path, types={"image": Image((4, 5, 3))}).batch(6)))
    np.testing.assert_array_equal(batch["image"], PIXELS)
    file = read(path, types={"image": bytes})[2]["image"]
    np.testing.assert_array_equal(pillow.open(io.BytesIO(file)), PIXELS[2])
    assert read(path, types={"image": {"bytes": bytes, "path": str}})[2]["image"]["bytes"] == file
    read(path).write(tmp_path / "b.parquet")
    assert read(tmp_path / "b.parquet").schema == read(path).schema


def test_a_bad_image_is_named_and_a_path_is_never_opened(tmp_path):
    pillow.fromarray(PIXELS[0]).save(photo := tmp_path / "photo.png")
    images = [{"bytes": photo.read_bytes()}, {"bytes": b"no image"}, {"path": str(photo)}]
    features = datasets.Features({"id": datasets.Value("int64"), "image": datasets.Image()})
    rows = datasets.Dataset.from_dict({"id": range(3), "image": images}, features)
    rows.to_parquet(path := tmp_path / "a.parquet", batch_size=2)
    types = {"image": Image()}
    with pytest.raises(DataError, match=r"a\.parquet, row 2"):
        read(path, filters=[("id", "=", 1)], types=types)[0]
    with pytest.raises(DataError, match=r"row 3, column 'image': it has only the path"):
        read(path, types=types)[2]
    assert read(path, types={"image": {"path": str}})[2]["image"] == {"path": str(photo)}


@pytest.mark.parametrize("form", ["parquet", "arrow"])
@pytest.mark.parametrize("odd", [None, {"path": "elsewhere.png"}])
def test_images_of_which_some_have_no_bytes_stay_dicts(tmp_path, form, odd):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    file = Image().encode_example(noise)  # It is too long for Parquet to keep its bounds.
    features = datasets.Features({"image": datasets.Image()})
    rows = datasets.Dataset.from_dict({"image": [{"bytes": file}, odd]}, features)
    if form == "parquet":
        rows.to_parquet(path := tmp_path / "a.parquet", batch_size=2)
    else:
        with pa.ipc.new_stream(path := tmp_path / "a.arrow", rows.data.schema) as writer:
            writer.write(rows.data.table)
    assert [row["image"] for row in read(path)] == [
        {"bytes": file, "path": ""},
        {"bytes": b"", "path": odd["path"] if odd else ""},
    ]
    if odd is None:
        assert np.array_equal(read(path, defaults={"image": file})[1]["image"], noise)


def test_files_whose_classes_differ_are_refused(tmp_path):
    for name, classes in (("a", ["cat", "dog"]), ("b", ["dog", "cat"])):
        pets(classes).select_columns(["label"]).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(DataError, match=r"'label'.*a\.parquet, but.*b\.parquet"):
        read(tmp_path)
    assert len(read(tmp_path, types={"label": int})) == 12


def numbered(start, stop):
    return datasets.Dataset.from_dict({"id": range(start, stop)})


def test_a_saved_dict_gives_its_splits_without_leftovers(tmp_path):
    splits = datasets.DatasetDict(train=numbered(0, 9), holdout=numbered(9, 12))
    splits.save_to_disk(tmp_path, num_shards={"train": 3, "holdout": 1})
    splits.save_to_disk(tmp_path, num_shards={"train": 2, "holdout": 1})
    datasets.load_from_disk(tmp_path)["train"].map(lambda row: {"id": -1})
    assert len(list((tmp_path / "train").glob("*.arrow"))) == 6
    assert ids(read(tmp_path, split="train")) == ids(read(tmp_path / "train")) == list(range(9))
    assert ids(read(tmp_path, split="holdout")) == [9, 10, 11]
    with pytest.raises(DataError, match="has the splits 'holdout', 'train'"):
        read(tmp_path)
    (tmp_path / "train/data-00001-of-00002.arrow").unlink()
    with pytest.raises(DataError, match=r"lacks it.*data-00001-of-00002"):
        read(tmp_path, split="train")
    assert ids(read(tmp_path, split="holdout")) == [9, 10, 11]


CARD = """---
license: mit
configs:
- config_name: en
  default: true
  data_files:
  - split: train
    path: ["en/a-*", "extra/test-more.parquet"]
  - split: test
    path: en/b.parquet
- config_name: fr
  data_dir: fr
- config_name: all
  data_files: "*/*.parquet"
---
# Pets
"""
LAYOUTS = {
    "card": ["en/a-0", "en/a-1", "en/b", "extra/test-more", "fr/train", "fr/test"],
    "shards": [f"data/{name}-00000-of-00001" for name in ("train", "train_sft", "test_sft")],
    "folders": ["train/0", "train/1", "validation/0"],
    "names": ["my_train_1", "my_train_2", "test"],
    "none": ["a", "b"],
}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves `tmp_path` as hf://, with the repository me/pets."""

    class Hub(DirFileSystem):
        protocol, cachable = "hf", False

        def __init__(self, **options):
            super().__init__(str(tmp_path), fsspec.filesystem("file"))

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "hf", Hub)
    return tmp_path / "datasets/me/pets"


def fill(root, layout):
    for number, name in enumerate(LAYOUTS[layout]):
        numbered(number, number + 1).to_parquet(root / f"{name}.parquet")
    (root / "README.md").write_text(CARD if layout == "card" else "---\nlicense: mit\n---\n")
    (root / ".gitattributes").write_text("*.parquet filter=lfs\n")
    if layout == "card":
        pillow.fromarray(PIXELS[0]).save(root / "figure.png")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_repository_has_the_splits_that_the_library_finds(hub, tmp_path, layout):
    fill(hub, layout)
    for config in (None, "fr", "all") if layout == "card" else [None]:
        theirs = datasets.load_dataset(str(hub), config, cache_dir=str(tmp_path / "cache"))
        for split, rows in theirs.items():
            for path in (hub, "hf://datasets/me/pets"):
                ds = read(path, split=f"{config}/{split}" if config else split)
                assert ids(ds) == list(rows["id"])


def test_what_a_card_leaves_open_or_gets_wrong_is_refused(hub):
    fill(hub, "card")
    (hub / "en/b.parquet").unlink()
    assert ids(read(hub, split="train")) == [0, 1, 3]
    for card, split, message in [
        (CARD, None, "has the splits 'test', 'train'"),
        (CARD, "test", r"lists this file.*b\.parquet"),
        (CARD, "de/train", "no config 'de'.*'en', 'fr', 'all'"),
        (CARD, "dev", "no split 'dev'"),
        (CARD.replace("default: true", ""), "train", "no default config.*split='en/train'"),
        (CARD.replace("en/a-*", "../*/en/a-*"), "train", "lies outside the folder"),
        (CARD.replace("license: mit", "license: [mit"), "train", "no valid YAML"),
    ]:
        (hub / "README.md").write_text(card)
        with pytest.raises(DataError, match=message):
            read(hub, split=split, format="parquet")
    assert ids(read(hub / "en/*.parquet")) == [0, 1]
