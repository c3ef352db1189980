"""A dataset that feedline prepared: `feedline_dataset.json`, and a cache folder for each split."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog.errors import DatasetNotFoundError
from feedline.catalog.folders import OWN_INFO, read_json
from feedline.catalog.splits import NAME, SplitRange
from feedline.catalog.tables import RowRange, SplitProvider, StoredRows
from feedline.core.extend import Store, StoredTable
from feedline.schema import Block, DataError, Schema, Text
from feedline.schema.columns import Indices

FORMAT, VERSION = "feedline.dataset", 1


class PreparedFolder(SplitProvider):
    """A folder that a builder prepared.

    `declared` is the builder's schema, whose features may hold more than their JSON does.
    """

    def __init__(self, folder: Path, declared: Schema | None = None):
        self.folder, file = folder, folder / OWN_INFO
        saved = read_json(file)
        if (saved.get("format"), saved.get("version")) != (FORMAT, VERSION):
            raise DataError(f"{file} has format version {saved.get('version')!r}; upgrade feedline")
        try:
            about = saved["dataset"]
            self.recipe: str = saved["recipe"]
            self.prepared: list[str] = list(saved["prepared"])
            splits = {
                n: SplitInfo(n, None if size is None else int(size)) for n, size in about["splits"]
            }
            text = json.dumps(about["features"])
            is_declared = declared is not None and declared.to_json() == text
            if not all(re.fullmatch(NAME, name) for name in splits):
                raise ValueError("a split's name is not valid")
            about["features"] = declared if is_declared else Schema.from_json(text)
            keys = _tuples(about["supervised_keys"])
            self.info = DatasetInfo(**about | {"splits": Splits(splits), "supervised_keys": keys})
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise DataError(f"{file} is damaged: {error!r}") from error
        self._tables: dict[str, StoredTable | None] = {}

    def table(self, split: str) -> StoredTable | None:
        """Return the rows of a split, unless they are absent or damaged."""
        if split not in self._tables:
            table = Store(self.folder / split).open() if split in self.prepared else None
            is_intact = (
                table is not None
                and len(table) == self.info.splits[split].num_examples
                and (not len(table) or list(table.schema) == list(self.info.features))
            )
            self._tables[split] = table if is_intact else None
        return self._tables[split]

    def available(self) -> list[str]:
        return [name for name in super().available() if name in self.prepared]

    def shard_lengths(self, split: str) -> Sequence[int]:
        return [len(self._rows(split))]

    def row_range(self, rows: SplitRange, wanted: Schema) -> RowRange:
        return RowRange(self._rows(rows.split), rows.start, rows.stop)

    def _rows(self, split: str) -> "_SplitRows":
        if (table := self.table(split)) is None:
            raise DatasetNotFoundError(
                f"the split {split!r} in {self.folder} is damaged or has not been prepared. "
                "Load it with its builder at hand and download=True."
            )
        return _SplitRows(table, self.folder / split)


def write_info(folder: Path, info: DatasetInfo, recipe: str, prepared: list[str]) -> None:
    about = {field.name: getattr(info, field.name) for field in fields(info)}
    about["features"] = json.loads(info.features.to_json())
    about["splits"] = [[name, split.num_examples] for name, split in info.splits.items()]
    saved = {"format": FORMAT, "version": VERSION, "recipe": recipe, "prepared": prepared}
    with (folder / OWN_INFO).open("w") as file:
        json.dump(saved | {"dataset": about}, file, indent=1)
        file.flush()
        os.fsync(file.fileno())


def _tuples(keys: Any) -> Any:
    if isinstance(keys, dict):
        return {name: _tuples(inner) for name, inner in keys.items()}
    return tuple(map(_tuples, keys)) if isinstance(keys, list) else keys


class _SplitRows(StoredRows):
    def __init__(self, table: StoredTable, folder: Path):
        self._table, self._folder, self.schema = table, folder, table.schema
        self.row_bytes = table.bytes_on_disk // max(len(table), 1)

    def __len__(self) -> int:
        return len(self._table)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        return self._table.gather(indices, columns)

    def place(self, row: int) -> str:
        place = f"{self._folder}, row {row}"
        if isinstance(self.schema.get("file_name"), Text):
            (name,) = self.gather(np.array([row]), ["file_name"])["file_name"]
            return f"{place} ({name})"
        return place

    def identity(self) -> object:
        return self._table.identity()
