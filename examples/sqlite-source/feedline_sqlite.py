"""A SQLite table as a feedline table: `read("shop.sqlite", table="orders")`."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

# What a NULL becomes, as in a CSV file. The integers of a column that has one are read as floats.
GAPS = {float: np.nan, str: "", bytes: b""}


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


class SqliteTable:
    def __init__(self, path: str | Path, table: str | None = None, columns: Any = None):
        self._uri = Path(str(path).removeprefix("sqlite://")).resolve(strict=True).as_uri()
        listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        tables = self._values(listing)
        if table not in tables and (table is not None or len(tables) != 1):
            raise ValueError(f"{path} has the tables {tables}; choose one with table=")
        table = table or tables[0]
        self._table = quoted(table)
        names = columns or self._values("SELECT name FROM pragma_table_info(?)", table)
        self.schema = {name: self._type(quoted(name)) for name in names}
        # Deleted rows leave holes among the rowids, so a row's number is not its rowid.
        self._rowids = np.array(self._values(f"SELECT _rowid_ FROM {self._table} ORDER BY 1"))

    def __len__(self) -> int:
        return len(self._rowids)

    def gather(self, indices: Any, columns: list[str]) -> dict[str, list[Any]]:
        rowids, block = json.dumps(self._rowids[indices].tolist()), {}
        rows = f"json_each(?) AS i JOIN {self._table} AS t ON t._rowid_ = i.value ORDER BY i.key"
        for name in columns:
            values = self._values(f"SELECT t.{quoted(name)} FROM {rows}", rowids)
            block[name] = [GAPS.get(self.schema[name]) if v is None else v for v in values]
        return block

    def _type(self, column: str) -> type:
        """SQLite does not enforce declared types, so the values decide."""
        kinds = set(self._values(f"SELECT DISTINCT typeof({column}) FROM {self._table}"))
        if kinds & {"blob", "text"}:
            return bytes if "blob" in kinds else str
        rounded = f"SELECT 1 FROM {self._table} WHERE {column} != {column} + 0.0 LIMIT 1"
        if kinds != {"integer"} and self._values(rounded):
            raise ValueError(f"{column} has gaps or fractions, but floats would round its integers")
        return int if kinds == {"integer"} else float

    def _values(self, sql: str, *parameters: str) -> list[Any]:
        # A connection for each query works from any thread and after a fork.
        with closing(sqlite3.connect(f"{self._uri}?mode=ro", uri=True)) as connection:
            return [value for (value,) in connection.execute(sql, parameters)]
