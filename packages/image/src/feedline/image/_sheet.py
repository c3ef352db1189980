"""A contact sheet: many images in one picture, each with a caption."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from feedline.core import Dataset
from feedline.schema import ClassLabel, DataError, Image
from feedline.schema.columns import rows_of
from feedline.schema.errors import listing, unknown_column

_GAP, _CAPTION_HEIGHT, _FONT_SIZE, _LONGEST_CAPTION = 6, 18, 12, 80
_MOST_IMAGES = 4096
_SYSTEM_FONTS = ("NotoSansCJK-Regular.ttc", "Arial Unicode.ttf", "DejaVuSans.ttf")


def contact_sheet(
    rows: Any,
    column: str | None = None,
    label: str | None = None,
    *,
    names: Sequence[str] | None = None,
    count: int = 32,
    per_line: int = 8,
    size: int = 128,
) -> Pillow.Image:
    """Return a picture of the first images in a dataset or a batch, with their labels.

    A notebook shows the result, and its `save(path)` writes it. Floats outside 0 to 1, such as
    `Normalize` gives, are stretched back over that range.

    Args:
        rows: A dataset, or a batch: a dict of columns, a `(features, labels)` pair, or the images
            alone. Their channels may come first or last, and they may be files' bytes.
        column: The column of images. By default "image", or else the first that holds images.
        label: The column of captions. By default "label", the first `ClassLabel`, or else
            WebDataset's "cls" or "txt".
        names: The name of each class. A dataset knows them already.
        count: The most images to show.
        per_line: How many images stand side by side.
        size: The height and width of the square in which each image is shown, in pixels.

    Example:
        >>> import numpy as np
        >>> from feedline.image import contact_sheet
        >>> batch = {"image": np.zeros((4, 28, 28), np.uint8), "label": np.arange(4)}
        >>> contact_sheet(batch).save("digits.png")
    """
    if not 0 < count <= _MOST_IMAGES or per_line < 1 or not 0 < size <= 1024:
        raise ValueError(f"a sheet shows 1 to {_MOST_IMAGES:,} images, of 1 to 1,024 pixels each")
    schema: Mapping[str, Any] = rows.schema if isinstance(rows, Dataset) else {}
    classes = [name for name, feature in schema.items() if isinstance(feature, ClassLabel)]
    usual_labels = ("label", *classes, "cls", "txt")
    images: list[NDArray[np.float32]] = []
    labels: list[Any] = []
    for block in rows.take(count).blocks() if isinstance(rows, Dataset) else [_as_block(rows)]:
        for name in (column, label):
            if name is not None and name not in block:
                raise unknown_column(name, block, "contact_sheet")
        column = column or _image_column(block)
        label = label or next((name for name in usual_labels if name in block), None)
        wanted = count - len(images)
        images += [_thumbnail(value, size) for value in _first(block[column], wanted)]
        labels += _first(block[label], wanted) if label else []
        if len(images) == count:
            break
    if not images:
        raise DataError("there is no row to show")
    if names is None and label in classes:
        names = schema[label].names
    return _sheet(_pictures(images), [_caption(each, names) for each in labels], per_line, size)


def _as_block(batch: Any) -> Mapping[str, Any]:
    if isinstance(batch, tuple | list) and len(batch) == 2 and np.ndim(batch[1]) == 1:
        return {**_as_block(batch[0]), "label": batch[1]}
    return batch if isinstance(batch, Mapping) else {"image": batch}


def _first(column: Any, count: int) -> list[Any]:
    if hasattr(column, "detach"):  # a tensor, perhaps on a GPU
        column = column[:count].detach().cpu().numpy()
    return list(rows_of(column if isinstance(column, dict) else column[:count]))[:count]


def _image_column(block: Mapping[str, Any]) -> str:
    ranks = {name: len(getattr(column, "shape", ())) for name, column in block.items()}
    found = ["image"] if "image" in block else [n for n in block if ranks[n] == 4]
    if not (found := found or [name for name in block if ranks[name] == 3]):
        raise DataError(f"none of the columns {listing(block)} holds images")
    return found[0]


def _thumbnail(value: Any, size: int) -> NDArray[np.float32]:
    """Return the pixels at the size at which they are shown. Integers are scaled to 0 to 1."""
    is_file = isinstance(value, bytes)
    pixels = Image(upright=True).decode_example(value) if is_file else np.asarray(value)
    if pixels.ndim == 3 and pixels.shape[2] > 4 >= pixels.shape[0]:
        pixels = pixels.transpose(1, 2, 0)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if not is_image or not pixels.size or pixels.dtype.kind not in "biuf":
        raise DataError(f"{pixels.dtype} values of shape {pixels.shape} are no image")
    white = np.iinfo(pixels.dtype).max if pixels.dtype in (np.uint8, np.uint16) else 1
    pixels = np.atleast_3d(pixels)
    # Small images are enlarged without smoothing, so that each of their pixels can be seen.
    filter = Pillow.Resampling.BILINEAR if max(pixels.shape) > size else Pillow.Resampling.NEAREST
    scale = size / max(pixels.shape[:2])
    height, width = (max(round(side * scale), 1) for side in pixels.shape[:2])
    planes = (pixels[..., c].astype(np.float32) for c in range(1 if pixels.shape[2] < 3 else 3))
    small = [Pillow.fromarray(plane).resize((width, height), filter) for plane in planes]
    values = np.dstack([np.asarray(plane) for plane in small]) / white
    return np.asarray(np.nan_to_num(values, posinf=1, neginf=0), np.float32)


def _pictures(images: list[NDArray[np.float32]]) -> list[Pillow.Image]:
    low, high = min(image.min() for image in images), max(image.max() for image in images)
    low, high = min(float(low), 0), max(float(high), 1)
    levels = (np.rint((image - low) * (255 / (high - low))).astype(np.uint8) for image in images)
    return [Pillow.fromarray(each if each.shape[2] == 3 else each[..., 0]) for each in levels]


def _caption(label: Any, names: Sequence[str] | None) -> str:
    if names and isinstance(label, int | np.integer) and 0 <= label < len(names):
        label = names[int(label)]
    return " ".join(str(label).split())[:_LONGEST_CAPTION]


def _font_for(captions: list[str]) -> Any:
    """Pillow's own font has little more than ASCII."""
    for name in () if all(map(str.isascii, captions)) else _SYSTEM_FONTS:
        with suppress(OSError, ImportError):
            return ImageFont.truetype(name, _FONT_SIZE)
    return ImageFont.load_default(_FONT_SIZE)


def _has_letters(font: Any, text: str) -> bool:
    """A font draws the same box for each letter that it lacks."""
    box = bytes(font.getmask("\U0010ffff"))
    return all(letter.isascii() or bytes(font.getmask(letter)) != box for letter in text)


def _sheet(
    pictures: list[Pillow.Image], captions: list[str], per_line: int, size: int
) -> Pillow.Image:
    across, down = min(per_line, len(pictures)), math.ceil(len(pictures) / per_line)
    width, height = size + _GAP, size + _GAP + (_CAPTION_HEIGHT if captions else 0)
    sheet = Pillow.new("RGB", (across * width + _GAP, down * height + _GAP), "white")
    drawing, font = ImageDraw.Draw(sheet), _font_for(captions)
    for number, picture in enumerate(pictures):
        left, top = _GAP + number % across * width, _GAP + number // across * height
        sheet.paste(
            picture, (left + (size - picture.width) // 2, top + (size - picture.height) // 2)
        )
        caption = captions[number] if captions else ""
        if not _has_letters(font, caption):
            caption = caption.encode("ascii", "backslashreplace").decode()
        while drawing.textlength(caption, font) > size:
            caption = caption[:-1]
        drawing.text((left, top + size + 2), caption, "black", font)
    return sheet
