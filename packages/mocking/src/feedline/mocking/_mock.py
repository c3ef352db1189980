"""What answers for `load` and for the readers while `mock_data` is in force."""

import copy
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import cloudpickle

from feedline.catalog import DatasetBuilder, DatasetInfo
from feedline.catalog.assembly import CatalogMock, assemble, supervised_outputs
from feedline.catalog.errors import SplitError
from feedline.catalog.splits import parse, resolve, rows_of
from feedline.catalog.tables import Origin, Part, project
from feedline.core import Dataset, UserCodeError
from feedline.core.adapters import node_of
from feedline.core.workers.shipping import by_value
from feedline.mocking._fake import checked_count
from feedline.mocking._files import FileMocks
from feedline.mocking._rows import FakeRows, OwnRows, seed_of
from feedline.schema import Schema
from feedline.schema.errors import excerpt, listing


class Mock(CatalogMock):
    def __init__(
        self,
        num_examples: int | Mapping[str, int],
        as_dataset_fn: Callable[..., Any] | None,
        data_dir: str | os.PathLike[str] | None,
        schemas: Mapping[Any, Any],
    ):
        super().__init__(data_dir)
        self._counts: int | dict[str, int]
        if isinstance(num_examples, Mapping):
            self._counts = {os.fspath(k): checked_count(n) for k, n in num_examples.items()}
        else:
            self._counts = checked_count(num_examples)
        self._as_dataset, self._files = as_dataset_fn, FileMocks(schemas)

    def pickled(self) -> bytes:
        """For other processes, where only a `load` should depend on `as_dataset_fn` arriving."""
        other = copy.copy(self)
        if self._as_dataset is not None:
            try:
                other._as_dataset = partial(
                    _call_packed, by_value(self._as_dataset, self._as_dataset)
                )
            except Exception as error:
                other._as_dataset = partial(_unavailable, str(error))
        return bytes(cloudpickle.dumps(other))

    def __call__(self, paths: Any, options: Mapping[str, Any]) -> Dataset | None:
        return self._files.dataset(paths, options, self._counts)

    def dataset(
        self, builder: DatasetBuilder, split: str, decoders: Any, as_supervised: bool
    ) -> Dataset:
        info = builder.info
        if all(each.num_examples is not None for each in info.splits.values()):
            resolve(split, info.splits, lambda name: info.splits[name].lengths())
        else:
            parse(split, info.splits)  # A split that the real data would refuse is refused here.
        if self._as_dataset is None:
            return assemble(_FakeSplits(info, self._counts), split, decoders, as_supervised)
        rows = self._as_dataset(builder, split=split, decoders=decoders)
        if isinstance(rows, Dataset):
            if as_supervised and isinstance(rows.element_spec, dict):
                return rows.map(partial(_as_tuple, supervised_outputs(info)))
            return Dataset(node_of(rows))  # Made here, it is known to be mocked.
        if isinstance(rows, Mapping | str) or not hasattr(rows, "__iter__"):
            raise TypeError(f"as_dataset_fn must return rows or a Dataset, got {excerpt(rows)}")
        own = OwnRows(rows, info.features)
        decoders = decoders and {
            n: d for n, d in decoders.items() if n in own.features or n not in info.features
        }
        return assemble(_OwnSplit(info, own), split, decoders, as_supervised)


class _FakeSplits(Origin):
    def __init__(self, info: DatasetInfo, counts: int | dict[str, int]):
        self.info, self._counts = info, counts

    def parts(self, split: str, wanted: Schema) -> list[Part]:
        if not isinstance(self._counts, dict):
            return [Part(FakeRows(self.info.features, self._counts, 0), 0, self._counts)]
        if split in self._counts:
            return [Part(self._rows(split), 0, self._counts[split])]
        parts = []
        for term in parse(split, self.info.splits):
            rows = self._rows(term.split)
            # Shards are as many as the real ones, and a count of rows may reach past the fake end.
            shards = self.info.splits[term.split].num_shards or 1
            lengths = [len(range(number, len(rows), shards)) for number in range(shards)]
            parts.append(Part(rows, *rows_of(term, lengths, clamp=True)[1:]))
        if not any(part.stop > part.start for part in parts):
            raise SplitError(f"the split {split!r} has no fake rows; give it its own num_examples")
        return [part for part in parts if part.stop > part.start]

    def _rows(self, split: str) -> FakeRows:
        assert isinstance(self._counts, dict)
        if split not in self._counts:
            raise SplitError(f"num_examples has no {split!r}, only {listing(self._counts)}")
        return FakeRows(self.info.features, self._counts[split], seed_of(split))


class _OwnSplit(Origin):
    def __init__(self, info: DatasetInfo, rows: OwnRows):
        self.info, self._rows = replace(info, features=rows.features), rows

    def parts(self, split: str, wanted: Schema) -> list[Part]:
        return [Part(self._rows, 0, len(self._rows))]


def _as_tuple(outputs: dict[str, Any], row: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(project(outputs, row).values())


def _call_packed(function: bytes, *arguments: Any, **options: Any) -> Any:
    return cloudpickle.loads(function)(*arguments, **options)


def _unavailable(reason: str, *arguments: Any, **options: Any) -> NoReturn:
    raise UserCodeError(f"as_dataset_fn cannot be sent to another process: {reason}")
