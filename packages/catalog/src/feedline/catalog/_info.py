"""What is known about a dataset without reading its rows."""

from dataclasses import dataclass
from typing import Any

from feedline.catalog.splits import resolve
from feedline.schema import Schema
from feedline.schema.trees import leaves


@dataclass(frozen=True)
class SplitInfo:
    name: str
    num_examples: int | None
    """`None` until the split is prepared, unless its builder declares the size."""
    num_shards: int = 1
    shard_lengths: tuple[int, ...] | None = None

    def lengths(self) -> tuple[int, ...]:
        return self.shard_lengths or (self.num_examples or 0,)


class Splits(dict[str, SplitInfo]):
    """The splits by name. A split string, such as `train[:80%]`, can be looked up too."""

    def __missing__(self, split: str) -> SplitInfo:
        ranges = resolve(split, self, lambda name: self[name].lengths())
        known = all(self[part.split].num_examples is not None for part in ranges)
        return SplitInfo(split, sum(part.stop - part.start for part in ranges) if known else None)

    @property
    def total_num_examples(self) -> int | None:
        return self["all"].num_examples


@dataclass(frozen=True)
class DatasetInfo:
    name: str
    config: str | None
    version: str
    features: Schema
    splits: Splits
    supervised_keys: Any = None
    """The names of the input and the label, as a tuple, which may nest."""
    description: str = ""
    homepage: str = ""
    citation: str = ""
    file_format: str = "feedline"

    @property
    def full_name(self) -> str:
        return f"{self.name}{f'/{self.config}' if self.config else ''}:{self.version}"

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
