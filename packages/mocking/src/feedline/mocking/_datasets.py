"""Fake rows in the place of the datasets that `load` and `read_tfds` give."""

import copy
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from feedline.catalog import DatasetBuilder, DatasetInfo, DatasetNotFoundError, SplitInfo, Splits
from feedline.catalog.assembly import SplitArgument, assemble, for_each_split, supervised_outputs
from feedline.catalog.errors import SplitError
from feedline.catalog.finding import DatasetQuery, open_dataset_folder
from feedline.catalog.folders import data_root
from feedline.catalog.splits import parse, resolve, rows_of
from feedline.catalog.tables import RowRange, SplitProvider, project
from feedline.core import Dataset
from feedline.core.extend import substitute
from feedline.mocking._given_rows import GivenRows, OneSplit
from feedline.mocking._mock import Mock
from feedline.mocking._rows import FakeRows, seed_of
from feedline.schema import Schema
from feedline.schema.errors import excerpt, listing


def fake_load(
    mock: Mock,
    name: str | DatasetBuilder | type[DatasetBuilder],
    split: SplitArgument = None,
    data_dir: str | os.PathLike[str] | None = None,
    decoders: Any = None,
    with_info: bool = False,
    as_supervised: bool = False,
    **download_options: Any,
) -> Any:
    builder = _builder_for(DatasetQuery(name), mock.data_dir or data_dir)
    make = partial(_fake_split, mock, builder, decoders=decoders, as_supervised=as_supervised)
    datasets = for_each_split(split, builder.info.splits, make)
    return (datasets, mocked_info(mock, builder.info)) if with_info else datasets


def fake_read_tfds(
    mock: Mock,
    folder: str | os.PathLike[str],
    split: str | None = None,
    decoders: Any = None,
    as_supervised: bool = False,
) -> Dataset:
    source, split = open_dataset_folder(folder, split)
    builder = DatasetBuilder.described_by(source.info)
    return _fake_split(mock, builder, split, decoders, as_supervised)


def _builder_for(query: DatasetQuery, data_dir: str | os.PathLike[str] | None) -> DatasetBuilder:
    """Return a builder with the dataset's `info`. Nothing is fetched or written."""
    builder = query.builder
    if builder and not data_dir:  # A test should not depend on what this machine has prepared.
        return builder
    root = data_root(data_dir)
    if folder := query.folder_in(root):
        info = query.open(folder).info
        builder = copy.copy(builder) if builder else DatasetBuilder.described_by(info)
        builder.info = info
    if builder is None:
        raise DatasetNotFoundError(
            f"{query.why_not_found(root)} A mock needs no rows, but it needs the metadata: copy "
            "dataset_info.json, features.json and any label files there, or pass "
            "mock_data(data_dir=)."
        )
    return builder


def _fake_split(
    mock: Mock, builder: DatasetBuilder, split: str, decoders: Any, as_supervised: bool
) -> Dataset:
    info = builder.info
    _check_split(split, info)
    if mock.as_dataset_fn is None:
        dataset = assemble(_FakeSplits(info, mock.num_examples), split, decoders, as_supervised)
    else:
        rows = mock.as_dataset_fn(builder, split=split, decoders=decoders)
        dataset = _from_own_rows(rows, info, split, decoders, as_supervised)
    return substitute(dataset)


def _check_split(split: str, info: DatasetInfo) -> None:
    """Refuse a split that the real data would refuse."""
    if all(each.num_examples is not None for each in info.splits.values()):
        resolve(split, info.splits, lambda name: info.splits[name].lengths())
    else:
        parse(split, info.splits)


def _from_own_rows(
    rows: Any, info: DatasetInfo, split: str, decoders: Any, as_supervised: bool
) -> Dataset:
    if isinstance(rows, Dataset):
        if as_supervised and isinstance(rows.element_spec, dict):
            return rows.map(partial(_as_tuple, supervised_outputs(info)))
        return rows
    if isinstance(rows, Mapping | str) or not hasattr(rows, "__iter__"):
        raise TypeError(f"as_dataset_fn must return rows or a Dataset, got {excerpt(rows)}")
    own = GivenRows(rows, info.features, "as_dataset_fn")
    if isinstance(decoders, Mapping):
        left_out = set(info.features) - set(own.features)
        decoders = {name: decoder for name, decoder in decoders.items() if name not in left_out}
    return assemble(
        OneSplit(replace(info, features=own.features), own), split, decoders, as_supervised
    )


class _FakeSplits(SplitProvider):
    def __init__(self, info: DatasetInfo, counts: int | dict[str, int]):
        self.info, self._counts = info, counts

    def row_ranges(self, split: str, wanted: Schema) -> list[RowRange]:
        if not isinstance(self._counts, dict):
            return [RowRange(FakeRows(self.info.features, self._counts, 0), 0, self._counts)]
        if split in self._counts:
            return [RowRange(self._rows(split), 0, self._counts[split])]
        ranges = []
        for term in parse(split, self.info.splits):
            rows = self._rows(term.split)
            lengths = _shard_lengths(len(rows), self.info.splits[term.split])
            # A count of rows may reach past the fake end.
            ranges.append(RowRange(rows, *rows_of(term, lengths, clamp=True)[1:]))
        if not any(each.stop > each.start for each in ranges):
            raise SplitError(f"the split {split!r} has no fake rows; give it its own num_examples")
        return [each for each in ranges if each.stop > each.start]

    def _rows(self, split: str) -> FakeRows:
        assert isinstance(self._counts, dict)
        if split not in self._counts:
            raise SplitError(f"num_examples has no {split!r}, only {listing(self._counts)}")
        return FakeRows(self.info.features, self._counts[split], seed_of(split))


def mocked_info(mock: Mock, info: DatasetInfo) -> DatasetInfo:
    """With a dict of sizes, return the info with those in the place of the real ones."""
    if not isinstance(mock.num_examples, dict):
        return info
    return replace(info, splits=_SizedSplits(info, mock.num_examples))


class _SizedSplits(Splits):
    """A split string has as many rows here as `load` gives for it."""

    def __init__(self, info: DatasetInfo, counts: dict[str, int]):
        super().__init__(info.splits)
        self._info, self._counts = info, counts
        for name in counts.keys() & info.splits.keys():
            lengths = _shard_lengths(counts[name], info.splits[name])
            self[name] = SplitInfo(name, counts[name], len(lengths), lengths)

    def __missing__(self, split: str) -> SplitInfo:
        is_sized = all(term.split in self._counts for term in parse(split, self))
        if not is_sized and split not in self._counts:
            return super().__missing__(split)
        ranges = _FakeSplits(self._info, self._counts).row_ranges(split, self._info.features)
        return SplitInfo(split, sum(each.stop - each.start for each in ranges))


def _shard_lengths(count: int, real: SplitInfo) -> tuple[int, ...]:
    """Return how `count` fake rows are spread over as many shards as the real split has."""
    shards = real.num_shards or 1
    return tuple(len(range(number, count, shards)) for number in range(shards))


def _as_tuple(outputs: dict[str, Any], row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(project(outputs, row).values())
