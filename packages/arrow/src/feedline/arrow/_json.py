"""JSON Lines files, and JSON arrays of objects, as a stream."""

import re
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import Any, Literal

import pyarrow as pa

from feedline.arrow._columns import ColumnOptions
from feedline.arrow._fields import is_list
from feedline.arrow._file import File
from feedline.arrow._json_types import InferredTypes
from feedline.arrow._lines import KeyOptions, as_written, parse_in_arrow, parse_in_python
from feedline.arrow._partitions import data_files, partitioned
from feedline.arrow._sections import Section, sections
from feedline.arrow._skipping import RowChecker
from feedline.arrow._source import FileStream
from feedline.core import Dataset, Skipped, from_source
from feedline.core.extend import available_cpus, map_in_order, reader
from feedline.core.files import Input, Paths
from feedline.schema import DataError, FeatureLike, as_feature

_is_named_json = re.compile(r"\.json(\.\w+)?$", re.IGNORECASE).search


@reader
def read_jsonl(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    defaults: Mapping[str, Any] | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    infer_rows: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read JSON Lines files, or files that hold one array of objects, as a stream.

    Each object is a row, and a key that it lacks is null. Types that are not declared are inferred
    from the first 256 MiB.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The keys to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the inferred types.
        defaults: What nulls become, by column.
        on_error: "skip" leaves bad rows out and lists them in the dataset's `skipped`.
        infer_rows: Infer the types from a smaller sample, of at least this many rows.
        storage_options: Passed to fsspec for URLs.

    Raises:
        DataError: A line is not an object, or no type holds all of a column's values.

    Example:
        >>> from pathlib import Path
        >>> from feedline.arrow import read_jsonl
        >>> _ = Path("a.jsonl").write_text('{"ids": [1, 2]}\\n{"ids": []}\\n')
        >>> read_jsonl("a.jsonl").to_arrays()["ids"].tolist()
        [[1, 2], []]
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
    skipped = Skipped() if on_error == "skip" else None
    options = ColumnOptions(columns, types, defaults, skipped)
    inputs, folders = data_files(paths, (".jsonl", ".ndjson", ".json"), storage_options)
    keys, named = _key_options(options), options.named_columns()
    # A partition is no key, and the sample need not look for it.
    named_keys = {name.casefold() for name in named} - {
        folder.partition("=")[0].casefold() for own in folders for folder in own if "=" in folder
    }
    inferred = InferredTypes(inputs, keys, named_keys, infer_rows, skipped is not None)
    if not inferred.complete and isinstance(types, Mapping):
        inferred.expect(name for name in types if name.casefold() in named_keys)
    if columns is None and types is None:
        _refuse_document(inputs, inferred)
    checker = None if skipped is None else RowChecker(keys, inferred.fields, defaults, skipped)
    files = [_JsonFile(source, inferred, checker) for source in inputs]
    return from_source(_JsonStream("read_jsonl", partitioned(files, folders), options))


def _key_options(options: ColumnOptions) -> KeyOptions:
    columns, types = options.columns, options.types
    wanted = None if columns is None else {name.casefold() for name in columns}
    if types is None or isinstance(types, Mapping):
        declared = {name.casefold(): as_feature(kind) for name, kind in (types or {}).items()}
        return KeyOptions(wanted, declared)
    return KeyOptions(wanted, {}, as_feature(types))


def _refuse_document(inputs: list[Input], inferred: InferredTypes) -> None:
    """A .json file that is one object with a table inside would be read as a single row."""
    kinds = [field.type for field in inferred.fields.values()]
    if len(inputs) > 1 or inferred.rows != 1 or not inferred.complete or not kinds:
        return
    has_rows = any(is_list(kind) and pa.types.is_struct(kind.value_type) for kind in kinds)
    if _is_named_json(inputs[0].name) and (has_rows or all(kind.num_fields for kind in kinds)):
        raise DataError(
            f"{inputs[0].name} is one object with a table inside it, not an object for each row. "
            "Save the rows as an array or as lines, as pandas does with orient='records'. To read "
            f"it as one row, pass columns={list(inferred.fields)[:20]}."
        )


class _JsonStream(FileStream):
    def __init__(self, reader_name: str, files: Sequence[File], options: ColumnOptions):
        super().__init__(reader_name, files, options)
        self.skipped = options.skipped

    def fingerprint(self) -> Any:
        if self.skipped is None:
            return super().fingerprint()
        # The types decide which rows are skipped.
        return [*super().fingerprint(), self.schema.arguments()]

    def identity(self) -> object:
        return super().identity() if self.skipped is None else (super().identity(), "skip")


class _JsonFile(File):
    kind = "JSON Lines"
    times_are_text = True

    def __init__(self, source: Input, inferred: InferredTypes, checker: RowChecker | None):
        self.input, self._inferred, self.names = source, inferred, list(inferred.fields)
        self.schema, self._checker = inferred.schema, checker

    def fields(self, names: Sequence[str]) -> list[Any]:
        return [self._inferred.fields[name] for name in names]

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        inferred, checker, keys = self._inferred, self._checker, self._inferred.keys
        wanted = list(filter(keys.is_wanted, self.names))
        is_settled = inferred.complete or (
            keys.wanted is not None and all(map(keys.is_declared, wanted))
        )
        # Which rows are bad must not depend on the columns that later stages ask for.
        parsed = names if is_settled and checker is None else wanted
        expected = as_written(inferred.fields[name] for name in parsed)
        # A declared dict may have keys that the sample did not show.
        has_open_keys = any(keys.is_declared(f.name) and _has_struct(f.type) for f in expected)
        others = "ignore" if is_settled and not has_open_keys else "infer"

        def parse(section: Section) -> tuple[Any, list[DataError]]:
            table = parse_in_arrow(section, keys, expected, others)
            errors: list[DataError] = []
            if checker is not None:
                table, errors = checker.good_rows(section, table)
            elif table is None:
                table, _ = parse_in_python(section, keys)
            if not is_settled:
                inferred.confirm(table, section)
            for name in set(names).difference(table.column_names):
                table = table.append_column(name, pa.nulls(table.num_rows))
            return table, errors

        with closing(sections(self.input)) as each:
            for table, errors in map_in_order(parse, each, available_cpus()):
                if checker is not None:
                    checker.count(errors)
                if table.num_rows:
                    yield table


def _has_struct(kind: Any) -> bool:
    return _has_struct(kind.value_type) if is_list(kind) else bool(pa.types.is_struct(kind))
