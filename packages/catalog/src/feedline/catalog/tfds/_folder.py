"""`dataset_info.json`, and the shards that it names."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog.errors import DatasetNotFoundError
from feedline.catalog.folders import TFDS_INFO, read_json
from feedline.catalog.splits import SplitRange
from feedline.catalog.tables import RowRange, SplitProvider
from feedline.catalog.tfds._features import FeatureReader
from feedline.catalog.tfds._shards import Shard, ShardRows
from feedline.schema import DataError, Schema
from feedline.schema.errors import excerpt

_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"


class TfdsFolder(SplitProvider):
    """A folder that TensorFlow Datasets prepared.

    `known` is a builder's schema, for the oldest folders, which have no `features.json`.
    """

    def __init__(self, folder: Path, known: Schema | None = None):
        self._folder, reader = folder, FeatureReader(folder)
        if (file := folder / "features.json").is_file():
            root = read_json(file)
            with _metadata_errors(file):
                known = reader.schema(root)
        elif known is None:
            raise DatasetNotFoundError(
                f"{folder} has no features.json, so the types of its columns are unknown. Copy "
                "that file there, or prepare the dataset again with a newer TFDS."
            )
        self._storage = reader.storage
        self._shards: dict[tuple[str, int], Shard] = {}
        about = read_json(folder / TFDS_INFO)
        with _metadata_errors(folder / TFDS_INFO):
            splits = about.get("splits", [])
            self._templates = {
                str(s["name"]): str(s.get("filepathTemplate") or _TEMPLATE) for s in splits
            }
            self.info = DatasetInfo(
                str(about["name"]),
                about.get("configName") or _config_of(folder, about["name"]),
                about.get("version") or folder.name,
                known,
                Splits({split.name: split for split in map(_split, splits)}),
                _supervised(about.get("supervisedKeys")),
                about.get("description", ""),
                (about.get("location", {}).get("urls") or [""])[0],
                about.get("citation", ""),
                str(about.get("fileFormat") or "tfrecord"),
            )

    def shard_lengths(self, split: str) -> Sequence[int]:
        if self.info.file_format != "tfrecord":
            raise DataError(
                f"{self._folder} holds {excerpt(self.info.file_format)} files, and only 'tfrecord' "
                "can be read. Prepare it with TFDS's file_format='tfrecord'."
            )
        about = self.info.splits[split]
        if about.shard_lengths is not None:
            return about.shard_lengths
        lengths = [len(self._shard(split, i, None).starts()) for i in range(about.num_shards)]
        if about.num_examples not in (None, sum(lengths)):
            raise DataError(
                f"the shards of {split!r} in {self._folder} hold {sum(lengths):,} records, but "
                f"{TFDS_INFO} says {about.num_examples:,}"
            )
        return lengths

    def row_range(self, rows: SplitRange, wanted: Schema) -> RowRange:
        # Only the shards that hold these rows need to be present.
        shards, skipped, end = [], 0, 0
        for number, length in enumerate(self.shard_lengths(rows.split)):
            start, end = end, end + length
            if end <= rows.start:
                skipped = end
            elif start < rows.stop and length:
                shards.append(self._shard(rows.split, number, length))
        table = ShardRows(shards, wanted.stored(), self._storage)
        return RowRange(table, rows.start - skipped, rows.stop - skipped)

    def _shard(self, split: str, number: int, length: int | None) -> Shard:
        if (split, number) not in self._shards:
            self._shards[split, number] = Shard(self.shard_path(split, number), length)
        return self._shards[split, number]

    def shard_path(self, split: str, number: int) -> Path:
        count = f"{self.info.splits[split].num_shards:05}"
        index = str(number).zfill(len(count))
        parts = {
            "DATASET": self.info.name,
            "SPLIT": split,
            "FILEFORMAT": self.info.file_format,
            "SHARD_INDEX": index,
            "NUM_SHARDS": count,
            "SHARD_X_OF_Y": f"{index}-of-{count}",
        }
        name = re.sub(r"\{(\w+)\}", lambda m: parts.get(m[1], m[0]), self._templates[split])
        if name.startswith("/") or ".." in name.split("/"):
            raise DataError(f"{self._folder / TFDS_INFO} names a shard outside it: {excerpt(name)}")
        return self._folder / name


@contextmanager
def _metadata_errors(file: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{file}: {error}") from error
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as e:
        raise DataError(f"{file} is not as TFDS writes it: {e!r}") from e


def _config_of(folder: Path, name: str) -> str | None:
    """Older files leave the config to the folder's name."""
    return folder.parent.name if folder.parent.parent.name == name != folder.parent.name else None


def _split(split: dict[str, Any]) -> SplitInfo:
    name = str(split["name"])
    if lengths := tuple(map(int, split.get("shardLengths", ()))):
        if min(lengths) < 0:
            raise DataError(f"a shard of {name!r} has a negative length")
        return SplitInfo(name, sum(lengths), len(lengths), lengths)
    count, shards = split.get("statistics", {}).get("numExamples"), int(split.get("numShards", 0))
    if shards and not count:  # Only the shards themselves can tell.
        return SplitInfo(name, None, shards)
    return SplitInfo(name, int(count or 0), shards)


def _supervised(keys: Any) -> Any:
    if not keys:
        return None
    if "tuple" in keys:
        return tuple(_supervised(item) for item in keys["tuple"]["items"])
    if "dict" in keys:
        return {name: _supervised(item) for name, item in keys["dict"]["dict"].items()}
    return keys["featureKey"] if "featureKey" in keys else (keys["input"], keys["output"])
