"""Decoding the row groups of a Parquet file whose footer has been read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pyarrow.parquet import ParquetReader

from feedline.arrow._chunked_file import POOL
from feedline.arrow._footer import Footer
from feedline.arrow._side_by_side import joined


class Reader(NamedTuple):
    """It works on the calling thread. pyarrow's `ParquetFile` does too, but is slow to make."""

    footer: Footer
    raw: Any
    """The open file."""
    coded: Collection[str] = ()
    """The columns to give as dictionaries."""
    pre_buffer: bool = False
    """Whether to fetch all the bytes that are needed at once."""
    buffer_size: int = 0
    """How many bytes of a column to fetch at a time. With 0, all of them."""

    def pieces(
        self, numbers: Iterable[int], names: Sequence[str], rows: int, int96_unit: str = "ns"
    ) -> Iterator[Any]:
        """Yield some row groups as record batches of at most `rows`."""
        native, leaves = self._opened(int96_unit), self.footer.leaves(names)
        yield from native.iter_batches(rows, numbers, leaves, use_threads=False)

    def whole(self, numbers: range, names: Sequence[str], by_column: bool) -> Any:
        """Return them as a list of batches.

        pyarrow keeps the pages of all the columns that it reads together in memory. `by_column`
        avoids that, but takes a call for each.
        """
        read, leaves = self._opened("ns").read_row_groups, self.footer.leaves
        parts = [[name] for name in names] if by_column else [names]
        return joined([read(numbers, leaves(own), use_threads=False) for own in parts]).to_batches()

    def _opened(self, int96_unit: str) -> Any:
        native = ParquetReader(POOL)
        native.open(
            self.raw,
            metadata=self.footer.metadata,
            read_dictionary=self.footer.leaves(self.coded),
            pre_buffer=self.pre_buffer,
            buffer_size=self.buffer_size,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
            arrow_extensions_enabled=True,
        )
        return native
