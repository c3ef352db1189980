"""The command's output, which is refused before the input is read if it is part of that."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from feedline.core import FormatError
from feedline.core.extend import Output
from feedline.schema import DataError

_FLAGS = {"format": "--to", "label": "--label", "dtype": "--dtype", "formulas": "--formulas"}


def output_for(source: str, name: str, to: str | None, options: dict[str, Any]) -> Output:
    inputs = _local_inputs(source)
    _refuse_to_replace_input(Path(os.path.realpath(os.path.expanduser(name))), name, source, inputs)
    given = {key: value for key, value in options.items() if value is not None}
    with naming_flags("format", "label", "dtype", "formulas"):
        return Output(name, to, given, inputs)


@contextmanager
def naming_flags(*options: str) -> Iterator[None]:
    """Reword the messages that name these options of `Dataset.write`."""
    try:
        yield
    except (DataError, FormatError, ValueError) as error:

        def flag(found: re.Match[str]) -> str:
            return f"{_FLAGS[found[1]]} {found[2] or ''}".strip()

        pattern = rf"(?<= )({'|'.join(options)})=(?:'(\w+)')?(?=[ .]|$)"
        if (message := re.sub(pattern, flag, f" {error}")[1:]) == str(error):
            raise
        raise type(error)(message) from None


def _local_names(source: str) -> set[str]:
    """Links, patterns, folders and URLs such as `zip://a.csv::b.zip` all name local files."""
    parts = (re.sub(r"^[\w+.-]+://", "", part) for part in source.split("::"))
    return {source, *map(os.path.expanduser, parts)}


def _local_inputs(source: str) -> list[Path]:
    names = _local_names(source)
    found = {each for name in names for each in (name, *glob.glob(name, recursive=True))}
    return [Path(os.path.realpath(name)) for name in found if os.path.exists(name)]


def _refuse_to_replace_input(out: Path, name: str, source: str, inputs: list[Path]) -> None:
    for text in _local_names(source):
        if glob.has_magic(text) and not os.path.exists(text) and _matches(out, text):
            raise ValueError(f"{name} is the input, or matches its pattern; write to another path")
    for path in inputs:
        replaces = out.exists() and any(map(out.samefile, (path, *path.parents)))
        if replaces or (path.is_dir() and _holds(path, out)):
            raise ValueError(f"{name} is the input, or part of it; write to another path")


def _matches(out: Path, pattern: str) -> bool:
    pattern = os.path.realpath(pattern)
    if "**" not in pattern:
        return out.match(pattern)
    return any(fnmatchcase(str(out), form) for form in (pattern, pattern.replace("**/", "")))


def _holds(folder: Path, out: Path) -> bool:
    if any(folder.samefile(parent) for parent in out.parents if parent.exists()):
        return True
    return any(entry.is_symlink() and entry.resolve() == out for entry in folder.rglob("*"))
