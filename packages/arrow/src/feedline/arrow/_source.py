"""What the three formats share: choosing columns and types, and turning batches into blocks."""

import re
from bisect import bisect_left
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa

from feedline.arrow._features import feature_of_field, is_annotated
from feedline.arrow._fields import merged
from feedline.arrow._to_numpy import Converter
from feedline.core import Stream
from feedline.core.extend import Source, read_ahead
from feedline.core.files import Input
from feedline.schema import Block, DataError, FeatureLike, FeedlineError, Schema, as_feature
from feedline.schema.errors import NameFinder, listing, unknown_column
from feedline.schema.gaps import GapRule

_is_pandas_index = re.compile(r"__index_level_\d+__").fullmatch


class Request(NamedTuple):
    """What the user asked for."""

    columns: Iterable[str] | None
    types: Mapping[str, FeatureLike] | FeatureLike | None
    defaults: Mapping[str, Any] | None


class File:
    """One file of some format."""

    kind = ""
    input: Input
    names: list[str]
    partition: Sequence[Sequence[str | None]] = ()
    """The names and values of the columns that its folders give."""

    def fields(self, names: Sequence[str]) -> list[Any]:
        """The columns as `observed` would find them, wherever gaps matter."""
        raise NotImplementedError

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        """All rows, as record batches or tables that have at least these columns."""
        raise NotImplementedError

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (FeedlineError, FileNotFoundError, PermissionError, MemoryError):
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise DataError(
                f"{self.input.name} is no {self.kind} file, or is cut off or damaged: {error}"
            ) from error


class FileSource(Source):
    def __init__(self, reader: str, files: Sequence[File], request: Request):
        self._reader, self._files = reader, files
        finder, first = NameFinder(files[0].names), files[0]

        def find(name: str) -> str:
            if not isinstance(name, str) or (found := finder.find(name)) is None:
                raise unknown_column(name, first.names, first.input.name)
            return found

        columns = [request.columns] if isinstance(request.columns, str) else request.columns
        if not isinstance(request.defaults, Mapping | None):
            raise TypeError("defaults is a dict by column, such as {'age': 0}")
        if columns is None:
            typed = request.types if isinstance(request.types, Mapping) else ()
            wanted = [name for name in first.names if name in typed or not _is_pandas_index(name)]
        else:
            wanted = list(columns)
        self._stored = {name: find(name) for name in wanted}
        """The name in the files of each column."""
        _require_names(files, [self._stored[name] for name in wanted], columns is None)
        defaults = {find(name): value for name, value in (request.defaults or {}).items()}
        declared: dict[str, FeatureLike]
        if isinstance(request.types, Mapping):
            declared = {find(name): kind for name, kind in request.types.items()}
        else:
            declared = {} if request.types is None else dict.fromkeys(first.names, request.types)

        fields = _common_fields(files, [n for n in self._stored.values() if n not in declared])
        self._converters, self._rules = {}, {}
        for name, stored in self._stored.items():
            default = defaults.get(stored)
            try:
                if stored in declared:
                    feature = as_feature(declared[stored])
                else:
                    feature = feature_of_field(fields[stored], hasattr(default, "__index__"))
            except DataError as error:
                raise DataError(f"{first.input.name}, column {name!r}: {error}") from None
            self._converters[name] = Converter(feature, default, rounding=stored in declared)
            is_bool = stored in fields and pa.types.is_boolean(fields[stored].type)
            truths = ("false", "true") if is_bool and feature.dtype.kind == "f" else ()
            if rule := GapRule(default=default, nulls_only=True, truths=truths):
                self._rules[name] = rule
        self.schema = Schema({name: each.feature for name, each in self._converters.items()})

    def _block(
        self, batch: Any, names: Sequence[str], file: File, rows: Sequence[int], owned: bool
    ) -> Block:
        """`rows` are the batch's row numbers in its file, for error messages."""
        block = {}
        for name in names:
            convert, array = self._converters[name], batch.column(self._stored[name])
            field = batch.schema.field(self._stored[name])
            convert = replace(convert, holds_ids=is_annotated(field))
            try:
                block[name] = replace(convert, owns_buffers=owned)(array)
            except DataError as error:
                row, problem = _first_fault(convert, array, error)
                place = f"{file.input.name}, row {rows[row] + 1}, column {name!r}"
                raise DataError(f"{place}: {problem}") from None
        return block

    def fingerprint(self) -> Any:
        files = [[*file.input.fingerprint(), *file.partition] for file in self._files]
        filled = ((name, rule) for name, rule in self._rules.items() if rule.default is not None)
        return files + [[name, rule.to_dict()["default"]] for name, rule in filled]

    def gap_rules(self) -> dict[str, GapRule]:
        return self._rules

    def identity(self) -> object:
        defaults = [converter.default for converter in self._converters.values()]
        return [file.input.identity() for file in self._files], self._stored, defaults

    def __repr__(self) -> str:
        more = f" and {len(self._files) - 1:,} more" * (len(self._files) > 1)
        return f"{self._reader}({self._files[0].input.name!r}{more})"


class FileStream(FileSource, Stream):
    def blocks(self, columns: Sequence[str]) -> Generator[Block, None, None]:
        return read_ahead(self._blocks(columns), 2)

    def _blocks(self, columns: Sequence[str]) -> Generator[Block, None, None]:
        stored = [self._stored[name] for name in columns]
        for file in self._files:
            first = 0
            with file.reading(), closing(file.batches(stored)) as batches:
                for batch in batches:
                    rows = range(first, first := first + batch.num_rows)
                    yield self._block(batch, columns, file, rows, owned=True)


def _first_fault(convert: Converter, array: Any, error: DataError) -> tuple[int, DataError]:
    def fault(rows: int) -> DataError | None:
        try:
            convert(array.slice(0, rows))
        except DataError as found:
            return found
        return None

    row = bisect_left(range(len(array) - 1), True, key=lambda row: bool(fault(row + 1)))
    return row, fault(row + 1) or error


def _require_names(files: Sequence[File], names: list[str], all_columns: bool) -> None:
    first, wanted = files[0].input.name, set(names)
    if not names:
        raise DataError(f"{first}: there are no columns to read")
    for file in files:
        own = [
            name
            for name in file.names
            if name in wanted or (all_columns and not _is_pandas_index(name))
        ]
        if len(set(own)) < len(own) or len(wanted) < len(names):
            twice = next(n for each in (own, names) for n in each if each.count(n) > 1)
            raise DataError(
                f"{file.input.name}: two columns are named {twice!r}. Name the others, once each, "
                "with columns=."
            )
        if odd := sorted(wanted.symmetric_difference(own)):
            raise DataError(
                f"only one of {first} and {file.input.name} has the column {listing(odd)}. Name "
                "the columns that all files have with columns=."
            )


def _common_fields(files: Sequence[File], names: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for file in files if names else ():
        with file.reading():
            own = file.fields(names)
        try:
            fields = {field.name: merged(fields.get(field.name, field), field) for field in own}
        except DataError as error:
            raise DataError(
                f"{file.input.name}: {error}. Declare one type for it with types=."
            ) from None
    return fields
