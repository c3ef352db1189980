"""A folder of image files as a table, labelled by its subfolders."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.catalog._decoders import Decoders
from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog.assembly import assemble
from feedline.catalog.errors import DatasetNotFoundError, SplitError
from feedline.catalog.folders import local_path, subfolders
from feedline.catalog.splits import Range
from feedline.catalog.tables import Origin, Part, StoredRows
from feedline.core import Dataset
from feedline.core.extend import digest_of_rows, reader, sampled_rows
from feedline.schema import Block, ClassLabel, DataError, Image, Schema, Text
from feedline.schema.casting import TEXT
from feedline.schema.columns import Indices
from feedline.schema.errors import listing

# The last ones cannot be decoded. They are listed so that they raise, and are not left out.
SUFFIXES = (
    *(".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"),
    *(".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".jp2", ".jxl"),
)
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(dev|eval|test(ing)?|train(ing)?|val(id(ation)?)?)(?![a-z])", re.IGNORECASE
)
_CLUTTER = ("__MACOSX", "__pycache__", "@eaDir")
OnePath = str | os.PathLike[str]


@reader
def read_images(
    folder: OnePath | Iterable[OnePath],
    split: str | None = None,
    *,
    shape: Iterable[int | None] = (None, None, 3),
    dtype: DTypeLike = np.uint8,
    classes: Sequence[str] | None = None,
    decoders: Decoders | None = None,
    as_supervised: bool = False,
) -> Dataset:
    """The columns `image`, `label` and `file_name`, in the order of the files' names.

    Args:
        folder: It holds `CLASS/FILE`, `SPLIT/CLASS/FILE`, or files with no label. A pattern or
            a list of files stands for those files in their common folder.
        split: A split string, where the first level of folders is splits.
        shape: Height, width and channels. Files are converted to the channels, and never resized.
        dtype: uint8 or uint16.
        classes: The names of the classes in the order of their ids. By default, sorted.
        decoders: By column, `SkipDecoding()` or a function of the file's bytes.
        as_supervised: Whether elements are `(image, label)` and not dicts.
    """
    root, files, folders = _find(folder)
    tops = sorted({name.split("/")[0] for name in files if "/" in name})
    if split is None and not classes and _are_splits(tops, files):
        raise SplitError(
            f"{root} has the splits {listing(tops)}; choose with split=. If they are classes, "
            "list them in classes=."
        )
    origin = _ImageFolder(root, files, folders, split is not None, classes)
    origin.describe(Image(tuple(shape), dtype, upright=True))
    return assemble(origin, "all" if split is None else split, decoders, as_supervised)


def _are_splits(tops: list[str], files: list[str]) -> bool:
    """Whether all are named as splits, or have folders where classes would have files.

    One such folder is enough if it is named as a split. Else they must repeat several subfolders.
    """
    named = {top for top in tops if _SPLIT_WORD.search(top)}
    nested = set(tops) - {name.split("/")[0] for name in files if name.count("/") == 1}
    inner = {
        tuple(name.split("/")[:2]) for name in files if name.split("/")[0] in nested and "/" in name
    }
    counts = Counter(subfolder for _, subfolder in inner).values()
    repeated = sum(count >= min(len(tops), 2) for count in counts)
    return bool(named & nested) or 0 < len(named) == len(tops) or repeated > 1


def _find(paths: OnePath | Iterable[OnePath]) -> tuple[Path, list[str], list[str]]:
    """A folder, and the image files and the folders below it, relative to it."""
    given = [local_path(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if len(given) == 1 and given[0].is_dir():
        root, found = given[0], sorted(_walk(str(given[0]), "", ()))
    else:
        names = [name for path in given for name in _expand(path)]
        root = Path(os.path.commonpath([os.path.dirname(name) for name in names] or ["/"]))
        found = [os.path.relpath(name, root) for name in names]
    if not (files := [name for name in found if not name.endswith("/")]):
        raise DatasetNotFoundError(f"there is no image file in {listing(map(str, given))}")
    return root, files, [name for name in found if name.endswith("/")]


def _expand(path: Path) -> list[str]:
    if path.is_dir():
        return sorted(f"{path}/{name}" for name in _walk(str(path), "", ()) if name[-1] != "/")
    if path.exists():
        return [str(path)]
    matches = [name for name in glob.glob(str(path), recursive=True) if _is_image(name)]
    if not matches:
        raise DatasetNotFoundError(f"there is no image file at {path}")
    return sorted(matches)


def _is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def _walk(folder: str, prefix: str, above: tuple[str, ...]) -> Iterator[str]:
    """Folders end in a slash. Links are followed, unless they lead back up."""
    if (real := os.path.realpath(folder)) in above:
        return
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in _CLUTTER:
            continue
        if entry.is_dir():
            yield f"{prefix}{entry.name}/"
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*above, real))
        elif _is_image(entry.name):
            yield prefix + entry.name


def _training_classes(root: Path, own: set[str]) -> list[str]:
    """A split must number the classes that it shares with the training split as that does."""
    words = ("train", "training")
    names = {*words, *(_SPLIT_WORD.sub(word, root.name).lower() for word in words)}
    for sibling in subfolders(root.parent):
        if sibling.name.lower() in names and sibling != root:
            theirs = {folder.name for folder in subfolders(sibling)}.difference(_CLUTTER)
            if own & theirs:
                return sorted(theirs) + sorted(own - theirs)
    return sorted(own)


class _ImageFolder(Origin):
    def __init__(
        self,
        root: Path,
        files: list[str],
        folders: list[str],
        has_splits: bool,
        classes: Sequence[str] | None,
    ):
        self._root, self._level = root, int(has_splits)
        self._files: dict[str, list[str]] = {}
        for name in files:
            if "/" in name or not has_splits:
                self._files.setdefault(name.split("/")[0] if has_splits else "files", []).append(
                    name
                )
        # An empty folder is a class too, or the ids of two splits could disagree.
        inside = [f for f in folders if not has_splits or f.split("/")[0] in self._files]
        own = {label for name in files + inside if (label := self._class_of(name))}
        names = sorted(own) if has_splits else _training_classes(root, own)
        labelled = any(map(self._class_of, files))
        self._label = ClassLabel(classes or names) if labelled else None

    def _class_of(self, name: str) -> str | None:
        parts = name.split("/")
        return parts[self._level] if len(parts) > self._level + 1 else None

    def describe(self, image: Image) -> None:
        label = {"label": self._label} if self._label else {}
        self.info = DatasetInfo(
            f"read_images({str(self._root)!r})",
            None,
            "",
            Schema({"image": image, **label, "file_name": Text()}),
            Splits({name: SplitInfo(name, len(files)) for name, files in self._files.items()}),
            ("image", "label") if label else None,
        )

    def part(self, rows: Range, wanted: Schema) -> Part:
        files = self._files[rows.split]
        names = list(map(self._class_of, files))
        if any(names) and not all(names):
            raise DataError(
                f"{self._root / files[names.index(None)]} is in no class's folder, unlike the "
                "other images. Move it, or name the files with a pattern."
            )
        try:
            ids = [self._label.str2int(name) if self._label and name else -1 for name in names]
        except DataError as error:
            raise DataError(f"{self._root}: the folder {error}") from None
        table = _Files(self._root, files, np.array(ids, np.int64), self.info.features.stored())
        return Part(table, rows.start, rows.stop)


class _Files(StoredRows):
    def __init__(self, root: Path, names: list[str], labels: Indices, schema: Schema):
        self._root, self._names, self._labels, self.schema = f"{root}/", names, labels, schema
        self._sizes = [self._status(i).st_size for i in sampled_rows(len(names)).tolist()]
        self.row_bytes = sum(self._sizes) // len(self._sizes)

    def __len__(self) -> int:
        return len(self._names)

    def _status(self, index: int) -> os.stat_result:
        return os.stat(self.place(index))

    def _read(self, index: int) -> bytes:
        with open(self.place(index), "rb", buffering=0) as file:
            return file.read()

    def gather(self, indices: Indices, columns: Sequence[str]) -> Block:
        block, numbers = {}, indices.tolist()
        if "image" in columns:
            block["image"] = np.fromiter(map(self._read, numbers), object, len(numbers))
        if "label" in columns:
            block["label"] = self._labels[indices]
        if "file_name" in columns:
            # A name that is not UTF-8 is shown with its bytes escaped.
            names = [os.fsencode(self._names[i]).decode(errors="backslashreplace") for i in numbers]
            block["file_name"] = np.array(names, TEXT)
        return block

    def place(self, index: int) -> str:
        return self._root + self._names[index]

    def fingerprint(self) -> Any:
        return [len(self), digest_of_rows(["\0".join(self._names), self._labels, self._sizes])]

    def identity(self) -> object:
        stamps = [(s.st_size, s.st_mtime_ns) for s in map(self._status, range(len(self)))]
        return self._root, self.fingerprint(), np.array(stamps)
