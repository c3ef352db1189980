from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from feedline.image import contact_sheet
from feedline.image.codecs import jpeg_decoder


@pytest.fixture
def pets(feedline):
    for name, colour in {"cat/1.png": "red", "dog/1.png": "blue", "dog/2.png": "green"}.items():
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 6), colour).save(Path("pets", name))


def test_head_writes_images_with_the_names_of_their_classes(feedline, pets):
    assert feedline("head", "pets", "-n", 2, "--image", "sheet.png") == (0, "", "")
    images = [np.asarray(Image.new("RGB", (9, 6), colour)) for colour in ("red", "blue")]
    assert np.array_equal(
        Image.open("sheet.png"), contact_sheet({"image": images, "label": ["cat", "dog"]})
    )


def test_head_never_writes_into_its_data(feedline, pets):
    assert "part of the data" in feedline("head", "pets", "--image", "pets/cat/1.png").error
    assert "part of the data" in feedline("head", "pets/*/*", "--image", "pets/cat/1.png").error
    assert ".png" in feedline("head", "pets", "--image", "notes.csv").error


def test_plugins_names_the_jpeg_decoder(feedline):
    (entry,) = (each for each in feedline("plugins", "--json").json if each["group"] == "images")
    assert f"{entry['package']} {entry['version']}" == jpeg_decoder()
