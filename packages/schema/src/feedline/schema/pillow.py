"""Pillow's images, among the values of rows. Pillow is not imported here."""

from typing import Any

_PLAIN_MODES = {
    "1": "L",
    "La": "LA",
    **dict.fromkeys(("P", "CMYK", "YCbCr", "HSV", "LAB", "RGBX"), "RGB"),
    **dict.fromkeys(("PA", "RGBa"), "RGBA"),
}
_CHOSEN_MODES = "YCbCr", "HSV", "LAB", "La", "RGBa"


def is_pillow_image(value: object) -> bool:
    return hasattr(type(value), "getbands")


def in_plain_mode(image: Any) -> Any:
    """Return an image whose values are grey or red, green and blue, as those of a decoded file.

    `np.asarray` would give a palette's indices, or amounts of ink, as if they were such values.
    """
    if image.mode not in _PLAIN_MODES:
        return image
    if image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # Pillow warns of going straight to RGB.
        return image.convert("RGB")
    return image.convert(_PLAIN_MODES[image.mode])


def as_pixels(image: Any) -> Any:
    """As `in_plain_mode`, but a colour space that the user has converted it to stays."""
    return image if image.mode in _CHOSEN_MODES else in_plain_mode(image)
