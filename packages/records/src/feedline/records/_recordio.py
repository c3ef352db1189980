"""RecordIO-protobuf files as a source of rows, and as a place to write them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.core.extend import Source, reader
from feedline.core.files import Paths
from feedline.encoders import RecordIOWriter
from feedline.encoders.record_pieces import describe, record_error
from feedline.parse.record_reader import RecordError, find_records, read_records
from feedline.records._files import RecordFiles
from feedline.records._format import Decoder, Place, Records, Scanner
from feedline.records._matrices import feature_names, stack_features
from feedline.records._shards import find_shards
from feedline.records._sources import column_names, open_source
from feedline.schema import Block, DataError, Schema, feature_of
from feedline.schema.columns import Indices, read_parts
from feedline.schema.errors import unknown_column

_SUFFIXES = (".rec", ".recordio", ".pbr")


@reader
def open_recordio(
    path: Paths,
    storage_options: Mapping[str, Any] | None = None,
    *,
    columns: Iterable[str] | None = None,
    index: str | os.PathLike[str] | None = None,
    threads: int | None = None,
) -> Source:
    """Return the columns `features` and, if the records have one, `label`."""
    inputs = find_shards(path, _SUFFIXES, None, storage_options)
    files = RecordFiles(inputs, _RecordScanner, threads, index)
    return open_source("read", files, _Rows(files), column_names(columns))


class _RecordScanner(Scanner):
    kind = "recordio/1"

    def find(self, data: bytes | memoryview, is_final: bool) -> tuple[Indices, int]:
        try:
            starts, end = find_records(data, is_final)
        except RecordError as error:
            raise record_error(self.file.name, self.records + error.row, error.problem) from None
        # A record may have any number of parts, so no header tells its size.
        if len(data) > self.largest:
            sizes = np.diff(starts, append=[end, len(data)])
            if (too_large := sizes > self.largest).any():
                problem = f"is larger than the limit of {self.largest:,} bytes"
                raise record_error(self.file.name, self.records + int(too_large.argmax()), problem)
        return starts, end


class _Rows(Decoder):
    """Records that must all be like the first."""

    def __init__(self, files: RecordFiles):
        self._layout: str | None = None
        block: Block = {"features": np.empty((0, 0), np.float32)}
        for section in files.sample(1):
            try:
                block = self._read(section.records.buffers[0], section.records.starts)
            except DataError as error:
                raise self.error(files.place_in(section, 0), error) from None
        self.schema = Schema({name: feature_of(column) for name, column in block.items()})

    def read(self, records: Records, columns: Sequence[str]) -> Block:
        block: Block = read_parts(
            records.which,
            records.starts,
            lambda number, starts: self._read(records.buffers[number], starts),
        )
        return block

    def _read(self, buffer: bytes | memoryview, starts: Indices) -> Block:
        try:
            features, labels = read_records(buffer, starts)
        except RecordError as error:
            raise DataError(error.problem) from None
        found = describe((features, labels))
        self._layout = self._layout or found
        if found != self._layout:
            raise DataError(f"has {found}, but others have {self._layout}")
        return {"features": features} if labels is None else {"features": features, "label": labels}

    def error(self, place: Place, problem: DataError) -> DataError:
        return record_error(place.file.name, place.number, str(problem))


def write_recordio(
    dataset: Any, path: str, *, label: str | None = None, dtype: DTypeLike | None = None
) -> None:
    """Write a record for each row. All columns but `label` are stacked into its features."""
    schema = dataset.schema
    if label is None and list(schema) == ["features", "label"]:
        label = "label"
    if label is not None and label not in schema:
        raise unknown_column(label, schema, "label")
    if label is not None and (schema[label].shape or schema[label].dtype.kind not in "biuf"):
        raise DataError(
            f"column {label!r} is {schema[label]!r}, but a record's label is one number. Declare "
            "it a ClassLabel with types=, or choose another."
        )
    names = feature_names(schema, label)
    with RecordIOWriter(path) as writer:
        for block in dataset.blocks():
            features = stack_features({name: block[name] for name in names}, dtype)
            writer.write(features, None if label is None else block[label])


vars(write_recordio).update(writes_one_file=True)
