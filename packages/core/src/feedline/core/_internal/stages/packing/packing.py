"""The settings of `pack`, and the making of packs from rows, on tables and streams alike."""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import DICT, pick
from feedline.core._internal.plan.lineage import Columns
from feedline.core._internal.plan.traits import Traits
from feedline.core._internal.stages.packing._pieces import copy_pieces, number_pieces
from feedline.core.errors import PipelineError
from feedline.schema import Column, DataError, Ragged, Schema, Tensor
from feedline.schema.casting import NUMBER_KINDS, as_array, cast
from feedline.schema.columns import Indices
from feedline.schema.errors import listing

ID_COLUMNS = ("position_ids", "segment_ids")
MOST_ITEMS = 1 << 24


class Packing:
    _makes_ids = True

    def __init__(
        self,
        columns: Sequence[str],
        length: int,
        strategy: str,
        too_long: str,
        eos: Any,
        padding_values: Any,
    ):
        if not columns or len(set(columns)) < len(columns):
            raise ValueError(f"pack needs one or more different columns, got {list(columns)}")
        if taken := set(columns).intersection(ID_COLUMNS):
            raise PipelineError(f"pack makes the column {min(taken)!r} itself; rename yours")
        if length > MOST_ITEMS:
            raise ValueError(f"length can be at most {MOST_ITEMS:,}, got {length:,}")
        if strategy not in ("concat", "best_fit"):
            raise ValueError(f"strategy must be 'concat' or 'best_fit', got {strategy!r}")
        if too_long not in ("error", "split", "truncate"):
            raise ValueError(f"too_long must be 'error', 'split' or 'truncate', got {too_long!r}")
        self.columns, self.length = tuple(columns), length
        self.strategy, self.too_long = strategy, too_long
        self.eos = {} if eos is None else _eos_by_column(eos, self.columns)
        self.padding = dict.fromkeys(self.columns, 0)
        if padding_values is not None:
            self.padding |= _by_column(padding_values, self.columns, "padding_values")

    def for_columns(self, wanted: Columns) -> "Packing":
        """Return the same packing, which leaves out the ids if no later stage reads them."""
        packing = copy(self)
        packing._makes_ids = wanted is None or not wanted.isdisjoint(ID_COLUMNS)
        return packing

    @property
    def usual_bytes(self) -> int:
        """The size of a pack, if its items take four bytes each, as its ids do."""
        return self.length * 4 * (len(self.columns) + len(ID_COLUMNS))

    def settings(self) -> list[Any]:
        return [self.columns, self.length, self.strategy, self.too_long, bool(self.eos)]

    def traits(self, rows: Traits) -> Traits:
        names = (*self.columns, *ID_COLUMNS)
        return rows.after(names=names, form=DICT, has_loose_rows=False, mask=None)

    def schema(self, rows: Schema) -> Schema:
        features = {}
        for name in self.columns:
            if not rows and name not in rows:
                continue  # User code has had no row from which to learn its results.
            feature = pick(rows, [name], "pack")[name]
            _require_numbers(name, feature.shape, feature)
            features[name] = Tensor((self.length, *feature.shape[1:]), feature.dtype)
        return Schema(features | dict.fromkeys(ID_COLUMNS, Tensor((self.length,), np.int32)))

    def sequences(self, chunk: Chunk, names: Sequence[str] | None = None) -> Chunk:
        """Return the packed columns alone, or those with these `names`, each as a `Ragged`."""
        picked = pick(chunk.block, names or self.columns, "pack")
        block: Any = {name: _as_ragged(name, column) for name, column in picked.items()}
        first, *others = block
        for name in others:
            wanted, found = block[first].lengths, block[name].lengths
            if (differs := wanted != found).any():
                place = differs.argmax()
                raise DataError(
                    f"pack: row {chunk.rows[place]} has {wanted[place]} items in column {first!r}, "
                    f"but {found[place]} in {name!r}. Packed columns must be equally long."
                )
        return Chunk(block, chunk.rows, DICT, chunk.error)

    def sizes(self, sequences: Chunk) -> Indices:
        """Return how many items each row puts into packs, with its `eos`."""
        first: Any = sequences.block[self.columns[0]]
        sizes: Indices = first.lengths + bool(self.eos)
        if self.too_long == "truncate":
            return np.minimum(sizes, self.length)
        if self.too_long == "error" and (is_too_long := sizes > self.length).any():
            place = is_too_long.argmax()
            raise DataError(
                f"pack: row {sequences.rows[place]} has {sizes[place]} items"
                f"{' with its eos' if self.eos else ''} in column {self.columns[0]!r}, and a pack "
                f"holds {self.length}. Pass too_long='split' to go on in the next pack, or "
                "too_long='truncate' to drop the rest."
            )
        return sizes

    def packs(self, sequences: Chunk, sizes: Indices, pieces: Ragged) -> Chunk:
        """Return a pack for each list of pieces, which name the rows of `sequences`."""
        columns: dict[str, Any] = sequences.block
        block: Any = {name: self._filled(name, columns[name], sizes, pieces) for name in columns}
        if self._makes_ids:
            ids = number_pieces(pieces.values, pieces.offsets, self.length)
            block |= dict(zip(ID_COLUMNS, ids, strict=True))
        return Chunk(block, sequences.rows[pieces.values[pieces.offsets[:-1], 0]])

    def _filled(self, name: str, column: Ragged, sizes: Indices, pieces: Ragged) -> Column:
        values = np.ascontiguousarray(column.values)
        packs = np.empty((len(pieces), self.length, *values.shape[1:]), values.dtype)
        if packs.size:
            copy_pieces(
                pieces.values,
                pieces.offsets,
                values.reshape(-1).view(np.uint8),
                column.offsets,
                sizes,
                _item(self.eos[name], column, "eos", name) if self.eos else b"",
                _item(self.padding[name], column, "padding_values", name),
                packs.reshape(len(packs), -1).view(np.uint8),
            )
        return packs


def _by_column(given: Any, columns: Sequence[str], option: str) -> dict[str, Any]:
    values = dict(given) if isinstance(given, Mapping) else dict.fromkeys(columns, given)
    for name, value in values.items():
        if name not in columns:
            raise PipelineError(f"{option} names {name!r}, but pack has only {listing(columns)}")
        if np.ndim(value) or np.asarray(value).dtype.kind not in NUMBER_KINDS:
            raise TypeError(f"{option} must be a number, or a dict of numbers, got {given!r}")
    return values


def _eos_by_column(eos: Any, columns: Sequence[str]) -> dict[str, Any]:
    """A token's id would be a wrong weight in a mask, and padding a label that is never learnt."""
    values = _by_column(eos, columns, "eos")
    if not isinstance(eos, Mapping):
        values = {name: 1 for name in columns if "mask" in name}
        values |= {name: eos for name in columns if name in (columns[0], "labels")}
    if missing := [name for name in columns if name not in values]:
        example = ", ".join(f"{name!r}: {values.get(name, '...')}" for name in columns)
        raise PipelineError(
            f"pack cannot tell what ends a row in column {missing[0]!r}. Give eos a value for each "
            f"column, as in eos={{{example}}}."
        )
    return values


def _item(value: Any, column: Ragged, option: str, name: str) -> bytes:
    try:
        return np.full(column.values.shape[1:], cast(as_array(value), column.dtype)).tobytes()
    except DataError as error:
        raise DataError(
            f"pack: {option} for column {name!r}: {error}. Give the column a wider type, or give "
            f"{option} as a dict by column."
        ) from None


def _as_ragged(name: str, column: Any) -> Ragged:
    column = collated(column, name) if isinstance(column, list) else column
    _require_numbers(name, getattr(column, "shape", ())[1:], column)
    if isinstance(column, Ragged):
        return column
    rows, length, *rest = column.shape
    return Ragged.unchecked(column.reshape(rows * length, *rest), np.arange(rows + 1) * length)


def _require_numbers(name: str, shape: tuple[int | None, ...], holder: Any) -> None:
    """`holder` is a column or a feature, whose rows have this shape."""
    is_sparse = hasattr(holder, "size") and not isinstance(holder, np.ndarray)
    if not shape or None in shape[1:] or holder.dtype.kind not in NUMBER_KINDS or is_sparse:
        found = "dicts" if isinstance(holder, Mapping) else f"{holder.dtype} of shape {shape}"
        raise DataError(
            f"pack: column {name!r} holds {'sparse rows' if is_sparse else found}. It needs lists "
            "of numbers, or of arrays of one shape. Tokenise text with map first."
        )
