"""Folders as Spark, Hive and DuckDB write them: `year=2024/part-0.parquet`."""

import re
from collections.abc import Container, Iterable, Mapping
from datetime import date
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from feedline.core.files._find import Folders, FoundFiles
from feedline.schema import DataError, Feature, FeatureLike, Text, as_feature
from feedline.schema.columns import Column, slice_rows

_NULL = "__HIVE_DEFAULT_PARTITION__"
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_GAPS: dict[str, Any] = {"f": np.nan, "M": np.datetime64("NaT", "D"), "T": ""}


class PartitionColumn(NamedTuple):
    """The column that the folders with one key give.

    Args:
        feature: Its type.
        values: One value for each file. `values[file_numbers]` is the column of some rows.
        texts: The same as the folders spell them, with `None` for a null or for no such folder.
    """

    feature: Feature
    values: Column
    texts: list[str | None]


def partition_columns(
    inputs: FoundFiles | Iterable[Iterable[str]],
    *,
    taken: Container[str] = (),
    types: Mapping[str, FeatureLike] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> dict[str, PartitionColumn]:
    """Return the columns that `key=value` folders give, outermost first.

    A column is int64 or days if all its values are, and else text. A gap is NaN (which makes
    integers float64), NaT or "". A reader puts these columns after the files' own, accepts their
    names in `columns=`, `types=` and `defaults=`, and adds `texts` to its source's `identity`.

    Args:
        inputs: What `find_files` returned, or for each file the names of its folders.
        taken: The names of the files' own columns. Keys among them give no column.
        types: Features or dtypes by column, in place of the inferred ones. Others are ignored.
        defaults: What gaps become, by column. Others are ignored.

    Raises:
        DataError: A value does not fit its declared type.

    Example:
        >>> from pathlib import Path
        >>> from feedline.core.files import find_files, partition_columns
        >>> for year in (2023, 2024):
        ...     Path(f"t/year={year}").mkdir(parents=True)
        ...     _ = Path(f"t/year={year}/part-0.csv").write_text("v")
        >>> partition_columns(find_files("t", [".csv"]))["year"].values.tolist()
        [2023, 2024]
    """
    folders = list(inputs.folders if isinstance(inputs, FoundFiles) else inputs)
    left_out = [each for own in folders if isinstance(own, Folders) for each in own.left_out]
    by_file = [partition_values(own) for own in [*folders, *left_out]]
    keys = dict.fromkeys(key for own in by_file for key in own if key not in taken)
    columns = {}
    for key in keys:
        texts = [own.get(key) for own in by_file]
        try:
            column = _column(texts, (types or {}).get(key), (defaults or {}).get(key))
        except (TypeError, ValueError) as error:
            raise DataError(f"the folders named {key}=...: {error}") from None
        values = slice_rows(column.values, 0, len(folders))
        columns[key] = PartitionColumn(column.feature, values, texts[: len(folders)])
    return columns


def partition_values(folders: Iterable[str]) -> dict[str, str | None]:
    """Return the keys and values that one file's folders spell. A null is `None`.

    Args:
        folders: The names of the folders, outermost first.
    """
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(key): None if value == _NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def _column(texts: list[str | None], declared: FeatureLike | None, default: Any) -> PartitionColumn:
    distinct = {text: number for number, text in enumerate(dict.fromkeys(texts))}
    if declared is not None:
        feature = as_feature(declared)
    else:
        feature = _inferred([text for text in distinct if text is not None])
        if feature.dtype.kind == "i" and None in distinct and not hasattr(default, "__index__"):
            feature = as_feature(np.float64)
    gap = _GAPS.get(feature.dtype.kind) if default is None else default
    if gap is None and None in distinct:
        raise DataError(f"{feature!r} cannot hold a gap. Pass defaults=.")
    values = [gap if text is None else _parsed(text, feature) for text in distinct]
    stored = feature.stored().collate([feature.encode_example(value) for value in values])
    column: Any = feature.decode_column(stored)
    return PartitionColumn(feature, column[[distinct[text] for text in texts]], texts)


def _inferred(texts: list[str]) -> Feature:
    if all(map(_INTEGER.fullmatch, texts)):
        return as_feature(np.int64)
    return as_feature(np.dtype("M8[D]")) if all(map(_is_date, texts)) else Text()


def _is_date(text: str) -> bool:
    try:
        return bool(_DATE.fullmatch(text) and date.fromisoformat(text))
    except ValueError:
        return False


def _parsed(text: str, feature: Feature) -> Any:
    if feature != as_feature(feature.dtype) or feature.dtype.kind not in "biuf":
        return text
    if feature.dtype.kind == "b":
        return {"true": True, "false": False, "1": True, "0": False}.get(text.lower(), text)
    return float(text) if feature.dtype.kind == "f" else int(text)
