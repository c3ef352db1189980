"""From the rows that a Python source gave to named, typed columns."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from feedline.core._internal.engine.learning import features_in
from feedline.core._internal.plan.chunk import Chunk
from feedline.core._internal.plan.form import Form
from feedline.core._internal.workers.calls import Outcome
from feedline.core._internal.workers.declared import is_bare_dtype, with_declared_types
from feedline.core._internal.workers.json_results import JsonResults
from feedline.core._internal.workers.key_order import KeyOrder
from feedline.core._internal.workers.values import keeping_images
from feedline.core.errors import UserCodeError
from feedline.schema import Feature, FeatureLike, LabeledImage, Schema
from feedline.schema.columns import Indices
from feedline.schema.errors import listing


class RowFormat:
    """The names and types that the user declared for a source's columns.

    `convert` makes a private copy of a value that is no array or number.
    """

    def __init__(
        self,
        names: str | Sequence[str] | None,
        types: Sequence[FeatureLike | None] | None,
        schema: Any,
        convert: Callable[[Any], Any],
    ):
        listed = [names] if isinstance(names, str) else None if names is None else list(names)
        if schema is not None:
            self.declared = Schema(schema)
            if types is not None or listed not in (None, list(self.declared)):
                raise ValueError("give either schema= or column_names= and column_types=")
            listed = list(self.declared)
        else:
            if types is not None and len(types) != len(listed or ()):
                raise ValueError(f"there are {len(types)} column_types for the names {listed}")
            pairs = zip(listed or (), types or (), strict=False)
            self.declared = Schema({name: kind for name, kind in pairs if kind is not None})
        if listed is not None and not 0 < len(listed) == len(set(listed)):
            raise ValueError(f"column names must exist and differ, got {listed}")
        self.names = None if listed is None else tuple(listed)
        self._key_order = KeyOrder()
        self.json = JsonResults.of(self.names, self.declared)
        self.convert = partial(keeping_images, convert) if _has_masks(self.declared) else convert

    def chunk(self, outcome: Outcome, rows: Indices) -> Chunk:
        """Return the rows of `outcome` as far as the first that is bad."""
        if not outcome.done:
            return Chunk.empty(outcome.error)
        chunk = self._named(self._key_order.applied(outcome.columns), rows[: outcome.done])
        return with_declared_types(chunk.with_error(outcome.error), self.declared)

    def _named(self, columns: Any, rows: Indices) -> Chunk:
        if isinstance(columns, dict) and (self.names is None or set(self.names) <= columns.keys()):
            return Chunk({name: columns[name] for name in self.names or columns}, rows)
        parts = columns if isinstance(columns, tuple) else (columns,)
        names = self.names or tuple(f"column_{i + 1}" for i in range(len(parts)))
        if len(parts) != len(names) or (
            isinstance(columns, dict) and names[0] not in self.declared
        ):
            found = (
                f"the keys {listing(columns)}"
                if isinstance(columns, dict)
                else f"{len(parts)} values"
            )
            raise UserCodeError(
                f"row {rows[0]} has {found}, but the column names are {listing(names)}. "
                "Each row is a tuple with one value for each name, or a dict."
            )
        return Chunk(dict(zip(names, parts, strict=True)), rows, Form("tuple"))

    def schema(self, probe: Callable[[], Chunk]) -> Schema:
        """Return the declared features, and for the rest what the first rows show."""
        known = {name: f for name, f in self.declared.items() if not is_bare_dtype(f)}
        if self.names is not None and len(known) == len(self.names):
            return self.declared
        seen = features_in(probe())
        features = dict(self.declared) | seen | known
        return Schema({name: features[name] for name in self.names or seen if name in features})


def _has_masks(feature: Feature) -> bool:
    if isinstance(feature, Schema):
        return any(map(_has_masks, feature.values()))
    return isinstance(feature, LabeledImage)
