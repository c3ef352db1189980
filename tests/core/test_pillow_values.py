"""A Pillow image from user code has the pixels that its file would have."""

import io

import numpy as np
import pytest

from feedline.core import GeneratorDataset, from_arrays
from feedline.schema import Image, LabeledImage, Tensor

Pillow = pytest.importorskip("PIL.Image")
pytest.importorskip("feedline.image")

GIVERS = {
    "generator": lambda image, kind: GeneratorDataset(lambda: iter([(image,)]), ["v"], [kind]),
    "indexable": lambda image, kind: GeneratorDataset([(image,)], ["v"], [kind]),
    "map": lambda image, kind: from_arrays({"v": [0]}).map(lambda v: image, "v", output_types=kind),
}


def picture(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (4, 5, 3), np.uint8)
    if mode.startswith("I;16"):
        values = pixels[..., 0] * np.uint16(200)
        return Pillow.frombytes(mode, (5, 4), values.astype(">u2" if "B" in mode else "<u2").data)
    return Pillow.fromarray(pixels).convert(mode)


def as_read(image, feature):
    image.save(file := io.BytesIO(), "tiff")
    return feature.decode_example(file.getvalue())


def given(giver, image, kind=None):
    return np.atleast_3d(GIVERS[giver](image, kind).batch(1).to_arrays()["v"][0])


@pytest.mark.parametrize("giver", GIVERS)
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGBA", "CMYK", "I;16", "I;16B"])
def test_every_mode_gives_the_pixels_of_its_file(giver, mode):
    own = Image((None, None, None), np.uint16 if mode.startswith("I") else np.uint8)
    expected = as_read(picture(mode), own)
    np.testing.assert_array_equal(given(giver, picture(mode)), expected, strict=True)


@pytest.mark.parametrize("giver", GIVERS)
@pytest.mark.parametrize("mode", ["P", "CMYK"])
@pytest.mark.parametrize("kind", [np.float32, Tensor((4, 5, 3), np.uint8), Image()], ids=repr)
def test_also_where_a_type_is_declared(giver, mode, kind):
    image = picture(mode)
    np.testing.assert_array_equal(given(giver, image, kind), as_read(image, Image()))


@pytest.mark.parametrize("giver", GIVERS)
def test_also_in_a_list(giver):
    image = picture("P")
    np.testing.assert_array_equal(given(giver, [image, image])[1], as_read(image, Image()))


@pytest.mark.parametrize("giver", GIVERS)
@pytest.mark.parametrize("mode", ["P", "1"])
def test_a_declared_mask_keeps_its_ids(giver, mode):
    ids = given(giver, picture(mode), LabeledImage(num_classes=256))
    assert ids[..., 0].tolist() == np.asarray(picture(mode)).astype(int).tolist()


@pytest.mark.parametrize("giver", GIVERS)
@pytest.mark.parametrize("mode", ["HSV", "YCbCr"])
def test_a_colour_space_of_the_users_choice_stays(giver, mode):
    np.testing.assert_array_equal(given(giver, picture(mode)), np.asarray(picture(mode)))
