"""An output that appears whole or not at all, and never in the place of the input."""

import errno
import glob
import os
import re
import shutil
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from feedline.cli._drafts import open_draft, restrict_like
from feedline.cli._opening import takes
from feedline.core import FormatError
from feedline.core.extend import (
    PROVIDERS,
    WRITERS,
    Plugin,
    choose_plugin,
    format_of_name,
    installed_plugins,
    is_cache,
)
from feedline.core.files import COMPRESSION_SUFFIXES, redacted

_XOPEN_FORMATS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


class Output:
    """Everything that can be refused is refused on construction, before the input is read."""

    def __init__(self, name: str, to: str | None, options: dict[str, Any], source: str):
        if "://" in name:
            raise ValueError(f"{redacted(name)}: the output must be a local path")
        self.name, self._path = name, Path(os.path.realpath(os.path.expanduser(name)))
        self._inputs = _local_inputs(source)
        _refuse_to_replace_input(self._path, name, source, self._inputs)
        self._plugin = _find_writer(name, to)
        self._writer = self._plugin.load()
        self._options = {key: value for key, value in options.items() if value is not None}
        for key in self._options:
            if not takes(self._writer, key, or_any=True):
                raise ValueError(f"--{key} does not apply to {self._plugin.name} output")
        suffix = Path(name).suffix.lower()
        is_packed = suffix in COMPRESSION_SUFFIXES and not f".{self._plugin.name}".endswith(suffix)
        self._compression = _XOPEN_FORMATS.get(suffix) if is_packed else None
        if is_packed and (not self._compression or self._plugin.name == "cache"):
            raise ValueError(f"{name}: only files are compressed, as {', '.join(_XOPEN_FORMATS)}")
        self._check_place()

    def _check_place(self) -> None:
        path, wants_folder = self._path, self._plugin.name == "cache"
        if not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "No such folder", os.path.dirname(self.name))
        if not os.access(path if is_cache(str(path)) else path.parent, os.W_OK):
            raise PermissionError(errno.EACCES, "Its folder cannot be written to", self.name)
        if wants_folder and path.exists():
            if not (is_cache(str(path)) or (path.is_dir() and not any(path.iterdir()))):
                raise ValueError(f"{self.name} exists and is not a cache; name a new folder")
        elif path.exists() and not path.is_file():
            raise ValueError(f"{self.name} exists and is not a plain file")
        elif path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "It is read-only", self.name)

    @property
    def input_form(self) -> str | None:
        """The form of a source's `export` that the writer takes in place of a dataset."""
        return getattr(self._writer, "input_form", None)

    def write(self, rows: Any, **options: Any) -> None:
        def write_to(path: Path) -> None:
            self._writer(rows, str(path), **self._options, **options)

        if is_cache(str(self._path)):  # A cache replaces its own contents in one step.
            restrict_like(self._path, self._inputs, self._path.parent)
            write_to(self._path)
            return
        one_file = getattr(self._writer, "writes_one_file", False)
        with ExitStack() as drafts:
            draft = drafts.enter_context(open_draft(self._path, self._plugin.name, one_file))
            write_to(draft.path)
            if self._compression:
                plain, draft = draft, drafts.enter_context(open_draft(self._path, "packed", True))
                _compress(plain.path, draft.path, self._compression)
            if self._path.exists():
                shutil.copymode(self._path, draft.path)
            restrict_like(draft.path, self._inputs, self._path.parent)
            draft.publish()


def _compress(path: Path, packed: Path, format: str) -> None:
    from xopen import xopen

    with path.open("rb") as plain, xopen(packed, "wb", threads=0, format=format) as target:
        shutil.copyfileobj(plain, target, 1 << 20)


def _find_writer(name: str, to: str | None) -> Plugin:
    writers = installed_plugins(WRITERS)
    known = {writer.name for writer in writers}
    suffix = Path(name).suffix
    is_folder = not suffix or name.endswith(os.sep) or is_cache(name)
    wanted = to or ("cache" if is_folder else format_of_name(name, known | {*PROVIDERS}))
    if wanted is None or wanted.lower().rpartition(":")[2].lstrip(".") not in known:
        package = PROVIDERS.get(wanted or "")
        is_absent = package and all(p.package != package for p in installed_plugins())
        raise FormatError(
            f"{name}: no installed plugin writes {to or suffix!r}. Choose from "
            f"{', '.join(sorted(known))}, by the suffix or with --to."
            + (f" {package} is not installed." if is_absent else "")
        )
    try:
        return choose_plugin(writers, wanted, name)
    except FormatError as error:
        raise FormatError(str(error).replace("format=", "--to ")) from None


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
