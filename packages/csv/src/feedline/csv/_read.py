"""read_csv."""

import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import MappedFile, Paths, find_files
from feedline.csv._dialects import shown_decimal
from feedline.csv._faults import csv_error
from feedline.csv._files import CsvFile, open_files, with_decimal_comma
from feedline.csv._inference import (
    Findings,
    LimitedSections,
    choose_feature,
    explain_text_columns,
)
from feedline.csv._opened import SUFFIXES, ColumnFinder, OpenedFiles
from feedline.csv._options import FormatOptions
from feedline.parse import Kind, Reading
from feedline.schema import FeatureLike, Tensor, Text, as_feature

WHOLE_INFERENCE_BYTES = 4 << 30
SAMPLED_TABLE_BYTES = 256 << 20
SAMPLED_STREAM_BYTES = 64 << 20


@reader
def read_csv(
    paths: Paths,
    *,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    columns: Iterable[str | int] | None = None,
    names: Iterable[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    skip_rows: int | None = None,
    na_values: Mapping[str, Any] | Iterable[Any] | None = None,
    defaults: Mapping[str, Any] | Any = None,
    compression: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    threads: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
    index: bool | str | os.PathLike[str] = True,
) -> Dataset:
    r"""Read CSV files: as a table if they are plain local files, else as a stream.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        types: Features or dtypes by column, or one for all. The rest are inferred.
        columns: The names or positions to read, in the order wanted. All by default.
        names: Names for all the columns, in place of the header's.
        header: Whether the first row holds names. By default it is looked at.
        delimiter: One character. By default comma, semicolon, tab or pipe, whichever fits.
        decimal: "." or ",". By default whichever the numbers show.
        thousands: The separator in numbers such as 1,234.
        encoding: Needed unless the text is UTF-8 or has a byte-order mark.
        skip_rows: The number of lines above the header.
        na_values: More spellings of a gap: a list for all columns, or lists by column.
        defaults: What gaps become: values by column, or one for the columns of its kind.
        compression: "gzip", "zlib", "bz2", "xz", "zstd", "zip" or "none". By default detected.
        on_error: "skip" leaves bad rows out and lists them in the dataset's `skipped`.
        threads: How many threads parse. By default one for each CPU that the process may use.
        storage_options: Passed to fsspec for URLs.
        index: A folder in which to keep the rows' offsets for later runs and other ranks, or
            False to keep none and read the files as a stream. By default they are held in memory.

    Raises:
        CsvError: A file cannot be read as asked. A bad row may raise only when it is reached.

    Example:
        >>> from pathlib import Path
        >>> from feedline.csv import read_csv
        >>> _ = Path("sales.csv").write_text("city;share\nBonn;0,5\nKiel;0,25\n")
        >>> read_csv("sales.csv").to_arrays()["share"].tolist()
        [0.5, 0.25]
    """
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
    if not isinstance(header, bool | np.bool_ | None):
        raise TypeError("header is True or False; for a header further down, pass skip_rows=")
    if operator.index(skip_rows or 0) < 0 or (threads is not None and operator.index(threads) < 1):
        raise ValueError("skip_rows must not be negative, and threads must be at least 1")
    given_names = None if names is None else _distinct(names, "names")
    wanted = None if columns is None else _distinct(columns, "columns")
    by_column = [
        setting for setting in (na_values, defaults, types) if isinstance(setting, Mapping)
    ]
    mentioned = [name for group in (*by_column, wanted or ()) for name in group]
    known = frozenset(name for name in mentioned if isinstance(name, str))
    given = FormatOptions(given_names, header, delimiter, decimal, thousands, skip_rows, known)
    files = open_files(find_files(paths, SUFFIXES, compression, storage_options), given, encoding)
    if given_names:
        _require_one_order(files, given_names)

    # A column is called what the user calls it, whatever its letter case in the file.
    own = ColumnFinder(files[0])
    spelling = {own.find(name): name for name in mentioned if isinstance(name, str)}
    chosen = files[0].header.names if wanted is None else [own.find(name) for name in wanted]
    all_types, all_gaps, all_defaults = (own.by_column(s) for s in (types, na_values, defaults))
    readings, undeclared = {}, []
    for name in chosen:
        declared = all_types(name)
        reading = Reading(
            Text() if declared is None else as_feature(declared),
            all_defaults(name),
            _words(all_gaps(name)),
        )
        readings[spelling.get(name, name)] = reading
        if declared is None:
            undeclared.append(spelling.get(name, name))

    opened = OpenedFiles(files, list(readings), wanted is None, threads, on_error == "skip", index)
    readings |= _infer(opened, {name: readings[name] for name in undeclared})
    if not isinstance(defaults, Mapping):
        readings = {name: _with_default_if_it_fits(reading) for name, reading in readings.items()}
    return from_source(opened.source(readings))


def _require_one_order(files: list[CsvFile], names: tuple[str, ...]) -> None:
    """Refuse headers in another order, since `names` go by position and would swap columns."""
    orders = {frozenset(map(str.casefold, names)): [name.casefold() for name in names]}
    for file in files:
        order = [name.casefold() for name in file.header.written_names or ()]
        if orders.setdefault(frozenset(order), order) != order:
            raise csv_error(
                "its header has the same names as names= or another file, in another order. Leave "
                "names= out, so that columns are matched by name, and use columns= or rename().",
                file.input.name,
            )


def _infer(opened: OpenedFiles, readings: dict[str, Reading]) -> dict[str, Reading]:
    if not readings:
        return {}
    limit: float = SAMPLED_STREAM_BYTES
    if opened.in_place:
        total = sum(file.mapped.size for file in opened.files if file.mapped)
        limit = np.inf if total <= WHOLE_INFERENCE_BYTES else SAMPLED_TABLE_BYTES
    sections = LimitedSections(opened.sections(), most_bytes=limit)
    found = opened.survey(sections, readings)
    with MappedFile.reading([file.mapped for file in opened.files if file.mapped]):
        if _has_late_decimal_commas(opened.files, found):
            opened.files = with_decimal_comma(opened.files)
            return _infer(opened, readings)
        features = {
            name: choose_feature(found[name], _is_integer(r.default))
            for name, r in readings.items()
        }
        explain_text_columns(
            {name: found[name] for name in found if isinstance(features[name], Text)}
        )
    return {
        name: replace(reading, feature=features[name], guessed=not sections.complete)
        for name, reading in readings.items()
    }


def _has_late_decimal_commas(files: list[CsvFile], found: Mapping[str, Findings]) -> bool:
    """Whether the first rows showed no decimal mark, and later ones show only commas."""
    if any(f.header.decimal_is_known or f.header.layout.dialect.delimiter == "," for f in files):
        return False
    numeric = [f for f in found.values() if f.counts[Kind.TEXT] == f.counts[Kind.PUNCTUATED]]
    marked = [f.examples[Kind.PUNCTUATED].cell().strip() for f in numeric if f.counts[Kind.TEXT]]
    return not any(f.counts[Kind.REAL] for f in numeric) and any(
        shown_decimal([c]) == "," for c in marked
    )


def _is_integer(default: object) -> bool:
    """Whether a default can fill the gaps of integers or truth values, and keep their type."""
    return isinstance(default, int | np.integer | np.bool_)


def _with_default_if_it_fits(reading: Reading) -> Reading:
    """Drop a default that was given for all columns if it is of another kind than this one."""
    is_number = isinstance(reading.feature, Tensor)
    is_time = reading.feature.dtype.kind == "M"
    fits = isinstance(reading.default, str | bytes) != is_number and not is_time
    return reading if fits else replace(reading, default=None)


def _distinct(items: Any, option: str) -> tuple[Any, ...]:
    listed = (items,) if isinstance(items, str) else tuple(items)
    if not 0 < len(listed) == len(set(listed)):
        raise ValueError(f"{option}= needs one or more entries that all differ, got {listed}")
    return listed


def _words(values: Any) -> tuple[str, ...]:
    if values is None:
        return ()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (str(values),)
    return tuple(sorted(map(str, values)))
