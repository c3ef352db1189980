"""check_source."""

from collections.abc import Mapping
from typing import Any

from feedline.mocking._check_contract import problems_of
from feedline.schema import FeedlineError


class SourceCheckError(FeedlineError, AssertionError):
    """A source breaks its contract. `problems` has a line for each failed check."""

    def __init__(self, problems: list[str]):
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n- ".join(["the source breaks its contract:", *self.problems])


def check_source(
    source: Any, *, expected: Mapping[str, Any] | None = None, max_rows: int = 1000
) -> None:
    """Test a table or a stream against its contract, and raise `SourceCheckError` if it fails.

    Args:
        source: A table, a stream or a `Dataset` with at least one row. Better, a function that
            opens one: then a state is also resumed in a second instance, as after a restart.
        expected: All its rows, as columns by name. Without them, values can only be compared
            with each other, and rows that the source never shows are not missed.
        max_rows: How many rows to read from a larger source.
    """
    if max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, got {max_rows}")
    is_opener = callable(source) and (isinstance(source, type) or not hasattr(source, "schema"))
    if problems := problems_of(source if is_opener else lambda: source, expected, max_rows):
        raise SourceCheckError(problems)
