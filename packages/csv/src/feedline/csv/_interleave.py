"""The order in which TensorFlow reads several files: perhaps shuffled, and a few at a time."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from feedline.core import Stream
from feedline.csv._files import CsvFile
from feedline.csv._sources import CsvStream
from feedline.samplers import Permutation
from feedline.schema import Block
from feedline.schema.columns import interleave, row_count, slice_rows


class Interleaved(Stream):
    """Keeps `readers` files open, each in a slot, and takes a row from each slot in turn.

    A slot whose file has ended takes the next file, and loses that turn.
    """

    def __init__(self, stream: CsvStream, readers: int, seed: int | None, key: int | None = None):
        self._stream, self._readers, self._key = stream, readers, key
        self.schema, self.seed, self.skipped = stream.schema, seed, stream.skipped

    def shuffled(self, key: int) -> Stream:
        return Interleaved(self._stream, self._readers, self.seed, key)

    def blocks(self, columns: Sequence[str]) -> Iterator[Block]:
        files = self._stream.files
        order = range(len(files)) if self._key is None else Permutation(len(files), self._key)
        waiting = deque(files[number] for number in order)
        with self._stream.counting_skips():
            if self._readers == 1:
                yield from self._stream.of_files(list(waiting)).parsed(columns)
            else:
                yield from self._in_turns(waiting, columns)

    def _in_turns(self, waiting: deque[CsvFile], columns: Sequence[str]) -> Iterator[Block]:
        def next_slot() -> "_Slot":
            return _Slot(self._stream.of_files([waiting.popleft()], threads=1).parsed(columns))

        slots = [next_slot() for _ in range(min(self._readers, len(waiting)))]
        while slots:
            if rounds := min(slot.available() for slot in slots):
                turns = np.tile(np.arange(len(slots)), rounds)
                yield interleave([slot.take(rounds) for slot in slots], turns)
                continue
            continuing = []
            for slot in slots:
                if slot.available():
                    yield slot.take(1)
                    continuing.append(slot)
                elif waiting:
                    continuing.append(next_slot())
            slots = continuing

    def fingerprint(self) -> Any:
        return [self._stream.fingerprint(), self._readers, self.seed]

    def identity(self) -> object:
        return self._stream.identity(), self._readers

    def __repr__(self) -> str:
        return repr(self._stream)


class _Slot:
    def __init__(self, blocks: Iterator[Block]):
        self._blocks = blocks
        self._block: Block = {}

    def available(self) -> int:
        while not row_count(self._block) and (block := next(self._blocks, None)) is not None:
            self._block = block
        return row_count(self._block)

    def take(self, count: int) -> Block:
        taken = slice_rows(self._block, 0, count)
        self._block = slice_rows(self._block, count, row_count(self._block))
        return taken
