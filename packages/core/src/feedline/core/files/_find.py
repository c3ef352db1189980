"""From what users write for "these files" to a list of inputs."""

import errno
import glob
import os
import re
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, Any, TypeAlias

from feedline.core.errors import MissingFileError
from feedline.core.files._compression import COMPRESSION_SUFFIXES
from feedline.core.files._inputs import CopiedInput, Input, LocalInput, RemoteInput, redacted
from feedline.core.files._local import MappedFile

OnePath: TypeAlias = str | os.PathLike[str] | IO[Any]
Paths: TypeAlias = OnePath | Iterable[OnePath]


class FoundFiles(list[Input]):
    """The inputs that `find_files` found, as a list that also knows their folders."""

    def __init__(self) -> None:
        self.folders: list[list[str]] = []
        """For each input, the folders between it and the folder or pattern that was named."""


def find_files(
    paths: Paths,
    suffixes: Sequence[str],
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> FoundFiles:
    """The inputs that paths, patterns, folders, URLs and open files stand for, in the order given.

    A pattern or a folder gives its files sorted by name. A folder gives those with one of
    `suffixes`, compressed or not; only if it has none are its subfolders searched.
    """
    inputs = FoundFiles()
    for path in listed(paths):
        if hasattr(path, "read"):
            inputs.append(CopiedInput.of_file(path, compression))
        elif re.match(
            r"[a-zA-Z][\w+.-]+(://|::)", text := os.fsdecode(path)
        ) and not text.startswith("file://"):
            inputs += _remote(text, suffixes, compression, storage_options or {})
        else:
            inputs += (_local(name, compression) for name in _expand(text, suffixes))
        root = "" if hasattr(path, "read") else re.split(r"[*?[]", text)[0].rpartition("://")[2]
        for source in inputs[len(inputs.folders) :]:
            below = source.name.partition(root)[2] if root else ""
            inputs.folders.append([name for name in below.split("/")[:-1] if name])
    return inputs


def listed(paths: Paths) -> list[Any]:
    """One path or open file, or several, as a list."""
    single = isinstance(paths, str | bytes | os.PathLike) or hasattr(paths, "read")
    given: list[Any] = [paths] if single else list(paths)  # type: ignore[arg-type]
    if not given:
        raise ValueError("the list of files is empty")
    return given


def _expand(text: str, suffixes: Sequence[str]) -> list[str]:
    path = os.path.expanduser(text.removeprefix("file://"))
    if os.path.isdir(path):
        root = glob.escape(path)
        return _in_folder(
            path,
            suffixes,
            lambda pattern: filter(
                os.path.isfile, glob.glob(os.path.join(root, pattern), recursive=True)
            ),
        )
    if os.path.exists(path):
        return [path]
    matches = sorted(name for name in glob.glob(path, recursive=True) if os.path.isfile(name))
    if not matches:
        problem = "No file matches" if re.search(r"[*?[]", path) else "No such file"
        raise MissingFileError(
            errno.ENOENT, f"{problem} (the current folder is {os.getcwd()})", text[:500]
        )
    return matches


def _in_folder(
    folder: str, suffixes: Sequence[str], search: Callable[[str], Iterable[str]]
) -> list[str]:
    endings = tuple(
        suffix + packed for suffix in suffixes for packed in ("", *COMPRESSION_SUFFIXES)
    )
    for pattern in ("*", "**/*"):
        found = [name for name in search(pattern) if name.lower().endswith(endings)]
        # Hidden files, and the locks that spreadsheets leave beside an open file, are no data.
        if found := sorted(n for n in found if not os.path.basename(n).startswith((".", "~$"))):
            return found
    problem = f"No {' or '.join(suffixes)} file in this folder; name the files with a pattern"
    raise MissingFileError(errno.ENOENT, problem, redacted(folder))


def _local(path: str, compression: str | None) -> Input:
    if stat.S_ISREG(os.stat(path).st_mode):
        return LocalInput(MappedFile(path), compression)
    with open(path, "rb") as pipe:
        return CopiedInput.of_file(pipe, compression)


def _remote(
    url: str, suffixes: Sequence[str], compression: str | None, options: Mapping[str, Any]
) -> list[Input]:
    try:
        import fsspec
    except ImportError as error:
        raise ImportError(
            f"reading {redacted(url)} needs fsspec: pip install 'fsspec[http]'"
        ) from error
    filesystem, path = fsspec.url_to_fs(url, **options)
    names = [path]
    if not path.startswith(("http://", "https://")) and not filesystem.isfile(path):
        if filesystem.isdir(path):
            names = _in_folder(
                url, suffixes, lambda pattern: filesystem.glob(f"{path.rstrip('/')}/{pattern}")
            )
        elif not (names := sorted(filesystem.glob(path))):
            raise MissingFileError(errno.ENOENT, "No file matches", redacted(url))
    return [RemoteInput(filesystem, name, compression) for name in names]
