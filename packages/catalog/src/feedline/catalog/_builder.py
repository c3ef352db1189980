"""The recipe of a dataset."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog._preparing import prepare
from feedline.catalog._sources import Download, Fetcher, Manual
from feedline.catalog.errors import DatasetNotFoundError, suggestion
from feedline.catalog.folders import CONFIG, NAME, VERSION, data_root
from feedline.core.extend import reader
from feedline.schema import FeatureLike, Schema
from feedline.schema.errors import listing


class DatasetBuilder:
    """The recipe of a dataset. A subclass gives `schema`, `sources`, `splits` and `generate`.

    Those that depend on `self.config` can be properties. Raise `version` whenever the rows change.

    Args:
        config: One of `configs`. By default the first.

    Example:
        >>> from feedline.catalog import DatasetBuilder
        >>> class Words(DatasetBuilder):
        ...     schema = {"word": str}
        ...     def generate(self, split, files):
        ...         yield from [{"word": "one"}, {"word": "two"}]
        >>> Words().prepare("data").splits["train"].num_examples
        2
    """

    name: str = ""
    """By default, the class's name in snake case."""
    version: str = "1.0.0"
    configs: tuple[str, ...] = ()
    """The names of the dataset's variants. The first is the default."""
    schema: Mapping[str, FeatureLike] = {}
    sources: Mapping[str, Download | Manual] = {}
    splits: Collection[str] = ("train",)
    """Their names, or a dict of their sizes, which preparing then checks."""
    supervised_keys: Any = None
    splits_on_demand = False
    """Whether `load` prepares only the splits that it is asked for."""
    description = homepage = citation = ""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def __init__(self, config: str | None = None):
        if config is not None and config not in self.configs:
            raise DatasetNotFoundError(
                f"{self.name} has no config {config!r}.{suggestion(config, self.configs)} "
                f"Its configs are {listing(self.configs)}."
            )
        self.config = config or next(iter(self.configs), None)
        for what, value, pattern in [
            ("name", self.name, NAME),
            ("version", self.version, VERSION),
            *(("config", name, CONFIG) for name in self.configs),
            *(("split", name, r"(?!all$)[\w-]+") for name in self.splits),
        ]:
            if not (isinstance(value, str) and re.fullmatch(pattern, value)):
                raise ValueError(f"{type(self).__name__}: {value!r} cannot be a {what}")
        if not self.schema or isinstance(self.splits, str):
            raise TypeError(f"{type(self).__name__} needs a schema, and a list or dict of splits")
        sizes = self.splits if isinstance(self.splits, Mapping) else dict.fromkeys(self.splits)
        self.info = DatasetInfo(
            self.name,
            self.config,
            self.version,
            Schema(self.schema),
            Splits({name: SplitInfo(name, size) for name, size in sizes.items()}),
            self.supervised_keys,
            self.description,
            self.homepage,
            self.citation,
        )

    def generate(self, split: str, files: Mapping[str, Path]) -> Iterable[Mapping[str, Any]]:
        """Yield the rows of a split, as dicts that fit the schema.

        Args:
            split: The split's name.
            files: The path of each source that the split `needs`, by its key in `sources`.
        """
        raise NotImplementedError(f"{type(self).__name__} does not define generate")

    def needs(self, split: str) -> Iterable[str]:
        """Return the keys of the sources that a split is made from. By default, all.

        Args:
            split: The split's name.
        """
        return self.sources

    def complete_schema(self, files: Mapping[str, Path]) -> Mapping[str, FeatureLike]:
        """Return the schema with what only the sources can tell, such as the classes' names.

        Args:
            files: The paths of the sources that the splits being prepared need, by key.
        """
        return self.schema

    @reader
    def prepare(
        self,
        data_dir: str | os.PathLike[str] | None = None,
        *,
        manual_dir: str | os.PathLike[str] | None = None,
        verify: bool = True,
    ) -> DatasetInfo:
        """Fetch and write whatever is not there yet, as `load` does on first use.

        Args:
            data_dir: Where datasets are kept. By default `$FEEDLINE_DATA_DIR`, or else the user's
                cache folder.
            manual_dir: Where files fetched by hand are. By default `downloads/manual` in
                `data_dir`.
            verify: Whether to insist on the builder's checksums and split sizes.

        Returns:
            The dataset's info with the sizes of its splits, which also becomes `self.info`.
        """
        root = data_root(data_dir)
        self.info = prepare(self, root, None, Fetcher(root, manual_dir, verify), verify).info
        return self.info

    @classmethod
    def described_by(cls, info: DatasetInfo) -> "DatasetBuilder":
        """Make a builder that has only metadata, and cannot generate rows.

        Args:
            info: The metadata.
        """
        builder = cls.__new__(cls)
        builder.info, builder.schema, builder.splits = info, info.features, info.splits
        builder.name, builder.config, builder.version = info.name, info.config, info.version
        return builder
