"""Several NPY or NPZ files as one dataset, with the columns that a file does not store."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core._internal.constructors import from_source
from feedline.core._internal.dataset import Dataset
from feedline.core._internal.plan.source import Table
from feedline.core.files import FoundFiles, partition_columns
from feedline.schema import Block, DataError, Feature, Schema
from feedline.schema.columns import Column, Indices, gather
from feedline.schema.errors import unknown_column


def joined(
    tables: Sequence[Table],
    inputs: FoundFiles,
    wanted: list[str] | None,
    defaults: Mapping[str, Any],
) -> Dataset:
    """Return the tables end to end, with their partitions and with defaults for what they lack."""
    features: dict[str, Feature] = {}
    for table in tables:
        features |= {name: each for name, each in table.schema.items() if name not in features}
    partitions = partition_columns(inputs, taken=features, defaults=defaults)
    features |= {name: column.feature for name, column in partitions.items()}
    for name in (*defaults, *(wanted or ())):
        if name not in features and (wanted is None or name in wanted):
            raise unknown_column(name, features, inputs[0].name)
    schema = Schema({name: features[name] for name in wanted or features})

    fills = {
        name: _filled(name, schema[name], default)
        for name, default in defaults.items()
        if name in schema and name not in partitions
    }
    parts = []
    for number, table in enumerate(tables):
        added = {name: column for name, column in fills.items() if name not in table.schema}
        added |= {name: gather(c.values, np.array([number])) for name, c in partitions.items()}
        for name, feature in schema.items():
            if name not in added and table.schema.get(name) != feature:
                raise _mismatch(tables, inputs, number, name)
        is_whole = list(table.schema) == list(schema) or not (added or wanted)
        parts.append(from_source(table if is_whole else _WithConstants(table, added, schema)))
    return parts[0].concat(parts[1:]) if parts[1:] else parts[0]


def _filled(name: str, feature: Feature, default: Any) -> Column:
    """Return a column of one row. One number may stand for a whole tensor."""
    if np.isscalar(default) and feature.shape:
        default = np.full([size or 0 for size in feature.shape], default)
    try:
        return feature.collate([feature.encode_example(default)])
    except DataError as error:
        raise DataError(f"the default for {name!r}: {error}") from None


def _mismatch(tables: Sequence[Table], inputs: FoundFiles, number: int, name: str) -> DataError:
    other = next(each for each, table in enumerate(tables) if name in table.schema)
    advice = (
        "" if name in tables[number].schema else f" If it may be absent, put {name!r} in defaults=."
    )
    return DataError(
        f"{inputs[number].name} holds {dict(tables[number].schema)}, but {inputs[other].name} "
        f"holds {dict(tables[other].schema)}. Files that are read together follow one another as "
        f"rows; to put them side by side, read each and use zip().{advice}"
    )


class _WithConstants(Table):
    """A table, and columns that have one value for all its rows."""

    def __init__(self, table: Table, constants: Block, schema: Schema):
        self._table, self._constants = table, constants
        self.schema, self.threads = schema, table.threads

    def __len__(self) -> int:
        return len(self._table)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block = self._table.gather(indices, [n for n in columns if n not in self._constants])
        first = np.zeros(len(indices), np.int64)
        return {n: block[n] if n in block else gather(self._constants[n], first) for n in columns}

    def identity(self) -> object:
        return self._table.identity(), self._constants

    def __repr__(self) -> str:
        return repr(self._table)
