"""The third kind of source: rows that are stored in chunks, each of which is read as a whole."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from feedline.core._internal.engine.threads import map_in_order
from feedline.core._internal.plan.digest import digest_of_rows
from feedline.core._internal.plan.source import Source
from feedline.schema import Block
from feedline.schema.columns import slice_rows

FactKeeper = Callable[[Any, Callable[[], bytes]], bytes]
"""It takes JSON that names a fact, and a function that finds the fact if it is not kept yet."""


class ChunkedTable(Source):
    """Rows in chunks, such as row groups or compressed files.

    A subclass gives `schema`, `chunk_lengths` and `read_chunk`. The chunks must be the same
    wherever and however the data is read, since the order of `shuffle(chunks=)` depends on them.
    """

    threads = 1
    """How many calls of `read_chunk` may run at once. With 1, they run in the consumer's thread."""
    keep_fact: FactKeeper | None = None
    """What keeps the results of a pass for other ranks and later runs. `fact_keeper` makes one."""

    @property
    def chunk_lengths(self) -> Sequence[int]:
        """The number of rows in each chunk. It is asked for only when a stage needs it."""
        raise NotImplementedError

    @property
    def is_counted(self) -> bool:
        """Whether `chunk_lengths` is at hand, and would not take a pass over the data."""
        return True

    def read_chunk(self, index: int, columns: Sequence[str]) -> Block:
        """Return all the rows of a chunk.

        Args:
            index: The number of the chunk, from 0.
            columns: The names of the columns to give.
        """
        raise NotImplementedError

    def blocks_from(
        self, first: int, columns: Sequence[str]
    ) -> Iterable[tuple[int | Mapping[int, int], Block]]:
        """Yield the rows in order, as blocks, each with the number of its chunk.

        By default a block is a whole chunk. A source whose chunks may be huge, or are not yet
        counted, yields smaller blocks. One whose chunks are tiny may yield several in a block. In
        place of the number, it then gives a dict of how many rows the block has of each chunk.

        Args:
            first: The chunk to begin with.
            columns: The names of the columns to give.
        """
        return map_in_order(
            lambda index: (index, self.read_chunk(index, columns)),
            range(first, len(self.chunk_lengths)),
            self.threads,
        )

    def chunk_bytes(self, columns: Sequence[str]) -> Sequence[int] | None:
        """Return about how much memory each chunk takes once read, or `None` if that is unknown.

        Args:
            columns: The names of the columns that will be asked for.
        """
        return None

    def chunk_items(self, column: str) -> Sequence[int | None] | None:
        """Return how many items a column of lists has in each chunk, where that is known unread.

        It spares `pack` a pass over the column.

        Args:
            column: The name of the column.
        """
        return None

    def read_head(self, index: int, columns: Sequence[str], rows: int) -> Block:
        """Return the first rows of a chunk, which `pack` needs to finish the chunk before.

        It is called only if `chunk_items` gives numbers. By default it reads the whole chunk.

        Args:
            index: The number of the chunk, from 0.
            columns: The names of the columns to give.
            rows: How many rows are wanted. There may be more, or fewer if the chunk ends.
        """
        return self.read_chunk(index, columns)

    def narrowed(self) -> "ChunkedTable":
        """Return a source with the same values, in which some arrays may have a smaller dtype.

        A shuffle that keeps all rows keeps these, and gives them their usual dtype on the way out.
        """
        return self

    def chunk_name(self, index: int) -> str:
        """Return what messages call a chunk, such as its file.

        Args:
            index: The number of the chunk, from 0.
        """
        return f"chunk {index} of {self!r}"

    def fingerprint(self) -> Any:
        lengths = [int(length) for length in self.chunk_lengths]
        first = next((index for index, length in enumerate(lengths) if length), None)
        block = {} if first is None else self.read_chunk(first, list(self.schema))
        return [sum(lengths), digest_of_rows(slice_rows(block, 0, min(sum(lengths), 1)))]
