"""From stored rows to the datasets that `load` returns."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeAlias

from feedline.catalog._decoders import Decoders, Decoding, has_function, undecoded
from feedline.catalog._info import DatasetInfo
from feedline.catalog.tables import DecodedTable, SplitProvider, project
from feedline.core import Dataset, from_source

SplitArgument: TypeAlias = str | Iterable[str] | Mapping[str, str] | None


def for_each_split(
    split: SplitArgument, all_splits: Collection[str], make: Callable[[str], Dataset]
) -> Dataset | list[Dataset] | dict[str, Dataset]:
    """Return `split` with a dataset in the place of each split string. `None` means all splits."""
    if split is None:
        return {name: make(name) for name in all_splits}
    if isinstance(split, Mapping):
        return {key: make(text) for key, text in split.items()}
    return make(split) if isinstance(split, str) else list(map(make, split))


def assemble(
    provider: SplitProvider, split: str, decoders: Decoders | None, as_supervised: bool = False
) -> Dataset:
    info = provider.info
    if not isinstance(decoders, Mapping | None):
        raise TypeError("decoders is a dict by column, such as {'image': SkipDecoding()}")
    features = undecoded(info.features, decoders)
    outputs = supervised_outputs(info) if as_supervised else None
    label = f"load({info.full_name!r}, split={split!r})" if info.version else info.name
    table = DecodedTable(provider.row_ranges(split, features), features, label, outputs)
    by_column = defaultdict(lambda: None, decoders or {})
    dataset = from_source(table)
    for name, decoder in (project(outputs, by_column) if outputs else by_column).items():
        if has_function(decoder):
            dataset = dataset.map(Decoding(table.schema[name], decoder), name)
    return dataset


def supervised_outputs(info: DatasetInfo) -> dict[str, Any]:
    """Return the columns of the tuple that `as_supervised` gives."""
    if not info.supervised_keys:
        raise ValueError(
            f"{info.full_name} names no input and label, so it has no as_supervised form. "
            "Choose the label with with_label()."
        )
    return dict(_named(info.supervised_keys, ("features", "label")))


def _named(keys: Any, roles: tuple[str, ...] = ()) -> Any:
    """Turn tuples of keys into dicts, since each column of a block has a name."""
    if isinstance(keys, str):
        return keys
    if isinstance(keys, Mapping):
        return {name: _named(inner) for name, inner in keys.items()}
    columns: dict[str, Any] = {}
    for number, key in enumerate(keys):
        role = roles[number] if number < len(roles) else "item"
        name = key if isinstance(key, str) else role
        columns[f"{name}_{number + 1}" if name in columns else name] = _named(key)
    return columns
