"""The pixels of Compose, with Pillow as the oracle."""

import io
import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image as Pillow
from PIL import ImageEnhance, ImageOps

from feedline.image import (
    CenterCrop,
    ColorJitter,
    Compose,
    Normalize,
    RandomHorizontalFlip,
    Resize,
    _files,
    _render,
)
from feedline.image._plan import PADDING_MODES
from feedline.image._step import Step


@dataclass(frozen=True)
class Crop(Step):
    """A crop at a known place, which may reach beyond the image if it has a mode."""

    top: int
    left: int
    height: int
    width: int
    mode: str | None = None

    def _add_to(self, plan, draw):
        if self.mode:
            plan.pad(self.mode, (7,))
        plan.crop(*map(plan.for_each_row, (self.top, self.left, self.height, self.width)))

    def by_numpy(self, pixels):
        margin = 64 if self.mode else 0
        fill = {"constant_values": 7} if self.mode == "constant" else {}
        padded = np.pad(pixels, [(margin, margin)] * 2 + [(0, 0)], self.mode or "edge", **fill)
        return padded[self.top + margin :, self.left + margin :][: self.height, : self.width]


def upright(data):
    return np.asarray(ImageOps.exif_transpose(Pillow.open(io.BytesIO(data))).convert("RGB"))


def resized(pixels, height, width, filter="bilinear"):
    resampling = Pillow.Resampling[filter.upper()]
    return np.asarray(Pillow.fromarray(pixels).resize((width, height), resampling))


def distance(found, expected):
    assert found.shape == expected.shape
    return np.abs(found.astype(float) - expected)


def random_crop(rng, height, width):
    top, left = rng.integers(height), rng.integers(width)
    return Crop(top, left, rng.integers(height - top) + 1, rng.integers(width - left) + 1)


FILES = {
    **{f"subsampling-{n}": ("RGB", "JPEG", {"subsampling": n}) for n in range(3)},
    **{f"turned-{n}": ("RGB", "JPEG", {"orientation": n}) for n in range(2, 10)},
    **{f"turned-{kind}": ("RGB", kind, {"orientation": 6}) for kind in ("PNG", "TIFF", "WEBP")},
    "progressive": ("RGB", "JPEG", {"progressive": True}),
    "restarts": ("RGB", "JPEG", {"restart_marker_blocks": 3}),
    "grey": ("L", "JPEG", {}),
    "cmyk": ("CMYK", "JPEG", {}),
    "turned-cmyk": ("CMYK", "JPEG", {"orientation": 8}),
    **{f"png-{mode}": (mode, "PNG", {}) for mode in ("P", "1", "LA", "RGBA")},
    "gif": ("P", "GIF", {}),
}


@pytest.mark.parametrize("kind", FILES)
def test_a_crop_of_a_file_is_that_of_a_whole_decode(decoder, picture, saved, kind):
    (mode, format, options), rng = FILES[kind], np.random.default_rng(0)
    for size in [(131, 157), (16, 32), (5, 3)]:
        data = saved(picture(*size).convert(mode), format, **options)
        whole = upright(data)
        for _ in range(12):
            crop = random_crop(rng, *whole.shape[:2])
            (found,) = Compose([crop]).apply({"image": [data]})["image"]
            assert distance(found, crop.by_numpy(whole)).max() <= 2, (size, crop)


@pytest.mark.parametrize("kind", FILES)
def test_a_file_is_resized_as_by_pillow_at_every_scale(decoder, picture, saved, kind):
    mode, format, options = FILES[kind]
    data = saved(picture(301, 419).convert(mode), format, **options)
    whole = upright(data)
    for crop, size in itertools.product(
        [Crop(0, 0, *whole.shape[:2]), Crop(13, 21, 277, 270)],
        [(320, 200), (66, 60), (33, 30), (16, 15)],
    ):
        (found,) = Compose([crop, Resize(size)]).apply({"image": [data]})["image"]
        assert distance(found, resized(crop.by_numpy(whole), *size)).mean() < 1.5, (crop, size)


def test_real_photos_are_close_at_reduced_scales(decoder, saved, run, package_file):
    photo = Pillow.open(package_file("sklearn", "datasets/images/china.jpg"))
    data = saved(photo, quality=92)
    for size in [(213, 320), (106, 160), (53, 80), (26, 40)]:
        assert distance(run([data], Resize(size))[0], resized(upright(data), *size)).mean() < 1.5


def test_usual_files_never_reach_pillow(decoder, picture, saved, run, monkeypatch):
    files = [
        saved(picture(40, 50).convert(m), **FILES[k][2])
        for k, (m, _, _) in FILES.items()
        if k in ("grey", "turned-6", "progressive")
    ]
    opened = []
    monkeypatch.setattr(
        _files, "opened", lambda data, real=_files.opened: opened.append(1) or real(data)
    )
    run([*files, files[0] + b"\0trailing bytes"], Resize((8, 8)))
    assert bool(opened) == (decoder == "pillow")


def test_an_orientation_in_xmp_alone_counts_as_in_pillow(decoder, picture, saved, run):
    data = saved(picture(20, 30), xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert distance(run([data])[0], upright(data)).max() <= 2


@pytest.mark.filterwarnings("ignore:Truncated File Read")
def test_damaged_exif_turns_a_photo_as_in_pillow(decoder, picture, saved, run):
    """The fuzzer found that an earlier tag which points nowhere hides the orientation."""
    exif = Pillow.Exif()
    exif[0x010F], exif[0x0112], exif.endian = "maker", 6, ">"
    data = saved(picture(20, 30), exif=exif.tobytes().replace(b"\0\0\0&", b"\0\0@&"))
    assert b"\0\0@&" in data
    assert distance(run([data])[0], upright(data)).max() <= 2


@pytest.mark.parametrize("filter", ["bilinear", "bicubic", "lanczos", "hamming", "box", "nearest"])
def test_filters(picture, run, filter):
    pixels = np.asarray(picture(67, 93))
    for size in [(1, 1), (9, 200), (67, 31), (150, 93), (29, 41)]:
        (found,) = run(pixels[None], Resize(size, filter))
        difference = distance(found, resized(pixels, *size, filter))
        if filter in ("nearest", "box"):  # Where two pixels are equally near, either is right.
            assert (difference > (filter == "box")).mean() < 0.05
        else:
            assert difference.mean() < 0.4


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1)])
def test_every_depth_and_number_of_channels(run, channels, dtype, white):
    pixels = (np.random.default_rng(0).random((23, 37, channels)) * white).astype(dtype)
    (found,) = run(pixels[None], Resize((11, 50)), layout="CHW")
    planes = [resized(plane.astype(np.float32), 11, 50) for plane in pixels.transpose(2, 0, 1)]
    assert found.dtype == dtype
    assert distance(found, np.stack(planes)).max() < (1e-5 if white == 1 else 0.52)


def test_without_antialiasing_only_the_nearest_pixels_count(run):
    stripes = np.tile(np.array([0, 90, 0], np.uint8), (1, 6, 5))
    assert (run(stripes, Resize((2, 5), antialias=False))[0] == 90).all()
    assert (run(stripes, Resize((2, 5)))[0] < 40).all()


@pytest.mark.parametrize("seed", range(6))
def test_any_list_of_steps_is_the_steps_one_by_one(decoder, picture, saved, seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        data = saved(picture(*rng.integers(1, 50, 2)), orientation=int(rng.integers(1, 9)))
        expected, steps = upright(data), []
        for kind in rng.integers(5, size=rng.integers(6)):
            size = rng.integers(13, 40, 2)
            if kind == 0:
                steps.append(random_crop(rng, *expected.shape[:2]))
            elif kind == 1:
                steps.append(Crop(*rng.integers(-20, 20, 2), *size, rng.choice(PADDING_MODES)))
            if kind < 2:
                expected = steps[-1].by_numpy(expected)
            elif kind == 2:
                steps.append(Resize(size))
                expected = resized(expected, *size)
            elif kind == 3:
                steps.append(RandomHorizontalFlip(1))
                expected = expected[:, ::-1]
            else:
                steps.append(ColorJitter(brightness=(0.75, 0.75)))
                expected = np.rint(expected * 0.75).astype(np.uint8)
        (found,) = Compose(steps).apply({"image": [data]}, np.zeros(1, np.uint64))["image"]
        assert distance(found, expected).max() <= 3, steps


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("factor", [0, 0.6, 1.7])
@pytest.mark.parametrize(
    ("name", "enhancer"),
    [("brightness", "Brightness"), ("contrast", "Contrast"), ("saturation", "Color")],
)
def test_jitter(picture, run, mode, factor, name, enhancer):
    image = picture(30, 41).convert(mode)
    (found,) = run(np.asarray(image)[None], ColorJitter(**{name: (factor, factor)}))
    expected = getattr(ImageEnhance, enhancer)(image).enhance(factor)
    assert distance(found, np.asarray(expected)).max() <= 2


@pytest.mark.parametrize("turn", [-0.5, -0.2, 0.07, 0.5])
def test_hue(run, turn):
    import colorsys

    pixels = np.random.default_rng(0).integers(0, 4, (1, 1, 200, 3)) * 85
    hsv = (colorsys.rgb_to_hsv(*map(float, pixel)) for pixel in pixels[0, 0])
    expected = np.array([[colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv]])
    assert distance(run(pixels, ColorJitter(hue=(turn, turn)))[0], expected).max() <= 0.51


@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_normalize(picture, run, layout):
    pixels, mean, std = np.asarray(picture(9, 21)), [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    (found,) = run(pixels[None], Normalize(mean, std), layout=layout)
    expected = (pixels / 255 - mean) / std
    assert found.dtype == np.float32
    assert (
        distance(found, expected if layout == "HWC" else expected.transpose(2, 0, 1)).max() < 1e-5
    )


def test_all_processors_give_the_same_pixels(picture, run, monkeypatch):
    images = np.asarray(picture(50, 70))[None].repeat(8, 0)
    steps = (
        Resize(37, "bicubic"),
        CenterCrop(33),
        ColorJitter(0.4, 0.4, 0.4, 0.2),
        Normalize(0.4, 0.3),
    )
    widest = run(images, *steps)
    for lanes in (8, 4):
        monkeypatch.setattr(_render, "lanes", lanes)
        assert np.array_equal(run(images, *steps), widest)


@pytest.mark.parametrize("subsampling", range(3))
@pytest.mark.parametrize(("cell", "filter"), [(4, "bilinear"), (8, "bicubic"), (8, "lanczos")])
def test_harsh_colours_are_close_at_reduced_scales(decoder, saved, run, subsampling, cell, filter):
    colours = np.random.default_rng(0).integers(0, 256, (256 // cell, 256 // cell, 3), np.uint8)
    image = Pillow.fromarray(colours.repeat(cell, 0).repeat(cell, 1))
    data = saved(image, quality=92, subsampling=subsampling)
    for size in (32, 21, 16, 10, 8):
        (found,) = run([data], Resize(size, filter))
        assert distance(found, resized(upright(data), size, size, filter)).mean() < 1.5


def test_bicubic_without_antialiasing_is_pytorchs(run):
    """Its cubic is sharper than Pillow's, and it repeats the pixels at the edges."""
    (found,) = run(np.float32([[[0, 1, 0]]]), Resize((1, 6), "bicubic", antialias=False))
    assert (found[0] * 256).tolist() == [-27, 67, 225, 225, 67, -27]


@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "HSV", "1"])
def test_pillows_images_give_their_colours(picture, mode):
    image = picture(9, 12).convert(mode)
    (found,) = Compose([]).apply({"image": [image]})["image"]
    assert np.array_equal(found, image.convert("L" if mode == "1" else "RGB"))
