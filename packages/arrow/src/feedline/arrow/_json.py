"""JSON Lines files as a stream."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

import pyarrow as pa

from feedline.arrow._casts import map_leaf_types
from feedline.arrow._columns import ColumnOptions
from feedline.arrow._fields import (
    is_text,
    merged,
    observed,
    without_gaps,
)
from feedline.arrow._file import File
from feedline.arrow._lines import KeyOptions, Section, sections
from feedline.arrow._partitions import data_files, partitioned
from feedline.arrow._source import FileStream
from feedline.arrow._to_numpy import parsed_times
from feedline.core import Dataset, from_source
from feedline.core.extend import available_cpus, map_in_order, reader
from feedline.core.files import Input, Paths
from feedline.schema import DataError, FeatureLike, as_feature

INFERENCE_BYTES = 256 << 20


@reader
def read_jsonl(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    defaults: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read JSON Lines files, as a stream with a row for the object on each line.

    A key that a line lacks is null. Types are inferred from the first 256 MiB.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The keys to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the inferred types.
        defaults: What nulls become, by column.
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
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
    options = ColumnOptions(columns, types, defaults)
    inputs, folders = data_files(paths, (".jsonl", ".ndjson"), storage_options)
    wanted = None if columns is None else {name.casefold() for name in columns}
    if types is None or isinstance(types, Mapping):
        keys = KeyOptions(
            wanted, {n.casefold(): as_feature(kind) for n, kind in (types or {}).items()}
        )
    else:
        keys = KeyOptions(wanted, {}, as_feature(types))
    inferred = _InferredTypes(inputs, keys)
    if not inferred.complete and isinstance(types, Mapping):
        inferred.expect(types)
    files = [_JsonFile(source, inferred) for source in inputs]
    return from_source(FileStream("read_jsonl", partitioned(files, folders), options))


class _InferredTypes:
    """The keys and types at the start of the data."""

    def __init__(self, inputs: list[Input], keys: KeyOptions):
        self.keys, self.complete = keys, True
        self.fields: dict[str, Any] = {}
        with closing(self._sample(inputs)) as sample:
            for number, (section, seen) in enumerate(
                map_in_order(self._observe, sample, available_cpus())
            ):
                for name in self.fields | seen:
                    before = self.fields.get(name, _absent(name) if number else seen.get(name))
                    self.fields[name] = self._merged(before, seen.get(name, _absent(name)), section)

    def _sample(self, inputs: list[Input]) -> Generator[Section, None, None]:
        size = 0
        for source in inputs:
            for section in sections(source):
                if size >= INFERENCE_BYTES:
                    self.complete = False
                    return
                size += len(section.text)
                yield section

    def _observe(self, section: Section) -> tuple[Section, dict[str, Any]]:
        table = section.parse(self.keys)
        return section, {
            field.name: self._seen(field, column)
            for field, column in zip(table.schema, table.columns, strict=True)
        }

    def _seen(self, field: Any, column: Any) -> Any:
        if not self.keys.is_wanted(field.name):
            return _absent(field.name)
        return observed(field, column, _time_or_text)

    def _merged(self, before: Any, now: Any, section: Section) -> Any:
        try:
            return merged(before, now, times_are_text=True)
        except DataError as error:
            if self.keys.is_declared(now.name):
                return before
            raise DataError(
                f"{section.file}, from line {section.lines_before + 1} on: {error}. Declare a type "
                f"that holds both, as in types={{{now.name!r}: str}}."
            ) from None

    def expect(self, names: Iterable[str]) -> None:
        """Add declared keys, which may first occur after the sample."""
        seen = {name.casefold() for name in self.fields}
        self.fields |= {name: _absent(name) for name in names if name.casefold() not in seen}

    @cached_property
    def schema(self) -> Any:
        return pa.schema((name, map_leaf_types(field.type)) for name, field in self.fields.items())

    def confirm(self, table: Any, section: Section) -> None:
        """Raise if rows after the sample have keys or types that would be lost."""
        for field, column in zip(table.schema, table.columns, strict=True):
            name, known = field.name, self.fields.get(field.name)
            if not self.keys.is_wanted(name) or self.keys.is_declared(name):
                continue
            with suppress(DataError):
                both = merged(known or _absent(name), self._seen(field, column), True)
                if known is not None and without_gaps(both).equals(without_gaps(known)):
                    continue
            raise DataError(
                f"{section.file}, from line {section.lines_before + 1} on: {name!r} holds "
                f"{field.type}, unlike in the first {INFERENCE_BYTES >> 20} MiB, from which types "
                "are inferred. Declare it in types=, or leave it out with columns=."
            )


def _absent(name: str) -> Any:
    return pa.field(name, pa.null())


def _time_or_text(array: Any) -> Any:
    """ISO 8601 text is a time, as in a CSV file. Arrow's parser finds only whole seconds."""
    if pa.types.is_timestamp(array.type):
        return pa.timestamp("us")
    for unit in ("us", "ns") if is_text(array.type) else ():
        # A failing cast is slow, as it words an error for each value; so a few are tried first.
        if all(parsed_times(part, unit) is not None for part in (array.slice(0, 8), array)):
            return pa.timestamp(unit)
    return array.type


def _as_written(field: Any) -> Any:
    """Return the field with text in the place of times."""
    return pa.field(field.name, map_leaf_types(field.type, _text_for_times))


def _text_for_times(path: tuple[str, ...], kind: Any) -> Any:
    return pa.string() if pa.types.is_timestamp(kind) else kind


class _JsonFile(File):
    kind = "JSON Lines"
    times_are_text = True

    def __init__(self, source: Input, inferred: _InferredTypes):
        self.input, self._inferred, self.names = source, inferred, list(inferred.fields)
        self.schema = inferred.schema

    def fields(self, names: Sequence[str]) -> list[Any]:
        return [self._inferred.fields[name] for name in names]

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        inferred = self._inferred
        parsed = names if inferred.complete else filter(inferred.keys.is_wanted, self.names)
        expected = pa.schema([_as_written(inferred.fields[name]) for name in parsed])

        def parse(section: Section) -> Any:
            table = section.parse(
                inferred.keys, expected, "ignore" if inferred.complete else "infer"
            )
            if not inferred.complete:
                inferred.confirm(table, section)
            for name in set(names).difference(table.column_names):
                table = table.append_column(name, pa.nulls(table.num_rows))
            return table

        with closing(sections(self.input)) as each:
            yield from map_in_order(parse, each, available_cpus())
