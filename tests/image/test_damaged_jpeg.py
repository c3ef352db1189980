"""A JPEG file that has lost or gained data is refused, and one that is merely padded opens."""

import io
import re

import numpy as np
import pytest
from PIL import Image as Pillow

from feedline.image import CenterCrop, Compose, Resize
from feedline.schema import DataError, Image

END, SCAN = b"\xff\xd9", b"\xff\xda"
RESTART = re.compile(rb"(?=\xff[\xd0-\xd7])")
KINDS = {
    "baseline": ("RGB", {}),
    "grey": ("L", {"optimize": True}),
    "restarts": ("RGB", {"restart_marker_rows": 1, "subsampling": 1}),
    "progressive": ("RGB", {"progressive": True}),
    "progressive with restarts": ("RGB", {"progressive": True, "restart_marker_blocks": 7}),
    "cmyk": ("CMYK", {}),
}
DAMAGES = {
    "cut": lambda data, at: data[:at],
    "cut and ended": lambda data, at: data[:at] + END,
    "filled with zeros": lambda data, at: data[:at].ljust(len(data), b"\0") + END,
    "zeros to the end": lambda data, at: data[:at].ljust(len(data), b"\0"),
    "followed by another": lambda data, at: data[:at] + data,
    "hole": lambda data, at: data[:at] + data[at + 1500 :],
    "blank sector": lambda data, at: data[:at] + bytes(512) + data[at + 512 :],
}
JUNK = np.random.default_rng(0).bytes(300).replace(b"\xff", b"")
PADDINGS = {
    "bytes after the end": lambda data: data + JUNK,
    "a second picture": lambda data: data + data,
    "zeros before the end": lambda data: data[:-2] + bytes(3000) + END,
    "junk before the end": lambda data: data[:-2] + JUNK + END,
    "ones before the end": lambda data: data[:-2] + b"\xff" * 9 + END,
    "a last restart marker": lambda data: data[:-2] + b"\xff\xd3" + END,
    "bytes before restart markers": lambda data: RESTART.sub(b"\1\2", data),
    "no end": lambda data: data[:-2],
    "half an end": lambda data: data[:-1],
    "a video": lambda data: data + b"\0\0\0\x18ftypmp42" + bytes(600) + SCAN + JUNK,
    "bytes between scans": lambda data: data.replace(b"\xff\xc4", JUNK + b"\xff\xc4"),
    "bytes in the header": lambda data: data.replace(b"\xff\xdb", b"\0\1\xff\xdb", 1),
}


def after(step):
    return lambda data: Compose([step]).apply({"image": [data]})["image"][0]


WAYS = [Image().decode_example, after(CenterCrop(8)), after(Resize(8))]


def assert_refused(data, problem=""):
    for decode in WAYS:
        with pytest.raises(DataError, match=f"cut off or damaged.*{problem}|no image file"):
            decode(data)


def assert_alike(data, whole):
    for decode in WAYS:
        np.testing.assert_array_equal(decode(data), decode(whole))


@pytest.fixture(params=KINDS)
def whole(request, picture, saved):
    mode, options = KINDS[request.param]
    return saved(picture(150, 210).convert(mode), quality=90, **options)


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_refused_wherever_the_crop_lies(decoder, whole, damage):
    for share in (0.2, 0.5, 0.8):
        assert_refused(DAMAGES[damage](whole, int(share * len(whole))))


def test_the_padding_of_cameras_changes_nothing(decoder, whole):
    np.testing.assert_array_equal(WAYS[0](whole), Pillow.open(io.BytesIO(whole)).convert("RGB"))
    for pad in PADDINGS.values():
        assert_alike(pad(whole), whole)


def test_each_scan_is_needed(decoder, picture, saved):
    data = saved(picture(40, 50), progressive=True)
    for scan in list(re.finditer(SCAN + rb".*?(?=\xff[^\0])", data, re.DOTALL))[1:]:
        assert_refused(data[: scan.start()] + END, "lacks a scan")
        assert_refused(data[: scan.start()] + data[scan.end() :], "lacks a scan")


def test_each_interval_is_needed_once(decoder, picture, saved):
    parts = RESTART.split(saved(picture(200, 50), restart_marker_rows=1))
    assert_refused(b"".join(parts[:3] + parts[4:]), "out of order")
    assert_refused(b"".join(parts[:4] + parts[3:]), "out of order")
    assert_refused(b"".join(parts[:2] + parts[10:]), "fewer pixels")


def test_data_that_stands_twice_is_refused(decoder, picture, saved):
    data = saved(picture(150, 210))
    assert_refused(data[:3000] + data[2500:], "")


def test_a_webcams_frame_has_the_usual_tables(decoder, picture, saved):
    whole = saved(picture(60, 80), subsampling=1)
    frame = whole[: whole.index(b"\xff\xc4")] + whole[whole.index(SCAN) :]
    assert_alike(frame[:-2] + bytes(20) + END, whole)
    assert_refused(frame[:-200] + END, "fewer pixels")


def test_a_camera_may_write_more_rows_than_it_declares(decoder, picture, saved):
    whole = saved(picture(64, 80), subsampling=1)
    at = whole.index(b"\xff\xc0") + 6
    lower = whole[:at] + bytes([56]) + whole[at + 1 :]
    np.testing.assert_array_equal(WAYS[0](lower), WAYS[0](whole)[:56])


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}])
def test_a_flat_picture_is_no_blank_sector(decoder, saved, options):
    for mode in ("L", "RGB"):
        flat = saved(Pillow.new(mode, (900, 900), "white"), **options)
        assert (WAYS[0](flat) == 255).all()


@pytest.mark.parametrize("progressive", [False, True])
def test_a_flat_end_is_told_from_the_padding_after_it(decoder, picture, saved, progressive):
    for width in range(8, 200, 8):  # Some of these end with the last bit of a byte.
        pixels = np.array(picture(120, width).convert("L"))
        pixels[8:] = 255
        whole = saved(Pillow.fromarray(pixels), optimize=True, progressive=progressive)
        for padding in (bytes(40), JUNK[:width]):
            np.testing.assert_array_equal(WAYS[0](whole[:-2] + padding + END), WAYS[0](whole))


def test_a_file_with_no_end_needs_each_byte_of_its_data(decoder, whole):
    for lost in range(3, 9):
        assert_refused(whole[:-lost])
        assert_refused(whole[:-lost] + bytes(lost))
