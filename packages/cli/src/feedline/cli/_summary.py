"""What each column holds, gathered a block at a time."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.cli._histogram import Frequent, Histogram
from feedline.cli._values import plain, type_name
from feedline.core.extend import collated
from feedline.schema import Block, ClassLabel, Column, Hashed, Ragged, Schema, Sequence, SparseRows
from feedline.schema.columns import concatenate, row_count
from feedline.schema.trees import Leaf, leaves

TOP = 5
_FEW_DISTINCT = 16
_COUNTERS = 200_000
_LONGEST_KEPT = 120
_STEP = 1 << 18


def summarise(schema: Schema, blocks: Iterable[Block]) -> list[dict[str, Any]]:
    found = list(leaves(schema))
    counted = sum(leaf.feature.dtype.kind in "TO" or _is_category(leaf) for leaf in found)
    summaries = [_Summary(leaf, max(_COUNTERS // max(counted, 1), 100)) for leaf in found]
    for block in _merged_if_short(blocks, schema):
        for summary in summaries:
            summary.add(reduce(getitem, summary.leaf.path, block))
    return [summary.report() for summary in summaries]


def _merged_if_short(blocks: Iterable[Block], schema: Schema) -> Iterator[Any]:
    """Very wide tables come in so few rows that the calls for each column would cost the most."""
    least = min(4_000_000 // len(schema), 4096) if len(schema) > 100 else 1
    held: list[Block] = []
    for block in blocks:
        held.append(block)
        if sum(map(row_count, held)) >= least:
            yield collated(concatenate(held))
            held = []
    if held:
        yield collated(concatenate(held))


def _is_category(leaf: Leaf) -> bool:
    return isinstance(leaf.feature, ClassLabel | Hashed)


def _as_text(value: object) -> str | bytes:
    """JSON's null is a gap, as empty text is."""
    if value is None:
        return ""
    return value if isinstance(value, bytes) else repr(value)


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
        flat = np.asarray(column).reshape(-1)
        self._values += len(flat)
        for start in range(0, len(flat), _STEP):
            piece = flat[start : start + _STEP]
            (self._add_texts if piece.dtype.kind in "TO" else self._add_numbers)(piece)

    def _add_texts(self, values: NDArray[Any]) -> None:
        assert self._frequent is not None
        texts = values.tolist()
        if values.dtype.kind == "O":
            texts = list(map(_as_text, texts))
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        self._gaps += int((lengths == 0).sum())
        if not self._is_list:
            self._lengths.add(lengths[lengths > 0])
        for row in np.flatnonzero(lengths > _LONGEST_KEPT).tolist():
            texts[row] = texts[row][:_LONGEST_KEPT], hash(texts[row])
        self._frequent.add(filter(None, texts))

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
            distinct, counts = np.unique(values, return_counts=True)
            if self._is_categorical or len(distinct) <= _FEW_DISTINCT:
                self._frequent.add(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
            if not self._is_categorical and (
                len(distinct) > _FEW_DISTINCT or self._frequent.undercount
            ):
                self._frequent = None

    def _shown(self, value: Any) -> Any:
        kind = self._dtype.kind
        if isinstance(value, tuple):
            return plain(value[0]) + "…"
        if kind in "mM":
            return plain(np.int64(value).view(self._dtype))
        return plain(bool(value) if kind == "b" else value)

    def _top(self, value: Any) -> Any:
        feature = self.leaf.feature
        if isinstance(feature, ClassLabel) and feature.names and value >= 0:
            return feature.names[value]
        return self._shown(self._dtype.type(value) if self._dtype.kind == "f" else value)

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
            counter, undercount = self._frequent.counts, self._frequent.undercount
            report["distinct"] = None if undercount else len(counter)
            report["top"] = [
                {"value": self._top(value), "count": count}
                for value, count in counter.most_common(TOP)
            ]
            report["top_undercount"] = undercount
        return report
