"""feedline convert and feedline fake."""

import json
from pathlib import Path
from typing import Any

from feedline.cli._failure import printable
from feedline.cli._opening import Counted, known_length, open_data
from feedline.cli._output import Output
from feedline.cli._terminal import progress
from feedline.cli._values import value_of
from feedline.core import Dataset, from_source
from feedline.schema import DataError, Feature, Schema, Timestamp, as_feature
from feedline.schema.trees import map_leaves


def convert_data(
    path: str, reading: dict[str, Any], out: str, to: str | None, options: dict[str, Any]
) -> None:
    output = Output(out, to, options, source=path)
    label, columns = options["label"], reading.get("columns")
    if label is not None and isinstance(columns, list) and label not in columns:
        reading = reading | {"columns": [*columns, label]}
    dataset = open_data(path, reading).dataset
    _write(dataset, map_leaves(dataset.schema, _in_iso_format), output)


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
    _write(fake(features, rows, seed, missing), features, output)


def _saved_schema(path: str) -> Schema:
    """From `Schema.to_json`, from `feedline inspect --json`, or types by name."""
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


def _write(dataset: Dataset, schema: Schema, output: Output) -> None:
    with progress(f"writing {output.name}", known_length(dataset)) as advance:
        counted = Counted(dataset, schema, advance)
        output.write(from_source(counted))
    print(printable(f"wrote {counted.rows:,} row{'s' * (counted.rows != 1)} to {output.name}"))
