"""The files that are read together, and all that is found out about them before their rows."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import pyarrow as pa

from feedline.arrow._chunked_file import GAPS, UNKNOWN, ChunkedFile, Layout, schema_from_bytes
from feedline.arrow._fields import merged, observed, with_gaps, without_gaps
from feedline.core.extend import (
    HasTransients,
    available_cpus,
    file_fingerprints,
    survey_files,
    survey_threads,
)
from feedline.core.files import Input, index_path

Index = str | os.PathLike[str] | None

_VERSION = 1
"""It enters the key of each fact, so an index never gives a fact in an older form."""
_BYTES_AT_ONCE = 8 << 20


class FileGroup(HasTransients):
    """Each fact is found for all files at once, in parallel, and is kept by the index."""

    _transients: tuple[str, ...] = ("_usual_fields",)

    def __init__(self, inputs: Sequence[Input], file_class: type[ChunkedFile], index: Index):
        self.inputs, self._kind = list(inputs), file_class.kind
        self.index = index_path(index)
        self.files = [file_class(source, self) for source in inputs]
        self._settled: set[str] = set()
        self._fingerprints: list[list[Any]] = []
        self._begin()
        for file, fact in zip(self.files, self.survey(["layout"], self._describe), strict=True):
            if fact:
                file.adopt(Layout.from_bytes(fact))

    def _describe(self, number: int) -> bytes:
        """Return a file's layout for the index. Without an index, the file takes it directly."""
        file = self.files[number]
        if self.index is not None:
            return file.describe().to_bytes()
        file.adopt(file.describe())
        return b""

    def _begin(self) -> None:
        self._usual_fields: tuple[Any, str, dict[str, Any]] = (None, "", {})

    def survey(
        self, settings: list[Any], find: Callable[[int], bytes], reads_rows: bool = False
    ) -> list[bytes]:
        """Return `find(number)` for each file. `settings` is JSON that tells facts apart."""

        def find_naming_file(number: int) -> bytes:
            with self.files[number].reading():
                return find(number)

        key, threads = [self._kind, _VERSION, *settings], survey_threads(self.inputs)
        threads = max(threads, available_cpus()) if reads_rows else threads
        return survey_files(self.inputs, find_naming_file, key, threads, self.index)

    def fingerprints(self) -> list[list[Any]]:
        self._fingerprints = self._fingerprints or file_fingerprints(self.inputs, self.index)
        return self._fingerprints

    def fields(self, file: ChunkedFile, names: Sequence[str]) -> list[Any]:
        """Return the fields of some columns in a file, with the gaps that they have there."""
        if new := [name for name in names if name not in self._settled]:
            self._settled.update(new)
            self._settle(new)
        usual = self._fields_in_layout(file)
        return [file.seen[name] if name in file.seen else usual[name] for name in names]

    def _fields_in_layout(self, file: ChunkedFile) -> dict[str, Any]:
        """Return a file's fields as its layout shows them. Most files have those of the last."""
        schema, gaps, fields = self._usual_fields
        if schema is not file.schema or gaps != file.layout.gaps:
            pairs = zip(map(without_gaps, file.schema), file.layout.gaps, strict=True)
            fields = {own.name: with_gaps(own) if mark == GAPS else own for own, mark in pairs}
            self._usual_fields = file.schema, file.layout.gaps, fields
        return fields

    def _settle(self, names: list[str]) -> None:
        """Read the columns whose type or gaps the layouts leave open."""
        marks = {
            pair for file in self.files for pair in zip(file.names, file.layout.gaps, strict=True)
        }
        unknown = [name for name in names if (name, UNKNOWN) in marks and (name, GAPS) not in marks]
        if not unknown:
            return

        def find(number: int) -> bytes:
            file = self.files[number]
            own = set(zip(file.names, file.layout.gaps, strict=True))
            fields = [_observed(file, name) for name in unknown if (name, UNKNOWN) in own]
            return bytes(pa.schema(fields).serialize())

        for file, fact in zip(
            self.files, self.survey(["gaps", unknown], find, reads_rows=True), strict=True
        ):
            file.seen |= {field.name: field for field in schema_from_bytes(fact)}


def _observed(file: ChunkedFile, name: str) -> Any:
    """Return a column's field with its gaps, from the chunks whose counts of nulls are not 0."""
    declared = file.schema.field(name)
    field, rows = without_gaps(declared), max(_BYTES_AT_ONCE // file.row_bytes([name]), 1)
    for number, counts in enumerate(file.null_counts(name)):
        if file.layout.lengths[number] and any(count != 0 for count in counts):
            for batch in file.read_chunks(range(number, number + 1), [name], rows):
                field = merged(field, observed(declared, batch.column(name)))
    return field
