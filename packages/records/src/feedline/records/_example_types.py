"""The features of Examples, as far as the first records show them."""

import re
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from feedline.parse.tfrecord import ExampleParser, RecordError, Values, list_keys
from feedline.records._arrays import common_tensor
from feedline.records._files import RecordFiles, Section
from feedline.records._images import image_feature
from feedline.records._serialized_tensors import parse_tensor
from feedline.schema import Bytes, DataError, Feature, Image, Sequence, Tensor, Text
from feedline.schema.columns import to_byte_strings

_IMAGE = re.compile(rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_NUMBERS = {"float": np.float32, "int64": np.int64}


class SampledKey(NamedTuple):
    """What the first records hold under one key."""

    kind: str | None
    """Either "bytes", "float" or "int64", or `None` if its Features are all empty."""
    item: Feature
    counts: set[int]
    """The numbers of items that occur. A record without the key has none."""
    is_serialized: bool = False
    """Whether each record has one string, in which TensorFlow has serialized a tensor."""

    def feature(self, has_default: bool) -> Feature:
        """Return one item, a fixed number of them, or a list whose length varies."""
        counts = self.counts - {0} if has_default else self.counts
        length = min(counts) if len(counts) == 1 and 0 not in counts else None
        if length == 1:
            return self.item
        if isinstance(self.item, Image):
            return Sequence(self.item, length)
        return Tensor((length,), self.item.dtype)


def sample_keys(files: RecordFiles, columns: list[str] | None) -> dict[str, SampledKey]:
    """Return the keys of the first records, sorted, since writers put them in any order.

    Those that belong to none of `columns` are only listed, so they may hold anything.
    """
    sections = list(files.sample())
    kinds: dict[str, Any] = {}
    for section in sections:
        try:
            found = list_keys(section.records.buffers[0], section.records.starts)
        except RecordError as error:
            raise _error(files, section, error) from None
        kinds |= {key: kinds.get(key) or kind for key, kind in found.items()}
    prefixes = ("",) if columns is None else tuple(f"{name}/" for name in columns)
    wanted = [key for key in kinds if f"{key}/".startswith(prefixes)]
    parser = ExampleParser({key: kinds[key] or "bytes" for key in wanted})
    parts = defaultdict(list)
    for section in sections:
        try:
            parsed = parser.parse(*section.records[:3])
        except RecordError as error:
            raise _error(files, section, error) from None
        for key, values in parsed.items():
            parts[key].append(values)
    return {key: _sampled(kinds[key], parts[key]) for key in sorted(kinds)}


def _error(files: RecordFiles, section: Section, error: RecordError) -> DataError:
    place = files.place_in(section, error.record)
    return DataError(f"{place.file.name}, record {place.number}: {error}")


def _sampled(kind: str | None, parts: list[Values]) -> SampledKey:
    counts = {count for part in parts for count in np.maximum(part.counts, 0).tolist()}
    if kind is not None and kind in _NUMBERS:
        return SampledKey(kind, Tensor((), _NUMBERS[kind]), counts)
    strings = [
        string
        for part in parts
        if part.offsets is not None
        for string in to_byte_strings(part.data, part.offsets)
    ]
    if strings and all(map(_IMAGE.match, strings)):
        return SampledKey(kind, image_feature(strings), counts)
    if counts == {1}:
        arrays: list[Any] = list(takewhile(lambda a: a is not None, map(parse_tensor, strings)))
        if len(arrays) == len(strings):
            with suppress(DataError):
                return SampledKey(kind, common_tensor(arrays), counts, is_serialized=True)
    return SampledKey(kind, Text() if strings and _are_text(strings) else Bytes(), counts)


def _are_text(strings: list[bytes]) -> bool:
    """Raw arrays of small numbers are valid UTF-8 too, but are full of control characters."""
    lines = b"\n".join(strings)
    try:
        lines.decode()
    except UnicodeError:
        return False
    return not _CONTROL.search(lines)
