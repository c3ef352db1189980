"""Random values of features, in the order in which TensorFlow Datasets drew them in 2020.

Each row visits its leaves depth-first with sorted keys. A leaf draws its unknown dimensions and
then its values. Text comes from Python's generator, and all else from NumPy's.
"""

import math
import random
import zlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.mocking._fake_columns import stored_column, typed, with_gaps
from feedline.samplers.twister import Draw, Twister, draw_rows
from feedline.schema import (
    Block,
    ClassLabel,
    Column,
    DataError,
    EncodedText,
    Feature,
    Hashed,
    Image,
    LabeledImage,
    Schema,
    Sparse,
    SparseRow,
    TextColumn,
)
from feedline.schema.columns import Indices
from feedline.schema.trees import Leaf, leaves, map_leaves, nested

MOST_VALUES = 1 << 28
"""In one leaf of one row."""
_SIZES = bytes(range(5, 50))
_CHANNELS = bytes((1, 3, 4)[size % 3] for size in _SIZES)
_SECONDS_OF_2020 = 366 * 86400


class Draws:
    """Gives one block after another. Images are pixels, and all else is in its stored form."""

    def __init__(self, schema: Schema, seed: int, missing: float):
        self.seed, self.missing, self.numbers = seed, missing, Twister(seed)
        self._of_a_row: list[Draw] = []
        self._sizes: list[Draw] = []
        # A Sequence object that was declared twice must become two, each with its own length.
        own = list(leaves(map_leaves(schema, lambda feature: feature)))
        lengths: dict[int, Draw] = {}
        by_path = {}
        for leaf in sorted(own, key=lambda leaf: leaf.path):
            by_path[leaf.path] = _LeafDraws(leaf, self._shape(leaf, lengths), self)
            self._of_a_row.append(by_path[leaf.path].draw)
        self._leaves = [by_path[leaf.path] for leaf in own]

    @cached_property
    def letters(self) -> Twister:
        return Twister(state=random.Random(self.seed).getstate()[1])

    def _shape(self, leaf: Leaf, lengths: dict[int, Draw]) -> list[int | Draw]:
        """The leaves of a sequence share its length, which `lengths` holds under its `id`."""
        shape: list[int | Draw] = []
        for sequence in leaf.sequences:
            if sequence.length is None and id(sequence) not in lengths:
                lengths[id(sequence)] = self._new_size(_SIZES)
            shape.append(lengths[id(sequence)] if sequence.length is None else sequence.length)
        for axis, size in enumerate(leaf.feature.shape):
            choices = _CHANNELS if axis == 2 and isinstance(leaf.feature, Image) else _SIZES
            shape.append(self._new_size(choices) if size is None else size)
        return shape

    def _new_size(self, choices: bytes) -> Draw:
        size = Draw(self.numbers, "uint8", len(choices), choices=choices)
        self._sizes.append(size)
        self._of_a_row.append(size)
        return size

    def block(self, count: int) -> Block:
        try:
            draw_rows(self._of_a_row, count)
        except OverflowError as error:
            (leaf,) = (leaf for leaf in self._leaves if leaf.draw in error.args)
            raise leaf.too_large() from None
        sizes = {size: np.frombuffer(size.take(), np.uint8) for size in self._sizes}
        return nested({leaf.path: leaf.column(count, sizes) for leaf in self._leaves})


class _LeafDraws:
    """`shape` is that of a row's values, with the lengths of the sequences first."""

    def __init__(self, leaf: Leaf, shape: list[int | Draw], draws: Draws):
        (self.path, self._feature, self._sequences), self._shape = leaf, shape
        self._numbers, self._missing = draws.numbers, draws.missing
        if draws.missing:  # A generator of its own, so that gaps change no other value.
            self._gaps = np.random.RandomState([draws.seed, zlib.crc32(repr(self.path).encode())])
        self._kind, bound = _kind_and_bound(self._feature)
        self._sparse_rows: list[SparseRow] = []
        is_sparse = isinstance(self._feature, Sparse)
        drawn_shape = shape[:-1] if is_sparse else shape
        count = math.prod(size for size in drawn_shape if isinstance(size, int))
        sizes = tuple(size for size in drawn_shape if isinstance(size, Draw))
        if count * min(_SIZES) ** len(sizes) > MOST_VALUES:
            raise self.too_large()
        twister = draws.letters if self._kind == "text" else draws.numbers
        kind = self._draw_sparse_rows if is_sparse else self._kind
        self.draw = Draw(twister, kind, bound, count, sizes, most=MOST_VALUES)

    def too_large(self) -> DataError:
        shape = tuple(n if isinstance(n, int) else n.latest or min(_SIZES) for n in self._shape)
        return DataError(
            f"{'/'.join(self.path)!r} has over {MOST_VALUES:,} values in a row of shape {shape}. "
            "Declare smaller sizes."
        )

    def _draw_sparse_rows(self, count: int) -> None:
        (size,), dtype = self._feature.shape, self._feature.dtype
        assert size is not None
        for _ in range(count):
            entries = min(_SIZES[self._next("int64", len(_SIZES), 1)[0]], math.ceil(size / 4))
            indices = np.unique(self._next("int64", max(size, 1), entries))
            if dtype.kind in "fc":
                data = 1 - self._next("float64", 1, len(indices))
            else:
                data = 1 + self._next("int64", 127, len(indices))
            self._sparse_rows.append(SparseRow(data.astype(dtype), indices, size))

    def _next(self, kind: str, bound: int, count: int) -> NDArray[Any]:
        draw_rows([draw := Draw(self._numbers, kind, bound, count)], 1)
        return np.frombuffer(draw.take(), kind)

    def column(self, count: int, sizes: dict[Draw, NDArray[np.uint8]]) -> Column:
        """Return the `count` rows that have been drawn since the last call."""
        shapes, depth = np.empty((count, len(self._shape)), np.int64), len(self._sequences)
        for axis, size in enumerate(self._shape):
            shapes[:, axis] = sizes[size] if isinstance(size, Draw) else size
        column = self._items(_for_each_item(shapes, depth))
        for level in reversed(range(depth)):
            column = self._sequences[level].group(column, _for_each_item(shapes, level)[:, 0])
        return column

    def _items(self, shapes: Indices) -> Column:
        feature = self._feature
        if isinstance(feature, Sparse):
            rows, self._sparse_rows = self._sparse_rows, []
            return feature.collate(rows)
        values = typed(feature, self._take())
        if self._missing:
            values = with_gaps(feature, values, self._gaps, self._missing)
        return stored_column(feature, values, shapes, "/".join(self.path))

    def _take(self) -> NDArray[Any] | TextColumn:
        if self._kind != "text":
            return np.frombuffer(self.draw.take(), self._kind)
        lengths = np.frombuffer(self.draw.take(), np.int64)
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return TextColumn(np.frombuffer(self.draw.take_letters(), np.uint8), offsets)


def _for_each_item(shapes: Indices, depth: int) -> Indices:
    """From the shape of each row, return that of each item which is `depth` sequences deep."""
    return shapes[:, depth:].repeat(shapes[:, :depth].prod(axis=1), axis=0) if depth else shapes


def _kind_and_bound(feature: Feature) -> tuple[str, int]:
    """Return what a `Draw` needs to know of a feature's values."""
    if feature.dtype.kind in "TO":
        return "text", 1
    if feature.dtype.kind in "fcb":
        return "float64", 1
    bound = _SECONDS_OF_2020 if feature.dtype.kind == "M" else 255
    if isinstance(feature, ClassLabel | LabeledImage):
        bound = feature.num_classes
    elif isinstance(feature, Hashed):
        bound = feature.buckets
    elif isinstance(feature, EncodedText):
        bound = feature.vocab_size
    return "uint8" if bound <= 256 else "int64", bound
