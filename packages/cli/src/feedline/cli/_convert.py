"""feedline convert and feedline fake."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

from feedline.cli._csv_types import CsvExport
from feedline.cli._failure import printable
from feedline.cli._opening import Counted, known_length, open_data
from feedline.cli._output import Output
from feedline.cli._terminal import progress, with_count
from feedline.cli._values import value_of
from feedline.core import Dataset, from_source
from feedline.core.extend import source_of
from feedline.schema import DataError, Feature, Schema, Timestamp, as_feature
from feedline.schema.trees import map_leaves


def convert_data(
    path: str, reading: dict[str, Any], out: str, to: str | None, options: dict[str, Any]
) -> None:
    output = Output(out, to, options, source=path)
    label, columns = options["label"], reading.get("columns")
    if label is not None and isinstance(columns, list) and label not in columns:
        reading = reading | {"columns": [*columns, label]}
    with _copy_of_pipe(path) as copy:
        opened = open_data(path, reading, copy=copy)
        dataset, source = opened.dataset, source_of(opened.dataset)
        export, extra = None, {}
        if output.input_form and opened.format in ("csv", "tsv"):
            export = CsvExport(dataset, reading, partial(open_data, path, copy=copy))
            extra = {"utc": export.utc} if export.utc else {}
        elif output.input_form and hasattr(source, "export"):
            export = source.export(output.input_form)
    schema = dataset.schema if export is None else export.schema
    if isinstance(schema, Schema):
        schema = map_leaves(schema, _in_iso_format)
    _write(dataset, export, schema, output, **extra)


@contextmanager
def _copy_of_pipe(path: str) -> Iterator[IO[bytes] | None]:
    """A pipe can be opened only once, so its contents are kept in a file without a name."""
    if not Path(path).is_fifo():
        yield None
        return
    with open(path, "rb") as pipe, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(pipe, copy)
        vars(copy.raw)["name"] = path  # Messages then name the pipe.
        yield copy


def _in_iso_format(feature: Feature) -> Feature:
    """How the input spelled its times is no part of the output."""
    return Timestamp(unit=feature.unit) if isinstance(feature, Timestamp) else feature


def write_fake(
    schema: str,
    reading: dict[str, Any],
    rows: int,
    seed: int,
    missing: float,
    out: str,
    to: str | None,
    options: dict[str, Any],
) -> None:
    output = Output(out, to, options, source=schema)
    try:
        from feedline.mocking import fake
    except ImportError as error:
        raise ImportError(f"feedline fake needs the package feedline-mocking ({error})") from error
    is_json = schema.lower().endswith(".json") and "format" not in reading
    if is_json and reading:
        raise ValueError(f"{schema} is a schema, so options for reading data do not apply")
    features = _saved_schema(schema) if is_json else open_data(schema, reading).dataset.schema
    _write(fake(features, rows, seed, missing), None, features, output)


def _saved_schema(path: str) -> Schema:
    """Read the output of `Schema.to_json` or of `feedline inspect --json`, or types by name."""
    try:
        saved = json.loads(Path(path).expanduser().read_bytes())
        if isinstance(saved, dict) and isinstance(saved.get("columns"), list):
            return Schema.from_json(json.dumps(saved.get("schema", saved)))
        if not isinstance(saved, dict):
            raise ValueError("it is not an object")
        return Schema({name: _feature(kind) for name, kind in saved.items()})
    except (SyntaxError, TypeError, ValueError) as error:
        raise DataError(
            f'{path} is not a schema: {error}. Write one as {{"age": "int32", "name": "str"}}, or '
            "save the output of feedline inspect --json."
        ) from None


def _feature(kind: Any) -> Feature:
    if isinstance(kind, dict):
        return Schema({name: _feature(part) for name, part in kind.items()})
    if not isinstance(kind, str):
        raise TypeError(f"{kind!r} is not the name of a type")
    return as_feature(kind if kind.startswith(("datetime64", "timedelta64")) else value_of(kind))


def _write(dataset: Dataset, export: Any, schema: Any, output: Output, **options: Any) -> None:
    """Write the dataset, or its `export` if there is one, and report how many rows it had."""
    with progress(f"writing {output.name}", known_length(dataset)) as advance:
        counted = Counted(dataset if export is None else export, schema, advance)
        output.write(from_source(counted) if export is None else counted, **options)
    print(printable(f"wrote {with_count(counted.count, 'row')} to {output.name}"))
