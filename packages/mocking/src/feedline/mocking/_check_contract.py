"""The contracts of tables and streams, as a list of checks against the source's first answer."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from feedline.core import Dataset, from_arrays, from_source
from feedline.core.extend import (
    Source,
    as_source,
    conform,
    is_in_source_order,
    sampled_rows,
    source_of,
)
from feedline.mocking._check_blocks import Breach, checked_copy, joined, overwrite, require_same
from feedline.schema import Block, Schema
from feedline.schema.columns import Indices, gather, row_count, slice_rows

Checks = dict[str, Callable[[], object]]
_COLUMNS_TRIED_ALONE = 8


def problems_of(
    open_source: Callable[[], Any], expected: Mapping[str, Any] | None, max_rows: int
) -> list[str]:
    opened, problems = open_source(), []
    source = _unwrapped(opened)
    is_table = hasattr(source, "gather") and not isinstance(source, Dataset)
    subject = (_Table if is_table else _Stream)(source, max_rows)

    def passes(checks: Checks) -> bool:
        for what, check in checks.items():
            try:
                check()
            except Breach as breach:
                problems.append(f"{what}: {breach}")
            except Exception as error:
                problems.append(f"{what}: it raised {type(error).__name__}: {error}")
        return not problems

    # Each round builds on the one before, and would only repeat its failures.
    if passes({"reading it in order": subject.read_reference}):
        checks = subject.checks()
        if expected is not None:
            checks["against the expected rows"] = partial(subject.compare_with, expected)
        if passes(checks):
            passes(_Pipelines(from_source(opened), open_source, subject).checks())
    return problems


def _unwrapped(source: Any) -> Any:
    if not isinstance(source, Dataset):
        return source
    if not is_in_source_order(source):
        raise TypeError("check a source as it is before shuffle, shard and batch")
    # With `schema` and `blocks`, a dataset that has stages is itself a stream.
    return source if (bare := source_of(source)) is None else bare


class _Subject:
    """A source, and its first answer, to which all later ones are held."""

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
        if not self.names:
            raise Breach("its schema has no columns")
        self.reference = self.read(self.names)
        self.count = min(row_count(self.reference), self.max_rows)
        if not self.count:
            raise Breach("it has no rows, so nothing can be checked")

    def read(self, names: Sequence[str]) -> Block:
        """The rows of `reference` anew."""
        raise NotImplementedError

    def raw_blocks(self) -> list[Any]:
        """Some blocks as the source gives them, the first beginning with row 0."""
        raise NotImplementedError

    def copy(self, block: Any, names: Sequence[str]) -> Block:
        # A source that skips bad rows has to read every column to find them.
        skips = isinstance(self.source, Source) and self.source.skipped is not None
        return checked_copy(block, self.schema, names, skips)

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
            raise Breach(f"it has the columns {self.names} in place of {list(expected)}")
        wanted = {name: conform(expected[name], self.schema[name]) for name in self.names}
        total = self.total
        if total is None:
            total = sum(map(row_count, self.source.blocks(self.names[:1])))
        if total != row_count(wanted):
            raise Breach(f"it has {total} rows in place of {row_count(wanted)}")
        require_same(self.reference, gather(wanted, self.rows))


class _Table(_Subject):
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
            raise Breach(f"it gave {row_count(block)} rows for {len(indices)} indices")
        if isinstance(self.source, Source) and not np.array_equal(asked, indices):
            raise Breach("it changed the array of indices")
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
        if getattr(self.source, "threads", 1) > 1 and isinstance(self.source, Source):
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
            raise Breach(f"it is {len(self.source)}, but was {self.total}")


class _Stream(_Subject):
    def read_reference(self) -> None:
        super().read_reference()
        self.rows = np.arange(self.count)

    def read(self, names: Sequence[str]) -> Block:
        return joined(list(self._first_rows(names)))

    def raw_blocks(self) -> list[Any]:
        return list(islice(filter(row_count, self.source.blocks(list(self.names))), 3))

    def _first_rows(self, names: Sequence[str]) -> Iterator[Block]:
        left = self.max_rows
        for given in self.source.blocks(list(names)):
            block = slice_rows(self.copy(given, names), 0, left)
            yield block
            if not (left := left - row_count(block)):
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


class _Pipelines:
    """The source under stages, beside the rows' numbers under the same stages."""

    def __init__(self, dataset: Dataset, open_source: Callable[[], Any], subject: _Subject):
        self._dataset, self._open, self._subject = dataset, open_source, subject
        self._numbers = from_arrays({"row": np.arange(subject.count)})

    def checks(self) -> Checks:
        return {
            "shuffled and sharded": self._sharded,
            "resumed": lambda: self._resumed(self._dataset),
            "resumed after opening it again": lambda: self._resumed(from_source(self._open())),
        }

    def _batches(self, rows: Dataset, ranks: int = 1, rank: int = 0, size: int = 7) -> Any:
        buffer_size = None if isinstance(self._subject, _Table) else 16
        rows = rows.take(self._subject.count).shuffle(buffer_size=buffer_size, seed=1)
        return rows.shard(ranks, rank, even=False).batch(size).create_dict_iterator()

    def _require(self, batches: Iterable[Block], numbers: Iterable[Block]) -> None:
        rows = joined(list(numbers)).get("row", np.arange(0))
        require_same(joined(list(batches)), gather(self._subject.reference, rows))

    def _sharded(self) -> None:
        # Each rank is a process with a source of its own.
        for rank in range(3):
            own = from_source(self._open()) if rank else self._dataset
            self._require(self._batches(own, 3, rank), self._batches(self._numbers, 3, rank))

    def _resumed(self, later: Dataset) -> None:
        size = max(self._subject.count // 5, 1)
        with self._batches(self._dataset, size=size) as first:
            received = list(islice(first, 2))
            state = json.loads(json.dumps(first.state_dict()))
        rest = self._batches(later, size=size)
        rest.load_state_dict(state)
        self._require([*received, *rest], self._batches(self._numbers))
