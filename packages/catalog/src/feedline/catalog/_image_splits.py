"""The splits and classes of a folder of images, and the table of each split."""

from collections.abc import Sequence

import numpy as np

from feedline.catalog._image_files import ImageFiles, RemoteImageFiles
from feedline.catalog._image_folders import ImageListing
from feedline.catalog._image_metadata import Metadata
from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog.splits import SplitRange
from feedline.catalog.tables import RowRange, SplitProvider
from feedline.core.extend import Skipped, available_cpus, map_in_order
from feedline.core.files import partition_columns
from feedline.schema import Block, ClassLabel, DataError, Feature, Image, Schema, Text
from feedline.schema.columns import Indices, gather

_OWN_COLUMNS = ("image", "label", "file_name")


class ImageFolder(SplitProvider):
    def __init__(
        self,
        found: ImageListing,
        image: Image,
        has_splits: bool,
        classes: Sequence[str] | None,
        skipped: Skipped | None,
        metadata: Metadata | None,
    ):
        self._metadata, described = metadata, metadata.schema if metadata else Schema()
        self._found, self._level, self._skipped = found, int(has_splits), skipped
        self._rows = _rows_of_splits(found) if has_splits else {"files": np.arange(len(found.runs))}
        """The positions in the listing of each split's files."""
        self._classes = list(map(self._class_of, found.holders))
        # An empty folder is a class too, or the ids of two splits could disagree.
        inside = [f for f in found.folders if not has_splits or f.split("/")[0] in self._rows]
        own = set(filter(None, [*self._classes, *map(self._class_of, inside)]))
        names = sorted(own) if has_splits else found.ordered_classes(own)
        labelled = any(self._classes)
        self._has_own_labels = "label" in described
        """Whether the metadata gives the labels, so that the folders need not be classes."""
        classes = None if self._has_own_labels else classes
        self._label = ClassLabel(classes or names) if labelled else None
        self._partitions = partition_columns(found.partition_folders(), taken=_OWN_COLUMNS)

        label = {"label": self._label} if self._label else {}
        partitions = {name: column.feature for name, column in self._partitions.items()}
        features = Schema({"image": image, **label, "file_name": Text(), **partitions, **described})
        self.info = DatasetInfo(
            f"read_images({found.place!r})",
            None,
            "",
            features,
            Splits({name: SplitInfo(name, len(rows)) for name, rows in self._rows.items()}),
            ("image", "label") if "label" in features else None,
        )

    def _class_of(self, folder: str) -> str | None:
        parts = folder.split("/")
        return parts[self._level] if folder and len(parts) > self._level else None

    def row_range(self, rows: SplitRange, wanted: Schema) -> RowRange:
        numbers = self._rows[rows.split]
        if self._metadata:
            numbers, rows = self._described(self._metadata, numbers, rows)
        table = self._table(numbers)
        if self._skipped is None:
            return RowRange(table, rows.start, rows.stop)
        bad = _bad_images(table, range(rows.start, rows.stop), self.info.features["image"])
        if len(bad) == rows.stop - rows.start:
            raise DataError(f"no image can be read. The first: {bad[rows.start]}")
        for error in bad.values():
            self._skipped.add(error)
        if bad:
            table = self._table(np.delete(numbers, list(bad)))
        return RowRange(table, rows.start, rows.stop - len(bad))

    def _described(
        self, metadata: Metadata, numbers: Indices, rows: SplitRange
    ) -> tuple[Indices, SplitRange]:
        """Return the files that have a row of metadata, and which of those `rows` then are."""
        problems = [metadata.problem_of(self._found.names[number]) for number in numbers.tolist()]
        errors = metadata.rows_without_images(f"{rows.split}/" if self._level else "")
        errors += filter(None, problems[rows.start : rows.stop])
        start, stop = (problems[:end].count(None) for end in (rows.start, rows.stop))
        for error in errors:
            if self._skipped is None or start == stop:
                raise error
            self._skipped.add(error)
        kept = numbers[[problem is None for problem in problems]]
        return kept, rows._replace(start=start, stop=stop)

    def _table(self, numbers: Indices) -> ImageFiles:
        found = self._found
        is_all = len(numbers) == len(found.names)
        files = found.names if is_all else [found.names[number] for number in numbers.tolist()]
        partitions = {name: column.values for name, column in self._partitions.items()}
        columns: Block = gather(partitions, numbers)
        if self._metadata:
            columns |= self._metadata.of_images(files)
        kind = ImageFiles if found.is_local else RemoteImageFiles
        return kind(found, files, self._labels(numbers), columns, self.info.features.stored())

    def _labels(self, numbers: Indices) -> Indices:
        """Return the id of each file's folder, or -1."""
        found = self._found
        runs, ids = found.runs[numbers], np.full(len(self._classes), -1)
        for run in np.flatnonzero(np.bincount(runs)).tolist():
            if self._label and (name := self._classes[run]):
                try:
                    ids[run] = self._label.str2int(name)
                except DataError as error:
                    raise DataError(f"{found.place}: the folder {error}") from None
        labels: Indices = ids[runs]
        if labels.min() < 0 <= labels.max() and not self._has_own_labels:
            raise DataError(
                f"{found.place}/{found.names[numbers[labels.argmin()]]} is in no class's folder, "
                "unlike the other images. Move it, or name the files with a pattern."
            )
        return labels


def _rows_of_splits(found: ImageListing) -> dict[str, Indices]:
    """A split is a folder at the top."""
    tops = [holder.partition("/")[0] for holder in found.holders]
    ids = {top: number for number, top in enumerate(dict.fromkeys(tops))}
    splits = np.array([ids[top] for top in tops])[found.runs]
    return {top: np.flatnonzero(splits == number) for top, number in ids.items() if top}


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
