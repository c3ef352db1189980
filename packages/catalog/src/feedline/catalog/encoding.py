"""From the rows that users' generators give to blocks in their stored form."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from functools import partial
from typing import Any, NoReturn

import numpy as np

from feedline.catalog._bulk import LabelOrNone, encode_column, is_bulk
from feedline.core.extend import RowBuffer
from feedline.schema import Block, ClassLabel, DataError, Json, Schema, SparseRow
from feedline.schema.casting import as_array
from feedline.schema.columns import rows_of
from feedline.schema.trees import map_leaves

_MUTABLE = (np.ndarray, dict, list, tuple, SparseRow)


class BlockEncoder:
    """Does what a schema's `encode_example` and `collate` do, and also takes -1 as a label.

    Numbers, times, text and labels are copied as they arrive, and checked a column at a time.
    Other features encode each value at once, since it may be a file that is about to close.
    """

    def __init__(self, schema: Schema, place: str):
        self._schema: Schema = map_leaves(
            schema, lambda f: LabelOrNone(f) if isinstance(f, ClassLabel) else f
        )
        self._bulk = Schema({n: f for n, f in self._schema.items() if is_bulk(f)})
        self._others = Schema({n: f for n, f in self._schema.items() if n not in self._bulk})
        self._bulk_names, self._other_names = list(self._bulk), list(self._others)
        self._shared_names = [n for n, f in self._others.items() if not isinstance(f, Json)]
        """The columns whose encoded values may still be the generator's own objects."""
        self._names, self._place = set(schema), place
        self.count = 0
        """The rows in all blocks so far."""

    def encode(self, rows: Iterable[Any]) -> Block:
        """Return the rows as one block."""
        buffer, others = RowBuffer(_as_plain), list[Any]()
        add: Callable[[Any], object] = partial(self._add, buffer, others)
        # The buffer refuses a row with other keys than the first, so it can take whole rows.
        add_later = add if self._others else buffer.add
        for row in rows:
            try:
                add(row)
            except Exception as error:
                self._raise_for(row, error, buffer, max(len(buffer), len(others)))
            add = add_later
        block = self._bulk_columns(buffer) | self._others.stored().collate(others)
        self.count += max(len(buffer), len(others))
        return {name: block[name] for name in self._schema}

    def _add(self, buffer: RowBuffer, others: list[Any], row: Any) -> None:
        bulk = self._bulk_part(row)
        if not others:  # The buffer compares later rows with the first, which must be right.
            self._bulk.encode_example(bulk)
        encoded = self._others.encode_example({n: row[n] for n in self._other_names})
        for name in self._shared_names:
            encoded[name] = _copied(encoded[name])
        if bulk:
            buffer.add(bulk)
        others.append(encoded)

    def _raise_for(self, row: Any, error: Exception, buffer: RowBuffer, number: int) -> NoReturn:
        self._bulk_columns(buffer)  # An earlier row may be wrong too.
        try:
            self._bulk.encode_example(self._bulk_part(row))  # It says more than the buffer does.
            raise error
        except DataError as cause:
            raise self._located(cause, row, number) from cause

    def _bulk_part(self, row: Any) -> dict[str, Any]:
        if not isinstance(row, Mapping) or row.keys() != self._names:
            self._schema.encode_example(row)  # It says what is wrong.
        return {name: row[name] for name in self._bulk_names}

    def _bulk_columns(self, buffer: RowBuffer) -> Block:
        if not len(buffer):
            return self._bulk.collate([])
        columns = buffer.columns()
        try:
            return {n: encode_column(feature, columns[n]) for n, feature in self._bulk.items()}
        except DataError:
            for number, row in enumerate(rows_of(columns)):
                # The message should show a number as the user wrote it.
                row = {n: v.item() if isinstance(v, np.number) else v for n, v in row.items()}
                try:
                    self._bulk.encode_example(row)
                except DataError as error:
                    raise self._located(error, row, number) from error
            raise

    def _located(self, error: DataError, row: Any, number: int) -> DataError:
        place = f"{self._place}, row {self.count + number}"
        if isinstance(row, dict) and "file_name" in row:
            place += f" ({row['file_name']})"
        return DataError(f"{place}: {error}")


def _as_plain(value: Any) -> Any:
    """Return a value that cannot change, and that a bulk feature reads as it would this one."""
    if type(value) is datetime and value.tzinfo is None:
        return np.datetime64(value)
    if isinstance(value, str | bytes | int | date | None):
        return value
    return as_array(value).copy()


def _copied(value: Any) -> Any:
    """Copy arrays and lists, since a generator may fill the same ones again for its next row."""
    if not isinstance(value, _MUTABLE):
        return value
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {name: _copied(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        items = list(map(_copied, value))
        return items if isinstance(value, list) else tuple(items)
    return SparseRow(value.data.copy(), value.indices.copy(), value.size)
