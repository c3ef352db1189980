"""read_jsonl."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from feedline.arrow._columns import ColumnOptions
from feedline.arrow._json_fields import JSON
from feedline.arrow._json_input import json_inputs
from feedline.arrow._json_sample import infer_types
from feedline.arrow._json_sources import JsonChunks, JsonFile, JsonReader, JsonStream, JsonTable
from feedline.arrow._json_types import InferredTypes
from feedline.arrow._lines import KeyOptions
from feedline.arrow._partitions import partitioned
from feedline.arrow._skipping import RowChecker
from feedline.core import Dataset, Skipped, from_source
from feedline.core.extend import reader
from feedline.core.files import Input, Paths, find_files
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
    index: bool | str | os.PathLike[str] = True,
) -> Dataset:
    """Read JSON Lines files, or files that hold one array of objects, as a table.

    Each object is a row, and a key that it lacks is null. Types that are not declared are inferred
    from the first 256 MiB. A list of objects, or objects whose keys differ, is `Json`.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The keys to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the inferred types.
        defaults: What nulls become, by column.
        on_error: "skip" leaves bad rows out and lists them in the dataset's `skipped`. The dataset
            is then a stream.
        infer_rows: Infer the types from a smaller sample, of at least this many rows.
        storage_options: Passed to fsspec for URLs.
        index: A folder in which to keep the rows' offsets, or their number in each compressed or
            remote file and the inferred types, for later runs and other ranks. With False the
            files are read as a stream.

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
    folder = None if isinstance(index, bool) else index
    if folder is not None and on_error == "skip":
        raise ValueError("a saved index needs on_error='raise'. With 'skip', use cache(path).")
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
    skipped = Skipped() if on_error == "skip" else None
    options = ColumnOptions(columns, types, defaults, skipped)
    inputs = find_files(paths, (".jsonl", ".ndjson", ".json"), None, storage_options)
    folders = inputs.folders
    keys, named = _key_options(options), options.named_columns()
    # A partition is no key, and the sample need not look for it.
    named_keys = {name.casefold() for name in named} - {
        name.partition("=")[0].casefold() for own in folders for name in own if "=" in name
    }
    sources = json_inputs(inputs)
    is_in_place = all(source.is_in_place for source in sources)
    types_folder = None if is_in_place else folder  # A row index takes a whole folder.
    inferred = infer_types(sources, keys, named_keys, infer_rows, skipped is not None, types_folder)
    if not inferred.complete and isinstance(types, Mapping):
        inferred.expect(name for name in types if name.casefold() in named_keys)
    if columns is None and types is None:
        _refuse_document(inputs, inferred)
    checker = None if skipped is None else RowChecker(keys, inferred.fields, defaults)
    lines = JsonReader(sources, inferred, checker, skipped)
    files = partitioned([JsonFile(lines, number) for number in range(len(sources))], folders)
    if skipped is not None or index is False:
        return from_source(JsonStream(lines, files, options))
    kind = JsonTable if is_in_place else JsonChunks
    return from_source(kind(lines, files, options, folder))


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
    if _is_named_json(inputs[0].name) and (JSON in kinds or all(kind.num_fields for kind in kinds)):
        raise DataError(
            f"{inputs[0].name} is one object with a table inside it, not an object for each row. "
            "Save the rows as an array or as lines, as pandas does with orient='records'. To read "
            f"it as one row, pass columns={list(inferred.fields)[:20]}."
        )
