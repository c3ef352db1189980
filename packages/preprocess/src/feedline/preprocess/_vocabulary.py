"""Categories as consecutive ids."""

import heapq
import operator
import struct
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._counts import Counts
from feedline.preprocess._kernels import KeyTable
from feedline.preprocess._steps import ColumnTransform, Learner, Step, as_matrix
from feedline.schema import Column, DataError, Feature, Ragged, TextColumn
from feedline.schema.casting import TEXT
from feedline.schema.columns import flatten_text
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap

_WIDEST = {"b": np.int64, "i": np.int64, "u": np.uint64, "f": np.float64}
_NUMBER_LAYOUTS = {b"": "=q", b"u": "=Q", b"f": "=d"}
"""A number's key is 8 bytes and the tag that says how to read them."""
_ROWS_AT_ONCE = 1 << 16
_WIDEST_ROW = 1 << 24


class Vocabulary(ColumnTransform):
    """Ids from 1 for each column's values, in sorted order. Unknown and missing values give 0.

    Args:
        columns: The names of columns of text, bytes or numbers, or of lists of those.
        min_count: Values that are seen fewer times are unknown.
        max_size: The most ids that a column has, 0 included. They go to its most frequent values.

    Example:
        >>> from feedline.preprocess import Preprocessor, Vocabulary
        >>> pre = Preprocessor.fit({"city": ["Oslo", "Lima"]}, {"ids": Vocabulary("city")})
        >>> pre({"city": ["Lima", "Oslo", "Quito"]})["ids"].tolist()
        [[1], [2], [0]]
    """

    def __init__(
        self, columns: str | Iterable[str], min_count: int = 1, max_size: int | None = None
    ):
        super().__init__(columns)
        self.min_count = operator.index(min_count)
        self.max_size = None if max_size is None else operator.index(max_size)
        if self.min_count < 1:
            raise ValueError(f"min_count must be at least 1, got {min_count}")
        if self.max_size is not None and self.max_size < 2:
            raise ValueError(f"max_size counts id 0, so it must be at least 2, got {max_size}")

    def learner(self, feature: Feature) -> Learner:
        wanted = "text or numbers (for timestamps, use TimeParts)"
        is_list = feature.shape == (None,) and feature.dtype.kind in "biufTO"
        width = None if is_list else self.width_of(feature, "biufTO", wanted)
        return _VocabularyLearner(self, feature.dtype.kind in "TO", width)


def _as_keys(values: NDArray[Any] | TextColumn, text: bool) -> Any:
    """Return what a `KeyTable` reads. Text is never taken for a number, nor a number for text."""
    if isinstance(values, TextColumn):
        if not text:
            return _as_keys(values.to_array(), text)
        if (values.offsets[1:] < values.offsets[:-1]).any():  # The table does not check them.
            raise ValueError("the offsets of the text are out of order")
        return flatten_text(values)
    kind = values.dtype.kind
    if text and kind in "TU":
        return values if kind == "T" else values.astype(TEXT)
    if not text and kind in _WIDEST:
        return values.astype(_WIDEST[kind], copy=False)
    if kind in "Mm":
        raise DataError(f"it was not fitted on {values.dtype}")
    return _joined([_key(value, text) for value in values.tolist()])


def _key(value: Any, text: bool) -> bytes:
    if text and isinstance(value, str | bytes):
        return value if isinstance(value, bytes) else value.encode(errors="surrogateescape")
    if is_gap(value):
        return b""
    if text or not isinstance(value, Real | np.bool_):
        raise DataError(f"it was fitted on {'text' if text else 'numbers'}, not {excerpt(value)}")
    number: Any = value
    whole = int(number) if isinstance(value, Integral) or float(number).is_integer() else None
    if whole is not None and -(2**63) <= whole < 2**64:
        return struct.pack("=q", whole) if whole < 2**63 else struct.pack("=Q", whole) + b"u"
    return struct.pack("=d", value) + b"f"


def _value(key: bytes, text: bool) -> Any:
    if text:
        return key.decode(errors="surrogateescape")
    return struct.unpack(_NUMBER_LAYOUTS[key[8:]], key[:8])[0]


def _joined(keys: list[bytes]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    offsets = np.cumsum([0, *map(len, keys)], dtype=np.int64)
    return np.frombuffer(b"".join(keys), np.uint8), offsets


class VocabularyStep(Step):
    kind = "vocabulary"

    def __init__(self, text: bool, width: int | None, values: Sequence[Any]):
        """Without a `width`, rows are lists of any length."""
        self._text, self.values, self.keeps_shape = bool(text), list(values), width is None
        self.width = 1 if width is None else operator.index(width)
        if not 0 < self.width <= _WIDEST_ROW:
            raise DataError(f"a row must have from 1 to {_WIDEST_ROW:,} values, not {width}")
        self._table = KeyTable()
        self._table.add(_joined([_key(value, self._text) for value in self.values]))
        if self._table.size != len(self.values):
            raise DataError("its vocabulary holds a value twice, or a missing one")
        self.sizes = [len(self.values) + 1] * self.width

    def write(self, column: Column, out: NDArray[Any]) -> None:
        is_text = isinstance(column, TextColumn) and self.width == 1
        places: Any = [column] if is_text else as_matrix(column, self.width).T
        for place, values in enumerate(places):
            self._table.look_up(_as_keys(values, self._text), out[:, place])

    def arguments(self) -> dict[str, Any]:
        width = None if self.keeps_shape else self.width
        return {"text": self._text, "width": width, "values": self.values}

    def accepts_floats(self) -> bool:
        return not self._text and all(abs(value) < 2**53 for value in self.values)


class _VocabularyLearner(Learner):
    def __init__(self, limits: Vocabulary, text: bool, width: int | None):
        self._limits, self._text, self._width = limits, text, width
        self._counts = Counts()

    def add(self, column: Column) -> None:
        items = column.values if isinstance(column, Ragged) else column
        if not isinstance(items, np.ndarray | TextColumn):
            raise DataError(f"Vocabulary needs an array, not {type(items).__name__}")
        if isinstance(items, np.ndarray):
            items = items.reshape(-1)
        if isinstance(column, Ragged) or len(items) != len(column) * (self._width or 0):
            self._width = None
        for start in range(0, len(items), _ROWS_AT_ONCE):
            self._counts.add(_as_keys(items[start : start + _ROWS_AT_ONCE], self._text))

    def finish(self) -> Step:
        most = self._limits.max_size
        ranked = self._frequent()
        kept = ranked if most is None else heapq.nsmallest(most - 1, ranked)
        values = sorted(value for _, value in kept)
        if not self._text and values and np.isinf([float(values[0]), float(values[-1])]).any():
            raise DataError("an infinite number cannot be a category; clip it, or make it NaN")
        return VocabularyStep(self._text, self._width, values)

    def _frequent(self) -> Iterator[tuple[int, Any]]:
        """Yield each value after its negated count, so that the most frequent one sorts first."""
        most = self._limits.max_size
        for keys, counts in self._counts.totals():
            least = self._limits.min_count
            if most is not None and len(counts) >= most:
                least = max(least, int(np.partition(counts, 1 - most)[1 - most]))
            kept = keys.take(rows := np.flatnonzero(counts >= least))
            joined, spans = kept.values.tobytes(), pairwise(kept.offsets.tolist())
            for count, (start, stop) in zip(counts[rows].tolist(), spans, strict=True):
                yield -count, _value(joined[start:stop], self._text)

    def __exit__(self, *_: object) -> None:
        self._counts.close()
