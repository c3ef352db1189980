"""Finding image files, and telling the folders of splits from those of classes."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from feedline.catalog.errors import DatasetNotFoundError
from feedline.core.errors import MissingFileError
from feedline.core.files import SPLIT_WORD, Input, Listing, list_files, listed

# The last ones cannot be decoded. They are listed so that they raise, and are not left out.
SUFFIXES = (
    *(".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm"),
    *(".tif", ".tiff", ".webp", ".avif", ".heic", ".heif", ".jp2", ".jxl"),
)
_METADATA = ("metadata.csv", "metadata.jsonl")
OnePath = str | os.PathLike[str]


def are_splits(tops: list[str], holders: set[str]) -> bool:
    """Whether the top folders are splits, and not classes, given the folders that hold images.

    They are if all have names like "train"; if one with such a name holds only folders; or if
    those that hold only folders repeat the names of several subfolders.
    """
    named = {top for top in tops if SPLIT_WORD.search(top)}
    nested = set(tops) - holders
    inner = {tuple(name.split("/")[:2]) for name in holders if name.split("/")[0] in nested}
    counts = Counter(subfolder for _, subfolder in inner).values()
    repeated = sum(count >= min(len(tops), 2) for count in counts)
    return bool(named & nested) or 0 < len(named) == len(tops) or repeated > 1


class ImageListing:
    """The images at some paths, by their names below the folder that they have in common."""

    def __init__(self, paths: OnePath | Iterable[OnePath], options: Mapping[str, Any] | None):
        listings = [_listing(path, options) for path in listed(paths)]
        first = listings[0]
        self.is_local = first.is_local
        if any(listing.is_local != self.is_local for listing in listings):
            raise ValueError("images are read from a disk or from URLs, not both. Use concat().")
        self._listings = listings = [_images_alone(each) for each in listings]
        self.metadata_files: dict[str, Input] = {}
        """By their names below the root. Only a folder that is read whole has them."""
        self.folders: list[str] = []
        """The folders, even empty ones."""
        if len(listings) == 1 and first.folders is not None:
            self.root, self.names = self._absolute(first.root), listings[0].relatives
            self.folders = [folder.relative for folder in first.folders]
            if len(self.names) < len(first.files):
                described = (file for file in first.files if file.name.lower() in _METADATA)
                self.metadata_files = {file.relative: first.input(file) for file in described}
        else:
            whole = [self._absolute(file.path) for each in listings for file in each.files]
            self.root = os.path.commonpath([os.path.dirname(path) for path in whole])
            self.names = [os.path.relpath(path, self.root or os.curdir) for path in whole]
        parents = [name.rpartition("/")[0] for name in self.names]
        runs = [(parent, len(list(own))) for parent, own in groupby(parents)]
        self.holders = [parent for parent, _ in runs]
        """The folder of each run of images. What follows from it is worked out once for all."""
        self.runs = np.repeat(np.arange(len(runs)), [length for _, length in runs])
        """The number of each image's run."""
        self.place = first.describe(self.root)
        """What messages call the root."""

    def _absolute(self, path: str) -> str:
        return os.path.abspath(path) if self.is_local else path

    def partition_folders(self) -> list[list[str]]:
        """Return each image's folders below the path that found it, if any has a partition."""
        if not any("=" in "".join(listing.relatives) for listing in self._listings):
            return []
        return [file.folders for listing in self._listings for file in listing.files]

    def inputs(self, names: list[str]) -> list[Input]:
        files = ((listing, file) for listing in self._listings for file in listing.files)
        by_name = dict(zip(self.names, files, strict=True))
        return [listing.input(file, "none") for listing, file in map(by_name.__getitem__, names)]

    def ordered_classes(self, own: set[str]) -> list[str]:
        """Order the classes so that they get the ids that they have in a training folder nearby."""
        (parent, name), words = os.path.split(self.root), ("train", "training")
        names = {*words, *(SPLIT_WORD.sub(word, name).lower() for word in words)}
        subfolders = self._listings[0].subfolders
        for sibling in subfolders(parent):
            if sibling.lower() in names and sibling != name:
                theirs = set(subfolders(os.path.join(parent, sibling)))
                if own & theirs:
                    return sorted(theirs) + sorted(own - theirs)
        return sorted(own)


def _images_alone(listing: Listing) -> Listing:
    if "metadata." not in "".join(listing.relatives).lower():
        return listing
    images = [file for file in listing.files if not file.name.lower().endswith(_METADATA)]
    if not images:
        raise DatasetNotFoundError(f"there is no image file at {listing.describe(listing.root)}")
    return listing._replace(files=images)


def _listing(path: OnePath, options: Mapping[str, Any] | None) -> Listing:
    try:
        return list_files(path, SUFFIXES + _METADATA, options, nested=True)
    except MissingFileError as error:
        if error.filename is None:
            raise
        raise DatasetNotFoundError(
            f"there is no image file at {error.filename}: {error.strerror}"
        ) from None
