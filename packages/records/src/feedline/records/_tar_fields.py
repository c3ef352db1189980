"""The fields of WebDataset samples: the feature that a suffix implies, and the column."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.encoders import npy_to_numpy
from feedline.parse.tar import Contents
from feedline.records._arrays import column_of_arrays, common_tensor
from feedline.records._images import image_feature
from feedline.records._text import as_text, from_text, without_marks
from feedline.schema import Bytes, Column, DataError, Feature, Image, Json, Tensor, Text
from feedline.schema.columns import concatenate, gather

_BY_SUFFIX: dict[str, Feature] = {
    **dict.fromkeys(["cls", "cls2", "id", "index", "inx"], Tensor((), np.int64)),
    **dict.fromkeys(["text", "transcript", "txt"], Text()),
    **dict.fromkeys(["jsn", "json"], Json()),
}
_IMAGES = ("bmp", "gif", "jpeg", "jpg", "pbm", "pgm", "png", "ppm", "tif", "tiff", "webp")
_OBJECT_ARRAY = re.compile(rb"\x93NUMPY.{4,6}\{[^}]*'\|O'", re.DOTALL)
NO_DEFAULT: Any = ...


def implied_feature(name: str, samples: Sequence[bytes]) -> Feature:
    """Return the feature of a field. Whatever is not known to be harmless stays bytes."""
    if _suffix(name) in _IMAGES:
        return image_feature(samples, upright=True)
    if _suffix(name) != "npy" or not samples:
        return _BY_SUFFIX.get(_suffix(name), Bytes())
    if any(map(_OBJECT_ARRAY.match, samples)):
        return Bytes()
    return common_tensor(list(map(_array, samples)))


class Field:
    """Makes the column of one field, or of a choice of fields. Images are left as their files."""

    def __init__(self, name: str, feature: Feature, is_declared: bool, default: Any):
        self.feature, self._is_declared = feature, is_declared
        self.choices = [choice.encode() for choice in choices_of(name)]
        self._stored = feature.stored() if isinstance(feature, Image) else feature
        self._is_raw = type(self._stored) is Bytes
        self._is_array = _suffix(name) == "npy" and not self._is_raw
        self.form = "bytes" if self._is_raw or self._is_array else "joined"
        self.default: Column | None = None
        if default is not NO_DEFAULT:
            self.default = self._stored.collate([feature.encode_example(default)])

    def column(self, choices: Sequence[Contents]) -> Column:
        """Each sample gets the first of the choices that it has, or else the default."""
        if choices[0].present.all():
            return self._decoded(choices[0])
        parts = [] if self.default is None else [self.default]
        rows, start = np.zeros(len(choices[0].present), np.int64), len(parts)
        for contents in reversed(choices):
            if count := int(contents.present.sum()):
                parts.append(self._decoded(contents))
                rows[contents.present] = np.arange(start, start + count)
                start += count
        filled: Column = gather(concatenate(parts), rows)
        return filled

    def _decoded(self, contents: Contents) -> Column:
        if contents.offsets is not None:
            return from_text(without_marks(as_text(contents.data, contents.offsets)), self.feature)
        if self._is_raw:
            return contents.data
        return column_of_arrays(list(map(_array, contents.data)), self.feature, self._is_declared)


def choices_of(column: str) -> list[str]:
    """Return the fields of a column. `jpg;png` takes whichever a sample has, as in WebDataset."""
    return column.split(";")


def _suffix(name: str) -> str:
    return choices_of(name)[0].rpartition(".")[2]


def _array(data: bytes) -> NDArray[Any]:
    if _OBJECT_ARRAY.match(data):
        raise DataError("it holds pickled objects, which are never loaded")
    return npy_to_numpy(data)
