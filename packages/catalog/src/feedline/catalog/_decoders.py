"""What users put in the place of a feature's own decoding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from feedline.schema import Bytes, Feature, Schema, Sequence, Text
from feedline.schema.columns import collate, rows_of
from feedline.schema.errors import excerpt, unknown_column
from feedline.schema.trees import map_leaves

Decoders: TypeAlias = Mapping[str, Any]
"""By column: `SkipDecoding()`, a function of the stored value, or a dict of those by field."""


class SkipDecoding:
    """Leaves a feature as it is stored: an image as the bytes of its file, and text as bytes.

    Example:
        >>> from feedline.catalog import SkipDecoding, load
        >>> from feedline.mocking import mock_data
        >>> with mock_data():
        ...     load("mnist", "test", decoders={"image": SkipDecoding()})[0]["image"][1:4]
        b'PNG'
    """

    def __repr__(self) -> str:
        return "SkipDecoding()"


def undecoded(feature: Feature, decoder: Any) -> Any:
    """Return `feature`, with the parts that `decoder` takes over in their stored form."""
    if decoder is None:
        return feature
    if decoder is SkipDecoding:
        raise TypeError("write SkipDecoding(), with the parentheses")
    if isinstance(decoder, SkipDecoding) or callable(decoder):
        return map_leaves(feature, _as_stored)
    if not isinstance(decoder, Mapping):
        raise TypeError(f"a decoder is SkipDecoding() or a function, got {excerpt(decoder)}")
    if isinstance(feature, Sequence):
        return Sequence(undecoded(feature.feature, decoder), feature.length)
    fields = feature if isinstance(feature, Schema) else Schema()
    for name in decoder:
        if name not in fields:
            raise unknown_column(name, fields, "decoders")
    return Schema({name: undecoded(field, decoder.get(name)) for name, field in fields.items()})


def _as_stored(feature: Feature) -> Feature:
    return Bytes() if isinstance(feature, Text) else feature.stored()


def has_function(decoder: Any) -> bool:
    if isinstance(decoder, Mapping):
        return any(map(has_function, decoder.values()))
    return callable(decoder)


@dataclass(frozen=True)
class Decoding:
    """Calls the functions in `decoder` on one value of `feature`, or on each item of a sequence."""

    feature: Feature
    decoder: Any

    def __call__(self, value: Any) -> Any:
        feature, decoder = self.feature, self.decoder
        if not has_function(decoder):
            return value
        if isinstance(feature, Sequence) and isinstance(decoder, Mapping):
            return {n: Decoding(_field(feature, n), decoder.get(n))(v) for n, v in value.items()}
        if isinstance(feature, Sequence):
            # An empty list has no dtype, and so takes on that of the other rows.
            items = [Decoding(feature.feature, decoder)(item) for item in rows_of(value)]
            return collate(items) if items else []
        if isinstance(feature, Schema) and isinstance(decoder, Mapping):
            return {n: Decoding(feature[n], decoder.get(n))(v) for n, v in value.items()}
        return decoder(value)


def _field(feature: Any, name: str) -> Any:
    """Return the feature of one field of a sequence of dicts, as a sequence of its own."""
    return (
        Sequence(_field(feature.feature, name)) if isinstance(feature, Sequence) else feature[name]
    )
