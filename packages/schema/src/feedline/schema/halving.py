"""Finding the row that made a whole block fail, so that the usual path need not track rows."""

from collections.abc import Callable

from feedline.schema.errors import DataError

Errors = type[Exception] | tuple[type[Exception], ...]


def first_bad_row(count: int, are_good: Callable[[int, int], bool]) -> int:
    """Return the first bad one of `count` rows, of which at least one is bad.

    `are_good(start, stop)` is asked only when the rows before `start` are known to be good. It may
    look at those too, if a row can be bad because of the earlier ones.
    """
    start, stop = 0, count
    while stop - start > 1:
        middle = (start + stop) // 2
        if are_good(start, middle):
            start = middle
        else:
            stop = middle
    return start


def first_refused_row(
    count: int, attempt: Callable[[int, int], object], errors: Errors = DataError
) -> int:
    """Like `first_bad_row`, for an `attempt` that raises one of the `errors` for bad rows."""

    def are_good(start: int, stop: int) -> bool:
        try:
            attempt(start, stop)
        except errors:
            return False
        return True

    return first_bad_row(count, are_good)
