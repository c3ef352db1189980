"""An output that appears whole or not at all, and never in the place of the input."""

import errno
import inspect
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from feedline.core._internal.engine._recycling import recycling
from feedline.core._internal.methods.base import DatasetBase
from feedline.core._internal.plan.node import Node, walk
from feedline.core._internal.plan.traits import Fact
from feedline.core._internal.plugins.installed import (
    PROVIDERS,
    WRITERS,
    Plugin,
    choose_plugin,
    installed_plugins,
)
from feedline.core._internal.plugins.suffixes import format_of_name
from feedline.core._internal.sources.foreign import unwrapped
from feedline.core._internal.sources.nodes import SourceNode
from feedline.core._internal.store.manifest import is_cache
from feedline.core._internal.writing.drafts import open_draft, restrict_like
from feedline.core._internal.writing.images import untouched_images
from feedline.core._internal.writing.rows import Counted, RowsToWrite
from feedline.core._progress import progress_bar
from feedline.core.errors import FormatError, PipelineError
from feedline.core.files import COMPRESSION_SUFFIXES, redacted
from feedline.core.files._local import files_in

_XOPEN_FORMATS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}


def path_of_rank(path: str, node: Node) -> str:
    """Return the path with this rank in the place of `{rank}`, which several ranks must have."""
    if Fact.SEVERAL_RANKS in node.traits.history and "{rank}" not in path:
        raise PipelineError(
            "after shard each rank writes only its own rows, and would replace the others' file. "
            "Put {rank} in the path, as in 'part-{rank}.parquet'."
        )
    return path.replace("{rank}", str(node.traits.rank))


class Output:
    """Where `Dataset.write` writes. Making one refuses a bad path before any data is read.

    Args:
        path: As for `Dataset.write`.
        format: As for `Dataset.write`.
        options: They are passed to the writer.
        inputs: Files or folders that it must be as private as, beside those that the dataset reads.
    """

    def __init__(
        self,
        path: str,
        format: str | None,
        options: Mapping[str, Any],
        inputs: Iterable[Path] = (),
    ):
        if "://" in path:
            raise ValueError(f"{redacted(path)}: the output must be a local path")
        self._name, self._path = path, Path(os.path.realpath(os.path.expanduser(path)))
        self._plugin = _find_writer(path, format)
        self._writer, self._options, self._inputs = self._plugin.load(), options, list(inputs)
        parameters = inspect.signature(self._writer).parameters if options else {}
        self._takes_images = getattr(self._writer, "takes_image_files", False)
        if not any(each.kind == each.VAR_KEYWORD for each in parameters.values()):
            for key in options.keys() - parameters.keys():
                raise ValueError(f"{key}= does not apply to {self._plugin.name} output")
        suffix = Path(path).suffix.lower()
        is_packed = suffix in COMPRESSION_SUFFIXES and not f".{self._plugin.name}".endswith(suffix)
        self._compression = _XOPEN_FORMATS.get(suffix) if is_packed else None
        if is_packed and (not self._compression or self._plugin.name == "cache"):
            raise ValueError(f"{path}: only files are compressed, as {', '.join(_XOPEN_FORMATS)}")
        self._check_place()

    def _check_place(self) -> None:
        path, wants_folder = self._path, self._plugin.name == "cache"
        if not path.parent.is_dir():
            raise FileNotFoundError(errno.ENOENT, "No such folder", os.path.dirname(self._name))
        if not os.access(path if is_cache(str(path)) else path.parent, os.W_OK):
            raise PermissionError(errno.EACCES, "Its folder cannot be written to", self._name)
        if wants_folder and path.exists():
            if not (is_cache(str(path)) or (path.is_dir() and not any(path.iterdir()))):
                raise ValueError(f"{self._name} exists and is not a cache; name a new folder")
        elif path.exists() and not path.is_file():
            raise ValueError(f"{self._name} exists and is not a plain file")
        elif path.exists() and not os.access(path, os.W_OK):
            raise PermissionError(errno.EACCES, "It is read-only", self._name)

    def write(self, dataset: DatasetBase[Any]) -> int:
        """Write the rows, and return how many there were.

        Args:
            dataset: Any dataset.
        """
        node = dataset._node
        inputs = self._inputs + _local_files(node)
        if self._path.exists() and any(map(self._holds, inputs)):
            raise ValueError(f"{self._name} is the input, or part of it; write to another path")
        with progress_bar(f"writing {self._name!r}", " rows") as advance:
            export = self._export(node)
            images = untouched_images(node) if export is None and self._takes_images else {}
            counted = Counted(RowsToWrite(node, images) if export is None else export, advance)
            rows = dataset._then(SourceNode(counted)) if export is None else counted
            notes = {"utc": getattr(export, "utc", ()), "images": images}
            options = {**self._options, **{name: note for name, note in notes.items() if note}}
            self._publish(rows, counted, inputs, options)
        return counted.count

    def _holds(self, file: Path) -> bool:
        return file.exists() and any(map(self._path.samefile, (file, *file.parents)))

    def _export(self, node: Node) -> Any:
        """Return the rows of a bare source with the types and nulls that NumPy cannot hold."""
        form = getattr(self._writer, "input_form", None)
        source = unwrapped(node.source) if isinstance(node, SourceNode) else None
        return source.export(form) if form and hasattr(source, "export") else None

    def _publish(
        self, rows: Any, counted: Counted, inputs: list[Path], options: dict[str, Any]
    ) -> None:
        if is_cache(str(self._path)):  # A cache replaces its own contents in one step.
            restrict_like(self._path, inputs, self._path.parent)
            self._writer(rows, str(self._path), **options)
            return
        one_file = getattr(self._writer, "writes_one_file", False)
        with ExitStack() as drafts:
            draft = drafts.enter_context(open_draft(self._path, self._plugin.name, one_file))
            if not self._compression:
                counted.after_block = draft.flush_early
            recycling(partial(self._writer, rows, str(draft.path), **options))
            if self._compression:
                plain, draft = draft, drafts.enter_context(open_draft(self._path, "packed", True))
                _compress(plain.path, draft.path, self._compression)
            if self._path.exists():
                shutil.copymode(self._path, draft.path)
            restrict_like(draft.path, inputs, self._path.parent)
            draft.publish()


def _local_files(root: Node) -> list[Path]:
    sources = [node.cache_inputs() for node in walk(root) if isinstance(node, SourceNode)]
    return [Path(file.path) for file in files_in(sources) if file.path]


def _compress(path: Path, packed: Path, format: str) -> None:
    from xopen import xopen

    with path.open("rb") as plain, xopen(packed, "wb", threads=0, format=format) as target:
        shutil.copyfileobj(plain, target, 1 << 20)


def _find_writer(name: str, format: str | None) -> Plugin:
    writers = installed_plugins(WRITERS)
    known = {writer.name for writer in writers}
    suffix = Path(name).suffix
    is_folder = not suffix or name.endswith(os.sep) or is_cache(name)
    wanted = format or ("cache" if is_folder else format_of_name(name, known | {*PROVIDERS}))
    if wanted is None or wanted.lower().rpartition(":")[2].lstrip(".") not in known:
        package = PROVIDERS.get(wanted or "")
        is_absent = package and all(p.package != package for p in installed_plugins())
        raise FormatError(
            f"{name}: no installed plugin writes {format or suffix!r}. Choose from "
            f"{', '.join(sorted(known))}, by the suffix or with format=."
            + (f" {package} is not installed." if is_absent else "")
        )
    return choose_plugin(writers, wanted, name)
