"""All that a preprocessor has learnt, and how it turns columns into outputs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline.preprocess._frames import as_lists, column_of, holds_objects, is_one_row
from feedline.preprocess._inputs import by_gap_rules, find_name, in_columns, own_name
from feedline.preprocess._outputs import Output
from feedline.preprocess._side_table import SideTable
from feedline.preprocess._steps import Part
from feedline.preprocess._values import as_floats
from feedline.schema import Column, DataError, Feature, Schema
from feedline.schema.columns import materialize, row_count
from feedline.schema.errors import listing, unknown_column


@dataclass(frozen=True)
class Fitted:
    inputs: Schema
    lookups: list[SideTable]
    outputs: list[Output]
    target_columns: Schema
    """The columns that only targets read, and that a request need not have."""
    targets: list[Output]

    def __post_init__(self) -> None:
        if not (self.inputs and self.outputs):
            raise DataError("it has no outputs")
        known = set(self.inputs)
        for table in self.lookups:
            _require(table.keys, known, "a lookup")
            known.update(table.values)
        for output in self.outputs:
            _require(output.columns, known, f"output {output.name!r}")
        for target in self.targets:
            _require(target.columns, known.union(self.target_columns), f"target {target.name!r}")

    def parts(self) -> Iterator[Part]:
        return (part for output in (*self.outputs, *self.targets) for part in output.parts)

    @cached_property
    def by_name(self) -> dict[str, Output]:
        return {output.name: output for output in (*self.outputs, *self.targets)}

    @cached_property
    def _features(self) -> dict[str, Feature]:
        return {**self.inputs, **self.target_columns}

    @cached_property
    def _groups(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts() for name in part.groups))

    @cached_property
    def _lowest_rank(self) -> tuple[str, int]:
        return min(((name, len(f.shape)) for name, f in self.inputs.items()), key=lambda n: n[1])

    def transform(self, block: Any, needs_targets: bool) -> dict[str, Any]:
        names = {name: find_name(name, block) for name in self.inputs}
        inputs, wanted = list(names.values()), list(self.outputs)
        for target in self.targets:
            own = [name for name in target.columns if name in self.target_columns]
            # An input whose name differs only in case is not the target's column.
            if not own or {own_name(name, block) for name in own}.difference(inputs, [None]):
                names |= {name: find_name(name, block) for name in own}
                wanted.append(target)
            elif needs_targets:
                raise DataError(
                    f"the rows have a label and no {listing(own)}, so the target would stay as it "
                    f"is. Put with_label({target.name!r}) after the preprocessor."
                )
        given = {name: block[own] for name, own in names.items()}
        first, dimensions = self._lowest_rank
        if is_row := is_one_row(given[first], dimensions):
            given = {name: [value] for name, value in given.items()}
        columns, rows = self._columns_from(given, self.lookups)
        results: dict[str, Any] = {output.name: output.make(columns, rows) for output in wanted}
        if is_row:
            results = {name: column[0] for name, column in results.items()}
        replaced = {own for name, own in names.items() if name not in self._groups}
        for name in block.keys():  # noqa: SIM118  Not every table iterates over its names.
            if name not in replaced and name not in results:
                results[name] = block[name]
        for name in self._groups:
            if name not in names and name not in results:  # It comes from a lookup.
                results[name] = columns[name][0] if is_row else materialize(columns[name])
        return results

    def inverse(self, name: str, values: Any, block: Any) -> Any:
        if (output := self.by_name.get(name)) is None:
            raise unknown_column(name, self.by_name, "inverse")
        if not output.groups:
            return output.inverse(values, {}, 1)
        if block is None:
            raise TypeError(
                f"{name!r} is scaled by group; pass the rows that have {listing(output.groups)}, "
                f"as in inverse({name!r}, values, batch)"
            )
        # A request has only the key of a group that comes from a lookup.
        joins = any(g not in self.inputs and not own_name(g, block) for g in output.groups)
        names = self.inputs if joins else output.groups
        given = {own: block[find_name(own, block, "inverse")] for own in names}
        first, dimensions = self._lowest_rank if joins else (output.groups[0], 0)
        if is_one_row(given[first], dimensions):
            given = {own: [value] for own, value in given.items()}
        return output.inverse(values, *self._columns_from(given, self.lookups if joins else []))

    def vocabulary(self, name: str) -> list[Any]:
        parts = [part for part in self.parts() if part.step.categories]
        steps = [step for columns, step in parts if columns[0] == name]
        if not steps and name in self.by_name:
            steps = [step for _, step in self.by_name[name].parts if step.categories]
        if not steps:
            raise unknown_column(name, dict.fromkeys(p.columns[0] for p in parts), "vocabulary")
        first, *others = (step.vocabulary() for step in steps)
        if any(other != first for other in others):
            raise ValueError(
                f"{name!r} has several vocabularies. Name a column, an output or a target that has "
                "one."
            )
        return first

    def _columns_from(
        self, given: dict[str, Any], lookups: list[SideTable]
    ) -> tuple[dict[str, Any], int]:
        """Return the columns as training saw them, with what `lookups` add, and their length."""
        columns = {}
        for name, values in given.items():
            try:
                columns[name] = _as_in_training(values, self._features.get(name))
            except DataError as error:
                raise in_columns([name], error) from None
        rows = row_count(columns)
        for table in lookups:
            columns |= table.find([columns[name] for name in table.keys])
        return columns, rows


def _require(columns: Iterable[str], known: set[str], reader: str) -> None:
    for column in columns:
        if column not in known:
            raise DataError(f"{reader} reads {column!r}, which is no input")


def _as_in_training(values: Any, feature: Feature | None) -> Column:
    if feature is None:
        return column_of(values)
    column = column_of(values, keeps_nulls=bool(feature.gaps))
    if None in feature.shape and holds_objects(column):
        column = as_lists(column.tolist())  # Nulls alone do not show that they stand for lists.
    if feature.gaps:
        column = by_gap_rules(column, feature)
    dtype = feature.dtype
    is_short_float = dtype.kind == "f" and dtype.itemsize < 8
    if not is_short_float or not isinstance(column, np.ndarray) or column.dtype == dtype:
        return column
    # Training saw 0.1 rounded to this dtype, and so must a request.
    with np.errstate(over="ignore"):
        return as_floats(column.reshape(-1), 1).astype(dtype).reshape(column.shape)
