"""A folder of image files as a table, labelled by its subfolders."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from feedline.catalog._decoders import Decoders, has_function
from feedline.catalog._image_folders import ImageListing, OnePath, are_splits
from feedline.catalog._image_metadata import read_metadata
from feedline.catalog._image_splits import ImageFolder
from feedline.catalog.assembly import assemble
from feedline.catalog.errors import SplitError
from feedline.catalog.tables import DecodedTable
from feedline.core import Dataset
from feedline.core.extend import Skipped, reader, source_of
from feedline.schema import Image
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
    on_error: Literal["raise", "skip"] = "raise",
    metadata: bool = True,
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
        metadata: Whether a `metadata.csv` or `metadata.jsonl` in the folder gives more columns.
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
    holders = set(found.holders) - {""}
    tops = sorted({holder.split("/")[0] for holder in holders})
    if split is None and not classes and are_splits(tops, holders):
        raise SplitError(
            f"{found.place} has the splits {listing(tops)}; choose with split=. If they are "
            "classes, list them in classes=."
        )
    image = Image(tuple(shape), dtype, upright=True)
    skipped = Skipped() if on_error == "skip" else None
    described = read_metadata(found, classes) if metadata else None
    provider = ImageFolder(found, image, split is not None, classes, skipped, described)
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
