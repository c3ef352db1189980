"""TensorFlow's make_csv_dataset, on the same reader as read_csv."""

import codecs
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Paths, find_files
from feedline.csv._columns import Columns
from feedline.csv._faults import csv_error
from feedline.csv._files import CsvFile
from feedline.csv._findings import Findings, LimitedSections
from feedline.csv._interleave import Interleaved
from feedline.csv._opened import SUFFIXES, OpenedFiles
from feedline.csv._opening import open_files
from feedline.csv._options import FormatOptions
from feedline.csv._positions import ColumnFinder
from feedline.csv._sources import CsvStream
from feedline.parse import Kind, Reading
from feedline.schema import Bytes, Feature, Tensor
from feedline.schema.errors import listing


@reader
def make_csv_dataset(
    file_pattern: Paths,
    batch_size: int,
    column_names: Sequence[str] | None = None,
    column_defaults: Sequence[Any] | None = None,
    label_name: str | Sequence[str] | None = None,
    select_columns: Iterable[str | int] | None = None,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    header: bool = True,
    num_epochs: int | None = None,
    shuffle: bool = True,
    shuffle_buffer_size: int = 10000,
    shuffle_seed: int | None = None,
    prefetch_buffer_size: int | None = None,
    num_parallel_reads: int | None = None,
    sloppy: bool = False,
    num_rows_for_inference: int | None = 100,
    compression_type: str | None = None,
    ignore_errors: bool = False,
    encoding: str = "utf-8",
) -> Dataset:
    r"""Read batches as `tf.data.experimental.make_csv_dataset` does, in NumPy arrays.

    By default they are shuffled and endless, gaps are zero or empty, and strings are `bytes`.

    Args:
        file_pattern: A path, pattern, folder, URL or open file, or a list of them.
        batch_size: The rows in a batch.
        column_names: Names for all the columns, in place of the header's.
        column_defaults: For each column that is read, the value that its gaps become; or a
            dtype, which makes a gap an error. By default the types are inferred.
        label_name: The column or columns that make each batch a pair `(features, label)`.
        select_columns: The names or positions to read. They keep the order of the file.
        field_delim: The delimiter, one character.
        use_quote_delim: Whether double quotes enclose cells, or are plain text.
        na_value: Another spelling of a gap, besides the empty cell.
        header: Whether the first row of each file holds names.
        num_epochs: How often to read the files. By default, without end.
        shuffle: Whether to shuffle the files, and the rows through a buffer.
        shuffle_buffer_size: The rows in that buffer.
        shuffle_seed: Chooses the order. `None` is the same as 0.
        prefetch_buffer_size: How many batches to make ahead, on a thread.
        num_parallel_reads: How many files give their rows in turns.
        sloppy: It has no effect, since the order never depends on timing.
        num_rows_for_inference: How many rows decide the types. `None` means all.
        compression_type: "GZIP" or "ZLIB". By default it is detected.
        ignore_errors: Whether bad rows are left out, and listed in the dataset's `skipped`.
        encoding: That of the files.

    Raises:
        CsvError: A file cannot be read as asked. A bad row may raise only when it is reached.

    Example:
        >>> from pathlib import Path
        >>> from feedline.csv import make_csv_dataset
        >>> _ = Path("ages.csv").write_text("name,age\nAda,36\nBob,41\n")
        >>> batches = make_csv_dataset("ages.csv", 2, label_name="age", shuffle=False)
        >>> features, label = next(iter(batches))
        >>> features["name"].tolist(), label.tolist()
        ([b'Ada', b'Bob'], [36, 41])
    """
    if column_names is None and not header:
        raise ValueError("pass column_names, since there is no header to take them from")
    names = None if column_names is None else tuple(column_names)
    _require_distinct(names or ())
    # Cells stay bytes, so only an encoding that does not extend ASCII has to be converted.
    extends_ascii = "a,\n".encode(encoding).removeprefix(codecs.BOM_UTF8) == b"a,\n"
    given = FormatOptions(
        names, bool(header), field_delim, decimal=".", thousands="", skip_rows=0,
        quoting=bool(use_quote_delim), for_tensorflow=True,
        names_encoding=encoding if extends_ascii else "utf-8",
    )  # fmt: skip
    inputs = find_files(file_pattern, SUFFIXES, compression_type or None)
    files = open_files(
        sorted(inputs, key=lambda file: file.name), given, None if extends_ascii else encoding
    )
    if names is None:
        _require_one_header(files)

    all_names = files[0].header.names
    own = ColumnFinder(all_names, files[0].input.name)
    picked = None if select_columns is None else [own.find(column) for column in select_columns]
    _require_distinct(picked or ())
    chosen = [name for name in all_names if picked is None or name in picked]
    opened = OpenedFiles(files, chosen, None, bool(ignore_errors))
    plain = Reading(Bytes(), na_values=(na_value,) if na_value else (), usual_gaps=False)
    if column_defaults is None:
        readings = _infer(opened, dict.fromkeys(chosen, plain), num_rows_for_inference)
    elif len(column_defaults) != len(chosen):
        raise ValueError(
            f"there are {len(column_defaults)} column_defaults for the columns {listing(chosen)}"
        )
    else:
        readings = {n: _declared(plain, d) for n, d in zip(chosen, column_defaults, strict=True)}

    seed = operator.index(shuffle_seed or 0)
    readers = max(operator.index(num_parallel_reads or 1), 1)
    interleaves = len(files) > 1 and (shuffle or readers > 1)
    source = opened.source(Columns(chosen, readings, opened.positions, {}), as_stream=interleaves)
    if interleaves:
        assert isinstance(source, CsvStream)
        dataset = from_source(Interleaved(source, readers, seed if shuffle else None))
    else:
        dataset = from_source(source)
    if label_name is not None:
        dataset = dataset.with_label(label_name)
    if shuffle:
        dataset = dataset.shuffle(buffer_size=shuffle_buffer_size, seed=seed)
    dataset = dataset.repeat(num_epochs).batch(batch_size)
    return dataset.prefetch(max(prefetch_buffer_size, 0)) if prefetch_buffer_size else dataset


def _require_distinct(names: Sequence[str]) -> None:
    if len(set(names)) < len(names):
        raise ValueError(f"a column is named twice among {listing(names)}")


def _require_one_header(files: list[CsvFile]) -> None:
    first = files[0].header.written_names or ()
    _require_distinct([name for name in first if name])
    for file in files:
        if file.header.written_names != first:
            raise csv_error(
                f"its header differs from that of {files[0].input.name}. read_csv matches the "
                "columns of such files by name.",
                file.input.name,
            )


def _declared(plain: Reading, default: Any) -> Reading:
    """A dtype or an empty array makes the column required; a value is what its gaps become."""
    default = getattr(default, "as_numpy_dtype", default)
    values = np.empty(0, default) if isinstance(default, type | np.dtype) else np.ravel(default)
    if len(values) > 1:
        raise ValueError(f"a column's default is one value, got {default!r}")
    dtype = values.dtype
    if not hasattr(default, "dtype") and len(values) and dtype.kind in "if":
        is_wide = (2**31 - 1 if dtype.kind == "i" else 3e38) < abs(values[0]) < np.inf
        dtype = dtype if is_wide else np.dtype(f"{dtype.kind}4")
    feature = Bytes() if dtype.kind in "OSUT" else Tensor((), dtype)
    return replace(
        plain,
        feature=feature,
        default=values.item() if len(values) else None,
        required=not len(values),
    )


def _infer(
    opened: OpenedFiles, readings: dict[str, Reading], rows: int | None
) -> dict[str, Reading]:
    sections = LimitedSections(opened.sections(), most_rows=np.inf if rows is None else rows)
    features = {
        name: _narrowest(f) for name, f in opened.survey(sections, readings, narrow=True).items()
    }
    return {
        name: replace(
            reading,
            feature=features[name],
            default=b"" if isinstance(features[name], Bytes) else 0,
            guessed=not sections.complete,
            keeps_codes=False,
        )
        for name, reading in readings.items()
    }


def _narrowest(findings: Findings) -> Feature:
    kinds = findings.kinds - {Kind.GAP, Kind.CODE}
    if not kinds or kinds & {Kind.TEXT, Kind.BOOL, Kind.LOCAL_TIME, Kind.ZONED_TIME}:
        return Bytes()
    if not kinds & {Kind.REAL, Kind.PAST_INT64}:
        return Tensor((), np.int64 if Kind.PAST_INT32 in kinds else np.int32)
    if Kind.PAST_DOUBLES in kinds:
        return Bytes()
    return Tensor((), np.float64 if Kind.PAST_FLOAT32 in kinds else np.float32)
