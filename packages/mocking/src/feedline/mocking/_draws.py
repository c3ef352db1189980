"""Random values of features, in the order in which TensorFlow Datasets drew them in 2020.

Each example visits its leaves depth-first with sorted keys. A leaf draws its unknown dimensions
and then its values. Strings come from Python's generator, and all else from NumPy's.
"""

import math
import zlib
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.mocking._generators import Numbers, texts
from feedline.schema import (
    BBox,
    Block,
    Bytes,
    ClassLabel,
    Column,
    DataError,
    EncodedText,
    Hashed,
    Image,
    Json,
    LabeledImage,
    Schema,
    Sparse,
    SparseRow,
    Tensor,
    Text,
    Timestamp,
)
from feedline.schema.casting import TEXT
from feedline.schema.trees import Leaf, leaves, map_leaves, nested

MOST_VALUES = 1 << 28
"""In one leaf of one example."""
_SHORTEST, _PAST_LONGEST = 5, 50
_YEAR_2020, _SECONDS_OF_2020 = np.datetime64("2020-01-01", "s"), 366 * 86400

Shape = tuple[int, ...]


class Draws:
    """Gives one block of stored values after another."""

    def __init__(self, schema: Schema, seed: int, missing: float):
        self.numbers, self.texts = Numbers(seed), texts(seed)
        self.seed, self.missing = seed, missing
        self._extra_size = self.numbers.below(_PAST_LONGEST - _SHORTEST)
        self.lengths: dict[int, int] = {}
        """Those of the current example's sequences, by their `id`."""
        # A Sequence object that was declared twice must become two, each with its own length.
        own = map_leaves(schema, lambda feature: feature)
        self._leaves = [_LeafDraws(leaf, self) for leaf in leaves(own)]
        self._in_order = sorted(self._leaves, key=lambda leaf: leaf.path)

    def block(self, count: int) -> Block:
        steps = [(leaf.drawn.append, leaf.draw) for leaf in self._in_order]
        for _ in range(count):
            self.lengths.clear()
            for keep, draw in steps:
                keep(draw())
        return nested({leaf.path: leaf.column() for leaf in self._leaves})

    def size(self) -> int:
        return _SHORTEST + self._extra_size()


class _LeafDraws:
    def __init__(self, leaf: Leaf, draws: Draws):
        self.path, self._feature, self._sequences = leaf
        self._draws = draws
        self._declared: Any = (*(each.length for each in leaf.sequences), *leaf.feature.shape)
        self._gaps: np.random.RandomState | None = None
        if draws.missing:  # A generator of its own, so that gaps change no other value.
            self._gaps = np.random.RandomState([draws.seed, zlib.crc32(repr(self.path).encode())])
        self.draw = self._draw_any_shape if None in self._declared else self._values(self._declared)
        """Returns the values of the next example."""
        self.drawn: list[Any] = []
        self._shapes: list[Any] = []
        self._bounded(tuple(_SHORTEST if size is None else size for size in self._declared))

    def _bounded(self, shape: Shape) -> Shape:
        if math.prod(shape) > MOST_VALUES and not isinstance(self._feature, Sparse):
            raise DataError(
                f"{'/'.join(self.path)!r} has over {MOST_VALUES:,} values in a row of shape "
                f"{shape}. Declare smaller sizes."
            )
        return shape

    def _draw_any_shape(self) -> Any:
        self._shapes.append(shape := self._shape(self._draws.lengths))
        return self._values(shape)()

    def _shape(self, lengths: dict[int, int]) -> Shape:
        for sequence in self._sequences:
            if id(sequence) not in lengths:
                lengths[id(sequence)] = (
                    self._draws.size() if sequence.length is None else sequence.length
                )
        own = [self._draws.size() if size is None else size for size in self._feature.shape]
        if isinstance(self._feature, Image) and self._feature.shape[2] is None:
            own[2] = (1, 3, 4)[own[2] % 3]
        return self._bounded((*(lengths[id(sequence)] for sequence in self._sequences), *own))

    def _values(self, shape: Shape) -> Callable[[], Any]:
        """Return a function that draws values of a shape, with as few calls in it as possible."""
        feature, numbers, kind = self._feature, self._draws.numbers, self._feature.dtype.kind
        if isinstance(feature, Sparse):
            return lambda: [self._sparse_row(feature) for _ in range(math.prod(shape[:-1]))]
        if kind in "TO":
            words = self._draws.texts
            return (lambda: list(islice(words, math.prod(shape)))) if shape else words.__next__
        if kind in "fcb":
            return partial(numbers.random_sample, shape) if shape else numbers.random_sample
        bound = _SECONDS_OF_2020 if kind == "M" else 255
        if isinstance(feature, ClassLabel | LabeledImage):
            bound = feature.num_classes
        elif isinstance(feature, Hashed):
            bound = feature.buckets
        elif isinstance(feature, EncodedText):
            bound = feature.vocab_size
        dtype = np.uint32 if bound <= 2**32 else np.int64  # Both give the same values.
        return partial(numbers.randint, 0, bound, shape, dtype) if shape else numbers.below(bound)

    def _sparse_row(self, feature: Sparse) -> SparseRow:
        numbers = self._draws.numbers
        count = min(self._draws.size(), math.ceil(feature.size / 4))
        indices = np.unique(numbers.randint(0, max(feature.size, 1), count))
        data: NDArray[Any]
        if feature.dtype.kind in "fc":
            data = 1 - numbers.random_sample(len(indices))
        else:
            data = numbers.randint(1, 128, len(indices))
        return SparseRow(data.astype(feature.dtype), indices, feature.size)

    def column(self) -> Column:
        """Return what has been drawn since the last call, in its stored form."""
        drawn, depth = self.drawn, len(self._sequences)
        shapes = self._shapes or [self._declared] * len(drawn)
        self.drawn, self._shapes = [], []
        feature, items = self._feature, []
        if isinstance(feature, Sparse):
            column = feature.collate([row for rows in drawn for row in rows])
        elif None not in feature.shape:
            count = sum(math.prod(shape[:depth]) for shape in shapes) if depth else len(shapes)
            joined = np.concatenate(drawn, axis=None) if self._declared else drawn
            column = self._stored(self._typed(joined, (count, *feature.shape)))  # type: ignore[arg-type]
        else:
            for values, shape in zip(drawn, shapes, strict=True):
                items += list(self._typed(values, (math.prod(shape[:depth]), *shape[depth:])))
            column = self._stored(items)
        for level in reversed(range(depth)):
            repeats = [math.prod(shape[:level]) for shape in shapes]
            lengths = np.repeat([shape[level] for shape in shapes], repeats)
            column = self._sequences[level].group(column, lengths)
        return column

    def _typed(self, values: Any, shape: Shape) -> NDArray[Any]:
        feature, kind = self._feature, self._feature.dtype.kind
        array = np.asarray(values, TEXT if kind in "TO" else None).reshape(shape)
        if kind == "O":
            make = _as_object if isinstance(feature, Json) else str.encode
            array = np.fromiter(map(make, array.flat), object, array.size).reshape(shape)
        elif kind == "M":
            array = _YEAR_2020 + array.astype("timedelta64[s]")
        elif kind == "b":
            array = array < 0.5
        elif isinstance(feature, BBox):
            array = _boxes(array, feature.format)
        return self._with_gaps(array.astype(feature.dtype, copy=False))

    def _with_gaps(self, array: NDArray[Any]) -> NDArray[Any]:
        feature, draws = self._feature, self._draws
        gap = {"f": np.nan, "c": np.nan, "M": "NaT", "T": "", "O": b""}.get(array.dtype.kind)
        if isinstance(feature, Hashed) and draws.missing:
            gap = feature.encode_example("")
        has_gaps = gap is not None and not isinstance(feature, BBox | Image)
        if self._gaps and has_gaps:
            gap = None if isinstance(feature, Json) else gap
            array[self._gaps.random_sample(array.shape) < draws.missing] = gap
        return array

    def _stored(self, items: Any) -> Column:
        feature, stored = self._feature, self._feature.stored()
        if isinstance(feature, Image):
            return np.fromiter(feature.as_pngs(items, compress=False), object, len(items))
        as_drawn = type(feature) in (Tensor, Text, Bytes, ClassLabel, Timestamp, BBox, Json)
        if as_drawn or isinstance(feature, Hashed):
            return items if isinstance(items, np.ndarray) else feature.collate(items)
        try:
            return stored.collate([feature.encode_example(item) for item in items])
        except (AttributeError, TypeError, ValueError) as error:
            # A feature that parses text cannot take the values that it gives.
            if stored is feature and not isinstance(error, ValueError):
                return feature.collate(list(items))
            raise DataError(
                f"{'/'.join(self.path)!r} is a {feature!r}, which refuses random values ({error}). "
                "Declare the type that it gives, or give your own rows with as_dataset_fn."
            ) from error


def _as_object(text: str) -> dict[str, str]:
    return {"text": text}


def _boxes(corners: NDArray[Any], format: str) -> NDArray[Any]:
    """Turn each pair of random points into a box's least and greatest corner."""
    least, most = (
        np.minimum(corners[:, :2], corners[:, 2:]),
        np.maximum(corners[:, :2], corners[:, 2:]),
    )
    return np.hstack([least, most - least if format == "XYWH" else most])
