import io
import re
import struct
import zlib

import numpy as np
import pytest

from feedline.image import RandomHorizontalFlip, Resize
from feedline.image._png import decode_pngs
from feedline.image.codecs import decode_all
from feedline.schema import DataError, Image, LabeledImage, Ragged, Schema, Sequence

PIL = pytest.importorskip("PIL.Image")
RNG = np.random.default_rng(0)
SMOOTH = np.asarray(PIL.fromarray(RNG.integers(0, 256, (4, 5, 4), np.uint8)).resize((31, 18)))


def saved(pixels, format, mode=None, **options):
    file, image = io.BytesIO(), PIL.fromarray(pixels)
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def by_pillow(data, mode):
    return np.atleast_3d(PIL.open(io.BytesIO(data)).convert(mode))


def png(width, height, depth, colour_type, lines, pieces=1, extra=b"tEXtk\0v", interlace=0):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBxxB", width, height, depth, colour_type, interlace))
    parts = np.array_split(np.frombuffer(zlib.compress(lines), np.uint8), pieces)
    data = b"".join(chunk(b"IDAT" + part.tobytes()) for part in parts)
    return b"\x89PNG\r\n\x1a\n" + header + chunk(extra) + data + chunk(b"IEND")


@pytest.mark.parametrize(("mode", "colour_type"), [("L", 0), ("LA", 4), ("RGB", 2), ("RGBA", 6)])
@pytest.mark.parametrize("first_filter", range(5))
def test_every_png_filter_decodes_as_in_pillow(mode, colour_type, first_filter):
    for width in (1, 7, 300):
        lines = RNG.integers(0, 256, (60, 1 + width * len(mode)), np.uint8)
        lines[:, 0] = (first_filter + np.arange(60)) % 5
        data = png(width, 60, 8, colour_type, lines.tobytes(), pieces=3)
        np.testing.assert_array_equal(decode_pngs([data], 10**6)[0], by_pillow(data, mode))


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True, "comment": b"\xff\xc0"}),
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        ("PNG", "RGB", {"transparency": tuple(SMOOTH[0, 0, :3].tolist())}),
        *((format, "RGB", {}) for format in ("BMP", "GIF", "PPM", "TIFF", "WEBP")),
    ],
)
@pytest.mark.parametrize("wanted", ["L", "RGB", "RGBA"])
def test_files_come_out_as_declared(format, mode, options, wanted):
    data, feature = saved(SMOOTH, format, mode, **options), Image((None, None, len(wanted)))
    assert feature.encode_example(data) == data
    found = feature.decode_example(data)
    assert found.dtype == np.uint8
    assert found.flags.writeable
    reference = by_pillow(data, "RGBA")
    expected = np.atleast_3d(PIL.fromarray(reference).convert(wanted))
    np.testing.assert_allclose(found, expected.astype(int), atol=wanted == "L")


@pytest.mark.parametrize("compress", [True, False])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_pillow_reads_the_files_that_are_written(mode, compress):
    pixels = RNG.integers(0, 256, (300, 520, len(mode)), np.uint8)[:, ::2]
    (data,) = Image((None, None, None)).as_pngs([pixels], compress)
    PIL.open(io.BytesIO(data)).verify()
    np.testing.assert_array_equal(by_pillow(data, mode), pixels)


@pytest.mark.parametrize(
    "pixels",
    [
        RNG.integers(0, 2**16, (3, 4, 3), np.uint16),
        RNG.integers(0, 2**16, (3, 4, 1), np.uint16),
        np.array([[[1.5], [np.nan]], [[-np.inf], [1e-40]]], np.float32),
    ],
)
def test_deep_pixels_come_back_exactly(pixels):
    feature = Image(pixels.shape, pixels.dtype)
    found = feature.decode_example(feature.encode_example(pixels))
    assert (found.dtype, found.tobytes()) == (pixels.dtype, pixels.tobytes())


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_and_not_clipped(format):
    data = saved(np.array([[0, 0x1234, 0xFFFF]], np.uint16), format)
    assert Image().decode_example(data)[0].tolist() == [[0] * 3, [0x12] * 3, [255] * 3]
    assert Image((1, 3, 1), np.uint16).decode_example(data).ravel().tolist() == [0, 0x1234, 0xFFFF]


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_photos_are_turned_only_when_asked(format):
    exif = PIL.Exif()
    exif[0x0112] = 6
    data = saved(SMOOTH, format, "RGB", exif=exif)
    as_stored = Image().decode_example(data)
    assert as_stored.shape == (18, 31, 3)
    np.testing.assert_array_equal(Image(upright=True).decode_example(data), np.rot90(as_stored, -1))


@pytest.mark.parametrize("orientation", range(10))
def test_a_png_is_turned_as_in_pillow(orientation):
    from PIL.ImageOps import exif_transpose

    exif = PIL.Exif()
    exif[0x0112] = orientation
    data = saved(SMOOTH, "PNG", "RGB", exif=exif)
    expected = exif_transpose(PIL.open(io.BytesIO(data)))
    np.testing.assert_array_equal(Image(upright=True).decode_example(data), expected)


def test_deep_colour_keeps_its_low_bytes_whatever_else_the_file_holds():
    feature = Image((None, None, None), np.uint16, upright=True)
    pixels = np.frombuffer(b"tRNSExif\1\2\3\4", ">u2").astype(np.uint16).reshape(1, 2, 3)
    (data,) = feature.as_pngs([pixels], compress=False)
    np.testing.assert_array_equal(feature.decode_example(data), pixels)
    clear = png(2, 1, 16, 2, b"\0aabbccaabbcd", extra=b"tRNSaabbcc")
    assert feature.decode_example(clear)[0, :, 2:].tolist() == [[0x6363, 0], [0x6364, 0xFFFF]]


@pytest.mark.parametrize(
    "data", [png(1, 1, 16, 2, b"\0aAbBcC", interlace=1), b"P6 1 1 65535 aAbBcC"], ids=["PNG", "PPM"]
)
def test_deep_colour_that_pillow_would_cut_is_refused(data):
    assert Image().decode_example(data).tobytes() == b"abc"
    with pytest.raises(DataError, match="16 bits of colour"):
        Image(dtype=np.uint16).decode_example(data)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_mask_gives_the_ids_that_it_stores(dtype):
    ids = np.array([[0, 1, 1, 0]], np.uint8)
    painted = PIL.fromarray(ids)
    painted.putpalette([0, 0, 0, 128, 0, 0])
    painted.save(file := io.BytesIO(), "PNG")
    masks = [painted, file.getvalue(), PIL.fromarray(ids > 0), png(4, 1, 2, 0, b"\0\x14")]
    masks += [saved(ids.astype(own), "PNG") for own in (bool, np.uint8, np.uint16)]
    masks += [saved(ids, format, "RGB") for format in ("PNG", "BMP")]
    masks += [b"P5 4 1 20 \0\1\1\0", b"P2 4 1 1000 0 1 1 0", b"P5 4 1 255 \0\1\1\0"]
    feature = LabeledImage(dtype=dtype, num_classes=2)
    for mask in masks:
        found = feature.decode_example(feature.encode_example(mask))
        np.testing.assert_array_equal(found, ids[..., None].astype(dtype), strict=True)


@pytest.mark.parametrize(
    ("pixels", "message"), [(SMOOTH, "has colours"), (np.uint16([[300]]), "300 cannot be held")]
)
def test_a_mask_without_such_ids_is_refused(pixels, message):
    with pytest.raises(DataError, match=message):
        LabeledImage(num_classes=2).decode_example(saved(pixels, "PNG"))


def test_paths_open_files_and_pillow_images_are_taken(tmp_path):
    data = saved(SMOOTH, "PNG", "RGB")
    (tmp_path / "a.JPEG").write_bytes(data)
    assert Image().encode_example(tmp_path / "a.JPEG") == data
    assert Image().encode_example(io.BytesIO(data)) == data
    stored = Image().encode_example(PIL.fromarray(SMOOTH))
    np.testing.assert_array_equal(by_pillow(stored, "RGB"), SMOOTH[..., :3])
    with pytest.raises(DataError, match="pass a file as a Path"):
        Image().encode_example(str(tmp_path / "a.JPEG"))


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (b"", "it is empty"),
        (b"<html>", "no image file.*<html>"),
        (saved(SMOOTH, "PNG"), "18 high and 31 wide"),
        (np.zeros((2, 2, 1)), "does not fit"),
        (np.full((2, 2, 3), 0.5), "0.5 cannot be held"),
        (np.full((2, 2, 3), 256), "256 cannot be held"),
    ],
    ids=range(6),
)
def test_what_is_no_such_image_is_refused(value, message):
    with pytest.raises(DataError, match=message):
        Image((2, 2, 3)).encode_example(value)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_damaged_files_raise_or_decode_as_in_pillow(format):
    data, rng = saved(SMOOTH, format, "RGB"), np.random.default_rng(1)
    with pytest.raises(DataError, match="cut off"):
        Image().decode_example(data[:-60])
    for _ in range(300):
        changed = bytearray(data)
        changed[rng.integers(len(data))] ^= 1 << rng.integers(4)
        try:
            found = Image().decode_example(bytes(changed))
            expected = by_pillow(changed, "RGB")
        except (DataError, OSError):
            continue
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("feature", [Image(), LabeledImage(num_classes=256)])
@pytest.mark.parametrize("colour_type", [0, 3], ids=["grey", "palette"])
def test_a_png_with_a_changed_pixel_is_refused(feature, colour_type):
    lines = bytes(range(0, 246, 6))  # It cannot be compressed. The last chunk has the Adler-32.
    data = png(40, 1, 8, colour_type, lines, pieces=13, extra=b"PLTE" + bytes(range(256)) * 3)
    assert feature.decode_example(data).shape[:2] == (1, 40)
    changed = bytearray(data)
    changed[data.index(b"IDAT" + lines[9:13]) + 5] ^= 1
    with pytest.raises(DataError, match="CRC"):
        feature.decode_example(bytes(changed))


def claiming(jpeg, height, width):
    at = re.search(b"\xff[\xc0\xc2]", jpeg).end() + 3
    return jpeg[:at] + struct.pack(">HH", height, width) + jpeg[at + 4 :]


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_with_too_few_pixels_is_refused(decoder, run, picture, mode, options):
    pixels = np.array(picture(64, 48))
    pixels[32:] = 128  # This is also the colour of missing pixels.
    whole = saved(pixels, "JPEG", mode, **options)
    np.testing.assert_array_equal(Image().decode_example(whole), by_pillow(whole, "RGB"))
    short = [claiming(whole, 128, 48), claiming(whole, 64, 480)]
    if "progressive" not in options:
        short.append(whole[: whole.index(b"\xff\xda") + 60] + b"\xff\xd9")
    for data in short:
        with pytest.raises(DataError, match="holds fewer pixels"):
            Image().decode_example(data)
        with pytest.raises(DataError, match="holds fewer pixels"):
            run([whole, data], Resize((4, 4)))


def test_no_memory_is_claimed_for_pixels_that_a_jpeg_cannot_hold(decoder, run):
    files = [claiming(saved(SMOOTH, "JPEG", "RGB"), 9000, 9000)] * 1000
    with pytest.raises(DataError, match="9000 high and 9000 wide"):
        decode_all(Image(), files)
    with pytest.raises(DataError, match="9000 high and 9000 wide"):
        run(files, RandomHorizontalFlip())
    flat = saved(np.zeros((1100, 1100), np.uint8), "JPEG", progressive=True)
    assert not np.any(decode_all(Image(), [flat, flat]))


def test_a_small_file_cannot_claim_a_huge_size():
    with pytest.raises(DataError, match="too large"):
        Image().decode_example(png(100_000, 100_000, 8, 2, bytes(1000)))


def test_columns_are_decoded_at_any_depth():
    schema = Schema(
        {
            "fixed": Image((2, 2, 1)),
            "clip": Sequence(Image((2, 2, 1)), 2),
            "crops": Sequence({"image": Image((None, None, 1))}),
        }
    )
    square, tall = np.arange(4).reshape(2, 2, 1), np.arange(3).reshape(3, 1, 1)
    crops = [[{"image": square}, {"image": tall}], []]
    rows = [{"fixed": square, "clip": [square, square + 1], "crops": own} for own in crops]
    stored = list(map(schema.encode_example, rows))
    assert schema.stored().collate(stored)["clip"].dtype == object
    block = schema.collate(stored)
    assert (block["clip"].dtype, block["clip"].shape) == (np.uint8, (2, 2, 2, 2, 1))
    assert isinstance(block["crops"]["image"], Ragged)
    assert block["crops"]["image"].tolist() == [[square.tolist(), tall.tolist()], []]
    assert schema.decode_example(stored[0])["clip"][1].tolist() == (square + 1).tolist()


def test_image_features_survive_json():
    schema = Schema({"a": Image(upright=True), "b": LabeledImage(names=["sky", "sea"])})
    assert Schema.from_json(schema.to_json()) == schema
    with pytest.raises(ValueError, match="height, width"):
        Image((28, 28))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "RGB", "RGBA", "I;16"])
def test_pillows_image_gives_the_pixels_that_its_file_does(mode, dtype):
    image = PIL.fromarray(SMOOTH[..., 0] * np.uint16(200) if mode == "I;16" else SMOOTH)
    image = image if mode == "I;16" else image.convert(mode)
    image.save(file := io.BytesIO(), "TIFF")
    feature = Image(dtype=dtype)
    found = feature.decode_example(feature.encode_example(image))
    np.testing.assert_array_equal(found, feature.decode_example(file.getvalue()))


def test_files_of_several_formats_are_decoded_together(decoder):
    kinds = [("PNG", "RGB"), ("JPEG", "L"), ("PNG", "1"), ("JPEG", "CMYK"), ("JPEG", "RGB")] * 2
    files = [saved(SMOOTH[number:], *kind) for number, kind in enumerate(kinds)]
    for found, file in zip(decode_all(Image(), files), files, strict=True):
        np.testing.assert_array_equal(found, by_pillow(file, "RGB"))
    with pytest.raises(DataError, match="cut off or damaged"):
        decode_all(Image(), [*files, files[0][:-40]])


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
@pytest.mark.parametrize("lossless", [False, True])
def test_webp_gives_the_pixels_that_pillow_does(picture, mode, lossless):
    image = picture(37, 51).convert(mode)
    if mode == "RGBA":
        image.putalpha(image.getchannel("G"))
    image.save(file := io.BytesIO(), "WEBP", lossless=lossless)
    data = file.getvalue()
    expected = np.asarray(PIL.open(file))
    np.testing.assert_array_equal(Image((None, None, None)).decode_example(data), expected)
    cut = data[:4] + struct.pack("<I", len(data) // 2 - 8) + data[8 : len(data) // 2]
    for bad in (data[:-10], cut):
        with pytest.raises(DataError):
            Image().decode_example(bad)
