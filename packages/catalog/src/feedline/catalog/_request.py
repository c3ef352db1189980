"""What `load` was asked for, and the builder or folder that answers it."""

import re
from pathlib import Path

from feedline.catalog import _folders
from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._folders import CONFIG, NAME, OWN_INFO, versions
from feedline.catalog._registry import builder_named, list_datasets
from feedline.catalog.errors import DatasetNotFoundError, suggestion
from feedline.schema.errors import excerpt, listing

_VERSION_PATTERN = r"(?:\d+|\*)(?:\.(?:\d+|\*)){2}"


class Request:
    """`NAME[/CONFIG][:VERSION]`, or a builder."""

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
        if not (match := isinstance(dataset, str) and re.fullmatch(pattern, dataset)):
            raise ValueError(
                f"{excerpt(dataset)} is not a dataset's name. Write it like 'mnist', 'lm1b/bytes' "
                "or 'mnist:3.*.*', and pass a folder as data_dir= or to read_tfds."
            )
        self.name, self.config, self.version = match.groups()
        self.builder_class = kind = builder_named(self.name)
        self.name = kind.name if kind else self.name
        if kind and self.config in (None, *kind.configs):
            builder = kind(self.config) if self.config else kind()
            self.builder = builder if _folders.matches(builder.version, self.version) else None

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

    def _default_config(self, top: Path) -> str | None:
        kind = self.builder_class
        return kind.configs[0] if kind and kind.configs else _folders.default_config(top)

    def not_found(self, root: Path, mocked: bool) -> DatasetNotFoundError:
        top, kind = root / self.name, self.builder_class
        configs = list(dict.fromkeys([*(kind.configs if kind else ()), *_folders.configs(top)]))
        home = top / (self.config or self._default_config(top) or "")
        present = [folder.name for folder in versions(home)]
        if not (kind or configs or versions(top)):
            local = [folder.name for folder in _folders.subfolders(root)]
            known = sorted({*list_datasets(), *local} - {"downloads", self.name})
            problem = (
                f"there is no dataset {self.name!r}.{suggestion(self.name, known)} No builder has "
                f"that name, and {top} has no X.Y.Z/{_folders.TFDS_INFO}. Known: {listing(known)}."
            )
        elif self.config and self.config not in configs:
            problem = (
                f"{self.name} has no config {self.config!r} in its builder or in {top}."
                f"{suggestion(self.config, configs)} Its configs are {listing(configs)}."
            )
        elif not (kind or present or self.config):
            problem = f"{top} has the configs {listing(configs)}; name one as '{self.name}/CONFIG'."
        else:
            present += [kind.version] if kind and kind.version not in present else []
            problem = (
                f"{self.name} has no version {self.version} in {home}, only {listing(present)}."
            )
        if mocked:
            problem += (
                " A mock needs no rows, but it needs the metadata: copy dataset_info.json, "
                "features.json and any label files there, or pass mock_data(data_dir=)."
            )
        return DatasetNotFoundError(problem)
