"""load and read_tfds."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._decoders import Decoders
from feedline.catalog._preparing import already_prepared, prepare
from feedline.catalog._sources import Fetcher
from feedline.catalog.assembly import SplitArgument, assemble, for_each_split
from feedline.catalog.errors import DatasetNotFoundError
from feedline.catalog.finding import DatasetQuery, open_dataset_folder
from feedline.catalog.folders import OWN_INFO, data_root
from feedline.catalog.splits import parse
from feedline.catalog.tables import SplitProvider
from feedline.core import Dataset
from feedline.core.extend import reader


@reader
def load(
    name: str | DatasetBuilder | type[DatasetBuilder],
    split: SplitArgument = None,
    data_dir: str | os.PathLike[str] | None = None,
    decoders: Decoders | None = None,
    with_info: bool = False,
    as_supervised: bool = False,
    download: bool = True,
    *,
    manual_dir: str | os.PathLike[str] | None = None,
    verify: bool = True,
) -> Any:
    """Load a dataset as a table, in its stored order. It is prepared on first use.

    Args:
        name: `NAME[/CONFIG][:VERSION]`, where the version may have `*` parts; or a builder.
        split: A split string such as "train[:80%]+test". A list or dict of them gives a list or
            dict of datasets, and `None` gives a dict of all splits.
        data_dir: Where datasets are kept, by feedline or by TensorFlow Datasets. By default
            `$FEEDLINE_DATA_DIR`, or else the user's cache folder.
        decoders: By column, `SkipDecoding()` or a function of the stored value.
        with_info: Whether to return `(dataset, info)`.
        as_supervised: Whether elements are `(input, label)` and not dicts.
        download: Whether a dataset that is not in `data_dir` may be fetched and prepared.
        manual_dir: Where files fetched by hand are. By default `downloads/manual` in `data_dir`.
        verify: Whether preparing insists on the builder's checksums and split sizes.

    Returns:
        A `Dataset`, or a list or dict of them as `split` asks. With `with_info`, a pair of that
        and the `DatasetInfo`.

    Raises:
        DatasetNotFoundError: There is no such dataset, config or version.
        DownloadError: A source cannot be fetched, or has another checksum.

    Example:
        >>> from feedline.catalog import DatasetBuilder, load
        >>> class Squares(DatasetBuilder):
        ...     schema = {"square": int}
        ...     def generate(self, split, files):
        ...         return ({"square": n * n} for n in range(10))
        >>> load(Squares, "train[:30%]", data_dir="data").to_arrays()["square"].tolist()
        [0, 1, 4]
    """
    query = DatasetQuery(name)
    if not isinstance(split, str | Mapping | None):
        split = list(split)
    root = data_root(data_dir)
    fetcher = Fetcher(root, manual_dir, verify) if download else None
    provider = _open(query, root, split, fetcher, verify)
    make = partial(assemble, provider, decoders=decoders, as_supervised=as_supervised)
    datasets = for_each_split(split, provider.available(), make)
    return (datasets, provider.info) if with_info else datasets


@reader
def read_tfds(
    version_folder: str | os.PathLike[str],
    split: str | None = None,
    *,
    decoders: Decoders | None = None,
    as_supervised: bool = False,
) -> Dataset:
    """Read a split of a folder that TensorFlow Datasets prepared, as a table in file order.

    Args:
        version_folder: The folder with `dataset_info.json`. A dataset's or config's folder stands
            for its default config and highest version.
        split: A split string. It can be left out where there is only one split.
        decoders: By column, `SkipDecoding()` or a function of the stored value.
        as_supervised: Whether elements are `(input, label)` and not dicts.

    Raises:
        DatasetNotFoundError: The folder holds no prepared dataset, or a shard is missing.
    """
    provider, split = open_dataset_folder(version_folder, split)
    return assemble(provider, split, decoders, as_supervised)


def _open(
    query: DatasetQuery, root: Path, split: SplitArgument, fetcher: Fetcher | None, verify: bool
) -> SplitProvider:
    folder, builder = query.folder_in(root), query.builder
    # What a builder prepared is checked against that builder, below.
    if folder and not (builder and (folder / OWN_INFO).exists()):
        return query.open(folder)
    if builder is None:
        raise DatasetNotFoundError(query.why_not_found(root))
    asked = {
        term.split for text in _split_strings(split) for term in parse(text, builder.info.splits)
    }
    if fetcher:
        return prepare(builder, root, asked or None, fetcher, verify)
    if (prepared := already_prepared(builder, root)) is None:
        raise DatasetNotFoundError(
            f"{builder.info.full_name} has not been prepared in {root}; pass download=True"
        )
    return prepared


def _split_strings(split: SplitArgument) -> list[str]:
    if split is None:
        return []
    if isinstance(split, Mapping):
        return list(split.values())
    return [split] if isinstance(split, str) else list(split)
