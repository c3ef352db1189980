import numpy as np
import pytest

from feedline.core import from_arrays
from feedline.image import Compose, Normalize, contact_sheet
from feedline.schema import DataError, Ragged

COLOURS = np.array([[255, 0, 0], [0, 90, 0], [0, 0, 255]], np.uint8)
IMAGES = np.tile(COLOURS[:, None, None], (1, 8, 8, 1))


def centres(sheet):
    return np.asarray(sheet)[70, 70::134].tolist()


def test_every_form_of_batch_looks_the_same(saved):
    from PIL import Image

    labels = np.arange(3)
    rows = from_arrays({"photo": IMAGES, "label": labels})
    expected = contact_sheet(rows)
    assert centres(expected) == COLOURS.tolist()
    assert expected._repr_png_().startswith(b"\x89PNG")
    for form in [
        rows.batch(2),
        rows.repeat().take(3).apply(Compose([Normalize(0.5, 0.2)], "photo", "CHW")),
        next(iter(rows.batch(3))),
        next(iter(rows.with_label("label").batch(3))),
        (IMAGES / 255, labels),
        {"image": Ragged.from_rows(IMAGES), "label": labels},
        {"image": [saved(Image.fromarray(each), "PNG") for each in IMAGES], "label": labels},
    ]:
        assert np.array_equal(contact_sheet(form), expected), form


def test_captions():
    named = contact_sheet((IMAGES, np.array([1, 0, -1])), names=["cat", "dog\n" * 99])
    written = contact_sheet({"image": IMAGES, "text": ["dog " * 30, "cat", "-1"]}, label="text")
    assert np.array_equal(named, written)
    assert np.asarray(named)[136:].min() < 100
    assert contact_sheet(IMAGES).height < named.height


def test_only_the_first_rows_of_an_endless_dataset_are_read():
    sheet = contact_sheet(from_arrays({"image": IMAGES}).repeat(), count=5, per_line=2, size=10)
    assert sheet.size == (2 * 16 + 6, 3 * 16 + 6)


def test_rows_without_images():
    with pytest.raises(DataError, match="none of the columns 'x' holds images"):
        contact_sheet({"x": np.arange(3)})


def test_labels_in_any_script_can_be_told_apart():
    labels = ["é", "ü", "猫", "犬", "ж", "я"]
    sheets = (contact_sheet({"image": np.zeros((1, 2, 2)), "label": [each]}) for each in labels)
    assert len({sheet.tobytes() for sheet in sheets}) == len(labels)


def test_webdatasets_names_for_labels_are_found():
    images = {"jpg": np.zeros((1, 4, 4, 3), np.uint8)}
    sheets = [contact_sheet(images | {name: [7]}).tobytes() for name in ("label", "cls", "txt")]
    assert sheets[0] == sheets[1] == sheets[2] != contact_sheet(images).tobytes()
