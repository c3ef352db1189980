"""feedline convert and feedline fake."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from feedline.cli._failure import printable
from feedline.cli._opening import open_data
from feedline.cli._output import naming_flags, output_for
from feedline.cli._terminal import with_count
from feedline.cli._values import value_of
from feedline.core import Dataset
from feedline.core.extend import Output
from feedline.schema import DataError, Feature, Schema, as_feature


def convert_data(
    path: str, reading: dict[str, Any], out: str, to: str | None, options: dict[str, Any]
) -> None:
    output = output_for(path, out, to, options)
    label, columns = options["label"], reading.get("columns")
    if label is not None and isinstance(columns, list) and label not in columns:
        reading = reading | {"columns": [*columns, label]}
    with _copy_of_pipe(path) as copy:
        _write(open_data(path, reading, copy=copy).dataset, output, out)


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
    output = output_for(schema, out, to, options)
    try:
        from feedline.mocking import fake
    except ImportError as error:
        raise ImportError(f"feedline fake needs the package feedline-mocking ({error})") from error
    is_json = schema.lower().endswith(".json") and "format" not in reading
    if is_json and reading:
        raise ValueError(f"{schema} is a schema, so options for reading data do not apply")
    features = _saved_schema(schema) if is_json else open_data(schema, reading).dataset.schema
    _write(fake(features, rows, seed, missing), output, out)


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


def _write(dataset: Dataset, output: Output, name: str) -> None:
    with naming_flags("formulas"):
        count = output.write(dataset)
    print(printable(f"wrote {with_count(count, 'row')} to {name}"))
