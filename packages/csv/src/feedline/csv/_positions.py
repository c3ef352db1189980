"""Finding columns by their names, in files that may differ."""

from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any

from feedline.csv._faults import csv_error
from feedline.csv._files import CsvFile
from feedline.schema.errors import NameFinder, listing, unknown_column

Positions = dict[str, int]
"""Where each wanted column that a file has stands in its rows."""

_MOST_SUGGESTED_NAMES = 30


def all_names(files: list[CsvFile]) -> list[str]:
    """Return the first file's names, and then those that later files add."""
    names = list(files[0].header.names)
    for own in list(dict.fromkeys(file.header.names for file in files))[1:]:
        finder = NameFinder(own)
        matched = {finder.find(name) for name in names}
        names += [name for name in own if name not in matched]
    return names


def find_positions(
    files: list[CsvFile], names: Sequence[str], optional: Container[str] = ()
) -> dict[tuple[str, ...], Positions]:
    """Return the positions of `names` for each list of names that some file has.

    A file may lack only those that are `optional`.
    """
    found: dict[tuple[str, ...], Positions] = {}
    for file in files:
        if (own := file.header.names) not in found:
            finder, numbers = NameFinder(own), {name: i for i, name in enumerate(own)}
            found[own] = {n: numbers[m] for n in names if (m := finder.find(n)) is not None}
    for file in files:
        positions = found[file.header.names]
        if len(positions) < len(names) and (
            missing := [name for name in names if name not in positions and name not in optional]
        ):
            other = next(f for f in files if missing[0] in found[f.header.names])
            problem = f"it lacks the column {listing(missing)}, unlike {other.input.name}."
            raise csv_error(f"{problem} {_fix(names, found.values())}", file.input.name)
    return found


def _fix(names: Sequence[str], found: Collection[Positions]) -> str:
    common = [name for name in names if all(name in positions for positions in found)]
    if not common:
        return "The files have no column in common. Is header= right?"
    if len(names) > _MOST_SUGGESTED_NAMES:
        return "Give such columns a value with defaults=, or name the others with columns=."
    gaps = dict.fromkeys(name for name in names if name not in common)
    return (
        f"For gaps in those rows, pass defaults={gaps} (or values in place of None); to leave "
        f"such columns out, pass columns={common}."
    )


class ColumnFinder:
    """Finds the files' own name for a name or position that the user gives."""

    def __init__(self, names: Sequence[str], file: str):
        self._names, self._file = names, file
        self._finder = NameFinder(names)

    def find(self, wanted: str | int) -> str:
        if not isinstance(wanted, str) and -len(self._names) <= wanted < len(self._names):
            return self._names[wanted]
        if not isinstance(wanted, str) or (found := self._finder.find(wanted)) is None:
            raise unknown_column(wanted, self._names, self._file)
        return found

    def by_column(self, setting: Any) -> dict[str, Any]:
        """Return a setting by name, if it is a dict by column or one value for all."""
        if isinstance(setting, Mapping):
            return {self.find(name): value for name, value in setting.items()}
        return {} if setting is None else dict.fromkeys(self._names, setting)
