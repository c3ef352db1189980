"""From the flat numbers and texts that were drawn for a feature to a column of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.schema import (
    BBox,
    Bytes,
    ByteText,
    ClassLabel,
    Column,
    DataError,
    EncodedText,
    Feature,
    Hashed,
    Image,
    Json,
    Ragged,
    Tensor,
    Text,
    TextColumn,
    Timestamp,
)
from feedline.schema.columns import Indices, materialize, to_byte_strings

_YEAR_2020 = np.datetime64("2020-01-01", "s")
_GAPS = {"f": np.nan, "c": np.nan, "M": "NaT", "T": "", "O": b""}
_KEPT_AS_DRAWN = Tensor, Text, Bytes, ClassLabel, Hashed, Timestamp, Image

Values = NDArray[Any] | TextColumn


def typed(feature: Feature, drawn: Values) -> Values:
    """Return the values in the feature's dtype."""
    kind = feature.dtype.kind
    if isinstance(drawn, TextColumn):
        if isinstance(feature, Json):
            return np.fromiter(({"text": text} for text in drawn), object, len(drawn))
        return to_byte_strings(drawn.data, drawn.offsets) if kind == "O" else drawn
    if kind == "M":
        drawn = _YEAR_2020 + drawn.view("timedelta64[s]")
    elif kind == "b":
        drawn = drawn < 0.5
    elif isinstance(feature, BBox):
        drawn = _boxes(drawn.reshape(-1, 2, 2), feature.format).reshape(-1)
    return drawn.astype(feature.dtype, copy=False)


def _boxes(points: NDArray[Any], format: str) -> NDArray[Any]:
    """Turn each pair of random points into a box's least and greatest corner."""
    least, most = np.minimum(points[:, 0], points[:, 1]), np.maximum(points[:, 0], points[:, 1])
    return np.hstack([least, most - least if format == "XYWH" else most])


def with_gaps(
    feature: Feature, values: Values, generator: "np.random.RandomState", share: float
) -> Values:
    """Replace a share of the values with gaps, if the feature can have any."""
    gap: Any
    if isinstance(feature, Hashed):
        gap = feature.encode_example("")
    elif feature.dtype.kind in _GAPS and not isinstance(feature, BBox | Image):
        gap = None if isinstance(feature, Json) else _GAPS[feature.dtype.kind]
    else:
        return values
    array = materialize(values)
    array[generator.random_sample(len(array)) < share] = gap
    return array


def stored_column(feature: Feature, values: Values, shapes: Indices, name: str) -> Column:
    """Return rows of the given shapes in their stored form, but images as pixels."""
    if type(feature) in (EncodedText, ByteText):
        return _shaped(feature, np.asarray(values, feature.stored().dtype), shapes)
    column, stored = _shaped(feature, values, shapes), feature.stored()
    if isinstance(feature, _KEPT_AS_DRAWN) or type(feature) is Json:
        return column
    try:
        return stored.collate([feature.encode_example(row) for row in column])
    except (AttributeError, TypeError, ValueError) as error:
        # A feature that parses text cannot take the values that it gives.
        if stored is feature and not isinstance(error, ValueError):
            return feature.collate(list(column))
        raise DataError(
            f"{name!r} is a {feature!r}, which refuses random values ({error}). "
            "Declare the type that it gives, or give your own rows with as_dataset_fn."
        ) from error


def _shaped(feature: Feature, values: Values, shapes: Indices) -> Values | Ragged:
    shape: Any = feature.shape
    if not shape:
        return values
    flat = materialize(values)
    if None not in shape:
        return flat.reshape(len(shapes), *shape)
    if None in shape[1:]:
        return Ragged.from_lengths(flat, shapes.prod(axis=1), shapes)
    lengths = shapes[:, 0]
    return Ragged.from_lengths(flat.reshape(lengths.sum(), *shape[1:]), lengths)
