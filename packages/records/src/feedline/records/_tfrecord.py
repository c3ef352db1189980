"""TFRecord files of `tf.train.Example` records, with no other file to describe them."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Input, Paths
from feedline.parse.tfrecord import RecordError, find_records
from feedline.records._example_decoder import ExampleDecoder
from feedline.records._example_types import sample_keys
from feedline.records._files import RecordFiles
from feedline.records._format import Scanner
from feedline.records._shards import find_shards
from feedline.records._sources import column_names, open_source
from feedline.schema import (
    DataError,
    FeatureLike,
    as_feature,
)
from feedline.schema.columns import Indices
from feedline.schema.errors import unknown_column
from feedline.schema.trees import leaves

_SUFFIXES = (".tfrecord", ".tfrecords", ".tfrec")
_FRAME_BYTES = 16


@reader
def read_tfrecord(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | None = None,
    defaults: Mapping[str, Any] | None = None,
    index: str | os.PathLike[str] | None = None,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Dataset:
    """Read TFRecord files, with a column for each key of their Examples.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them. Braces are expanded,
            as in `"train-{000..127}.tfrecord"`.
        columns: The columns to read. Other keys are then passed over, in any record.
        types: Features or dtypes by key. The others are inferred from the first records.
        defaults: By key, the value for a record that lacks it.
        index: A folder that keeps where the records lie, for later runs and other ranks.
        compression: A codec's name or "none". By default each file's first bytes tell.
        storage_options: Passed to fsspec for URLs.
        threads: How many threads read at once. By default one for each CPU.

    Raises:
        DataError: A file is cut off or damaged, or a record does not fit the features.
    """
    inputs = find_shards(paths, _SUFFIXES, compression, storage_options)
    files, names = RecordFiles(inputs, _RecordScanner, threads, index), column_names(columns)
    sampled, defaults = sample_keys(files, names), defaults or {}
    features = {key: each.feature(key in defaults) for key, each in sampled.items()}
    features |= {key: as_feature(feature) for key, feature in (types or {}).items()}
    if not features:
        raise DataError(f"{inputs[0].name} holds no record with a key. Declare them in types=.")
    if unknown := [key for key in defaults if key not in features]:
        raise unknown_column(unknown[0], features, "defaults=")
    defaults = {key: value for key, value in defaults.items() if names is None or key in names}
    # The keys inside a declared dict are no columns of their own.
    dicts = tuple(f"{name}/" for name in features if next(leaves(features[name])).path)
    features = {key: feature for key, feature in features.items() if not key.startswith(dicts)}
    decoder = ExampleDecoder(features, sampled, types or (), defaults, names is None)
    return from_source(open_source("read_tfrecord", files, decoder, names))


class _RecordScanner(Scanner):
    kind = "tfrecord/1"

    @staticmethod
    def prepare(file: Input) -> Input:
        """A plain file begins with a length, and 376, for one, is also the signature of zlib."""
        if file.compression != "none" and len(file.head) >= _FRAME_BYTES:
            with suppress(RecordError):
                find_records(file.head, False)
                file.compression = "none"
        return file

    def find(self, data: bytes | memoryview, is_final: bool) -> tuple[Indices, int]:
        try:
            return find_records(data, is_final, self.largest)
        except RecordError as error:
            number = self.records + error.record
            hint = "" if number else ". Is it a TFRecord file?"
            raise DataError(f"{self.file.name}, record {number}: {error}{hint}") from None
