"""From stored rows to the dataset that `load` returns, and the place where a mock steps in."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from feedline.catalog._builder import DatasetBuilder
from feedline.catalog._decoders import Decoders, Decoding, has_function, undecoded
from feedline.catalog._folders import local_path
from feedline.catalog._info import DatasetInfo
from feedline.catalog.tables import DecodedTable, Origin, project
from feedline.core import Dataset, from_source, standins


class CatalogMock:
    """Installed among core's stand-ins, this answers for `load` and `read_tfds`."""

    def __init__(self, data_dir: str | os.PathLike[str] | None):
        self.data_dir = local_path(data_dir) if data_dir else None

    def dataset(
        self, builder: DatasetBuilder, split: str, decoders: Decoders | None, as_supervised: bool
    ) -> Dataset:
        raise NotImplementedError


def active_mock() -> CatalogMock | None:
    mocks: list[Any] = standins.active()
    return next((mock for mock in mocks if isinstance(mock, CatalogMock)), None)


def assemble(
    origin: Origin, split: str, decoders: Decoders | None, as_supervised: bool = False
) -> Dataset:
    info = origin.info
    if not isinstance(decoders, Mapping | None):
        raise TypeError("decoders is a dict by column, such as {'image': SkipDecoding()}")
    features = undecoded(info.features, decoders)
    outputs = supervised_outputs(info) if as_supervised else None
    label = f"load({info.full_name!r}, split={split!r})" if info.version else info.name
    table = DecodedTable(origin.parts(split, features), features, label, outputs)
    by_column = defaultdict(lambda: None, decoders or {})
    dataset = from_source(table)
    for name, decoder in (project(outputs, by_column) if outputs else by_column).items():
        if has_function(decoder):
            dataset = dataset.map(Decoding(table.schema[name], decoder), name)
    return dataset


def supervised_outputs(info: DatasetInfo) -> dict[str, Any]:
    """The columns of the tuple that `as_supervised` gives."""
    if not info.supervised_keys:
        raise ValueError(
            f"{info.full_name} names no input and label, so it has no as_supervised form. "
            "Choose the label with with_label()."
        )
    return dict(_named(info.supervised_keys, ("features", "label")))


def _named(keys: Any, roles: tuple[str, ...] = ()) -> Any:
    """Tuples become dicts, since each column of a block has a name."""
    if isinstance(keys, str):
        return keys
    if isinstance(keys, Mapping):
        return {name: _named(inner) for name, inner in keys.items()}
    columns: dict[str, Any] = {}
    for number, key in enumerate(keys):
        name = key if isinstance(key, str) else roles[number] if number < len(roles) else "item"
        columns[f"{name}_{number + 1}" if name in columns else name] = _named(key)
    return columns
