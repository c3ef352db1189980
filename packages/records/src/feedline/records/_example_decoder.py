"""From the Examples of bare TFRecord files to columns of the inferred or declared features."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline import parse
from feedline.parse.tfrecord import RecordError
from feedline.records._arrays import column_of_arrays
from feedline.records._example_types import SampledKey
from feedline.records._format import Decoder, Records
from feedline.records._serialized_tensors import parse_tensor
from feedline.records._text import from_text
from feedline.records.examples import ExampleReader, Storage
from feedline.schema import (
    Block,
    Bytes,
    ClassLabel,
    Column,
    DataError,
    Feature,
    Image,
    Schema,
    Tensor,
    Text,
    TextColumn,
)
from feedline.schema.coercion import coerce


class ExampleDecoder(Decoder):
    def __init__(
        self,
        features: dict[str, Feature],
        sampled: dict[str, SampledKey],
        declared: Collection[str],
        defaults: Mapping[str, Any],
        refuses_others: bool,
    ):
        self.schema, self._declared = Schema(features), set(declared)
        self._converted = {
            name: plain
            for name, feature in features.items()
            if (plain := _plain_feature(feature, sampled.get(name))) is not None
        }
        stored = {name: self._converted.get(name, f.stored()) for name, f in features.items()}
        self.encoded_columns = tuple(
            name
            for name in features
            if name not in self._converted and stored[name] != features[name]
        )
        storage: dict[tuple[str, ...], Storage] = {}
        for name, feature in stored.items():
            is_numbers = isinstance(feature, Tensor) and feature.dtype.kind in "biuf"
            if is_numbers and feature.shape and name in sampled and sampled[name].kind == "bytes":
                storage[name,] = Storage("bytes")
            if name in defaults:
                default = _stored_default(name, defaults[name], features[name], feature)
                own = storage.get((name,), Storage())
                storage[name,] = own._replace(optional=True, default=default)
        self.has_defaults = bool(defaults)
        self.settings = {path[0]: list(each) for path, each in storage.items()}
        self._reader = ExampleReader(Schema(stored), storage, sampled if refuses_others else None)

    def read(self, records: Records, columns: Sequence[str]) -> Block:
        try:
            block = self._reader.read(records.buffers, records.which, records.starts, columns)
        except RecordError:
            raise
        except DataError as error:
            raise DataError(
                f"{error}. Declare its feature in types=, or give it a value in defaults=."
            ) from None
        for name in filter(self._converted.__contains__, columns):
            try:
                block[name] = self._convert(name, block[name])
            except DataError as error:
                raise DataError(f"column {name!r}: {error}") from None
        return block

    def _convert(self, name: str, values: Any) -> Column:
        feature = self.schema[name]
        if values.dtype.kind == "O":
            return column_of_arrays(list(map(_tensor, values)), feature, name in self._declared)
        if values.dtype.kind == "T":
            return from_text(TextColumn.from_array(values), feature)
        return coerce(values, feature, parser=parse, holds_ids=True)


def _tensor(data: bytes) -> NDArray[Any]:
    if (array := parse_tensor(data)) is None:
        raise DataError("it is no serialized tensor, unlike the first ones. Declare it Bytes().")
    return array


def _is_converted(feature: Feature) -> bool:
    """Whether a feature gives a meaning to one string or number, as a class or a time does."""
    return not feature.shape and not isinstance(feature, Tensor | Text | Bytes | Schema)


def _plain_feature(feature: Feature, sampled: SampledKey | None) -> Feature | None:
    """Return what the records hold, if the feature's values have to be made from that."""
    if sampled is not None and sampled.is_serialized and _holds_numbers(feature):
        return Bytes()
    if sampled is not None and sampled.kind == "int64" and _is_float_tensor(feature):
        return Tensor(feature.shape, np.int64)
    if not _is_converted(feature):
        return None
    if sampled is None or sampled.kind is None:
        return Tensor((), np.int64) if isinstance(feature, ClassLabel) else Text()
    return Text() if sampled.kind == "bytes" else sampled.item


def _is_float_tensor(feature: Feature) -> bool:
    return isinstance(feature, Tensor) and feature.dtype.kind == "f"


def _holds_numbers(feature: Feature) -> bool:
    return feature.dtype.kind in "biufc" and not isinstance(feature, Image)


def _stored_default(name: str, default: Any, feature: Feature, stored: Feature) -> Any:
    if not isinstance(stored, Tensor | Text | Bytes) or None in stored.shape:
        raise ValueError(
            f"defaults= is for one value or a tensor of a fixed shape, but {name!r} is "
            f"{feature!r}. A list that a record lacks is empty."
        )
    try:
        return (stored if _is_converted(feature) else feature).encode_example(default)
    except DataError as error:
        raise DataError(f"the default of {name!r}: {error}") from None
