"""What each column holds, gathered a block at a time."""

from collections.abc import Iterable
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.cli._histogram import Frequent, Histogram
from feedline.cli._values import plain, type_name
from feedline.schema import (
    ClassLabel,
    Column,
    Hashed,
    Ragged,
    Schema,
    Sequence,
    SparseRows,
    TextColumn,
)
from feedline.schema.trees import Leaf, leaves

TOP = 5
_FEW_DISTINCT = 16
_COUNTERS = 200_000
_LONGEST_KEPT = 120
_STEP = 1 << 18


def summarise(schema: Schema, blocks: Iterable[Any]) -> list[dict[str, Any]]:
    found = list(leaves(schema))
    counted = sum(leaf.feature.dtype.kind in "TO" or _is_category(leaf) for leaf in found)
    summaries = [_Summary(leaf, max(_COUNTERS // max(counted, 1), 100)) for leaf in found]
    for block in blocks:
        for summary in summaries:
            summary.add(reduce(getitem, summary.leaf.path, block))
    return [summary.report() for summary in summaries]


def _is_category(leaf: Leaf) -> bool:
    return isinstance(leaf.feature, ClassLabel | Hashed)


def _as_text(value: object) -> str | bytes:
    """JSON's null is a gap, as empty text is."""
    if value is None:
        return ""
    return value if isinstance(value, bytes) else repr(value)


def _abridged(value: str | bytes) -> str:
    """A long value is counted by its start and its hash, so that it takes little memory."""
    start: str = plain(value[:_LONGEST_KEPT])
    return start if len(value) <= _LONGEST_KEPT else f"{start}…{hash(value) % 2**64:016x}"


def _without_hash(text: str) -> str:
    return text[:-16] if len(text) > _LONGEST_KEPT and text[-17] == "…" else text


def _character_counts(text: TextColumn) -> NDArray[np.int64]:
    starts: NDArray[np.int64] = text.offsets - text.offsets[0]
    data = text.data[text.offsets[0] : text.offsets[-1]].view(np.int8)
    later_bytes = np.flatnonzero(data < -64)  # Those that begin with the bits 10.
    if len(later_bytes):
        starts -= np.searchsorted(later_bytes, starts)
    return np.diff(starts)


class _Summary:
    """Lists, arrays and sparse rows are summarised by their items."""

    def __init__(self, leaf: Leaf, capacity: int):
        self.leaf, self._dtype = leaf, leaf.feature.dtype
        self._values = self._gaps = 0
        self._infinite, self._is_list = 0, False
        self._histogram, self._lengths = Histogram(), Histogram()
        self._is_categorical = self._dtype.kind in "TO" or _is_category(leaf)
        self._frequent: Frequent | None = Frequent(
            capacity if self._is_categorical else _FEW_DISTINCT
        )

    def add(self, column: Column) -> None:
        if isinstance(column, SparseRows):
            column = column.to_ragged()[0]
        self._is_list = isinstance(column, Ragged)
        if isinstance(column, Ragged):
            self._lengths.add(column.lengths)
        while isinstance(column, Ragged):
            column = column.values
        flat = column if isinstance(column, TextColumn) else np.asarray(column).reshape(-1)
        self._values += len(flat)
        for start in range(0, len(flat), _STEP):
            piece: Any = flat[start : start + _STEP]
            (self._add_texts if piece.dtype.kind in "TO" else self._add_numbers)(piece)

    def _add_texts(self, values: Any) -> None:
        assert self._frequent is not None
        if values.dtype.kind == "O":
            texts = list(map(_as_text, values.tolist()))
            lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        else:
            values = TextColumn.from_array(values)
            lengths = _character_counts(values)
            texts = values.tolist() if lengths.max() > _LONGEST_KEPT else []
        self._gaps += len(lengths) - int(np.count_nonzero(lengths))
        if not self._is_list:
            self._lengths.add(lengths[lengths > 0])
        self._frequent.add(TextColumn.from_array(list(map(_abridged, texts))) if texts else values)

    def _add_numbers(self, values: NDArray[Any]) -> None:
        kind = values.dtype.kind
        if kind in "fcmM" and not (finite := np.isfinite(values)).all():
            self._gaps += (gaps := int(np.isnan(values).sum()))
            self._infinite += int((~finite).sum()) - gaps
            values = values[finite]
        if kind == "c":
            return
        values = values.view({"b": np.uint8, "m": np.int64, "M": np.int64}.get(kind, values.dtype))
        self._histogram.add(values)
        if self._frequent is not None:
            values = np.sort(values)  # Of equally common values, the least is then shown first.
            # Adding zero makes -0.0 the same as 0.0.
            wide = values.astype(np.float64) + 0.0 if kind == "f" else values.astype(np.int64)
            self._frequent.add(wide.view(np.int64))
            if self._frequent.undercount and not self._is_categorical:
                self._frequent = None

    def _shown(self, value: Any) -> Any:
        kind = self._dtype.kind
        if kind in "mM":
            return plain(np.int64(value).view(self._dtype))
        return plain(bool(value) if kind == "b" else value)

    def _top(self, key: bytes) -> Any:
        feature, kind = self.leaf.feature, self._dtype.kind
        if kind in "TO":
            return _without_hash(key.decode())
        value = np.frombuffer(key, {"f": np.float64, "u": np.uint64}.get(kind, np.int64))[0]
        if isinstance(feature, ClassLabel) and feature.names and value >= 0:
            return feature.names[value]
        return self._shown(self._dtype.type(value) if kind == "f" else value)

    def report(self) -> dict[str, Any]:
        path, feature, sequences = self.leaf
        for sequence in reversed(sequences):
            feature = Sequence(feature, sequence.length)
        report: dict[str, Any] = {"name": "/".join(path), "type": type_name(feature)}
        report |= {"values": self._values, "gaps": self._gaps}
        if self._lengths.low is not None:
            report |= {"min_length": int(self._lengths.low), "max_length": int(self._lengths.high)}
        if self._histogram.low is not None:
            edges, counts = self._histogram.bins()
            edges = list(map(self._shown, edges))
            report |= {"min": edges[0], "max": edges[-1]}
            if not self._is_categorical:
                report["histogram"] = {"edges": edges, "counts": counts}
        if self._infinite:
            report["infinite"] = self._infinite
        if self._frequent is not None and self._values > self._gaps + self._infinite:
            counter, undercount = self._frequent, self._frequent.undercount
            report["distinct"] = None if undercount else len(counter)
            report["top"] = [
                {"value": self._top(value), "count": count}
                for value, count in counter.most_common(TOP)
            ]
            report["top_undercount"] = undercount
        return report
