"""read_csv."""

import operator
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Paths, find_files, partition_columns
from feedline.csv._columns import Columns
from feedline.csv._faults import csv_error
from feedline.csv._files import CsvFile
from feedline.csv._header import Header
from feedline.csv._inference import TEXT, infer
from feedline.csv._kept import Kept
from feedline.csv._opened import SUFFIXES, OpenedFiles
from feedline.csv._opening import open_files
from feedline.csv._options import FormatOptions
from feedline.csv._positions import ColumnFinder, all_names
from feedline.parse import Reading
from feedline.schema import FeatureLike, Tensor, as_feature

_UNDECLARED = Reading(TEXT)


@reader
def read_csv(
    paths: Paths,
    *,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    columns: Iterable[str | int] | None = None,
    names: Iterable[str] | None = None,
    header: bool | None = None,
    delimiter: str | None = None,
    quoting: bool | None = None,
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
    r"""Read CSV files as a table. Compressed and remote files are each one chunk of it.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        types: Features or dtypes by column, or one for all. The rest are inferred.
        columns: The names or positions to read, in the order wanted. All by default.
        names: Names for all the columns, in place of the header's.
        header: Whether the first row holds names. By default it is looked at.
        delimiter: One character. By default comma, semicolon, tab or pipe, whichever fits.
        quoting: Whether double quotes enclose cells, or are plain text. By default they enclose
            cells, except that a tab-separated file is read in the one way that fits it.
        decimal: "." or ",". By default whichever the numbers show.
        thousands: The separator in numbers such as 1,234.
        encoding: Needed unless the text is UTF-8 or has a byte-order mark.
        skip_rows: The number of lines above the header.
        na_values: More spellings of a gap: a list for all columns, or lists by column.
        defaults: What gaps become: values by column, or one for the columns of its kind. Files
            may lack a column that is named here. `None` leaves its cells as gaps.
        compression: "gzip", "zlib", "bz2", "xz", "zstd", "zip" or "none". By default detected.
        on_error: "skip" leaves bad rows out and lists them in the dataset's `skipped`.
        threads: How many threads parse. By default one for each CPU that the process may use.
        storage_options: Passed to fsspec for URLs.
        index: A folder in which to keep the rows' offsets, or the headers, types and lengths of
            compressed or remote files, for later runs and other ranks. With False the files are
            read as a stream.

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
    if not isinstance(quoting, bool | np.bool_ | None):
        raise TypeError("quoting is True or False; in place of csv.QUOTE_NONE, pass quoting=False")
    if operator.index(skip_rows or 0) < 0 or (threads is not None and operator.index(threads) < 1):
        raise ValueError("skip_rows must not be negative, and threads must be at least 1")
    given_names = None if names is None else _distinct(names, "names")
    wanted = None if columns is None else _distinct(columns, "columns")
    by_column = [
        setting for setting in (na_values, defaults, types) if isinstance(setting, Mapping)
    ]
    mentioned = [name for group in (*by_column, wanted or ()) for name in group]
    inputs = find_files(paths, SUFFIXES, compression, storage_options)
    folder_keys = partition_columns(inputs).keys() if any(inputs.folders) else ()
    given = FormatOptions(
        given_names, header, delimiter, decimal, thousands, skip_rows,
        known_names=frozenset(n for n in mentioned if isinstance(n, str) and n not in folder_keys),
        quoting=None if quoting is None else bool(quoting),
    )  # fmt: skip

    def infers(first_lines: Header) -> bool:
        if isinstance(types, Mapping):
            return len(types) < len(wanted or first_lines.names)
        return types is None

    kept = Kept(inputs, index)
    settings = [
        "CSV headers",
        encoding,
        repr(vars(given) | {"known_names": sorted(given.known_names)}),
    ]
    files = kept.files(settings, lambda: open_files(inputs, given, encoding, infers))
    if given_names:
        _require_one_order(files, given_names)

    in_files = all_names(files)
    in_folders = [key for key in folder_keys if key not in in_files]
    own = ColumnFinder(in_files + in_folders, files[0].input.name)
    all_types, all_gaps, all_defaults = map(own.by_column, (types, na_values, defaults))
    # A column is called what the user calls it, whatever its letter case in the file.
    spelling = {own.find(name): name for name in mentioned if isinstance(name, str)}
    chosen = in_files + in_folders if wanted is None else [own.find(name) for name in wanted]
    called = {name: spelling.get(name, name) for name in chosen}
    in_cells = {name: called[name] for name in chosen if name not in in_folders}
    readings = _readings(in_cells, all_types, all_defaults, all_gaps)
    by_name = all_defaults if isinstance(defaults, Mapping) else {}
    optional = {called[name] for name in by_name if name in called}

    opened = OpenedFiles(files, list(readings), threads, on_error == "skip", index, optional)
    undeclared = {n: readings[n] for name, n in in_cells.items() if all_types.get(name) is None}
    if undeclared:
        readings |= infer(opened, undeclared, decimal is not None, kept)
    if defaults is not None and not isinstance(defaults, Mapping):
        readings = {name: _with_default_if_it_fits(reading) for name, reading in readings.items()}
    partitions = {}
    if in_folders:
        # A type or a default for all columns is meant for the cells.
        found = partition_columns(
            inputs,
            taken=set(folder_keys) - set(in_folders).intersection(chosen),
            types=all_types if isinstance(types, Mapping) else None,
            defaults=by_name,
        )
        partitions = {called[name]: column for name, column in found.items()}
    order = list(called.values())
    found_columns = Columns(order, readings, opened.positions, partitions, list(undeclared))
    return from_source(opened.source(found_columns))


def _readings(called: dict[str, str], *settings: Mapping[str, Any]) -> dict[str, Reading]:
    """Give columns with the very same settings one `Reading`, since comparing two is slow."""
    if not any(settings):
        return dict.fromkeys(called.values(), _UNDECLARED)
    made: dict[tuple[int, ...], Reading] = {}
    readings = {}
    for name in called:
        own = [setting.get(name) for setting in settings]
        if (key := tuple(map(id, own))) not in made:
            made[key] = _reading(*own)
        readings[called[name]] = made[key]
    return readings


def _reading(declared: FeatureLike | None, default: Any, na_values: Any) -> Reading:
    """Return how a column is read. It is text until its type has been inferred."""
    if declared is None and default is None and na_values is None:
        return _UNDECLARED
    if declared is None:
        return Reading(TEXT, default, _words(na_values))
    return Reading(as_feature(declared), default, _words(na_values), truths=True)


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
