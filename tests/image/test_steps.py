"""What the arguments of the steps mean, what they draw, and how masks and boxes follow."""

import enum

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.core import from_arrays
from feedline.image import (
    CenterCrop,
    ColorJitter,
    Compose,
    Normalize,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    Resize,
)
from feedline.image._boxes import BOX_FORMATS
from feedline.schema import DataError, Ragged


def coordinates(height, width, count=1):
    """Images whose two channels are each pixel's row and column, from 1."""
    return np.tile(
        np.dstack(np.mgrid[1 : height + 1, 1 : width + 1]).astype(np.uint8), (count, 1, 1, 1)
    )


@pytest.mark.parametrize(
    ("before", "step", "after"),
    [
        ((30, 47), Resize(20), (20, 31)),
        ((47, 30), Resize([20]), (31, 20)),
        ((30, 47), Resize(20, max_size=25), (16, 25)),
        ((30, 47), Resize(20, max_size=40), (20, 31)),
        ((1, 200), Resize(20, max_size=25), (1, 25)),
        ((30, 47), Resize(None, max_size=94), (60, 94)),
        ((47, 30), Resize(None, max_size=20), (20, 12)),
        ((30, 47), Resize((5, 60)), (5, 60)),
    ],
)
def test_the_sizes_of_resize(run, before, step, after):
    assert run(coordinates(*before), step)[0].shape[:2] == after


@pytest.mark.parametrize(
    ("height", "rows"),
    [(4, [1, 2, 3]), (5, [2, 3, 4]), (6, [3, 4, 5]), (2, [1, 2, 0]), (1, [0, 1, 0])],
)
def test_a_centre_crop_rounds_and_pads_as_torchvision_does(run, height, rows):
    assert run(coordinates(height, 1), CenterCrop((3, 1)))[0][:, 0, 0].tolist() == rows


@pytest.mark.parametrize(
    ("padding", "sides"), [(1, (1, 1, 1, 1)), ((2, 1), (2, 1, 2, 1)), ((0, 1, 2, 3), (0, 1, 2, 3))]
)
@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_a_random_crop_is_any_window_of_the_padded_image(run, padding, sides, mode):
    images, (left, top, right, bottom) = coordinates(5, 4, 600), sides
    padded = np.pad(images[0], [(top, bottom), (left, right), (0, 0)], mode)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (5, 4, 2)).reshape(-1, 5, 4, 2)
    found = run(images, RandomCrop((5, 4), padding, padding_mode=mode))
    assert {each.tobytes() for each in found} == {each.tobytes() for each in windows}


def test_an_image_that_is_too_small_for_a_random_crop(run):
    found = run(coordinates(1, 1, 200), RandomCrop((3, 1), pad_if_needed=True, fill=(8, 9)))
    assert {tuple(each[:, 0, 1]) for each in found} == {(1, 9, 9), (9, 1, 9), (9, 9, 1)}
    with pytest.raises(DataError, match=r"row 0: column 'image': .* 1 high .* pad_if_needed"):
        run(coordinates(1, 1), RandomCrop(3))


def test_random_resized_crops_cover_their_ranges(run):
    step = RandomResizedCrop(120, (0.1, 0.4), (0.5, 2), "nearest")
    found = np.array(run(coordinates(100, 100, 600), step), int)
    first, last = found[:, 0, 0], found[:, -1, -1]
    height, width = (last - first + 1).T
    quantiles = [0, 0.25, 0.5, 0.75, 1]
    assert np.quantile(height * width / 1e4, quantiles) == pytest.approx(
        np.linspace(0.1, 0.4, 5), abs=0.025
    )
    assert np.quantile(np.log2(width / height), quantiles) == pytest.approx(
        np.linspace(-1, 1, 5), abs=0.13
    )
    assert first.min(0).tolist() == [1, 1]
    assert last.max(0).tolist() == [100, 100]


def test_a_crop_that_cannot_fit_is_central(run):
    (found,) = run(coordinates(6, 100), RandomResizedCrop((6, 8), scale=(0.9, 1)))
    assert np.array_equal(found, coordinates(6, 100)[0, :, 46:54])


def test_flips_are_independent_and_as_frequent_as_asked(run):
    def share(*steps):
        return np.mean([each[0, 0, 1] == 2 for each in run(coordinates(1, 2, 4000), *steps)])

    assert share(RandomHorizontalFlip(0.2)) == pytest.approx(0.2, abs=0.03)
    assert share(RandomHorizontalFlip(), RandomHorizontalFlip()) == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_flip_reverses_rows_of_any_width(run, channels, dtype):
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (3, width, channels)).astype(dtype) for width in range(1, 40)]
    for found, image in zip(run(images, RandomHorizontalFlip(1)), images, strict=True):
        np.testing.assert_array_equal(found, image[:, ::-1])


def test_jitter_covers_its_range_and_leaves_alpha(run):
    found = np.array(run(np.full((900, 1, 1, 4), 100, np.uint8), ColorJitter(0.5)))
    assert (found[..., 0].min(), found[..., 0].max()) == (
        pytest.approx(50, abs=1),
        pytest.approx(150, abs=1),
    )
    assert (found[..., 3] == 100).all()


def test_jitter_takes_its_turns_in_any_order(run):
    images = np.tile(np.array([[[0], [200]]], np.uint8), (50, 1, 1, 1))
    found = run(images, ColorJitter(brightness=(2, 2), contrast=(0, 0)))
    assert {int(each[0, 0, 0]) for each in found} == {128, 200}


STEPS = [RandomCrop(40, 6), RandomHorizontalFlip(), RandomResizedCrop((50, 60), (0.4, 1))]


@pytest.mark.parametrize("format", BOX_FORMATS)
def test_masks_and_boxes_stay_on_their_object(format):
    def written(y0, x0, y1, x1, height, width):
        if format.startswith("REL"):
            y0, x0, y1, x1 = y0 / height, x0 / width, y1 / height, x1 / width
        by_name = {"XYXY": [x0, y0, x1, y1], "XYWH": [x0, y0, x1 - x0, y1 - y0]}
        by_name["CXCYWH"] = [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0]
        return by_name.get(format.removeprefix("REL_"), [y0, x0, y1, x1])

    mask = np.zeros((40, 36, 44), np.int32)
    mask[:, 10:28, 14:27] = 70_000
    box = written(10, 14, 28, 27, 36, 44)
    boxes = Ragged.from_rows([np.array([box] * (row % 3)).reshape(-1, 4) for row in range(40)])
    rows = from_arrays({"image": (mask > 0) * 200, "mask": mask, "objects": {"box": boxes}})
    steps = Compose(STEPS, mask="mask", mask_fill=-1, boxes=("objects", "box"), box_format=format)
    found = list(rows.apply(steps))
    assert {int(value) for row in found for value in np.unique(row["mask"])} == {-1, 0, 70_000}
    for number, row in enumerate(found):
        assert ((row["image"] > 100) != (row["mask"] > 0)).mean() < 0.01
        ys, xs = np.nonzero(row["mask"] > 0)
        expected = written(ys.min(), xs.min(), ys.max() + 1, xs.max() + 1, 50, 60)
        assert len(row["objects"]["box"]) == number % 3
        for box in row["objects"]["box"]:
            assert box == pytest.approx(expected, abs=0.02 if "REL" in format else 1.01)


def test_a_box_outside_the_crop_has_no_area():
    rows = from_arrays({"image": coordinates(10, 10), "box": [[0, 0, 2, 9]]})
    steps = Compose([CenterCrop(4)], boxes="box", box_format="XYXY")
    assert rows.apply(steps)[0]["box"].tolist() == [0, 0, 0, 4]


def test_a_palette_mask_keeps_its_ids(picture, saved):
    mask = picture(20, 30).convert("P")
    rows = from_arrays({"image": [saved(picture(20, 30))], "mask": [saved(mask, "PNG")]})
    row = rows.apply(
        Compose([RandomHorizontalFlip(1), ColorJitter(1), Normalize(0, 1)], mask="mask")
    )[0]
    assert np.array_equal(row["mask"][..., 0], np.asarray(mask)[:, ::-1])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"m": np.zeros((1, 4, 5))}, {"mask": "m"}, "row 0: column 'm': the mask has 4 x 5"),
        ({"b": [[1, 2, 3]]}, {"boxes": "b", "box_format": "XYXY"}, "column 'b': .* four numbers"),
        ({"b": [1]}, {"boxes": ("b", "c"), "box_format": "XYXY"}, "no field 'c'"),
        ({"image": np.zeros((1, 3, 8, 8))}, {}, r"1 to 4 channels.* \(3, 8, 8\)"),
        ({"image": np.full((1, 3, 3), 300)}, {}, "300 .* images are uint8"),
    ],
)
def test_columns_that_do_not_fit(columns, options, message):
    rows = from_arrays({"image": coordinates(4, 4), **columns})
    with pytest.raises(DataError, match=message):
        rows.apply(Compose([], **options)).to_arrays()


def test_steps_that_do_not_fit_the_images(run):
    with pytest.raises(DataError, match="mean has values for 3 channels, but the image has 2"):
        run(coordinates(4, 4), Normalize([0, 0, 0], 1))
    with pytest.raises(DataError, match=r"row 1: .* floats from 0 to 1, but the image has 200"):
        run(np.array([[[1.1]], [[200]]]), ColorJitter(0.1))
    with pytest.raises(DataError, match=r"would make .* max_size"):
        run(np.zeros((1, 1, 60_000), np.uint8), Resize(256))
    assert run(np.ones((1, 1, 60_000), np.uint8), Resize(256), CenterCrop(224))[0].all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Resize(0), "size takes 1 or 2 integers from 1"),
        (lambda: Resize(2.5), "size takes integers"),
        (lambda: Resize((4, 4), max_size=9), "max_size goes with one number"),
        (lambda: Resize(4, max_size=4), "max_size takes"),
        (lambda: Resize(4, "area"), "interpolation must be one of"),
        (lambda: RandomCrop(4, (1, 2, 3)), "padding takes"),
        (lambda: RandomResizedCrop(4, (1, 0.5)), r"scale must be \(low, high\)"),
        (lambda: RandomHorizontalFlip(2), "p must be"),
        (lambda: ColorJitter(hue=0.6), "hue must be from 0 to 0.5"),
        (lambda: ColorJitter(-1), "brightness must be 0 or more"),
        (lambda: Normalize(0, [1, 0, 1]), "std must not be zero"),
        (lambda: Compose([Normalize(0, 1), Resize(4)]), "has to be the last"),
        (lambda: Compose([abs]), "before or after Compose"),
        (lambda: Compose(Resize(4)), "a list of steps"),
        (lambda: Compose([], boxes="b"), "box_format must be"),
        (lambda: Compose([], layout="NCHW"), "layout must be"),
        (lambda: Compose([], mask="image"), "must differ"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_arguments_have_one_form():
    mode = enum.Enum("InterpolationMode", {"BICUBIC": "bicubic"})
    assert Resize(np.array([4, 5]), mode.BICUBIC, antialias=None) == Resize((4, 5), "bicubic")
    assert (
        repr(Compose([CenterCrop(3)], layout="CHW"))
        == "Compose([CenterCrop((3, 3))], layout='CHW')"
    )


def test_filters_have_the_names_and_numbers_of_torchvision_and_pillow():
    for member in map(Pillow.Resampling, range(6)):
        assert Resize(4, member) == Resize(4, int(member)) == Resize(4, member.name.lower())
    mode = enum.Enum("InterpolationMode", {"NEAREST_EXACT": "nearest-exact"})
    assert Resize(4, mode.NEAREST_EXACT) == Resize(4, "nearest-exact") == Resize(4, "nearest")
    assert RandomResizedCrop(4, interpolation=Pillow.LANCZOS, antialias=False).antialias


@pytest.mark.parametrize(
    ("shape", "size"), [((4, 4), (1, 170_000_000)), ((4, 4), (262_145, 2)), ((1, 262_145), (9, 9))]
)
def test_a_resize_refuses_a_side_that_is_too_long(run, shape, size):
    with pytest.raises(DataError, match=r"a side of [\d,]+ pixels, more than 262,144"):
        run(np.zeros((1, *shape), np.uint8), Resize(size))


def test_a_long_side_may_be_cropped_before_or_after_a_resize(run):
    strip = np.full((1, 2, 300_000), 7, np.uint8)
    for steps in [CenterCrop(2), Resize(4)], [Resize(4), CenterCrop(4)]:
        assert run(strip, *steps)[0].tolist() == [[7] * 4] * 4


def test_a_bad_file_among_small_ones_is_the_one_that_is_skipped(picture, saved):
    pictures = [picture(8, 8, seed) for seed in range(5)]
    files = [saved(each, "PNG") for each in pictures]
    files[3] = files[3][:-40]
    rows = from_arrays({"image": files}).apply(Compose([CenterCrop(8)], on_error="skip"))
    np.testing.assert_array_equal(rows.to_arrays()["image"], np.delete(pictures, 3, axis=0))
