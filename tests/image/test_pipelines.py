"""Compose among the sources and stages of a pipeline."""

import json
import pickle
import struct
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.catalog import SkipDecoding, read_images
from feedline.core import GeneratorDataset, StateError, from_arrays, from_source
from feedline.core.extend import Transform
from feedline.image import (
    CenterCrop,
    ColorJitter,
    Compose,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
    codecs,
)
from feedline.schema import DataError, Image, Ragged

STEPS = [RandomResizedCrop(16, (0.5, 1)), RandomHorizontalFlip(), ColorJitter(0.3, 0.3, 0.3, 0.1)]
AUGMENT, SHRINK = Compose(STEPS), Compose([Resize((24, 24))])


@pytest.fixture
def folder(tmp_path, picture):
    for number in range(24):
        path = tmp_path / "photos" / "ab"[number % 2] / f"{number:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(30 + number, 50 - number, number).save(path)
    return tmp_path / "photos"


@pytest.fixture
def whole_decodes(monkeypatch):
    """The thread of each call that decodes a whole file for a stage other than Compose."""
    threads, decode = [], codecs.decode_all

    def counted(feature, files):
        threads.extend([threading.current_thread()] * len(files))
        return decode(feature, files)

    monkeypatch.setattr(codecs, "decode_all", counted)
    return threads


def images_of(dataset):
    return [row["image"] for row in dataset]


def same(found, expected):
    return len(found) == len(expected) and all(map(np.array_equal, found, expected))


def test_every_form_of_column_gives_the_same_pixels(decoder, folder):
    rows = read_images(folder)
    names = rows.to_arrays()["file_name"].tolist()
    forms = [
        from_arrays({"image": images_of(rows)}),
        from_arrays({"image": [str(folder / name) for name in names]}),
        read_images(folder, decoders={"image": SkipDecoding()}),
        GeneratorDataset(lambda: ({"image": Pillow.open(folder / name)} for name in names)),
        rows.cache(),
        rows.map(lambda image: image, "image"),
    ]
    expected = images_of(rows.apply(AUGMENT))
    for form in forms:
        assert same(images_of(form.apply(AUGMENT)), expected), form
    assert same(
        images_of(from_arrays({"image": names}).apply(Compose(STEPS, root=folder))), expected
    )


@dataclass(frozen=True)
class Doubled(Transform):
    column: str

    def apply(self, block):
        return block | {self.column: block[self.column] * 2}


class NextLabel(Transform):
    input_columns = output_columns = ("label",)

    def apply(self, block):
        return {"label": block["label"] + 1}


BEFORE = {
    "shuffle": lambda rows: rows.shuffle().shard(2, 1).repeat(2),
    "buffer": lambda rows: rows.shuffle(buffer_size=5),
    "filter": lambda rows: rows.filter(lambda label: label == 1, "label"),
    "shuffled filter": lambda rows: rows.filter(lambda label: label == 1, "label").shuffle(),
    "map": lambda rows: rows.map(lambda label: label + 1, "label"),
    "transform": lambda rows: rows.apply(NextLabel()),
    "rename": lambda rows: rows.rename({"image": "photo"}).rename({"photo": "image"}),
    "concat": lambda rows: rows.take(3).concat(rows.skip(20)),
    "mix": lambda rows: rows.take(6).mix([rows.skip(20)]),
    "zip": lambda rows: rows.zip(from_arrays({"number": np.arange(24)})),
    "split": lambda rows: rows.split([0.5, 0.5], stratify="label")[1],
    "batch": lambda rows: rows.batch(5),
}


@pytest.mark.parametrize("name", BEFORE)
def test_files_reach_compose_undecoded(folder, whole_decodes, name):
    found = images_of(BEFORE[name](read_images(folder)).apply(SHRINK))
    assert not whole_decodes
    assert same(found, images_of(BEFORE[name](read_images(folder).cache()).apply(SHRINK)))


@pytest.mark.parametrize("is_batched", [False, True])
def test_files_pass_a_map_whose_types_are_learnt(folder, is_batched):
    def mapped():
        rows = read_images(folder).map(lambda label: label + 1, "label")
        return rows.batch(4) if is_batched else rows

    expected = read_images(folder).apply(SHRINK).to_arrays()["image"]
    rows = mapped()
    assert np.array_equal(rows.apply(SHRINK).to_arrays()["image"], expected)
    assert rows.schema == mapped().schema
    assert np.array_equal(rows.apply(SHRINK).to_arrays()["image"], expected)
    assert len(mapped().shard(2, 1).apply(SHRINK).to_arrays()["image"]) == 12


def test_two_columns_are_each_left_to_their_compose(folder, whole_decodes):
    right = read_images(folder).select("image").rename({"image": "right"})
    pairs = read_images(folder).zip(right).apply(SHRINK).apply(Compose(SHRINK.steps, "right"))
    found = pairs.to_arrays()
    assert np.array_equal(found["image"], found["right"])
    assert not whole_decodes


def test_other_stages_get_pixels(folder):
    rows = read_images(folder)
    expected = rows.apply(SHRINK).to_arrays()["image"]
    both = rows.zip(rows.select("image").rename({"image": "original"})).apply(SHRINK)
    assert same([row["original"] for row in both], images_of(rows))
    mixed = rows.take(4).concat(rows.skip(4).cache()).apply(SHRINK)
    assert np.array_equal(mixed.to_arrays()["image"], expected)
    tall = rows.filter(lambda row: row["image"].shape[0] > 50).apply(SHRINK)
    assert len(images_of(tall)) == 3
    around = (
        rows.apply(Doubled("label")).apply(SHRINK).apply(Doubled("image")).map(np.invert, "image")
    )
    assert np.array_equal(around.to_arrays()["image"], ~(expected * 2))


def test_without_compose_only_used_images_are_decoded(folder, whole_decodes):
    rows = read_images(folder)
    rows.select("label").to_arrays()
    assert not whole_decodes
    assert len(list(rows.shuffle().take(12).batch(2))) == 6
    assert len(whole_decodes) == 12
    assert set(whole_decodes) - {threading.main_thread()}


def test_a_stream_of_your_own_can_give_files(picture, saved, whole_decodes):
    class Photos:
        schema, encoded_columns = {"image": Image((None, None, 1))}, ["image"]

        def blocks(self, columns):
            yield {"image": [saved(picture(30, 40).convert("L"))] * 3}

    assert from_source(Photos()).apply(SHRINK).to_arrays()["image"].shape == (3, 24, 24, 1)
    assert not whole_decodes
    assert from_source(Photos()).to_arrays()["image"][2].shape == (30, 40, 1)


def test_batches_are_arrays_exactly_when_the_size_is_fixed(folder):
    def first(*steps):
        return next(iter(read_images(folder).apply(Compose(steps)).batch(1)))["image"]

    assert isinstance(first(Resize(8)), Ragged)
    assert first(Resize(8), CenterCrop(8)).shape == (1, 8, 8, 3)
    rows = read_images(folder, as_supervised=True).apply(Compose(STEPS, layout="CHW"))
    assert rows.schema["image"].shape == (3, 16, 16)
    assert rows.schema["label"].names == read_images(folder).schema["label"].names
    assert [part.shape for part in next(iter(rows.batch(4)))] == [(4, 3, 16, 16), (4,)]


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_pixels_depend_on_seed_epoch_and_position_alone(folder, on_error):
    def rows(ranks=1, rank=0, seed=0):
        shard = read_images(folder).shuffle().shard(ranks, rank, even=False)
        return shard.apply(Compose(STEPS, seed=seed, on_error=on_error))

    whole = rows()
    first, second = images_of(whole), images_of(whole)
    assert not any(map(np.array_equal, first, second))
    assert not any(map(np.array_equal, first, images_of(rows(seed=1))))
    assert same(np.concatenate(images_of(rows().batch(7))), first)
    for rank in range(3):
        assert same(images_of(rows(3, rank)), first[rank::3])
    iterator = iter(rows().batch(5))
    next(iterator)
    state = json.loads(json.dumps(iterator.state_dict()))
    copy = pickle.loads(pickle.dumps(rows().batch(5)))
    assert same(np.concatenate(images_of(copy.iterator(state=state))), first[5:])
    with pytest.raises(StateError):
        next(rows(seed=1).batch(5).iterator(state=state))


def test_steps_that_draw_nothing_can_be_cached(folder, tmp_path):
    for size in (8, 9, 9):
        cached = read_images(folder).apply(Compose([CenterCrop(size)])).cache(tmp_path / "cache")
        assert cached.to_arrays()["image"].shape == (24, size, size, 3)


def oversized(data):
    at = data.index(b"\xff\xc0") + 5
    return data[:at] + struct.pack(">HH", 60_000, 60_000) + data[at + 4 :]


DAMAGES = {
    "cut": (lambda data: data[:-40], "cut off"),
    "cut header": (lambda data: data[:100], "cut off|no image file"),
    "oversized": (oversized, "too large"),
    "empty": (lambda data: b"", "it is empty"),
}


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("steps", [None, [CenterCrop(2)]], ids=["decoded", "composed"])
def test_a_bad_file_raises_with_its_name_after_the_good_ones(decoder, folder, damage, steps):
    (change, cause), path = DAMAGES[damage], folder / "b/07.jpg"
    path.write_bytes(change(path.read_bytes()))
    rows = (
        read_images(folder / "a")
        .drop("file_name")
        .concat(read_images(folder / "b").drop("file_name"))
    )
    iterator = iter(rows.apply(Compose(steps)) if steps else rows)
    for _ in range(15):
        next(iterator)
    with pytest.raises(DataError, match=rf"b/07\.jpg: column 'image': .*({cause})"):
        next(iterator)


def test_bad_files_are_skipped_and_counted(decoder, folder):
    expected = read_images(folder).apply(AUGMENT).to_arrays()
    bad = [0, 1, 9, 23]
    for row, (change, _) in zip(bad, DAMAGES.values(), strict=True):
        path = folder / expected["file_name"][row]
        path.write_bytes(change(path.read_bytes()))
    rows = read_images(folder).apply(Compose(STEPS, on_error="skip"))
    found = rows.batch(7).to_arrays()
    assert all(np.array_equal(found[name], np.delete(expected[name], bad, 0)) for name in expected)
    assert rows.skipped.count == 4
    for row, error in zip(bad, sorted(rows.skipped.places, key=str), strict=True):
        assert expected["file_name"][row] in str(error)
    assert len(images_of(rows.shuffle())) == 20


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("gone.jpg", "gone.jpg: there is no such file"),
        ("a", "a: this is not a file"),
        (b"x", "no image"),
    ],
)
def test_values_that_are_no_images(folder, value, message):
    with pytest.raises(DataError, match=f"row 0: column 'image': .*{message}"):
        from_arrays({"image": [value]}).apply(Compose([], root=folder)).to_arrays()


def test_a_declared_size_is_checked(folder):
    with pytest.raises(DataError, match=r"a/02\.jpg: .*32 high"):
        read_images(folder, shape=(30, 50, 3)).apply(SHRINK).to_arrays()


def test_a_server_decodes_without_core():
    code = (
        "import sys; sys.modules['feedline.core'] = None\n"
        "from feedline.schema import Image\n"
        "print(Image().decode_example(Image().encode_example([[[1, 2, 3]]])))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"[[[1 2 3]]]"
