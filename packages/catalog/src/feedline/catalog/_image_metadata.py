"""The columns that `metadata.csv` or `metadata.jsonl` gives to the images in its folder."""

import io
import posixpath
import re
import unicodedata
import warnings
from collections.abc import Sequence

import numpy as np

from feedline.catalog._image_folders import ImageListing
from feedline.core import Dataset, read
from feedline.core.files import Input
from feedline.schema import Block, ClassLabel, Column, DataError, Schema, Text
from feedline.schema.columns import Indices, gather, rows_of
from feedline.schema.errors import excerpt, listing

_TO_IGNORE = "or pass metadata=False"


class Metadata:
    """The rows of all the metadata files of a listing. Each names an image in `file_name`."""

    def __init__(
        self, found: ImageListing, tables: dict[str, Dataset], classes: Sequence[str] | None
    ):
        self._found, self._tables = found, tables
        self._row_of_image: dict[str, int] = {}
        self._files: list[str] = []
        """The metadata file of each row."""
        for file, table in tables.items():
            self._add_names(file, table.select("file_name").to_arrays()["file_name"].tolist())
        rows = _joined(found, tables)
        features, self.columns = dict(rows.schema), dict(rows.to_arrays())
        del features["file_name"], self.columns["file_name"]
        if isinstance(features.get("label"), Text) and (
            classes or _has_text(self.columns["label"])
        ):
            features["label"] = self._as_classes(classes)
        self.schema = Schema(features)

    def _add_names(self, file: str, names: list[str]) -> None:
        for name in names:
            image = _normalized(
                posixpath.join(posixpath.dirname(file), str(name).replace("\\", "/"))
            )
            if image in self._row_of_image:
                raise DataError(
                    f"{self._found.place}/{file} has a second row for {excerpt(name)}. To keep "
                    f"both, read that file, and apply Compose to its column of paths; {_TO_IGNORE}."
                )
            self._row_of_image[image] = len(self._files)
            self._files.append(file)

    def _as_classes(self, classes: Sequence[str] | None) -> ClassLabel:
        """Turn the labels into ids. An empty one becomes -1."""
        written, which = np.unique(np.asarray(self.columns["label"]), return_inverse=True)
        names = [unicodedata.normalize("NFC", name.strip()) for name in written.tolist()]
        own = sorted(set(names) - {""})
        if not classes and len({name.casefold() for name in own}) < len(own):
            warnings.warn(
                f"{self._found.place}: some of the labels {listing(own)} differ only in case, and "
                "count as different classes. If that is meant, list them in classes=.",
                stacklevel=6,
            )
        try:
            feature = ClassLabel(classes or own)
            ids = [feature.str2int(name) if name else -1 for name in names]
        except DataError as error:
            raise DataError(f"{self._found.place}: in the metadata, {error}") from None
        self.columns["label"] = np.array(ids, np.int64)[which]
        return feature

    def problem_of(self, image: str) -> DataError | None:
        """Return what to raise for an image that no row names."""
        if _normalized(image) in self._row_of_image:
            return None
        return DataError(
            f"{self._found.place}/{image} has no row in {listing(self._tables)}. Add one, pass "
            f"on_error='skip', {_TO_IGNORE}."
        )

    def rows_without_images(self, folder: str) -> list[DataError]:
        """Return an error for each row that names a file below `folder` which is not there."""
        present = set(map(_normalized, self._found.names))
        return [
            DataError(
                f"{self._found.place}/{self._files[row]} has a row for {excerpt(image)}, which is "
                f"no image in the folder. Remove the row, pass on_error='skip', {_TO_IGNORE}."
            )
            for image, row in self._row_of_image.items()
            if image not in present
            and (image.startswith(folder) or self._files[row].startswith(folder))
        ]

    def of_images(self, images: list[str]) -> Block:
        rows: Indices = np.array(
            [self._row_of_image[_normalized(name)] for name in images], np.int64
        )
        return gather(self.columns, rows)


def read_metadata(found: ImageListing, classes: Sequence[str] | None) -> Metadata | None:
    tables = {}
    for name, file in found.metadata_files.items():
        table = _table(file, name.rpartition(".")[2])
        spelled = [n for n in table.schema if re.fullmatch(r"(?i)\s*file[ _-]?name\s*", n)]
        if "file_name" in spelled:
            tables[name] = table
        elif len(spelled) == 1:
            tables[name] = table.rename({spelled[0]: "file_name"})
        else:
            warnings.warn(
                f"{file.name} is left out, since it has no column 'file_name' that would say which "
                f"image each row describes. Rename that column, {_TO_IGNORE}.",
                stacklevel=4,
            )
    return Metadata(found, tables, classes) if tables else None


def _table(file: Input, format: str) -> Dataset:
    contents = io.BytesIO(b"".join(file.pieces(1 << 24)))
    contents.name = file.name
    return read(contents, format=format)


def _joined(found: ImageListing, tables: dict[str, Dataset]) -> Dataset:
    (first, table), *others = tables.items()
    if "image" in table.schema:
        raise DataError(f"{found.place}/{first} has a column 'image'. Rename it, {_TO_IGNORE}.")
    for file, other in others:
        if other.schema.keys() != table.schema.keys():
            raise DataError(
                f"{found.place}/{first} has the columns {listing(table.schema)}, but {file} has "
                f"{listing(other.schema)}. Read each one's folder by itself, {_TO_IGNORE}."
            )
    return table.concat([other for _, other in others]) if others else table


def _has_text(column: Column) -> bool:
    return any(text.strip() for text in rows_of(column))


def _normalized(path: str) -> str:
    """macOS spells the accents in a file's name otherwise than editors do."""
    return unicodedata.normalize("NFC", posixpath.normpath(path))
