"""A folder of image files as a table, labelled by its subfolders."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from feedline.catalog._decoders import Decoders
from feedline.catalog._image_folders import OnePath, are_splits, find_images, ordered_classes
from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog.assembly import assemble
from feedline.catalog.errors import SplitError
from feedline.catalog.splits import SplitRange
from feedline.catalog.tables import RowRange, SplitProvider, StoredRows
from feedline.core import Dataset
from feedline.core.extend import digest_of_rows, reader, sampled_rows
from feedline.core.files import MappedFile
from feedline.schema import Block, ClassLabel, DataError, Image, Schema, Text
from feedline.schema.casting import TEXT
from feedline.schema.columns import Indices
from feedline.schema.errors import listing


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
    """Read image files as the columns `image`, `label` and `file_name`, in order of their names.

    Args:
        folder: It holds `CLASS/FILE`, `SPLIT/CLASS/FILE`, or files with no label. A pattern or
            a list of files stands for those files in their common folder.
        split: A split string, where the first level of folders is splits.
        shape: Height, width and channels. Files are converted to the channels, and never resized.
        dtype: uint8 or uint16.
        classes: The names of the classes in the order of their ids. By default, sorted.
        decoders: By column, `SkipDecoding()` or a function of the file's bytes.
        as_supervised: Whether elements are `(image, label)` and not dicts.

    Raises:
        DatasetNotFoundError: There is no image file.

    Example:
        >>> from pathlib import Path
        >>> from PIL import Image
        >>> from feedline.catalog import read_images
        >>> for name in ("cat", "dog"):
        ...     Path("pets", name).mkdir(parents=True)
        ...     Image.new("RGB", (8, 6)).save(f"pets/{name}/1.png")
        >>> row = read_images("pets")[1]
        >>> row["image"].shape, int(row["label"])
        ((6, 8, 3), 1)
    """
    root, files, folders = find_images(folder)
    tops = sorted({name.split("/")[0] for name in files if "/" in name})
    if split is None and not classes and are_splits(tops, files):
        raise SplitError(
            f"{root} has the splits {listing(tops)}; choose with split=. If they are classes, "
            "list them in classes=."
        )
    provider = _ImageFolder(root, files, folders, split is not None, classes)
    provider.describe(Image(tuple(shape), dtype, upright=True))
    return assemble(provider, "all" if split is None else split, decoders, as_supervised)


class _ImageFolder(SplitProvider):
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
                split = name.split("/")[0] if has_splits else "files"
                self._files.setdefault(split, []).append(name)
        # An empty folder is a class too, or the ids of two splits could disagree.
        inside = [f for f in folders if not has_splits or f.split("/")[0] in self._files]
        own = {label for name in files + inside if (label := self._class_of(name))}
        names = sorted(own) if has_splits else ordered_classes(root, own)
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

    def row_range(self, rows: SplitRange, wanted: Schema) -> RowRange:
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
        return RowRange(table, rows.start, rows.stop)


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
        block: Block = {}
        numbers = indices.tolist()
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
        stamps = np.empty((len(self), 2), np.int64)
        # A cache is no more readable than the files named here. One of each kind stands for all.
        by_access: dict[tuple[str, int, int], int] = {}
        for index, name in enumerate(self._names):
            status = self._status(index)
            stamps[index] = status.st_size, status.st_mtime_ns
            by_access.setdefault((os.path.dirname(name), status.st_mode, status.st_gid), index)
        files = [MappedFile(self.place(index)).identity() for index in by_access.values()]
        return self._root, self.fingerprint(), stamps, files
