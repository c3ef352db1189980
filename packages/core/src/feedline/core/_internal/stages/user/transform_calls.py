"""Calling a `Transform` on blocks, and dealing with the rows that it refuses."""

import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.plan.chunk import size_in_bytes
from feedline.core._internal.plan.encoded import Encoded
from feedline.core._internal.stages.user.transform import RowError, Transform
from feedline.core._internal.workers.calls import Outcome, Work, rows_from, user_error
from feedline.core._internal.workers.skipping import TransientError, is_transient
from feedline.core._internal.workers.values import results_on_block
from feedline.samplers.keys import draws
from feedline.schema import Block, DataError
from feedline.schema.columns import Indices, concatenate, row_count, slice_rows


class Applying:
    """A transform as a function, which a session runs on the pool."""

    thread_safe = True

    def __init__(self, transform: Transform):
        self.transform = transform

    def __call__(self, block: Block, *keys: Any) -> Block:
        if keys and not np.ndim(keys[0]):  # This is a batch, with one key for all its rows.
            keys = (draws(np.arange(row_count(block)), int(keys[0])),)
        return self.transform.apply(dict(block), *keys)


class TransformCalls(NamedTuple):
    """Calls `function` with whole columns, and again with the rows around any that it refuses."""

    function: Callable[..., Any]
    name: str
    transform: Transform

    def run(self, work: Work, progress: Indices) -> Outcome:
        began, skips = time.perf_counter(), self.transform.skips_bad_rows
        counts = np.ones(len(work.rows), np.int64)
        parts: list[Block] = []
        refused: dict[int, Exception] = {}
        pending, tried_twice = [(0, len(counts))], set()
        must_agree, handled = skips and work.is_on_all_ranks, sys.exception()
        while pending:
            start, stop = pending.pop()
            try:
                if start < stop:
                    parts.append(self._results(work, start, stop))
            except RowError as error:
                bad = start + error.index
                if must_agree and bad not in tried_twice:
                    tried_twice.add(bad)  # The other ranks may not have met this failure.
                    pending += [(bad + 1, stop), (bad, bad + 1), (start, bad)]
                    continue
                kind = TransientError if must_agree and is_transient(error, handled) else DataError
                counts[bad], refused[bad] = 0, kind(_with_place(error, work, bad))
                pending += [(bad + 1, stop), (start, bad)] if skips else [(start, bad)]
            except Exception as error:
                return Outcome.failure(self._failure(error, work))
        columns = parts[0] if len(parts) == 1 else concatenate(parts) if parts else {}
        seconds, places = time.perf_counter() - began, sorted(refused)
        outcome = Outcome(columns, len(counts), None, seconds, size_in_bytes(columns))
        if skips:
            return outcome._replace(counts=counts, skipped=[refused[place] for place in places])
        return outcome._replace(done=places[0], error=refused[places[0]]) if places else outcome

    @property
    def _is_built_in(self) -> bool:
        return type(self.transform).__module__.startswith("feedline.")

    def _results(self, work: Work, start: int, stop: int) -> Any:
        block, *keys = work.arguments
        if stop - start < len(work.rows):
            block, keys = slice_rows(block, start, stop), [each[start:stop] for each in keys]
        try:
            if self._is_built_in:
                return self.function(block, *keys)
            return results_on_block(self.function, (block, *keys), stop - start)
        except RowError as error:
            if not 0 <= error.index < stop - start:
                raise IndexError(f"RowError names row {error.index} of {stop - start}") from error
            raise

    def _failure(self, error: Exception, work: Work) -> Exception:
        if self._is_built_in and isinstance(error, DataError | OSError):
            return error
        return user_error(self.name, rows_from(work.rows), error, work)


def _with_place(error: RowError, work: Work, index: int) -> str:
    """Only the text goes on, since a traceback would keep the block alive as long as a report."""
    block = work.arguments[0]
    values = (column[index] for column in block.values() if isinstance(column, np.ndarray))
    places = (value.place for value in values if isinstance(value, Encoded))
    return f"{next(places, f'row {work.rows[index]}')}: {error}"
