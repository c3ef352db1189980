"""The source plugin for CSV, which can also say how a file is written."""

from typing import Any

from feedline.core import Dataset
from feedline.core.extend import source_of
from feedline.core.files import Paths
from feedline.csv._files import CsvFile
from feedline.csv._read import read_csv
from feedline.csv._sources import CsvStream
from feedline.parse import count_lines


class CsvPlugin:
    __wrapped__ = staticmethod(read_csv)  # for its signature

    def __call__(self, path: Paths, **options: Any) -> Dataset:
        return read_csv(path, **options)

    def inspect(self, path: Paths, **options: Any) -> tuple[Dataset, dict[str, Any]]:
        """Return the rows as a stream, with their dialect and the call that reads them."""
        dataset = self(path, **options | {"index": False})
        if not isinstance(source := source_of(dataset), CsvStream):
            return dataset, {}
        first, *others = map(_dialect, source.files)
        # What the files do not agree on is found out for each one again.
        shared = {key: first[key] for key in first if all(d[key] == first[key] for d in others)}
        found: dict[str, Any] = {
            key: shared[key] for key in ("delimiter", "header") if key in shared
        }
        if "quoting" in shared and shared.get("delimiter") == "\t":
            found["quoting"] = shared["quoting"]
        if "decimal" in shared and (shared["decimal"] == "," or shared.get("delimiter") == ";"):
            found["decimal"] = shared["decimal"]
        if shared.get("thousands") and "decimal" in shared:
            found["thousands"] = shared["thousands"]
        return dataset, {
            "dialect": {key: shared.get(key, "varies") for key in first},
            "function": "feedline.csv.read_csv",
            "options": options | found | {"types": dict(dataset.schema)},
        }


def _dialect(file: CsvFile) -> dict[str, Any]:
    header, dialect = file.header, file.header.layout.dialect
    return {
        "delimiter": dialect.delimiter,
        "quoting": dialect.quoting,
        "header": header.written_names is not None,
        "first_row_on_line": count_lines(header.preamble) + 1,
        "decimal": dialect.decimal,
        "thousands": dialect.thousands or None,
        "compression": None if file.input.compression == "none" else file.input.compression,
    }


plugin = CsvPlugin()
