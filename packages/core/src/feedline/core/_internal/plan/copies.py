"""Changed copies of the frozen records that every stage and every pass makes."""

from typing import Any, TypeVar

T = TypeVar("T")


def changed(record: T, **changes: Any) -> T:
    """Like `dataclasses.replace`, which takes ten times as long for a record of many fields."""
    copy = object.__new__(type(record))
    fields = vars(copy)
    fields.update(vars(record), **changes)
    if len(fields) != len(vars(record)):
        raise TypeError(f"{type(record).__name__} has no {fields.keys() - vars(record).keys()}")
    return copy
