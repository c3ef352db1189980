import numpy as np
import pytest

from feedline.catalog import SkipDecoding, read_images
from feedline.core import StateError, read
from feedline.schema import DataError


@pytest.fixture
def folder(tmp_path, picture):
    def fill(*names, **files):
        for name, data in ({name: picture(i) for i, name in enumerate(names)} | files).items():
            (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "pets" / name).write_bytes(data)
        return tmp_path / "pets"

    return fill


def listed(dataset):
    names = dataset.schema["label"].names
    return [(row["file_name"], names[row["label"]]) for row in dataset]


def test_subfolders_are_classes_and_files_come_out_as_declared(folder, picture):
    files = {
        "dog/cmyk.jpg": picture(200, "JPEG", "CMYK"),
        "dog/old/grey.JPG": picture(200, "JPEG", "L"),
        "émeu/really_png.JPEG": picture(200, "PNG", "RGBA"),
        **dict.fromkeys(
            ["dog/._cmyk.jpg", "__MACOSX/dog/a.jpg", ".git/a.png", "dog/Thumbs.db"], b""
        ),
    }
    ds = read(folder(**files))
    assert listed(ds) == [(name, name.split("/")[0]) for name in list(files)[:3]]
    (batch,) = read_images(folder(), shape=(4, 5, 3)).shuffle().batch(3)
    assert (batch["image"].shape, batch["image"].dtype) == ((3, 4, 5, 3), np.uint8)
    np.testing.assert_allclose(batch["image"], 200, atol=2)
    assert (
        read_images(folder(), decoders={"image": SkipDecoding()})[0]["image"]
        == files["dog/cmyk.jpg"]
    )


def test_splits_share_their_class_ids(folder):
    root = folder("train/cat/a.png", "train/dog/b.png", "val/dog/c.png", "test/d.png")
    with pytest.raises(ValueError, match="'test', 'train', 'val'; choose with split="):
        read(root)
    assert listed(read(root, split="train[1:]+val")) == [
        ("train/dog/b.png", "dog"),
        ("val/dog/c.png", "dog"),
    ]
    assert [label for _, label in read_images(root, "val+test", as_supervised=True)] == [1, -1]
    assert read_images(root / "val", classes=["cat", "dog"])[0]["label"] == 1
    with pytest.raises(DataError, match="the folder 'dog' is not one of the classes"):
        read_images(root / "val", classes=["cat"])


def test_a_split_read_as_its_own_folder_keeps_the_ids_of_its_siblings(folder):
    root = folder("train/cat/a.png", "train/dog/b.png", "val/dog/c.png")
    assert read_images(root / "val").schema == read_images(root / "train").schema


def test_flat_folders_patterns_and_lists(folder):
    root = folder("cat/b.png", "cat/a.png", "dog/c.png")
    (root / "dog/loop").symlink_to(root)
    assert list(read_images(root / "cat").schema) == ["image", "file_name"]
    assert listed(read(root / "*/[ac].png")) == [("cat/a.png", "cat"), ("dog/c.png", "dog")]
    assert [row["image"][0, 0, 0] for row in read([root / "dog/c.png", root / "cat/b.png"])] == [
        2,
        0,
    ]
    assert len(read_images(root)) == 3
    with pytest.raises(FileNotFoundError, match="no image file"):
        read_images(root / "absent")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cat/bad.jpg", r"cat/bad\.jpg: column 'image': this is no image"),
        ("cat/phone.HEIC", r"cat/phone\.HEIC: "),
        ("loose.png", r"loose\.png is in no class's folder"),
    ],
)
def test_no_file_is_left_out_silently(folder, name, message):
    root = folder(*(f"cat/{i}.png" for i in range(9)), **{name: b"not found"})
    with pytest.raises(DataError, match=message):
        list(read_images(root).shuffle().batch(4))


def test_states_and_caches_notice_other_files(folder, tmp_path, picture):
    root = folder("cat/a.png", "dog/b.png")
    state = iter(read_images(root)).state_dict()
    assert read_images(root).cache(tmp_path / "cache")[0]["image"].max() == 0
    folder(**{"cat/a.png": picture(77, size=(9, 9))})
    assert read_images(root).cache(tmp_path / "cache")[0]["image"].max() == 77
    with pytest.raises(StateError):
        read_images(root).iterator(state=state)


def test_splits_of_any_name_are_not_taken_for_classes(folder):
    root = folder("train/cat/a.png", "train/dog/b.png", "holdout/dog/c.png", "late/ant/d.png")
    folder("late/dog/e.png")
    with pytest.raises(ValueError, match="'holdout', 'late', 'train'; choose with split="):
        read(root)
    assert read(root / "holdout").schema == read(root / "train").schema
    assert read(root / "late").schema["label"].names == ["cat", "dog", "ant"]


def test_a_class_may_be_called_train(folder):
    assert read(folder("bus/a.png", "train/b.png")).schema["label"].names == ["bus", "train"]


@pytest.mark.parametrize(
    "splits", [("fold 1.a", "fold 2 (old)"), ("a+b", "c[1]"), ("seg_train", "seg_test"), ("only",)]
)
def test_splits_are_known_by_their_layout_and_chosen_by_any_name(folder, splits):
    root = folder(*(f"{split}/{label}/a.png" for split in splits for label in ("cat", "dog")))
    with pytest.raises(ValueError, match="choose with split="):
        read(root)
    for split in splits:
        assert listed(read(root, split=split)) == [
            (f"{split}/{n}/a.png", n) for n in ("cat", "dog")
        ]
    assert len(read(root, classes=splits)) == 2 * len(splits)


def test_a_split_word_counts_within_a_name(folder):
    root = folder("Train2017/a.png", "Val2017/b.png")
    with pytest.raises(ValueError, match="choose with split="):
        read(root)
    folder("seg_train/cat/a.png", "seg_train/dog/b.png", "seg_test/dog/c.png", "other/dog/d.png")
    assert [read(root / name)[0]["label"] for name in ("seg_test", "other")] == [1, 0]


def test_classes_may_keep_their_files_in_a_subfolder(folder):
    root = folder("n01/images/a.png", "n02/images/b.png")
    assert read(root).schema["label"].names == ["n01", "n02"]


def test_a_cache_of_images_is_no_more_readable_than_they_are(tmp_path):
    for name in "abc":
        (tmp_path / "photos").mkdir(exist_ok=True)
        (tmp_path / f"photos/{name}.png").write_bytes(name.encode())
    (tmp_path / "photos/b.png").chmod(0o600)
    files = read_images(tmp_path / "photos", decoders={"image": SkipDecoding()})
    assert len(list(files.cache(tmp_path / "kept"))) == 3
    assert {path.stat().st_mode & 0o077 for path in tmp_path.glob("kept/**/*.npy")} == {0}


def test_bad_images_are_skipped_and_the_rest_stay_a_table(folder):
    root = folder("train/cat/1.png", "train/cat/2.png", "train/dog/3.png", "test/dog/4.png")
    (root / "train/cat/1.png").write_bytes(b"")
    whole = (root / "train/dog/3.png").read_bytes()
    (root / "train/dog/0.png").write_bytes(whole[: len(whole) // 2])
    with pytest.warns(UserWarning, match="skipped 2 bad images"):
        dataset = read_images(root, "train", on_error="skip")
    assert [(row["file_name"], row["label"]) for row in dataset] == [
        ("train/cat/2.png", 0),
        ("train/dog/3.png", 1),
    ]
    assert len(dataset) == 2 and dataset.shuffle().skipped.count == 2
    assert "cat/1.png" in str(dataset.skipped.places[0])
    assert not read_images(root, "test", on_error="skip").skipped
    with pytest.raises(DataError, match="no image can be read"):
        read_images(root, "test", on_error="skip", shape=(999, 1, 3))


def test_images_behind_a_url_are_those_on_disk(folder):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    root = folder("train/ant/1.png", "train/cat/2.png", "val/cat/3.png", "val/_temporary/3.png")
    memory.put(str(root), str(root), recursive=True)
    (local,), (remote,) = read_images(root / "val"), read_images(f"memory://{root}/val")
    assert remote["label"] == local["label"] == 1 and (remote["image"] == local["image"]).all()


def test_partition_folders_of_images_are_columns(folder):
    got = read_images(folder("cat/year=2023/1.png", "dog/year=2024/1.png"))
    assert [(row["label"], row["year"]) for row in got] == [(0, 2023), (1, 2024)]
