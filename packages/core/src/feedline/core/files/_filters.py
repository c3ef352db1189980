"""Filters as pyarrow spells them, and what the `key=value` folders of a file decide of them."""

import operator
from collections.abc import Callable, Container, Iterable, Sequence
from datetime import date, datetime
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from feedline.core.files._partitions import partition_columns
from feedline.schema import DataError
from feedline.schema.errors import excerpt, listing

_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_MEMBERSHIPS = ("in", "not in")
_TRUTHS = {"true": True, "false": False, "1": True, "0": False}


class Condition(NamedTuple):
    """A test of one column.

    Args:
        column: Its name.
        op: A comparison such as ">=", or "in" or "not in".
        value: What it is compared with. For "in" and "not in", a tuple of values.
    """

    column: str
    op: str
    value: Any


Clauses: TypeAlias = tuple[tuple[Condition, ...], ...]
"""A row passes if it meets all the conditions of any one clause."""


def parse_filters(filters: Any) -> Clauses:
    """Return the clauses of a `filters` option.

    Args:
        filters: A list of `(column, op, value)` that must all hold, or a list of such lists, of
            which one must.

    Example:
        >>> from feedline.core.files import parse_filters
        >>> parse_filters([("day", ">=", 2)])
        ((Condition(column='day', op='>=', value=2),),)
    """
    if not _is_list(filters) or not all(map(_is_list, filters)):
        raise ValueError(
            "filters is a list such as [('day', '>=', 2)], or a list of such lists; "
            f"got {excerpt(filters)}"
        )
    clauses = [filters] if isinstance(filters[0][0], str) else filters
    return tuple(tuple(map(_condition, clause)) for clause in clauses)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0


def _condition(given: Any) -> Condition:
    if not _is_list(given) or len(given) != 3 or not isinstance(given[0], str):
        raise ValueError(f"a filter is (column, op, value), got {excerpt(given)}")
    column, op, value = given
    if op not in (*_COMPARISONS, *_MEMBERSHIPS):
        known = listing([*_COMPARISONS, *_MEMBERSHIPS], 10)
        raise ValueError(f"the filter on {column!r} has the op {excerpt(op)}; use one of {known}")
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    if is_collection != (op in _MEMBERSHIPS):
        wanted = "one value" if is_collection else "a list of values"
        raise ValueError(f"{column!r} {op} takes {wanted}, got {excerpt(value)}")
    if value is None:
        raise ValueError(
            f"no value is {op} None. For nulls, pass ({column!r}, 'in', [None]) or use 'not in'."
        )
    if isinstance(value, set | frozenset):  # Its order differs between processes.
        value = sorted(value, key=repr)
    return Condition(column, op, tuple(map(_plain, value)) if is_collection else _plain(value))


def _plain(value: Any) -> Any:
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        return value  # Python's own times have no nanoseconds.
    if type(value).__module__.startswith("pyarrow"):
        return value.as_py()
    return value.item() if isinstance(value, np.generic) else value


def undecided_clauses(
    clauses: Clauses, folders: Sequence[Sequence[str]], taken: Container[str] = ()
) -> list[Clauses]:
    """Return, for each file, what is left of a filter once its partitions are put in.

    With no clause left, no row of the file passes. With an empty clause, every row does.

    Args:
        clauses: What `parse_filters` returned.
        folders: For each file, the names of its folders.
        taken: The names of the files' own columns, of which folders decide nothing.

    Raises:
        DataError: A folder's value cannot be compared with that of a condition.
    """
    partitions = partition_columns(folders, taken=taken)
    keys = [key for key in partitions if any(c.column == key for own in clauses for c in own)]
    kinds = {key: partitions[key].feature.dtype.kind for key in keys}

    def left_of(texts: tuple[str | None, ...]) -> Clauses:
        known = dict(zip(keys, texts, strict=True))
        return tuple(
            tuple(each for each in clause if each.column not in known)
            for clause in clauses
            if all(_holds(c, known[c.column], kinds[c.column]) for c in clause if c.column in known)
        )

    by_file = [tuple(partitions[key].texts[n] for key in keys) for n in range(len(folders))]
    left = {texts: left_of(texts) for texts in dict.fromkeys(by_file)}
    return [left[texts] for texts in by_file]


def _holds(condition: Condition, text: str | None, kind: str) -> bool:
    """As in pyarrow, a null fails every comparison, and is `in` only a list that has `None`."""
    column, op, value = condition
    if op in _MEMBERSHIPS:
        others = (Condition(column, "=", each) for each in value if each is not None)
        is_in = None in value if text is None else any(_holds(c, text, kind) for c in others)
        return is_in == (op == "in")
    if text is None:
        return False
    try:
        return bool(_COMPARISONS[op](*_comparable(text, kind, value)))
    except (KeyError, TypeError, ValueError):
        raise DataError(
            f"filters: the folder {column}={text} cannot be compared with {excerpt(value)}"
        ) from None


def _comparable(text: str, kind: str, value: Any) -> tuple[Any, Any]:
    """Read the folder as the value's type, or a value that is text as the column's type."""
    if isinstance(value, str):
        parsers: dict[str, Callable[[str], Any]] = {"T": str, "M": date.fromisoformat}
        parse = parsers.get(kind, int)
        return parse(text), parse(value)
    if isinstance(value, bool):
        return _TRUTHS[text.lower()], value
    if isinstance(value, date):
        return (datetime if isinstance(value, datetime) else date).fromisoformat(text), value
    if isinstance(value, np.datetime64):
        return np.datetime64(text), value
    return int(text) if text.lstrip("-").isdecimal() else float(text), value
