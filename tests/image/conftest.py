import io

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.core import from_arrays
from feedline.image import Compose, _jpeg


@pytest.fixture(params=["libjpeg-turbo", "pillow"])
def decoder(request, monkeypatch):
    """Runs a test with each way of decoding JPEG files that this build has."""
    if request.param == "libjpeg-turbo" and not _jpeg.is_used:
        pytest.skip("feedline-image does not use libjpeg-turbo here")
    monkeypatch.setattr(_jpeg, "is_used", request.param == "libjpeg-turbo")
    return request.param


@pytest.fixture(scope="session")
def picture():
    """Makes an RGB image with smooth colours, sharp edges and grain."""

    def make(height, width, seed=0):
        rng = np.random.default_rng(seed)

        def field(cell, resampling):
            coarse = rng.integers(0, 256, (height // cell + 2, width // cell + 2, 3), np.uint8)
            return np.asarray(Pillow.fromarray(coarse).resize((width, height), resampling), float)

        pixels = 0.6 * field(40, Pillow.BICUBIC) + 0.3 * field(7, Pillow.NEAREST)
        return Pillow.fromarray((pixels + rng.uniform(0, 25, pixels.shape)).astype(np.uint8))

    return make


@pytest.fixture(scope="session")
def saved():
    def save(image, format="JPEG", orientation=None, **options):
        if orientation is not None:
            options["exif"] = Pillow.Exif()
            options["exif"][0x0112] = orientation
        image.save(file := io.BytesIO(), format, **options)
        return file.getvalue()

    return save


@pytest.fixture(scope="session")
def run():
    """Gives the images after some steps, in a list."""

    def apply(images, *steps, **options):
        rows = from_arrays({"image": images}).apply(Compose(steps, **options))
        return list(rows.to_arrays()["image"])

    return apply
