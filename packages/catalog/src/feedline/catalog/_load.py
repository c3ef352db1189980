"""load and read_tfds."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from feedline.catalog import _folders
from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._decoders import Decoders
from feedline.catalog._folders import OWN_INFO, data_root
from feedline.catalog._request import Request
from feedline.catalog._sources import Fetcher
from feedline.catalog.assembly import CatalogMock, active_mock, assemble
from feedline.catalog.errors import DatasetNotFoundError, SplitError
from feedline.catalog.splits import parse
from feedline.catalog.tables import Origin
from feedline.core import Dataset
from feedline.schema.errors import listing

SplitArgument: TypeAlias = str | Iterable[str] | Mapping[str, str] | None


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
    """A dataset as a table, in its stored order. It is prepared on first use.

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
    """
    request = Request(name)
    if not isinstance(split, str | Mapping | None):
        split = list(split)
    if mock := active_mock():
        builder = _describe(request, mock, data_dir)
        info, names = builder.info, list(builder.info.splits)

        def make(text: str) -> Dataset:
            return mock.dataset(builder, text, decoders, as_supervised)

    else:
        root = data_root(data_dir)
        fetcher = Fetcher(root, manual_dir, verify) if download else None
        origin = _open(request, root, split, fetcher, verify)
        info, names = origin.info, origin.available()

        def make(text: str) -> Dataset:
            return assemble(origin, text, decoders, as_supervised)

    datasets = _each(split, names, make)
    return (datasets, info) if with_info else datasets


def read_tfds(
    version_folder: str | os.PathLike[str],
    split: str | None = None,
    *,
    decoders: Decoders | None = None,
    as_supervised: bool = False,
) -> Dataset:
    """A split of a folder that TensorFlow Datasets prepared, as a table in file order.

    A dataset's or config's folder stands for its default config and highest version. `split` can
    be left out where there is only one.
    """
    origin = _origin_of(_version_folder(_folders.local_path(version_folder)))
    names = list(origin.info.splits)
    if split is None and len(names) != 1:
        raise SplitError(f"{version_folder} has the splits {listing(names)}; choose with split=")
    split = names[0] if split is None else split
    if mock := active_mock():
        return mock.dataset(
            DatasetBuilder.described_by(origin.info), split, decoders, as_supervised
        )
    return assemble(origin, split, decoders, as_supervised)


def _each(split: SplitArgument, names: Collection[str], make: Callable[[str], Dataset]) -> Any:
    if split is None:
        return {name: make(name) for name in names}
    if isinstance(split, Mapping):
        return {key: make(text) for key, text in split.items()}
    return make(split) if isinstance(split, str) else list(map(make, split))


def _open(
    request: Request, root: Path, split: SplitArgument, fetcher: Fetcher | None, verify: bool
) -> Origin:
    folder, builder = request.folder_in(root), request.builder
    if folder and not (builder and (folder / OWN_INFO).exists()):
        return _origin_of(folder, request)
    if builder is None:
        raise request.not_found(root, mocked=False)
    from feedline.catalog._preparing import already_prepared, prepare

    texts = [split] if isinstance(split, str) else split
    texts = texts.values() if isinstance(texts, Mapping) else texts or ()
    asked = {part.split for text in texts for part in parse(text, builder.info.splits)}
    if fetcher:
        return prepare(builder, root, asked or None, fetcher, verify)
    if (prepared := already_prepared(builder, root)) is None:
        raise DatasetNotFoundError(
            f"{builder.info.full_name} has not been prepared in {root}; pass download=True"
        )
    return prepared


def _describe(
    request: Request, mock: CatalogMock, data_dir: str | os.PathLike[str] | None
) -> DatasetBuilder:
    """A builder with the dataset's `info`, for which nothing is fetched or written."""
    given, builder = mock.data_dir or data_dir, request.builder
    if builder and not given:  # So that a test does not depend on what this machine has prepared.
        return builder
    root = data_root(given)
    if folder := request.folder_in(root):
        from copy import copy

        info = _origin_of(folder, request).info
        builder = copy(builder) if builder else DatasetBuilder.described_by(info)
        builder.info = info
    if builder is None:
        raise request.not_found(root, mocked=True)
    return builder


def _origin_of(folder: Path, request: Request | None = None) -> Origin:
    declared = request.builder.info.features if request and request.builder else None
    if (folder / OWN_INFO).exists():
        from feedline.catalog._prepared import PreparedFolder

        return PreparedFolder(folder, declared)
    from feedline.catalog.tfds import TfdsFolder

    return TfdsFolder(folder, declared)


def _version_folder(path: Path) -> Path:
    if _folders.is_dataset(path):
        return path
    if path.is_file():
        raise DatasetNotFoundError(
            f"{path} is one file. Pass the folder that has its {_folders.TFDS_INFO}, and split=."
        )
    if found := _folders.versions(path) or _folders.versions(
        path / (_folders.default_config(path) or "")
    ):
        return found[0]
    if inner := _folders.configs(path):
        raise DatasetNotFoundError(f"{path} holds {listing(inner)}; pass the folder of one of them")
    raise DatasetNotFoundError(
        f"there is no {_folders.TFDS_INFO} in {path}, nor in a version folder below it"
    )
