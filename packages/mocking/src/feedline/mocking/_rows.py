"""Fake rows, as the stored rows that the catalog decodes."""

import math
import os
import threading
import zlib
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from feedline.catalog.tables import StoredRows, holds_images, with_pixels
from feedline.core.extend import HasTransients
from feedline.mocking._draws import Draws
from feedline.schema import Block, Column, Feature, Image, LabeledImage, Schema, Sparse
from feedline.schema.columns import Indices, gather, read_parts, rows_of
from feedline.schema.trees import leaves, map_leaves

_USUAL_SIZE = 27


def seed_of(name: str) -> int:
    """Return the seed of a split or pattern with rows of its own. "train" keeps the usual ones."""
    return 0 if name == "train" else zlib.crc32(os.fsencode(name))


class _DrawnRows(StoredRows, HasTransients):
    """Each row's draws follow those of the row before, so rows are made in order and kept."""

    holds_gil = True
    _transients = ("_lock", "_draws", "_blocks")

    def __init__(self, features: Schema, count: int, seed: int, missing: float):
        self._features, self._count = features, count
        self._new_draws = partial(Draws, features, seed, missing)
        self._begin()
        for _, feature, sequences in leaves(features):
            shape = [None] if isinstance(feature, Sparse) else feature.shape
            sizes = [*(sequence.length for sequence in sequences), *shape]
            self.row_bytes += feature.dtype.itemsize * math.prod(n or _USUAL_SIZE for n in sizes)
        self._block_rows = self.rows_per_gather(list(features))

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return with_pixels(self._features).stored()

    def _begin(self) -> None:
        self._lock = threading.Lock()
        self._draws: Draws | None = self._new_draws()
        self._blocks: list[Block] = []

    def __len__(self) -> int:
        return self._count

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        if not len(indices):
            return Schema({name: self.schema[name] for name in columns}).collate([])

        def read(number: int, own: Indices) -> Block:
            self._draw_up_to(number)
            return gather({name: self._blocks[number][name] for name in columns}, own)

        numbers = indices // self._block_rows
        block: Block = read_parts(numbers, indices - numbers * self._block_rows, read)
        return block

    def _draw_up_to(self, number: int) -> None:
        with self._lock:
            while len(self._blocks) <= number:
                rows_left = self._count - len(self._blocks) * self._block_rows
                # A block that broke off has left the generators somewhere in its middle.
                draws, self._draws = self._draws or self._replayed(), None
                self._blocks.append(draws.block(min(self._block_rows, rows_left)))
                self._draws = draws

    def _replayed(self) -> Draws:
        draws = self._new_draws()
        for _ in self._blocks:
            draws.block(self._block_rows)
        return draws

    def place(self, row: int) -> str:
        return f"fake row {row}"


class FakeRows(StoredRows):
    """Random rows. Their images become files only for those who read them as files."""

    holds_gil = True

    def __init__(self, features: Schema, count: int, seed: int, missing: float = 0.0):
        self._drawn = _DrawnRows(features, count, seed, missing)
        self.schema, self.row_bytes = features.stored(), self._drawn.row_bytes
        self._features, self._settings = features, [count, seed, missing]

    def __len__(self) -> int:
        return len(self._drawn)

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block = self._drawn.gather(indices, columns)
        for name in columns:
            if holds_images(feature := self._features[name]):
                block[name] = map_leaves(feature, _storing).decode_column(block[name])
        return block

    def as_pixels(self, wanted: Schema) -> StoredRows | None:
        # A user's kind of image may decode its files in a way of its own.
        kinds = {type(leaf.feature) for leaf in leaves(wanted) if isinstance(leaf.feature, Image)}
        is_plain = kinds <= {Image, LabeledImage}
        return self._drawn if is_plain and wanted == self._features else None

    def place(self, row: int) -> str:
        return self._drawn.place(row)

    def fingerprint(self) -> Any:
        return [self._features.to_json(), *self._settings]

    identity = fingerprint


class _AsFiles(Feature):
    """It "decodes" pixels to files, so that sequences and dicts of images can do the same."""

    def __init__(self, image: Image):
        self._image = image

    def decode_column(self, stored: Column) -> Column:
        return np.array(self._image.as_pngs(rows_of(stored), compress=False), object)


def _storing(feature: Feature) -> Feature:
    return _AsFiles(feature) if isinstance(feature, Image) else feature.stored()
