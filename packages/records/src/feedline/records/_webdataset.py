"""WebDataset: tar archives in which the files `a.jpg` and `a.cls` are the fields of one sample."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Input, Paths, partition_columns
from feedline.parse.tar import SampleScanner, list_sample, read_samples
from feedline.records._files import RecordFiles
from feedline.records._format import Decoder, Place, Records, Scanner
from feedline.records._shards import find_shards
from feedline.records._sources import column_names, open_source
from feedline.records._tar_fields import NO_DEFAULT, Field, choices_of, implied_feature
from feedline.records._text import as_text, from_text
from feedline.schema import Block, DataError, Feature, FeatureLike, Image, Schema, Text, as_feature
from feedline.schema.columns import Indices
from feedline.schema.errors import excerpt, listing, unknown_column

KEY = "__key__"


@reader
def read_webdataset(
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
    """Read tar shards, with the column `__key__` and a column for each field of the samples.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them. Braces are expanded,
            as in `"train-{000..127}.tar"`.
        columns: The columns to read. Other fields are then passed over, in any sample.
            `"jpg;png"` is a column of the first of those fields that each sample has.
        types: Features or dtypes by field, in place of those that the suffixes imply.
        defaults: By field, the value for a sample that lacks it. Without one, that raises.
        index: A folder that keeps where the samples lie, for later runs and other ranks.
        compression: A codec's name or "none". By default each file's first bytes tell.
        storage_options: Passed to fsspec for URLs.
        threads: How many threads read at once. By default one for each CPU.

    Raises:
        DataError: A shard is cut off or damaged, or a sample lacks a field or has a new one.

    Example:
        >>> import pathlib, tarfile
        >>> from feedline.records import read_webdataset
        >>> with tarfile.open("pets-0.tar", "w") as shard:
        ...     for name, text in {"a.cls": "7", "a.txt": "a cat"}.items():
        ...         _ = pathlib.Path(name).write_text(text)
        ...         shard.add(name)
        >>> read_webdataset("pets-0.tar").to_arrays()["cls"].tolist()
        [7]
    """
    inputs = find_shards(paths, (".tar", ".tgz"), compression, storage_options)
    files, names = RecordFiles(inputs, _TarScanner, threads, index), column_names(columns)
    types = types or {}
    key = as_feature(types.get(KEY, Text()))
    decoder = _Samples(key, _fields(files, names, types, defaults or {}), names is None)
    return from_source(open_source("read_webdataset", files, decoder, names))


class _TarScanner(Scanner):
    kind = "webdataset/1"

    def __init__(self, file: Input):
        super().__init__(file)
        self._samples = SampleScanner(self.largest)

    def find(self, data: bytes | memoryview, is_final: bool) -> tuple[Indices, int]:
        try:
            return self._samples.scan(data, is_final)
        except DataError as error:
            raise DataError(f"{self.file.name}: {error}") from None


def _fields(
    files: RecordFiles,
    columns: list[str] | None,
    types: Mapping[str, FeatureLike],
    defaults: Mapping[str, Any],
) -> dict[str, Field]:
    """Return the fields of the first samples, and those that only later ones may have."""
    sampled: defaultdict[str, list[bytes]] = defaultdict(list)
    for section in files.sample():
        for row in range(len(section.records.starts)):
            for name, contents in _sample(section.records, row)[1].items():
                sampled[name].append(contents)
    first = files.inputs[0].name
    if not sampled:
        raise DataError(f"{first} holds no samples, which are files with names such as KEY.jpg")
    names = sorted({*sampled, *defaults} - {KEY})
    for name in columns or ():
        own = choices_of(name)
        if len(own) > 1 and not sampled.keys().isdisjoint(own):
            sampled[name] = [contents for choice in own for contents in sampled.get(choice, ())]
            names.append(name)
    for option, given in ("types=", types), ("columns=", columns or ()):
        partitions = partition_columns(files.inputs) if given is columns else {}
        if unknown := [name for name in given if name not in (KEY, *names, *partitions)]:
            raise unknown_column(unknown[0], [KEY, *names], option)
    chosen = [choice for name in columns or () for choice in choices_of(name)]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"columns= may name each field only once, got {columns}")
    fields = {}
    for name in (name for name in names if columns is None or name in columns):
        try:
            is_declared = name in types
            feature = (
                as_feature(types[name]) if is_declared else implied_feature(name, sampled[name])
            )
            fields[name] = Field(name, feature, is_declared, defaults.get(name, NO_DEFAULT))
        except DataError as error:
            raise DataError(f"{first}, field {name!r}: {error}") from None
    return fields


def _sample(records: Records, row: int) -> tuple[str, dict[str, bytes]]:
    buffer = memoryview(records.buffers[records.which[row]])
    key, fields = list_sample(buffer[records.starts[row] : records.stops[row]])
    return _shown(key), {_shown(name): contents for name, contents in fields.items()}


def _shown(name: bytes) -> str:
    return name.decode(errors="backslashreplace")


class _Samples(Decoder):
    def __init__(self, key: Feature, fields: dict[str, Field], refuses_others: bool):
        self._fields, self._refuses_others = fields, refuses_others
        self.schema = Schema({KEY: key} | {name: each.feature for name, each in fields.items()})
        self.encoded_columns = tuple(n for n in fields if isinstance(self.schema[n], Image))
        self.has_defaults = any(field.default is not None for field in fields.values())
        self.settings = {name: field.default for name, field in fields.items()}

    def read(self, records: Records, columns: Sequence[str]) -> Block:
        forms = {
            choice: field.form if name in columns else "ignored"
            for name, field in self._fields.items()
            for choice in field.choices
        }
        keys, found, has_others = read_samples(*records, forms)
        choices = {
            name: [found[choice] for choice in self._fields[name].choices]
            for name in columns
            if name != KEY
        }
        for name, own in choices.items():
            is_complete = np.any([contents.present for contents in own], axis=0).all()
            if self._fields[name].default is None and not is_complete:
                raise self._unlike(records, f"lacks the field {name!r}")
        if has_others and self._refuses_others:
            raise self._unlike(records, "has a field that the first samples lack")
        block: Block = {}
        for name in columns:
            try:
                if name == KEY:
                    block[name] = from_text(as_text(*keys), self.schema[KEY])
                else:
                    block[name] = self._fields[name].column(choices[name])
            except DataError as error:
                raise self._unreadable(records, name, error) from None
        return block

    def _unlike(self, records: Records, problem: str) -> DataError:
        key, fields = _sample(records, 0)
        return DataError(
            f"{excerpt(key, 200)} {problem}. It has {listing(fields)}. Give the field a value in "
            "defaults=, or name the fields to read in columns=, where 'jpg;png' takes either one. "
            "If the files of a sample lie apart in the shard, pack them again with tar --sort=name."
        )

    def _unreadable(self, records: Records, name: str, error: DataError) -> DataError:
        key = _sample(records, 0)[0]
        if name == KEY:
            return DataError(f"{excerpt(key, 200)}: {error}. Leave out {KEY} with columns=.")
        return DataError(
            f"{excerpt(f'{key}.{name}', 200)} is not {self.schema[name]!r}: "
            f"{str(error).rstrip('.')}. Declare another feature in types=; Bytes() takes anything."
        )

    def describe(self, place: Place) -> str:
        return f"{place.file.name}, sample {place.number}"
