"""Running named checks, and the errors that report those which fail."""

from collections.abc import Callable
from typing import TypeAlias

from feedline.schema import FeedlineError

Checks: TypeAlias = dict[str, Callable[[], object]]
"""By what they try. A check fails by raising."""


class CheckFailure(Exception):
    """One way in which a source or a stage is wrong."""


class _ContractError(FeedlineError, AssertionError):
    _subject: str

    def __init__(self, problems: list[str]):
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n- ".join([f"the {self._subject} breaks its contract:", *self.problems])


class SourceCheckError(_ContractError):
    """A source breaks its contract.

    Args:
        problems: A line for each failed check. It is kept as the attribute of that name.
    """

    _subject = "source"


class StageCheckError(_ContractError):
    """A stage breaks its contract.

    Args:
        problems: A line for each failed check. It is kept as the attribute of that name.
    """

    _subject = "stage"


def run_checks(checks: Checks, error_class: type[_ContractError]) -> None:
    """Run all the checks, and then raise one error that lists those which failed."""
    problems = []
    for what, check in checks.items():
        try:
            check()
        except CheckFailure as failure:
            problems.append(f"{what}: {failure}")
        except Exception as error:
            problems.append(f"{what}: it raised {type(error).__name__}: {error}")
    if problems:
        raise error_class(problems)
