"""From a dataset's name or path to the builder or prepared folder that answers for it."""

import os
import re
from pathlib import Path

from feedline.catalog import folders
from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._prepared import PreparedFolder
from feedline.catalog._registry import builder_named, list_datasets
from feedline.catalog.errors import DatasetNotFoundError, SplitError, suggestion
from feedline.catalog.folders import CONFIG, NAME, OWN_INFO, versions
from feedline.catalog.tables import SplitProvider
from feedline.schema import Schema
from feedline.schema.errors import excerpt, listing

_VERSION_PATTERN = r"(?:\d+|\*)(?:\.(?:\d+|\*)){2}"


class DatasetQuery:
    """What `load` was asked for: `NAME[/CONFIG][:VERSION]`, or a builder."""

    def __init__(self, dataset: str | DatasetBuilder | type[DatasetBuilder]):
        self.builder: DatasetBuilder | None = None
        """The builder, if there is one for this config and version."""
        self.builder_class: type[DatasetBuilder] | None
        if isinstance(dataset, type) and issubclass(dataset, DatasetBuilder):
            dataset = dataset()
        if isinstance(dataset, DatasetBuilder):
            self.name, self.config, self.version = dataset.name, dataset.config, dataset.version
            self.builder, self.builder_class = dataset, type(dataset)
            return
        pattern = rf"({NAME})(?:/({CONFIG}))?(?::({_VERSION_PATTERN}))?"
        match = re.fullmatch(pattern, dataset) if isinstance(dataset, str) else None
        if match is None:
            raise ValueError(
                f"{excerpt(dataset)} is not a dataset's name. Write it like 'mnist', 'lm1b/bytes' "
                "or 'mnist:3.*.*', and pass a folder as data_dir= or to read_tfds."
            )
        self.name, self.config, self.version = match.groups()
        self.builder_class = kind = builder_named(self.name)
        self.name = kind.name if kind else self.name
        if kind and self.config in (None, *kind.configs):
            builder = kind(self.config) if self.config else kind()
            self.builder = builder if folders.matches(builder.version, self.version) else None

    def folder_in(self, root: Path) -> Path | None:
        """The prepared folder to use: the builder's own version, or else the highest."""
        top, builder = root / self.name, self.builder
        if self.config:
            found = versions(top / self.config, self.version)
        else:
            default = self._default_config(top)
            found = versions(top / (default or ""), self.version) or versions(top, self.version)
        if builder:
            # What an earlier version of the builder made is out of date; what TFDS made is not.
            current = [folder for folder in found if folder.name == builder.version]
            found = current or [folder for folder in found if not (folder / OWN_INFO).exists()]
        return found[0] if found else None

    def open(self, folder: Path) -> SplitProvider:
        """Open a prepared folder, with the builder's features where they agree with it."""
        return _open_version(folder, self.builder.info.features if self.builder else None)

    def _default_config(self, top: Path) -> str | None:
        kind = self.builder_class
        return kind.configs[0] if kind and kind.configs else folders.default_config(top)

    def why_not_found(self, root: Path) -> str:
        top, kind = root / self.name, self.builder_class
        configs = list(dict.fromkeys([*(kind.configs if kind else ()), *folders.configs(top)]))
        home = top / (self.config or self._default_config(top) or "")
        present = [folder.name for folder in versions(home)]
        if not (kind or configs or versions(top)):
            local = [folder.name for folder in folders.subfolders(root)]
            known = sorted({*list_datasets(), *local} - {"downloads", self.name})
            problem = (
                f"there is no dataset {self.name!r}.{suggestion(self.name, known)} No builder has "
                f"that name, and {top} has no X.Y.Z/{folders.TFDS_INFO}. Known: {listing(known)}."
            )
        elif self.config and self.config not in configs:
            problem = (
                f"{self.name} has no config {self.config!r} in its builder or in {top}."
                f"{suggestion(self.config, configs)} Its configs are {listing(configs)}."
            )
        elif not (kind or present or self.config):
            problem = f"{top} has the configs {listing(configs)}; name one as '{self.name}/CONFIG'."
        else:
            if kind and kind.version not in present:
                present.append(kind.version)
            problem = (
                f"{self.name} has no version {self.version} in {home}, only {listing(present)}."
            )
        return problem


def open_dataset_folder(
    path: str | os.PathLike[str], split: str | None
) -> tuple[SplitProvider, str]:
    """Return the dataset at `path`, and `split` or else the only split that it has."""
    provider = _open_version(_version_folder(folders.local_path(path)), None)
    if split is not None:
        return provider, split
    names = list(provider.info.splits)
    if len(names) != 1:
        raise SplitError(f"{path} has the splits {listing(names)}; choose with split=")
    return provider, names[0]


def _open_version(folder: Path, declared: Schema | None) -> SplitProvider:
    if (folder / OWN_INFO).exists():
        return PreparedFolder(folder, declared)
    from feedline.catalog.tfds import TfdsFolder  # Its parsers are slow to load.

    return TfdsFolder(folder, declared)


def _version_folder(path: Path) -> Path:
    if folders.is_dataset(path):
        return path
    if path.is_file():
        raise DatasetNotFoundError(
            f"{path} is one file. Pass the folder that has its {folders.TFDS_INFO}, and split=."
        )
    if found := versions(path) or versions(path / (folders.default_config(path) or "")):
        return found[0]
    if inner := folders.configs(path):
        raise DatasetNotFoundError(f"{path} holds {listing(inner)}; pass the folder of one of them")
    raise DatasetNotFoundError(
        f"there is no {folders.TFDS_INFO} in {path}, nor in a version folder below it"
    )
