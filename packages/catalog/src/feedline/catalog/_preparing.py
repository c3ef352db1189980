"""Running a builder. All is written aside and then renamed, so no reader sees a part of it."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from feedline.catalog._archives import unpack
from feedline.catalog._info import DatasetInfo, SplitInfo, Splits
from feedline.catalog._prepared import PreparedFolder, write_info
from feedline.catalog._sources import Download, Fetcher, Manual, progress
from feedline.catalog.encoding import BlockEncoder
from feedline.catalog.folders import OWN_INFO, names_in
from feedline.core.extend import Store, size_in_bytes
from feedline.core.files import MappedFile
from feedline.schema import Block, DataError, FeatureLike, Schema
from feedline.schema.columns import row_count

_BLOCK_BYTES, _FIRST_BLOCK_ROWS, _GROWTH, _MOST_BLOCK_ROWS = 4 << 20, 2, 16, 4096


class Recipe(Protocol):
    """What preparing needs of a `DatasetBuilder`, which documents each of these."""

    name: str
    config: str | None
    version: str
    info: DatasetInfo
    schema: Mapping[str, FeatureLike]
    sources: Mapping[str, Download | Manual]
    splits: Collection[str]
    splits_on_demand: bool

    def needs(self, split: str) -> Iterable[str]: ...
    def complete_schema(self, files: Mapping[str, Path]) -> Mapping[str, FeatureLike]: ...
    def generate(self, split: str, files: Mapping[str, Path]) -> Iterable[Mapping[str, Any]]: ...


class _Files(NamedTuple):
    """The files of some sources, by their keys."""

    fetched: dict[str, Path]
    unpacked: dict[str, Path]
    """What the builder gets. Sources without `unpack` are as they were fetched."""


def folder_of(builder: Recipe, root: Path) -> Path:
    return root / builder.name / (builder.config or "") / builder.version


def already_prepared(builder: Recipe, root: Path) -> PreparedFolder | None:
    folder = folder_of(builder, root)
    # Listed at once, since another process may rename the finished folder into place.
    if not (names := names_in(folder)):
        return None
    if OWN_INFO not in names:
        raise DataError(f"{folder} holds files that feedline did not prepare; move them away")
    prepared = PreparedFolder(folder, builder.info.features)
    if prepared.recipe != _recipe_digest(builder):
        raise DataError(
            f"{folder} was prepared with another schema, other splits or other sources than "
            f"{type(builder).__name__} has now. Raise its version, or delete the folder."
        )
    return prepared


def _recipe_digest(builder: Recipe) -> str:
    """Hash the schema, splits and checksums. Not the addresses: a mirror has the same files."""
    checksums = sorted((key, (s.sha256 or "").lower()) for key, s in builder.sources.items())
    parts = [Schema(builder.schema).to_json(), sorted(builder.splits), checksums]
    return sha256(repr(parts).encode()).hexdigest()


def prepare(
    builder: Recipe,
    root: Path,
    asked: Collection[str] | None,
    fetcher: Fetcher,
    verify: bool,
) -> PreparedFolder:
    """Prepare the splits `asked` for, or with `None` all those whose sources can be had."""
    from filelock import FileLock

    def work_left() -> tuple[PreparedFolder | None, list[str]]:
        earlier = already_prepared(builder, root)
        absent = [s for s in builder.splits if earlier is None or earlier.table(s) is None]
        required = [split for split in absent if split in (asked or ())]
        if asked is not None and (builder.splits_on_demand or not required):
            return earlier, required
        at_hand = [
            split
            for split in absent
            if split in required
            or all(fetcher.can_get(builder.sources[key]) for key in builder.needs(split))
        ]
        return earlier, at_hand if at_hand or earlier else absent

    earlier, splits = work_left()
    if splits:
        needed = {key: builder.sources[key] for split in splits for key in builder.needs(split)}
        fetcher.require(list(needed.values()))
        staging = root / ".preparing" / f"{builder.name}@{builder.config or ''}@{builder.version}"
        staging.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{staging}.lock"):
            earlier, splits = work_left()
            shutil.rmtree(staging, ignore_errors=True)  # What a killed run has left.
            try:
                if splits:
                    files = _get_files(builder, splits, fetcher, staging / "unpacked")
                    _write(builder, splits, files, staging / "dataset", earlier, verify)
                    _publish(staging / "dataset", folder_of(builder, root), splits)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    if earlier and not splits:
        return earlier
    return PreparedFolder(folder_of(builder, root), builder.info.features)


def _get_files(builder: Recipe, splits: list[str], fetcher: Fetcher, scratch: Path) -> _Files:
    sources = {key: builder.sources[key] for split in splits for key in builder.needs(split)}
    fetched = {key: fetcher.get(source) for key, source in sources.items()}
    scratch.mkdir(mode=0o700, parents=True)
    unpacked = {
        key: unpack(path, scratch / str(number)) if sources[key].unpack else path
        for number, (key, path) in enumerate(fetched.items())
    }
    return _Files(fetched, unpacked)


def _write(
    builder: Recipe,
    splits: list[str],
    files: _Files,
    folder: Path,
    earlier: PreparedFolder | None,
    verify: bool,
) -> None:
    info = replace(builder.info, features=Schema(builder.complete_schema(files.unpacked)))
    if earlier and earlier.info.features != info.features:
        raise DataError(
            f"the sources of {splits[0]!r} give other features or classes than the splits in "
            f"{earlier.folder} have. Delete that folder, and prepare them together."
        )
    sizes = Splits((earlier.info if earlier else info).splits)
    for split in splits:
        (folder / split).mkdir(parents=True)
        blocks = _blocks(builder, split, files.unpacked, info.features)
        # The rows are no more readable than the files that they come from.
        paths = [files.fetched[key] for key in builder.needs(split)]
        sources = [MappedFile(path).identity() for path in paths if path.is_file()]
        count = len(Store(folder / split).write(blocks, None, dict, sources=sources))
        declared = builder.splits[split] if isinstance(builder.splits, Mapping) else None
        if verify and declared not in (None, count):
            raise DataError(
                f"{info.full_name}: the split {split!r} has {count:,} rows, but should have "
                f"{declared:,}. To use it all the same, pass verify=False."
            )
        sizes[split] = SplitInfo(split, count)
    prepared = sorted({*splits, *(earlier.prepared if earlier else ())})
    write_info(folder, replace(info, splits=sizes), _recipe_digest(builder), prepared)


def _publish(staged: Path, folder: Path, splits: list[str]) -> None:
    if not (folder / OWN_INFO).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(folder)
        return
    for split in splits:
        shutil.rmtree(folder / split, ignore_errors=True)  # It is damaged, or was never listed.
        (staged / split).replace(folder / split)
    (staged / OWN_INFO).replace(folder / OWN_INFO)


def _blocks(
    builder: Recipe, split: str, files: Mapping[str, Path], schema: Schema
) -> Iterator[Block]:
    """Yield the split's rows in their stored form, in blocks that grow to a few megabytes."""
    encoder = BlockEncoder(schema, f"{builder.name}, split {split!r}")
    rows, count = iter(builder.generate(split, files)), _FIRST_BLOCK_ROWS
    label = f"preparing {builder.name} {split}"
    with progress(label, " rows", builder.info.splits[split].num_examples) as bar:
        for first in rows:
            block = encoder.encode(chain([first], islice(rows, count - 1)))
            bar.update(row_count(block))
            yield block
            fitting = _BLOCK_BYTES * count // (size_in_bytes(block) + 1) + 1
            count = min(fitting, _GROWTH * count, _MOST_BLOCK_ROWS)
