"""A fitted vocabulary, as it is applied to one column."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from feedline.preprocess._categories import Categories
from feedline.preprocess._ids import split_tags
from feedline.preprocess._keys import Values, as_keys, few_at_a_time, one_in_each_row, spelled
from feedline.preprocess._steps import Step
from feedline.preprocess._values import as_matrix
from feedline.schema import Column, DataError, Ragged, TextColumn
from feedline.schema.columns import concatenate
from feedline.schema.errors import excerpt
from feedline.schema.gaps import is_gap

_WIDEST_ROW = 1 << 24


def checked_separator(separator: str | None) -> str | None:
    if separator is not None and not (isinstance(separator, str) and separator.encode()):
        raise ValueError(f"separator must be text such as '|', got {excerpt(separator)}")
    return separator


def tags_of(column: Column, separator: str) -> Iterator[Ragged]:
    """Yield the tags of a few rows at a time."""
    values = one_in_each_row(column)
    for rows in few_at_a_time(len(values)):
        texts, offsets = as_keys(values[rows], text=True)
        data, ends, row_ends = split_tags(texts, offsets, separator.encode())
        yield Ragged.unchecked(TextColumn(data, ends), row_ends)


class VocabularyStep(Step):
    """Without a `width`, rows are lists of any length.

    If it `spells`, its column holds integers, which stand for their digits among values of text.
    `names` are what the user calls the categories, where the column holds codes for them.
    """

    kind = "vocabulary"
    categories: Categories

    def __init__(
        self,
        categories: Categories,
        width: int | None,
        separator: str | None = None,
        spells: bool = False,
        is_target: bool = False,
        names: Sequence[Any] | None = None,
    ):
        self.categories, self._separator = categories, checked_separator(separator)
        self._spells, self._is_target = bool(spells), bool(is_target)
        self._names = categories if names is None else Categories.of_values(True, names)
        if self._names.size != categories.size:
            raise DataError("it must have one name for each class")
        self.gives_lists = width is None
        self.reads_lists = width is None and separator is None
        self.width = 1 if width is None else operator.index(width)
        if not 0 < self.width <= _WIDEST_ROW:
            raise DataError(f"a row must have from 1 to {_WIDEST_ROW:,} values, not {width}")
        # Classes begin at 0, as losses expect, unless an input shares their ids.
        self._first_id = 0 if is_target and not categories.shared else 1
        self.sizes = [categories.size + self._first_id] * self.width
        self.version = 2 if separator or spells or is_target or categories.shared else 1

    def write(self, columns: Sequence[Column], out: NDArray[Any]) -> None:
        (column,) = columns
        values = one_in_each_row(column) if self.width == 1 else as_matrix(column, self.width)
        for rows in few_at_a_time(len(out)):
            items = values[rows] if self.width == 1 else np.ravel(values[rows])
            out[rows] = self._ids_of(items).reshape(-1, self.width)

    def lists(self, columns: Sequence[Column]) -> Ragged | NDArray[np.int64]:
        (column,) = columns
        if self._separator is None:
            return self._item_by_item(column)
        parts = [
            Ragged.unchecked(self._item_by_item(tags.values), tags.offsets)
            for tags in tags_of(column, self._separator)
        ]
        return concatenate(parts) if len(parts) > 1 else parts[0]

    def _item_by_item(self, column: Column) -> Ragged | NDArray[np.int64]:
        if isinstance(column, Ragged):
            return Ragged(self._item_by_item(column.values), column.offsets.copy(), column.shapes)
        if not isinstance(column, np.ndarray | TextColumn):
            raise DataError(f"it must hold lists, not {type(column).__name__}")
        items = column.reshape(-1) if isinstance(column, np.ndarray) else column
        return self._ids_of(items).reshape(column.shape)

    def _ids_of(self, values: Values) -> NDArray[np.int64]:
        ids = self.categories.ids_of(spelled(values) if self._spells else values)
        if self._is_target:
            if not ids.all():
                row = int(ids.argmin())
                raise _not_a_class(values[row : row + 1].tolist()[0])
            ids += self._first_id - 1
        return ids

    def vocabulary(self) -> list[Any]:
        return [None] * self._first_id + self._names.values

    def inverse(self, values: NDArray[Any], groups: Sequence[Column]) -> NDArray[Any]:
        names = self._names.array
        least, stop = self._first_id if self._is_target else 0, self._first_id + len(names)
        if values.dtype.kind not in "biuf":
            raise DataError(f"ids are integers, not {values.dtype}")
        if (wrong := (values < least) | (values >= stop) | (np.floor(values) != values)).any():
            raise DataError(
                f"{values[wrong][0]} is not an id from {least} to {stop - 1}. "
                "For scores, take their argmax first."
            )
        ids = values.astype(np.int64) - self._first_id
        if (is_known := ids >= 0).all():
            return names[ids]
        found = np.full(ids.shape, None, object)
        found[is_known] = names[ids[is_known]]
        return found

    def arguments(self) -> dict[str, Any]:
        own, width = self.categories, None if self.gives_lists else self.width
        values: dict[str, Any] = {"shared": own.shared} if own.shared else {"values": own.values}
        options = {"separator": self._separator, "spells": self._spells, "target": self._is_target}
        if self._names is not own:
            values["names"] = self._names.values
        return {"text": own.text, "width": width, **values} | {
            k: v for k, v in options.items() if v
        }

    @classmethod
    def loaded(cls, arguments: dict[str, Any], shared: dict[Any, Any]) -> Self:
        if "shared" in arguments:
            categories = shared[arguments["shared"]]
        else:
            categories = Categories.of_values(arguments["text"], arguments["values"])
        options: Any = map(arguments.get, ("separator", "spells", "target", "names"))
        return cls(categories, arguments["width"], *options)

    def accepts_floats(self, place: int) -> bool:
        return self.categories.fit_in_floats


def _not_a_class(value: Any) -> DataError:
    if is_gap(value):
        return DataError(
            "a class is missing, and a target is never filled. Leave such rows out with "
            "drop_missing, or leave the column out to predict."
        )
    return DataError(
        f"{excerpt(value)} is not one of the classes that were fitted. Fit on rows of every class, "
        "as split(stratify=) gives, or leave such rows out."
    )
