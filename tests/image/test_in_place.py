"""Compose reads the images of `from_arrays` where they are, whatever stages lie between."""

import numpy as np
import pytest

from feedline.core import from_arrays
from feedline.image import ColorJitter, Compose, RandomHorizontalFlip, _compose
from feedline.schema import DataError

IMAGES = np.random.default_rng(0).integers(0, 256, (90, 5, 7, 3), np.uint8)
MIRROR = [RandomHorizontalFlip(1)]
STAGES = {
    "none": lambda rows: rows,
    "shuffle": lambda rows: rows.skip(3).take(70).shuffle().shard(2, 1),
    "buffer": lambda rows: rows.shuffle(buffer_size=8).repeat(2),
    "chunks": lambda rows: rows.shuffle(chunks=2),
    "filter": lambda rows: rows.filter(lambda id: id % 3 > 0, "id"),
    "filter on pixels": lambda rows: rows.filter(lambda image: image.sum() % 2 == 0, "image"),
    "map": lambda rows: rows.map(lambda id: id + 0, "id"),
    "concat": lambda rows: rows.concat(rows.take(5)),
    "rename": lambda rows: rows.rename({"image": "mask", "mask": "image"}),
    "cache": lambda rows: rows.cache(),
    "batch": lambda rows: rows.batch(4),
}


@pytest.mark.parametrize("stage", STAGES)
def test_each_row_gets_its_own_pixels(stage):
    given = {"image": IMAGES.copy(), "id": np.arange(90), "mask": IMAGES[::-1].copy()}
    plain = STAGES[stage](from_arrays(given)).to_arrays()
    found = STAGES[stage](from_arrays(given)).apply(Compose(MIRROR, mask="mask")).to_arrays()
    assert list(found) == list(plain)
    for name in ("image", "mask"):
        np.testing.assert_array_equal(found[name], plain[name][:, :, ::-1])
    np.testing.assert_array_equal(given["image"], IMAGES)


def test_rows_are_read_in_place_and_results_are_copies(monkeypatch):
    seen, render = [], _compose.rendered_images
    monkeypatch.setattr(
        _compose, "rendered_images", lambda images, *a: seen.append(images) or render(images, *a)
    )
    batches = list(from_arrays({"image": IMAGES}).shuffle().apply(Compose([])).batch(8))
    assert all(np.shares_memory(images.values, IMAGES) for images in seen)
    assert not any(np.shares_memory(batch["image"], IMAGES) for batch in batches)


def test_only_the_rows_in_use_can_be_bad():
    images = IMAGES / np.float32(255)
    images[40] = 200
    rows = from_arrays({"image": images, "id": np.arange(90)})
    assert len(list(rows.take(40).apply(Compose([ColorJitter(0.1)])))) == 40
    with pytest.raises(DataError, match="row 40"):
        list(rows.shuffle().apply(Compose([ColorJitter(0.1)])))
    kept = rows.shuffle().apply(Compose([ColorJitter(0.1)], on_error="skip")).to_arrays()["id"]
    assert sorted(kept) == [*range(40), *range(41, 90)]
