"""The rows that a test gives for a file, read as a reader would read that file."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from feedline.core import Dataset, from_arrays, from_source
from feedline.core.extend import Table
from feedline.core.files import Condition, parse_filters, partition_columns
from feedline.mocking._given_rows import MOST_OWN_ROWS
from feedline.schema import (
    Block,
    Column,
    DataError,
    Feature,
    Json,
    Schema,
    Tensor,
    Timestamp,
    feature_of,
)
from feedline.schema.coercion import coerce
from feedline.schema.columns import Indices, collate, gather, materialize, missing_rows, row_count
from feedline.schema.errors import excerpt, unknown_column
from feedline.schema.gaps import GapRule

Cells = dict[str, list[Any]]
"""The Python values of each column, with `None` for a gap."""

_COMPARISONS = {"=": np.equal, "==": np.equal, "!=": np.not_equal, "<": np.less}
_COMPARISONS |= {"<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


class OwnFile(NamedTuple):
    key: str
    cells: Cells
    folders: list[str]
    """Those between it and the path that is read, which may be named `key=value`."""


def as_cells(rows: Any, pattern: str) -> Cells:
    """Take a list of dicts, a dict of lists, a dataset, or whatever `from_arrays` takes."""
    place = f"files[{pattern!r}]"
    if isinstance(rows, Mapping) and all(isinstance(own, list | tuple) for own in rows.values()):
        if len(set(map(len, rows.values()))) > 1:
            raise DataError(f"the columns of {place} differ in length")
        return {name: list(own) for name, own in rows.items()}
    if isinstance(rows, Mapping) or hasattr(rows, "columns"):
        rows = from_arrays(rows)
    if isinstance(rows, str | bytes) or not isinstance(rows, Iterable):
        raise TypeError(f"{place} takes dicts, a dict of columns or a Dataset, got {excerpt(rows)}")
    listed = list(islice(rows, MOST_OWN_ROWS + 1))
    if len(listed) > MOST_OWN_ROWS:
        raise DataError(f"{place} has over {MOST_OWN_ROWS:,} rows; write them to a real file")
    for number, row in enumerate(listed):
        if not isinstance(row, Mapping):
            raise TypeError(f"{place}, row {number}: {excerpt(row)} is not a dict")
    names = dict.fromkeys(name for row in listed for name in row)
    return {name: [row.get(name) for row in listed] for name in names}


def joined(files: Sequence[OwnFile], declared: Schema) -> tuple[Cells, Schema]:
    """Return the files end to end, and their schema. A column that one lacks has gaps there."""
    taken = dict.fromkeys(name for file in files for name in file.cells)
    partitions = partition_columns([file.folders for file in files], taken=taken, types=declared)
    cells: Cells = {name: [] for name in (*declared, *taken, *partitions)}
    for number, file in enumerate(files):
        count = max(map(len, file.cells.values()), default=0)
        for name, values in cells.items():
            column: Any = partitions[name].values if name in partitions else None
            values += file.cells.get(name, [None if column is None else column[number]] * count)
    features = {n: declared[n] if n in declared else _inferred(own) for n, own in cells.items()}
    return cells, Schema(features)


def _inferred(values: list[Any]) -> Feature:
    present = [value for value in values if value is not None]
    if present and all(isinstance(value, date) for value in present):
        return Timestamp(unit="us" if any(isinstance(v, datetime) for v in present) else "D")
    try:
        feature = feature_of(collate(present))
    except (DataError, TypeError):
        return Json()
    if feature.dtype.kind not in "biu" or feature.shape or len(present) == len(values):
        return feature
    # A gap makes floats of integers, unless that would round them.
    return Tensor((), np.float64) if all(float(v) == int(v) for v in present) else feature


def own_rows(cells: Cells, features: Schema, options: Mapping[str, Any], path: str) -> Dataset:
    """Apply the reader's types, `na_values`, `defaults` and `filters` to the cells."""
    block, rules = {}, {}
    for name, feature in features.items():
        words = _for_column(options.get("na_values"), name) or ()
        words = (words,) if isinstance(words, str | int | float) else words
        rules[name] = GapRule(tuple(map(str, words)), _default(options, name, feature))
        try:
            block[name] = _column(cells[name], feature, rules[name])
        except DataError as error:
            raise DataError(f"the rows for {path}, column {name!r}: {error}") from error
    if options.get("filters") is not None:
        clauses = parse_filters(options["filters"])
        passes = [np.all([_meets(block, c, path) for c in own], axis=0) for own in clauses]
        block = gather(block, np.flatnonzero(np.any(passes, axis=0)))
    return from_source(_OwnTable(block, features, rules, path))


def _for_column(option: Any, name: str) -> Any:
    return option.get(name) if isinstance(option, Mapping) else option


def _default(options: Mapping[str, Any], name: str, feature: Feature) -> Any:
    """One default for all columns applies to those of its own kind, text or numbers."""
    defaults = options.get("defaults")
    if isinstance(defaults, Mapping):
        return defaults.get(name)
    return defaults if feature.dtype.kind in ("T" if isinstance(defaults, str) else "iuf") else None


def _column(values: list[Any], feature: Feature, rule: GapRule) -> Column:
    if (stored := feature.stored()) != feature:
        return feature.decode_column(stored.collate(list(map(feature.encode_example, values))))
    if isinstance(feature, Timestamp):
        values = [feature.encode_example(v) if v and isinstance(v, str) else v for v in values]
    return materialize(coerce(values, feature, rules=(rule,) if rule else None))


def _meets(block: Block, condition: Condition, path: str) -> Any:
    """As in pyarrow, a gap fails every comparison, and is `in` only a list that has `None`."""
    name, op, value = condition
    if name not in block:
        raise unknown_column(name, block, f"{path}: filters")
    column: Any = block[name]
    is_gap = missing_rows(column)
    if op in _COMPARISONS:
        value = np.datetime64(value) if column.dtype.kind == "M" else value
        return _COMPARISONS[op](column, value) & ~is_gap
    is_in = np.zeros(len(column), bool)
    for each in value:
        is_in |= is_gap if each is None else _meets(block, Condition(name, "=", each), path)
    return is_in == (op == "in")


class _OwnTable(Table):
    def __init__(self, block: Block, schema: Schema, rules: dict[str, GapRule], path: str):
        self._block, self.schema, self._rules, self._path = block, schema, rules, path

    def __len__(self) -> int:
        return row_count(self._block)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        return gather({name: self._block[name] for name in columns}, indices)

    def gap_rules(self) -> Mapping[str, GapRule]:
        return {name: rule for name, rule in self._rules.items() if rule}

    def identity(self) -> object:
        return self._block

    def __repr__(self) -> str:
        return f"mock({self._path!r})"
