"""Decoding the row groups of a Parquet file whose footer has been read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from pyarrow.parquet import ParquetReader

from feedline.arrow._chunked_file import POOL
from feedline.arrow._footer import Footer
from feedline.arrow._side_by_side import joined


class Reader:
    """It works on the calling thread. pyarrow's `ParquetFile` does too, but is slow to make.

    Args:
        footer: That of the file.
        raw: The open file.
        coded: The columns to give as dictionaries.
        unit: That of INT96 times.
        pre_buffer: Whether to fetch all the bytes that are needed at once.
        buffer_size: How many bytes of a column to fetch at a time. With 0, all of them.
    """

    def __init__(
        self,
        footer: Footer,
        raw: Any,
        *,
        coded: Collection[str] = (),
        unit: str = "ns",
        pre_buffer: bool = False,
        buffer_size: int = 0,
    ):
        self._footer, self._native = footer, ParquetReader(POOL)
        self._native.open(
            raw,
            metadata=footer.metadata,
            read_dictionary=footer.leaves(coded),
            pre_buffer=pre_buffer,
            buffer_size=buffer_size,
            coerce_int96_timestamp_unit=unit,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )

    def pieces(self, numbers: Iterable[int], names: Sequence[str], rows: int) -> Iterator[Any]:
        """Yield some row groups as record batches of at most `rows`."""
        leaves = self._footer.leaves(names)
        yield from self._native.iter_batches(rows, numbers, leaves, use_threads=False)

    def whole(self, numbers: range, names: Sequence[str], by_column: bool) -> Any:
        """Return them as a list of batches.

        pyarrow keeps the pages of all the columns that it reads together in memory. `by_column`
        avoids that, but takes a call for each.
        """
        read, leaves = self._native.read_row_groups, self._footer.leaves
        parts = [[name] for name in names] if by_column else [names]
        return joined([read(numbers, leaves(own), use_threads=False) for own in parts]).to_batches()
