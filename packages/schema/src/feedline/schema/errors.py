"""The base error, and the wording and name matching that errors share."""

from collections.abc import Iterable
from itertools import islice


class FeedlineError(Exception):
    """Base class of the errors that feedline raises about data and pipelines."""


class DataError(FeedlineError, ValueError):
    """A value, a row or a file is not what its schema or format allows."""


class UnknownColumnError(FeedlineError, KeyError, ValueError):
    """A column was named that does not exist."""

    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would print the message's repr


def unknown_column(name: object, known: Iterable[str], where: str) -> UnknownColumnError:
    """The error for a missing column, with the nearest name and the ones that exist."""
    from difflib import get_close_matches

    names = list(known)
    near = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return UnknownColumnError(
        f"{where}: there is no column {name!r}.{hint} The columns are {listing(names)}."
    )


class NameFinder:
    """Finds a name as it is written, or else in another letter case if only one name fits."""

    def __init__(self, names: Iterable[str]):
        self._exact = dict.fromkeys(names)
        self._folded: dict[str, str | None] = {}

    def find(self, name: str) -> str | None:
        if name in self._exact:
            return name
        if not self._folded:
            for known in self._exact:
                self._folded[known.casefold()] = None if known.casefold() in self._folded else known
        return self._folded.get(name.casefold())


def listing(items: Iterable[object], most: int = 20) -> str:
    """A comma-separated list of reprs that stays readable however many items there are."""
    shown = [excerpt(item) for item in islice(items, most + 1)]
    if len(shown) > most:
        shown[most] = "..."
    return ", ".join(shown) if shown else "none"


def excerpt(value: object, most: int = 80) -> str:
    """A short repr. Control characters in users' text come out escaped."""
    text = repr(value[: most + 1] if isinstance(value, str | bytes) else value)
    return text if len(text) <= most else text[:most] + "..."
