"""The contracts of tables and streams, as checks that call the source directly."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from feedline.core.extend import (
    Source,
    as_source,
    conform,
    sampled_rows,
)
from feedline.mocking._block_checks import checked_copy, joined, overwrite, require_same
from feedline.mocking._checks import CheckFailure, Checks
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices, gather, row_count, slice_rows

_COLUMNS_TRIED_ALONE = 8


class SourceChecks:
    """Holds every answer of a source to its first one, the reference."""

    reference: Block
    rows: Indices
    """The source's number for each row of `reference`. They begin with 0 to `count`."""
    count: int
    total: int | None = None

    def __init__(self, source: Any, max_rows: int):
        self.source, self.max_rows = source, max_rows

    def read_reference(self) -> None:
        as_source(self.source)
        self.schema = Schema(self.source.schema)
        self.names = list(self.schema)
        self._encoded = set(getattr(self.source, "encoded_columns", ()))
        self._stored = Schema(
            {n: f.stored() if n in self._encoded else f for n, f in self.schema.items()}
        )
        if not self.names:
            raise CheckFailure("its schema has no columns")
        self.reference = self.read(self.names)
        self.count = min(row_count(self.reference), self.max_rows)
        if not self.count:
            raise CheckFailure("it has no rows, so nothing can be checked")

    def read(self, names: Sequence[str]) -> Block:
        """Read the rows of `reference` anew."""
        raise NotImplementedError

    def raw_blocks(self) -> list[Any]:
        """Return some blocks as the source gives them, the first beginning with row 0."""
        raise NotImplementedError

    def copy(self, block: Any, names: Sequence[str]) -> Block:
        # A source that skips bad rows has to read every column to find them.
        skips = isinstance(self.source, Source) and self.source.skipped is not None
        return checked_copy(block, self._stored, names, skips)

    def decoded(self, rows: Indices) -> Block:
        """Return some rows of `reference` as a dataset gives them."""
        return {
            name: self.schema[name].decode_column(column) if name in self._encoded else column
            for name, column in gather(self.reference, rows).items()
        }

    def blocks(self, names: Sequence[str]) -> Iterable[Any]:
        blocks: Iterable[Any] = self.source.blocks(list(names))
        return blocks

    def checks(self) -> Checks:
        checks: Checks = {"reading it again": partial(self._reads_the_same, self.names)}
        for name in self.names[:_COLUMNS_TRIED_ALONE]:
            checks[f"reading only {name!r}"] = partial(self._reads_the_same, [name])
        checks["reading the columns in reverse"] = partial(self._reads_the_same, self.names[::-1])
        checks["reading on another thread, as after prefetch"] = self._on_a_thread
        # The blocks of other sources are copied as they arrive.
        if isinstance(self.source, Source):
            checks["keeping and changing its blocks"] = self._blocks_are_fresh
        return checks

    def _reads_the_same(self, names: Sequence[str]) -> None:
        require_same(self.read(names), self.reference)

    def _on_a_thread(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            block = pool.submit(self.read, self.names).result()
        require_same(block, self.reference)

    def _blocks_are_fresh(self) -> None:
        first, *later = self.raw_blocks()
        kept = slice_rows(self.copy(first, self.names), 0, self.count)
        require_same(kept, slice_rows(self.reference, 0, row_count(kept)))
        for block in (first, *later):
            overwrite(block)
        self._reads_the_same(self.names)

    def compare_with(self, expected: Mapping[str, Any]) -> None:
        if list(expected) != self.names:
            raise CheckFailure(f"it has the columns {self.names} in place of {list(expected)}")
        wanted = {name: conform(expected[name], self.schema[name]) for name in self.names}
        total = self.total
        if total is None:
            total = sum(map(row_count, self.blocks(self.names[:1])))
        if total != row_count(wanted):
            raise CheckFailure(f"it has {total} rows in place of {row_count(wanted)}")
        require_same(self.decoded(np.arange(len(self.rows))), gather(wanted, self.rows))


class TableChecks(SourceChecks):
    def read_reference(self) -> None:
        self.total = len(self.source)
        self.rows = np.union1d(np.arange(min(self.total, self.max_rows)), sampled_rows(self.total))
        super().read_reference()

    def read(self, names: Sequence[str]) -> Block:
        return self._gather(self.rows, names)

    def raw_blocks(self) -> list[Any]:
        first = self.rows[: self.count]
        return [self.source.gather(rows.copy(), list(self.names)) for rows in (first, first[::-1])]

    def _gather(self, indices: Indices, names: Sequence[str]) -> Block:
        asked = indices.copy()
        block = self.copy(self.source.gather(asked, list(names)), names)
        if row_count(block) != len(indices):
            raise CheckFailure(f"it gave {row_count(block)} rows for {len(indices)} indices")
        if isinstance(self.source, Source) and not np.array_equal(asked, indices):
            raise CheckFailure("it changed the array of indices")
        return block

    def checks(self) -> Checks:
        count, random = len(self.rows), np.random.default_rng(0)
        orders = {
            "in reverse": [np.arange(count)[::-1]],
            "in random order": [random.permutation(count)],
            "with repeats": [random.integers(0, count, 20).repeat(2)],
            "with a stride": [np.arange(count)[start::3] for start in range(min(count, 3))],
            "one at a time": list(sampled_rows(count)[::-1, None]),
            "with no indices": [np.arange(0)],
        }
        checks: Checks = {f"gather {how}": partial(self._picks, o) for how, o in orders.items()}
        if getattr(self.source, "threads", 1) > 1:
            picks = [[random.permutation(count)] for _ in range(16)]
            checks["gather on several threads at once"] = partial(self._at_once, picks)
        return checks | super().checks() | {"len afterwards": self._length_stays}

    def _picks(self, orders: Iterable[Indices]) -> None:
        for order in orders:
            require_same(self._gather(self.rows[order], self.names), gather(self.reference, order))

    def _at_once(self, picks: list[list[Indices]]) -> None:
        with ThreadPoolExecutor(self.source.threads) as pool:
            list(pool.map(self._picks, picks))

    def _length_stays(self) -> None:
        if len(self.source) != self.total:
            raise CheckFailure(f"it is {len(self.source)}, but was {self.total}")


class StreamChecks(SourceChecks):
    def read_reference(self) -> None:
        super().read_reference()
        self.rows = np.arange(self.count)

    def read(self, names: Sequence[str]) -> Block:
        return joined(self._first_rows(names))

    def raw_blocks(self) -> list[Any]:
        return list(islice(filter(row_count, self.blocks(self.names)), 3))

    def _first_rows(self, names: Sequence[str]) -> Iterator[Block]:
        left = self.max_rows
        for given in self.blocks(names):
            block = slice_rows(self.copy(given, names), 0, left)
            yield block
            left -= row_count(block)
            if not left:
                return

    def checks(self) -> Checks:
        return super().checks() | {
            "reading after a pass that was given up": self._after_a_peek,
            "two passes at once": self._two_at_once,
        }

    def _after_a_peek(self) -> None:
        next(self._first_rows(self.names), None)
        self._reads_the_same(self.names)

    def _two_at_once(self) -> None:
        pairs = list(zip_longest(*(self._first_rows(self.names) for _ in range(2)), fillvalue={}))
        for blocks in zip(*pairs, strict=True):
            require_same(joined(blocks), self.reference)
