"""Parquet files as a stream."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from typing import Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from feedline.arrow._columns import ColumnOptions
from feedline.arrow._fields import gaps_change_dtype, merged, observed, with_gaps, without_gaps
from feedline.arrow._file import File
from feedline.arrow._int96 import exceeds_nanoseconds, require_whole_microseconds
from feedline.arrow._partitions import data_files, partitioned
from feedline.arrow._source import FileStream
from feedline.arrow._tensors import row_major, row_major_schema
from feedline.core import Dataset, from_source
from feedline.core.extend import reader
from feedline.core.files import Input, Paths, Seekable
from feedline.schema import FeatureLike

_BATCH_BYTES, _MOST_ROWS = 8 << 20, 1 << 16
_BUFFER_BYTES = 1 << 18


@reader
def read_parquet(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, FeatureLike] | FeatureLike | None = None,
    defaults: Mapping[str, Any] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read Parquet files, as a stream. Folders named `key=value` add columns.

    Args:
        paths: A path, pattern, folder, URL or open file, or a list of them.
        columns: The names to read, in the order wanted. All by default.
        types: Features or dtypes by column, or one for all, in place of the stored types.
        defaults: What nulls become, by column. Such a column may be absent from some files.
        storage_options: Passed to fsspec for URLs.

    Raises:
        DataError: A file is damaged, or the files' columns do not agree.

    Example:
        >>> import pyarrow as pa
        >>> from pyarrow.parquet import write_table
        >>> from feedline.arrow import read_parquet
        >>> write_table(pa.table({"age": [31, None]}), "a.parquet")
        >>> read_parquet("a.parquet", defaults={"age": -1}).to_arrays()["age"].tolist()
        [31, -1]
    """
    options = ColumnOptions(columns, types, defaults)
    inputs, folders = data_files(paths, (".parquet", ".pq"), storage_options)
    far_times = _FarTimes()
    files = far_times.files = [_ParquetFile(source, far_times) for source in inputs]
    return from_source(FileStream("read_parquet", partitioned(files, folders), options))


class _FarTimes:
    """Which INT96 columns need microseconds, in any of the files that are read together."""

    def __init__(self) -> None:
        self.files: list[_ParquetFile] = []
        self._found: dict[str, bool] = {}

    def __contains__(self, name: str) -> bool:
        if name not in self._found:
            self._found[name] = any(file.has_far_times(name) for file in self.files)
        return self._found[name]


class _ParquetFile(File):
    kind = "Parquet"

    def __init__(self, source: Input, far_times: _FarTimes):
        self.input, self._file, self._metadata = source, Seekable(source), None
        with self.reading(), self._opened() as file:
            self._metadata, self.schema = file.metadata, row_major_schema(file.schema_arrow)
        self.names = self.schema.names
        ends = list(accumulate(map(_leaf_count, self.schema.types)))
        self._leaves = dict(zip(self.names, map(range, [0, *ends], ends), strict=True))
        """Where the Parquet columns of each Arrow column are."""
        stored = [column.physical_type for column in self._metadata.schema]
        self._int96 = {
            name for name, own in self._leaves.items() if "INT96" in stored[own.start : own.stop]
        }
        self._far_times = far_times

    def row_count(self) -> int:
        assert self._metadata is not None
        return int(self._metadata.num_rows)

    def has_far_times(self, name: str) -> bool:
        if name not in self._int96:
            return False
        with self.reading(), self._opened("us") as file:
            batches = file.iter_batches(columns=[name])
            return any(exceeds_nanoseconds(batch.column(name)) for batch in batches)

    @contextmanager
    def _opened(self, int96_unit: str = "ns") -> Iterator[Any]:
        path, is_remote = self._file.path, self._file.mapped is None
        with ExitStack() as stack:
            stack.callback(self._file.check)  # A change is the cause of any error on the way.
            self._file.check()
            yield ParquetFile(
                stack.enter_context(self._file.open() if path is None else pa.OSFile(path)),
                metadata=self._metadata,
                buffer_size=0 if is_remote else _BUFFER_BYTES,
                pre_buffer=is_remote,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit=int96_unit,
            )

    def _groups(self) -> list[Any]:
        assert self._metadata is not None
        return list(map(self._metadata.row_group, range(self._metadata.num_row_groups)))

    def fields(self, names: Sequence[str]) -> list[Any]:
        for name in self._int96.intersection(names):
            if name in self._far_times:
                with self._opened("us") as file:
                    field = file.schema_arrow.field(name)
                self.schema = self.schema.set(self.names.index(name), field)
        groups = self._groups()
        return [self._field(self.schema.field(name), groups) for name in names]

    def _field(self, declared: Any, groups: list[Any]) -> Any:
        """The statistics settle most columns. Only the row groups that they leave open are read."""
        field, is_flat = without_gaps(declared), not declared.type.num_fields
        if not gaps_change_dtype(field.type) or (is_flat and not declared.nullable):
            return field
        unsettled = []
        for number, group in enumerate(groups):
            counts = [_null_count(group.column(leaf)) for leaf in self._leaves[field.name]]
            # Within lists, an empty one also counts as a null.
            if counts[0] and not field.type.num_fields:
                return with_gaps(field)
            if group.num_rows and any(count != 0 for count in counts):
                unsettled.append(number)
        for batch in self._read([field.name], unsettled):
            field = merged(field, observed(declared, batch.column(field.name)))
        return field

    def batches(self, names: Sequence[str]) -> Generator[Any, None, None]:
        return self._read(names, range(len(self._groups())))

    def _read(self, names: Sequence[str], numbers: Sequence[int]) -> Generator[Any, None, None]:
        groups = self._groups() if numbers else []
        if not (numbers := [number for number in numbers if groups[number].num_rows]):
            return
        largest = max((groups[n] for n in numbers), key=lambda g: g.total_byte_size / g.num_rows)
        chunks = [largest.column(leaf) for name in names for leaf in self._leaves[name]]
        size = sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks)
        rows = min(max(_BATCH_BYTES * largest.num_rows // max(size, 1), 1), _MOST_ROWS)
        int96 = [name for name in names if name in self._int96]
        with self._opened() as file:
            # One row group at a time: a reader holds on to all that it has fetched.
            for number in numbers:
                batches = file.iter_batches(rows, [number], names)
                for batch in self._with_far_times(batches, number, int96) if int96 else batches:
                    self._file.check()
                    yield row_major(batch)

    def _with_far_times(
        self, batches: Iterable[Any], group: int, names: list[str]
    ) -> Iterator[Any]:
        """Yield the batches of a row group, with microseconds where nanoseconds have wrapped."""
        with self._opened("us") as file:
            coarse = file.read_row_group(group, names)
        start = 0
        for batch in batches:
            for name in names:
                times = coarse.column(name).slice(start, batch.num_rows).combine_chunks()
                if exceeds_nanoseconds(times) or self.schema.field(name).type == times.type:
                    require_whole_microseconds(name, times, batch.column(name))
                    place = batch.schema.get_field_index(name)
                    batch = batch.set_column(place, coarse.field(name), times)
            start += batch.num_rows
            yield batch


def _null_count(chunk: Any) -> int | None:
    statistics = chunk.statistics
    return statistics.null_count if statistics is not None and statistics.has_null_count else None


def _leaf_count(kind: Any) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields)) or 1
