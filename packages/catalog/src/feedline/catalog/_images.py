"""A folder of image files as a table, labelled by its subfolders."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from feedline.catalog._decoders import Decoders, has_function
from feedline.catalog._image_files import ImageFiles, RemoteImageFiles
from feedline.catalog._image_folders import ImageListing, OnePath, are_splits
from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog.assembly import assemble
from feedline.catalog.errors import SplitError
from feedline.catalog.splits import SplitRange
from feedline.catalog.tables import DecodedTable, RowRange, SplitProvider
from feedline.core import Dataset
from feedline.core.extend import Skipped, available_cpus, map_in_order, reader, source_of
from feedline.core.files import partition_columns
from feedline.schema import Block, ClassLabel, DataError, Feature, Image, Schema, Text
from feedline.schema.columns import gather
from feedline.schema.errors import listing

_OWN_COLUMNS = ("image", "label", "file_name")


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
    on_error: Literal["raise", "skip"] = "raise",
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """Read image files as the columns `image`, `label` and `file_name`, in order of their names.

    Args:
        folder: It holds `CLASS/FILE`, `SPLIT/CLASS/FILE`, or files with no label. A pattern or
            a list of files stands for those files in their common folder. It may be a URL.
        split: A split string, where the first level of folders is splits.
        shape: Height, width and channels. Files are converted to the channels, and never resized.
        dtype: uint8 or uint16.
        classes: The names of the classes in the order of their ids. By default, sorted.
        decoders: By column, `SkipDecoding()` or a function of the file's bytes.
        as_supervised: Whether elements are `(image, label)` and not dicts.
        on_error: "skip" decodes every file once, now, leaves out those that fail, and lists them
            in the dataset's `skipped`.
        storage_options: Passed to fsspec for URLs.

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
    if on_error not in ("raise", "skip"):
        raise ValueError(f"on_error must be 'raise' or 'skip', got {on_error!r}")
    if on_error == "skip" and has_function(decoders):
        raise ValueError(
            "on_error='skip' cannot try the functions in decoders=. Pass SkipDecoding() there, "
            "and call them in map(..., on_error='skip')."
        )
    found = ImageListing(folder, storage_options)
    holders = set(found.parents) - {""}
    tops = sorted({holder.split("/")[0] for holder in holders})
    if split is None and not classes and are_splits(tops, holders):
        raise SplitError(
            f"{found.place} has the splits {listing(tops)}; choose with split=. If they are "
            "classes, list them in classes=."
        )
    image = Image(tuple(shape), dtype, upright=True)
    skipped = Skipped() if on_error == "skip" else None
    provider = _ImageFolder(found, image, split is not None, classes, skipped)
    dataset = assemble(provider, "all" if split is None else split, decoders, as_supervised)
    if skipped:
        table = source_of(dataset)
        assert isinstance(table, DecodedTable)
        table.skipped = skipped
        shown = "\n".join(f"  {error}" for error in skipped.places[:3])
        warnings.warn(
            f"skipped {skipped.count:,} bad images; `skipped` on the dataset lists them:\n{shown}",
            stacklevel=3,
        )
    return dataset


class _ImageFolder(SplitProvider):
    def __init__(
        self,
        found: ImageListing,
        image: Image,
        has_splits: bool,
        classes: Sequence[str] | None,
        skipped: Skipped | None,
    ):
        self._found, self._level, self._skipped = found, int(has_splits), skipped
        self._rows: dict[str, list[int]] = {}
        """The positions in the listing of each split's files."""
        if has_splits:
            for number, parent in enumerate(found.parents):
                if parent:
                    self._rows.setdefault(parent.partition("/")[0], []).append(number)
        else:
            self._rows["files"] = list(range(len(found.names)))
        self._classes = {parent: self._class_of(parent) for parent in set(found.parents)}
        # An empty folder is a class too, or the ids of two splits could disagree.
        inside = [f for f in found.folders if not has_splits or f.split("/")[0] in self._rows]
        own = set(filter(None, [*self._classes.values(), *map(self._class_of, inside)]))
        names = sorted(own) if has_splits else found.ordered_classes(own)
        labelled = any(self._classes.values())
        self._label = ClassLabel(classes or names) if labelled else None
        self._partitions = partition_columns(found.partition_folders(), taken=_OWN_COLUMNS)

        label = {"label": self._label} if self._label else {}
        partitions = {name: column.feature for name, column in self._partitions.items()}
        self.info = DatasetInfo(
            f"read_images({found.place!r})",
            None,
            "",
            Schema({"image": image, **label, "file_name": Text(), **partitions}),
            Splits({name: SplitInfo(name, len(rows)) for name, rows in self._rows.items()}),
            ("image", "label") if label else None,
        )

    def _class_of(self, folder: str) -> str | None:
        parts = folder.split("/")
        return parts[self._level] if folder and len(parts) > self._level else None

    def row_range(self, rows: SplitRange, wanted: Schema) -> RowRange:
        numbers = self._rows[rows.split]
        table = self._table(numbers)
        if self._skipped is None:
            return RowRange(table, rows.start, rows.stop)
        bad = _bad_images(table, range(rows.start, rows.stop), self.info.features["image"])
        if len(bad) == rows.stop - rows.start:
            raise DataError(f"no image can be read. The first: {bad[rows.start]}")
        for error in bad.values():
            self._skipped.add(error)
        if bad:
            table = self._table([each for row, each in enumerate(numbers) if row not in bad])
        return RowRange(table, rows.start, rows.stop - len(bad))

    def _table(self, numbers: list[int]) -> ImageFiles:
        found = self._found
        files = [found.names[number] for number in numbers]
        names = [self._classes[found.parents[number]] for number in numbers]
        if any(names) and not all(names):
            raise DataError(
                f"{found.place}/{files[names.index(None)]} is in no class's folder, unlike the "
                "other images. Move it, or name the files with a pattern."
            )
        try:
            by_name = {
                name: self._label.str2int(name) if self._label and name else -1
                for name in dict.fromkeys(names)
            }
        except DataError as error:
            raise DataError(f"{found.place}: the folder {error}") from None
        ids = [by_name[name] for name in names]
        partitions = {name: column.values for name, column in self._partitions.items()}
        columns: Block = gather(partitions, np.array(numbers)) | {"label": np.array(ids, np.int64)}
        kind = ImageFiles if found.is_local else RemoteImageFiles
        return kind(found, files, columns, self.info.features.stored())


def _bad_images(table: ImageFiles, rows: range, image: Feature) -> dict[int, DataError]:
    """Decode each file once, so that the good ones stay a table that can be shuffled."""

    def problem(row: int) -> DataError | None:
        stored = table.gather(np.array([row]), ["image"])["image"]
        try:
            image.decode_column(stored)
        except DataError as error:
            return DataError(f"{table.place(row)}: column 'image': {error}")
        return None

    problems = map_in_order(problem, rows, available_cpus())
    return {row: error for row, error in zip(rows, problems, strict=True) if error is not None}
