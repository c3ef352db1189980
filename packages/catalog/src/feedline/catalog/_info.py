"""What is known about a dataset without reading its rows."""

from dataclasses import dataclass
from typing import Any

from feedline.catalog.splits import resolve
from feedline.schema import Schema
from feedline.schema.trees import leaves


@dataclass(frozen=True)
class SplitInfo:
    """The size of a split.

    Args:
        name: The split's name, or the split string that was looked up.
        num_examples: Its rows. `None` until it is prepared, unless its builder declares the size.
        num_shards: The number of files that TensorFlow Datasets wrote it to.
        shard_lengths: The rows in each of those files, if the metadata gives them.
    """

    name: str
    num_examples: int | None
    num_shards: int = 1
    shard_lengths: tuple[int, ...] | None = None

    def lengths(self) -> tuple[int, ...]:
        """Return the rows in each shard; as one shard, if their lengths are not known."""
        return self.shard_lengths or (self.num_examples or 0,)


class Splits(dict[str, SplitInfo]):
    """The splits by name. A split string, such as `train[:80%]`, can be looked up too.

    Example:
        >>> from feedline.catalog import SplitInfo, Splits
        >>> Splits(train=SplitInfo("train", 50))["train[:80%]"].num_examples
        40
    """

    def __missing__(self, split: str) -> SplitInfo:
        ranges = resolve(split, self, lambda name: self[name].lengths())
        known = all(self[part.split].num_examples is not None for part in ranges)
        return SplitInfo(split, sum(part.stop - part.start for part in ranges) if known else None)

    @property
    def total_num_examples(self) -> int | None:
        """The rows of all splits, or `None` if the size of one is not known."""
        return self["all"].num_examples


@dataclass(frozen=True)
class DatasetInfo:
    """What is known about a dataset without reading its rows.

    Args:
        name: The dataset's name.
        config: The name of its variant, if it has several.
        version: Its version, as `X.Y.Z`.
        features: The schema of its rows, once they are decoded.
        splits: The sizes of its splits.
        supervised_keys: The names of the input and the label, as a tuple, which may nest.
        description: What it holds.
        homepage: The address of its makers' page.
        citation: How they ask to be cited.
        file_format: "feedline", or the format in which TensorFlow Datasets wrote it.
    """

    name: str
    config: str | None
    version: str
    features: Schema
    splits: Splits
    supervised_keys: Any = None
    description: str = ""
    homepage: str = ""
    citation: str = ""
    file_format: str = "feedline"

    @property
    def full_name(self) -> str:
        """`NAME[/CONFIG]:VERSION`, as `load` takes it."""
        name = f"{self.name}/{self.config}" if self.config else self.name
        return f"{name}:{self.version}"

    @property
    def label_names(self) -> dict[str, list[str]]:
        """The class names of each feature that has them, under its path joined by `/`."""
        return {
            "/".join(leaf.path): names
            for leaf in leaves(self.features)
            if (names := getattr(leaf.feature, "names", None))
        }

    def __repr__(self) -> str:
        splits = [
            f"  split {name}: {'?' if s.num_examples is None else format(s.num_examples, ',')} rows"
            for name, s in self.splits.items()
        ]
        features = [f"  {name}: {feature}" for name, feature in self.features.items()]
        return "\n".join([f"DatasetInfo {self.full_name}", *splits, *features])
