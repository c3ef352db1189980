"""Which columns of some files are read, and as which features."""

import re
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from feedline.arrow._dictionaries import LastDictionary
from feedline.arrow._features import feature_of_field, is_annotated
from feedline.arrow._fields import holds_binary, merged
from feedline.arrow._file import File
from feedline.arrow._hugging_face import described, descriptions, lacks_files
from feedline.arrow._to_numpy import Converter
from feedline.core import Skipped
from feedline.core.extend import file_fingerprints
from feedline.schema import (
    Block,
    DataError,
    Feature,
    FeatureLike,
    Image,
    Schema,
    Tensor,
    Text,
    as_feature,
)
from feedline.schema.coercion import GapError, first_fault
from feedline.schema.errors import NameFinder, listing, unknown_column
from feedline.schema.gaps import GapRule
from feedline.schema.trees import leaves

T = TypeVar("T")

_is_pandas_index = re.compile(r"__index_level_\d+__").fullmatch


class ColumnOptions(NamedTuple):
    """The options of a reader that concern its columns."""

    columns: Iterable[str] | None
    types: Mapping[str, FeatureLike] | FeatureLike | None
    defaults: Mapping[str, Any] | None
    skipped: Skipped | None = None
    """Where the files list the bad rows that they leave out, if they do."""

    def named_columns(self) -> list[str]:
        """Return the names that any of the options mentions."""
        by_name = (each for each in (self.types, self.defaults) if isinstance(each, Mapping))
        names = [name for each in (self.columns or (), *by_name) for name in each]
        return [name for name in names if isinstance(name, str)]


class FileBatch(NamedTuple):
    """A record batch or table, and where it came from."""

    data: Any
    file: File
    rows: range | NDArray[np.int64]
    """The number of each row within its file."""
    dictionaries: Mapping[str, LastDictionary] | None = None
    """What the pieces of one chunk share, by column."""

    def convert(self, name: str, array: Any, function: Callable[[Any], T]) -> T:
        """Apply `function` to one column. An error names the first row that it refuses."""
        try:
            return function(array)
        except DataError as error:
            row, problem = first_fault(function, array, error)
            at_row = "" if row is None else f", row {self.rows[row] + 1}"
            message = f"{self.file.input.name}{at_row}, column {name!r}: {problem}"
            if isinstance(problem, GapError):
                message += f". Fill nulls, as with defaults={{{name!r}: 0}}, or declare a float."
            raise DataError(message) from None


class Columns:
    """The wanted columns of some files, each with the converter for its feature."""

    def __init__(self, files: Sequence[File], options: ColumnOptions):
        self.files, self._skipped = files, options.skipped
        finder, first = NameFinder(files[0].names), files[0]

        def find(name: str) -> str:
            if not isinstance(name, str) or (found := finder.find(name)) is None:
                raise unknown_column(name, first.names, first.input.name)
            return found

        if not isinstance(options.defaults, Mapping | None):
            raise TypeError("defaults is a dict by column, such as {'age': 0}")
        wanted = _wanted_names(first, options)
        self.stored_names = {name: find(name) for name in wanted}
        """The name in the files of each column, which may differ in letter case."""
        _require_names(files, [self.stored_names[name] for name in wanted], options.columns is None)
        defaults = {find(name): value for name, value in (options.defaults or {}).items()}
        declared: dict[str, FeatureLike] = {}
        if isinstance(options.types, Mapping):
            declared = {find(name): kind for name, kind in options.types.items()}
        elif options.types is not None:
            declared = dict.fromkeys(first.names, options.types)

        self.fields = _common_fields(
            files, [name for name in self.stored_names.values() if name not in declared]
        )
        """By stored name, the field that holds each column whose type the user did not declare."""
        self.converters: dict[str, Converter] = {}
        self.gap_rules: dict[str, GapRule] = {}
        noted = descriptions(files)
        for name, stored in self.stored_names.items():
            default = defaults.get(stored)
            try:
                if stored in declared:
                    feature, holds_ids = as_feature(declared[stored]), False
                else:
                    feature, holds_ids = _stored_feature(self.fields[stored], default, noted)
            except DataError as error:
                raise DataError(f"{first.input.name}, column {name!r}: {error}") from None
            self.converters[name] = Converter(
                feature,
                default,
                rounding=stored in declared,
                holds_ids=holds_ids,
                is_validated=first.is_validated,
            )
            if rule := GapRule(default=default, nulls_only=True):
                self.gap_rules[name] = rule
        self.schema = Schema({name: each.feature for name, each in self.converters.items()})
        self.encoded = tuple(name for name in self.schema if self._holds_image_files(name))
        """The columns whose blocks hold the files of images, for core to decode."""
        self._for_blocks: dict[str, Converter] = {}

    def _holds_image_files(self, name: str) -> bool:
        if type(self.schema[name]) in (Tensor, Text):
            return False
        parts = leaves(Schema({"": self.schema[name]}))
        if not any(isinstance(leaf.feature, Image) for leaf in parts):
            return False
        return holds_binary(self.files[0].schema.field(self.stored_names[name]).type)

    def fingerprints(self) -> list[list[Any]]:
        return file_fingerprints([file.input for file in self.files])

    def batches(
        self, names: Sequence[str], as_codes: bool = False
    ) -> Generator[FileBatch, None, None]:
        """Yield all rows of all the files, with at least these columns.

        With `as_codes`, text that is stored as a dictionary and codes may stay that way.
        """
        stored = [self.stored_names[name] for name in names]
        with reporting_skips(self._skipped):
            for file in self.files:
                start = 0
                with file.reading(), closing(file.batches(stored)) as batches:
                    for data in batches:
                        yield FileBatch(data, file, range(start, start + data.num_rows))
                        start += data.num_rows

    def converter(self, name: str, batch: FileBatch) -> Converter:
        return self._fitted(self.converters[name], name, batch)

    def _fitted(self, own: Converter, name: str, batch: FileBatch) -> Converter:
        """Return a converter with what only the batch can tell."""
        stored = self.stored_names[name]
        if type(own.feature) is not Tensor and is_annotated(batch.data.field(stored)):
            own = replace(own, holds_ids=True)
        if batch.dictionaries and stored in batch.dictionaries:
            own = replace(own, last_dictionary=batch.dictionaries[stored])
        return own

    def block(self, batch: FileBatch, names: Sequence[str]) -> Block:
        """Convert a batch that nothing else uses, since the block may take over its memory."""
        block: Block = {}
        with batch.file.reading():
            for name in names:
                convert = self._fitted(self._for_block(name), name, batch)
                array = batch.data.column(self.stored_names[name])
                block[name] = batch.convert(name, array, convert)
        return block

    def _for_block(self, name: str) -> Converter:
        if name not in self._for_blocks:
            own = self.converters[name]
            feature = own.feature.stored() if name in self.encoded else own.feature
            self._for_blocks[name] = replace(
                own, feature=feature, owns_buffers=True, text_as_bytes=True
            )
        return self._for_blocks[name]


@contextmanager
def reporting_skips(skipped: Skipped | None) -> Iterator[None]:
    """Begin the count of bad rows anew, and report it when the pass ends or is given up."""
    if skipped is not None:
        skipped.clear()
    try:
        yield
    finally:
        if skipped:
            shown = "".join(f"\n  {error}" for error in skipped.places[:3])
            warnings.warn(
                f"skipped {skipped.count:,} bad rows; `skipped` on the dataset lists them:{shown}",
                stacklevel=1,
            )


def _stored_feature(field: Any, default: Any, noted: Any) -> tuple[Feature, bool]:
    """Return a column's feature, and whether it comes from Hugging Face's description."""
    plain = feature_of_field(field, fills_gaps=hasattr(default, "__index__"))
    if lacks_files(field) and default is None:
        return plain, False
    feature = described(plain, field.name, noted)
    return feature, feature is not plain


def _wanted_names(first: File, options: ColumnOptions) -> list[str]:
    if options.columns is not None:
        return [options.columns] if isinstance(options.columns, str) else list(options.columns)
    typed = options.types if isinstance(options.types, Mapping) else ()
    return [name for name in first.names if name in typed or not _is_pandas_index(name)]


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
                "the columns that all files have with columns=, or fill the others with defaults=."
            )


def _common_fields(files: Sequence[File], names: list[str]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for file in files if names else ():
        with file.reading():
            own = file.fields(names)
        for field in own:
            before = fields.setdefault(field.name, field)
            if before is field:
                continue
            try:
                fields[field.name] = merged(before, field)
            except DataError as error:
                fix = "Declare one type for it with types=."
                if pa.types.is_timestamp(field.type) and pa.types.is_timestamp(before.type):
                    units = {"ns"} & {field.type.unit, before.type.unit}
                    kind = f"datetime64[{'ns' if units else 'us'}]"
                    fix = f"To read times without a zone as UTC, pass types={ {field.name: kind} }."
                raise DataError(f"{file.input.name}: {error}. {fix}") from None
    return fields
