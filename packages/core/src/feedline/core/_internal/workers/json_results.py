"""Keeping the results of user code that are `Json` from being taken apart into arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from feedline.core._internal.workers._json_calls import RowCall
from feedline.core._internal.workers.values import RefusedValueError
from feedline.schema import DataError, Feature, Json, JsonColumn
from feedline.schema.columns import dump_json, holds_json


class _JsonText(bytes):
    """A value as JSON, which is also a copy that its owner can no longer change."""


# These two say nothing of their column, and take the kind of its other rows.
_NULL, _EMPTY = _JsonText(b"null"), _JsonText(b"[]")


class JsonResults(NamedTuple):
    """Which of a function's results are `Json`.

    A declared one always is. So is a `Json` argument that is handed back, and a dict or a list of
    dicts that takes the name of one.
    """

    names: tuple[str, ...] | None
    """Those of the results, if they are given by position."""
    declared: frozenset[str]
    given: tuple[tuple[str, int, str | None], ...]
    """For each `Json` argument: its column, its position, and its key if it is within a dict."""

    @classmethod
    def of(
        cls,
        names: tuple[str, ...] | None,
        declared: Mapping[str, Feature],
        arguments: Sequence[Any] = (),
        inputs: Sequence[str] | None = None,
    ) -> "JsonResults | None":
        """Return the rules for a function that is called on these columns, if it needs any."""
        given: list[tuple[str, int, str | None]] = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, dict):
                given += [(key, place, key) for key, part in argument.items() if holds_json(part)]
            elif holds_json(argument):
                given.append((inputs[place] if inputs else "", place, None))
        own = frozenset(name for name, feature in declared.items() if isinstance(feature, Json))
        return cls(names, own, tuple(given)) if given or own else None

    def wrapped(self, function: Callable[..., Any]) -> Callable[..., Any]:
        watched = self.declared.union(name for name, _, _ in self.given)

        def call(*arguments: Any) -> Any:
            values = self.values_in(arguments)  # Now, since the function may change its row.
            return self.kept(function(*arguments), values)

        def keep(result: Any, row: dict[str, Any]) -> Any:
            return self.kept(result, self.values_in([row]))

        takes_row = self.given and all(place == 0 and key for _, place, key in self.given)
        return RowCall(function, watched, keep) if takes_row and self.names is None else call

    def values_in(self, arguments: Sequence[Any]) -> dict[str, Any]:
        return {
            name: arguments[place] if key is None else arguments[place][key]
            for name, place, key in self.given
        }

    def kept(self, result: Any, values: Mapping[str, Any] = {}) -> Any:
        """Return a result in which each `Json` value is text, given those of the arguments."""
        names = self.names or ()
        if isinstance(result, tuple):
            return tuple(
                self._kept_value(names[place] if place < len(names) else "", part, values)
                for place, part in enumerate(result)
            )
        if isinstance(result, dict) and (len(names) != 1 or names[0] in result):
            return {name: self._kept_value(name, part, values) for name, part in result.items()}
        return self._kept_value(names[0] if names else "", result, values)

    def _kept_value(self, name: str, value: Any, values: Mapping[str, Any]) -> Any:
        if name not in self.declared:
            if name in values and (value is None or (type(value) is list and not value)):
                return _NULL if value is None else _EMPTY
            is_container = isinstance(value, dict | list)
            given = values.values() if is_container else [values.get(name, _NULL)]
            if not any(value is own for own in given):
                return _text_if_json(value) if is_container and name in values else value
        try:
            return _JsonText(dump_json(value))
        except DataError as error:
            raise RefusedValueError(f"column {name!r}: {error}") from None


def _text_if_json(value: Any) -> Any:
    """A list of numbers or a dict of arrays was made from JSON, and is meant to be arrays."""
    if isinstance(value, dict):
        is_json = not any(hasattr(part, "__array__") for part in value.values())
    else:
        is_json = any(isinstance(item, dict) for item in value)
    try:
        return _JsonText(dump_json(value)) if is_json else value
    except DataError:
        return value


def with_json_columns(columns: Any) -> Any:
    """Return collected results with a `JsonColumn` for each list that holds a kept value."""
    if isinstance(columns, dict):
        return {name: with_json_columns(column) for name, column in columns.items()}
    if isinstance(columns, tuple):
        return tuple(map(with_json_columns, columns))
    if not isinstance(columns, list) or _JsonText not in set(map(type, columns)):
        return columns
    telling = [row for row in columns if row is not _NULL and row is not _EMPTY]
    if telling and _JsonText not in set(map(type, telling)):
        return [None if row is _NULL else np.empty(0) if row is _EMPTY else row for row in columns]
    return JsonColumn.join([row if type(row) is _JsonText else dump_json(row) for row in columns])
