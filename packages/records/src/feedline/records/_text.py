"""Strings of bytes as text, and as what the text spells."""

from codecs import BOM_UTF8

import numpy as np
from numpy.typing import NDArray

from feedline import parse
from feedline.schema import Column, DataError, Feature, Json, JsonColumn, Schema, Text, TextColumn
from feedline.schema.coercion import coerce
from feedline.schema.columns import Indices


class NotTextError(DataError):
    """Bytes that should be text are not UTF-8."""


def as_text(data: NDArray[np.uint8], offsets: Indices) -> TextColumn:
    """Return the strings that `offsets` divides, which must be UTF-8."""
    if data.max(initial=0) >= 0x80 and not _is_utf8(data, offsets):
        raise NotTextError("it is not valid UTF-8")
    return TextColumn(data, offsets)


def _is_utf8(data: NDArray[np.uint8], offsets: Indices) -> bool:
    try:
        str(data.data, "utf-8")
    except UnicodeError:
        return False
    starts = data[offsets[offsets < len(data)]]
    return not (starts & 0xC0 == 0x80).any()  # A character must not span two strings.


def without_marks(texts: TextColumn) -> TextColumn:
    """Remove the byte order mark with which Windows programs begin a text file."""
    starts = texts.offsets[:-1][np.diff(texts.offsets) >= len(BOM_UTF8)]
    if not (texts.data[starts] == BOM_UTF8[0]).any():
        return texts
    return TextColumn.from_array(np.strings.lstrip(texts.to_array(), "\ufeff"))


def from_text(texts: TextColumn, feature: Feature) -> Column:
    """Read each string as JSON if the feature has a structure, and else as a CSV cell is read."""
    if isinstance(feature, Json):
        return JsonColumn.from_text(texts)
    if feature.shape or isinstance(feature, Schema):
        return coerce(JsonColumn(texts.data, texts.offsets).tolist(), feature, parser=parse)
    if type(feature) is Text and not feature.gaps:
        return texts
    if (texts.data == ord("\n")).any():  # `echo 3 > a.cls` ends the number with one.
        texts = TextColumn.from_array(np.strings.rstrip(texts.to_array(), "\r\n"))
    return coerce(texts, feature, parser=parse)
