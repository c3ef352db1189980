"""Running a builder. All is written aside and then renamed, so no reader sees a part of it."""

import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from feedline.catalog._archives import unpack
from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._folders import OWN_INFO
from feedline.catalog._info import SplitInfo, Splits
from feedline.catalog._prepared import PreparedFolder, write_info
from feedline.catalog._sources import Fetcher, progress
from feedline.catalog.encoding import row_encoder
from feedline.core.engine.chunk import Chunk, size_in_bytes
from feedline.core.store import Store
from feedline.schema import DataError, Schema

_CHUNK_BYTES, _MOST_CHUNK_ROWS = 4 << 20, 4096


def folder_of(builder: DatasetBuilder, root: Path) -> Path:
    return root / builder.name / (builder.config or "") / builder.version


def already_prepared(builder: DatasetBuilder, root: Path) -> PreparedFolder | None:
    folder = folder_of(builder, root)
    # Listed at once, since another process may rename the finished folder into place.
    if not (names := [entry.name for entry in folder.glob("*")]):
        return None
    if OWN_INFO not in names:
        raise DataError(f"{folder} holds files that feedline did not prepare; move them away")
    prepared = PreparedFolder(folder, builder.info.features)
    if prepared.recipe != _recipe(builder):
        raise DataError(
            f"{folder} was prepared with another schema, other splits or other sources than "
            f"{type(builder).__name__} has now. Raise its version, or delete the folder."
        )
    return prepared


def _recipe(builder: DatasetBuilder) -> str:
    """Addresses are left out, since a mirror has the same files."""
    checksums = sorted((key, (s.sha256 or "").lower()) for key, s in builder.sources.items())
    parts = [Schema(builder.schema).to_json(), sorted(builder.splits), checksums]
    return sha256(repr(parts).encode()).hexdigest()


def prepare(
    builder: DatasetBuilder,
    root: Path,
    asked: Collection[str] | None,
    fetcher: Fetcher,
    verify: bool,
) -> PreparedFolder:
    """Make sure of the splits `asked` for, or with `None` of all whose sources can be had."""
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
                    files = _files(builder, splits, fetcher, staging / "unpacked")
                    _write(builder, splits, files, staging / "dataset", earlier, verify)
                    _publish(staging / "dataset", folder_of(builder, root), splits)
            finally:
                shutil.rmtree(staging, ignore_errors=True)
    return (
        earlier
        if earlier and not splits
        else PreparedFolder(folder_of(builder, root), builder.info.features)
    )


def _files(
    builder: DatasetBuilder, splits: list[str], fetcher: Fetcher, scratch: Path
) -> dict[str, Path]:
    sources = {key: builder.sources[key] for split in splits for key in builder.needs(split)}
    files = {key: fetcher.get(source) for key, source in sources.items()}
    return {
        key: unpack(path, scratch / str(number)) if sources[key].unpack else path
        for number, (key, path) in enumerate(files.items())
    }


def _write(
    builder: DatasetBuilder,
    splits: list[str],
    files: Mapping[str, Path],
    folder: Path,
    earlier: PreparedFolder | None,
    verify: bool,
) -> None:
    info = replace(builder.info, features=Schema(builder.complete_schema(files)))
    if earlier and earlier.info.features != info.features:
        raise DataError(
            f"the sources of {splits[0]!r} give other features or classes than the splits in "
            f"{earlier.folder} have. Delete that folder, and prepare them together."
        )
    sizes = Splits((earlier.info if earlier else info).splits)
    for split in splits:
        (folder / split).mkdir(parents=True)
        chunks = _chunks(builder, split, files, info.features)
        count = len(Store(folder / split).write(chunks, None, dict))
        declared = builder.splits[split] if isinstance(builder.splits, Mapping) else None
        if verify and declared not in (None, count):
            raise DataError(
                f"{info.full_name}: the split {split!r} has {count:,} rows, but should have "
                f"{declared:,}. To use it all the same, pass verify=False."
            )
        sizes[split] = SplitInfo(split, count)
    prepared = sorted({*splits, *(earlier.prepared if earlier else ())})
    write_info(folder, replace(info, splits=sizes), _recipe(builder), prepared)


def _publish(staged: Path, folder: Path, splits: list[str]) -> None:
    if not (folder / OWN_INFO).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(folder)
        return
    for split in splits:
        shutil.rmtree(folder / split, ignore_errors=True)  # It is damaged, or was never listed.
        (staged / split).replace(folder / split)
    (staged / OWN_INFO).replace(folder / OWN_INFO)


def _chunks(
    builder: DatasetBuilder, split: str, files: Mapping[str, Path], schema: Schema
) -> Iterator[Chunk]:
    encode, stored = row_encoder(schema), schema.stored()
    rows: list[Any] = []
    first, wanted = 0, 1

    def chunk() -> Chunk:
        return Chunk(stored.collate(rows), np.arange(first, first + len(rows)))

    label = f"preparing {builder.name} {split}"
    with progress(label, " rows", builder.info.splits[split].num_examples) as bar:
        for row in builder.generate(split, files):
            try:
                rows.append(encode(row))
            except DataError as error:
                name = (
                    f" ({row['file_name']})" if isinstance(row, dict) and "file_name" in row else ""
                )
                place = f"{builder.name}, split {split!r}, row {first + len(rows)}{name}"
                raise DataError(f"{place}: {error}") from error
            if len(rows) == wanted:
                yield (full := chunk())
                bar.update(len(rows))
                fitting = _CHUNK_BYTES * wanted // (size_in_bytes(full.block) + 1) + 1
                first, rows, wanted = first + wanted, [], min(fitting, 2 * wanted, _MOST_CHUNK_ROWS)
        if rows:
            yield chunk()
