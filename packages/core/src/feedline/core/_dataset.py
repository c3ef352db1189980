"""The one class that users see. Each method checks its arguments and adds a stage."""

import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, overload

from numpy.typing import DTypeLike

from feedline.core import _looking, stages
from feedline.core._blocks import blocks, declared_features
from feedline.core._internal.overrides import current_override
from feedline.core._user_code import UserCodeMethods
from feedline.core.engine.chunk import Form
from feedline.core.engine.iterator import Cursor, DatasetIterator
from feedline.core.engine.loader import Loader
from feedline.core.engine.node import Node, ahead_of_user_code
from feedline.core.engine.state import Place
from feedline.core.errors import PipelineError
from feedline.core.sources.protocols import Skipped
from feedline.core.stages.batch import Batch, Unbatch
from feedline.core.stages.cache import Cache
from feedline.core.stages.columns import (
    Drop,
    Names,
    Rename,
    Select,
    WithLabel,
    column_names,
    spelled_as,
)
from feedline.core.stages.reorder import Shuffle, sample
from feedline.core.stages.shard import Prefetch, Shard
from feedline.core.stages.stack import Stack
from feedline.core.transient import HasTransients
from feedline.samplers import Sampler, Share
from feedline.schema import Block, Feature, Schema


class Dataset(UserCodeMethods, HasTransients):
    """A source and the stages after it. Methods return new datasets; iterating runs one epoch."""

    _transients = ("_last_tuple_pass",)

    def __init__(self, node: Node):
        if not isinstance(node, Node):
            raise TypeError("a Dataset comes from read, read_csv, from_arrays or GeneratorDataset")
        self._node = node
        node.is_mocked |= current_override() is not None
        self._begin()

    def _begin(self) -> None:
        self._last_tuple_pass: Cursor | None = None

    def _ending_in(self, node: Node) -> "Dataset":
        return Dataset(node)

    # Order

    def shuffle(
        self, buffer_size: int | None = None, *, seed: int = 0, block_rows: int | None = None
    ) -> "Dataset":
        """A new order each epoch: by default an exact shuffle of all rows.

        `buffer_size` mixes through a buffer of that many rows, which works on any stream.
        `block_rows` mixes blocks of that many rows, for data larger than memory.
        """
        if buffer_size is not None and block_rows is not None:
            raise ValueError("shuffle takes buffer_size or block_rows, not both")
        if buffer_size is not None:
            size = _count(buffer_size, "buffer_size", 1)
            return Dataset(
                ahead_of_user_code(self._node, lambda n: stages.buffer.BufferShuffle(n, size, seed))
            )
        rows = None if block_rows is None else _count(block_rows, "block_rows", 1)
        return Dataset(ahead_of_user_code(self._node, lambda node: Shuffle(node, seed, rows)))

    def sample(self, sampler: Sampler | Iterable[int]) -> "Dataset":
        """The rows that a sampler, or a list of indices, names."""
        return Dataset(sample(self._node, sampler))

    def shard(self, num_shards: int, shard_id: int, even: bool = True) -> "Dataset":
        """Every `num_shards`-th row. If `even`, `batch` gives all ranks equally many batches."""
        return Dataset(Shard(self._node, Share.checked(num_shards, shard_id), bool(even)))

    def repeat(self, count: int | None = None) -> "Dataset":
        """`count` passes as one, or endlessly many. Random stages draw anew in each."""
        endless = count is None or count == -1
        return Dataset(stages.chain.Repeat(self._node, None if endless else _count(count, "count")))

    def take(self, n: int) -> "Dataset":
        """The first `n` elements of each epoch."""
        return Dataset(stages.limit.Take(self._node, _count(n, "n")))

    def skip(self, n: int) -> "Dataset":
        """All but the first `n` elements. After a shuffle, use `split`."""
        return Dataset(stages.limit.Skip(self._node, _count(n, "n")))

    @overload
    def split(self, fractions: Mapping[str, float], **options: Any) -> dict[str, "Dataset"]: ...
    @overload
    def split(
        self, fractions: float | Sequence[float], **options: Any
    ) -> tuple["Dataset", ...]: ...
    def split(  # type: ignore[misc]
        self,
        fractions: Any,
        *,
        seed: int = 0,
        stratify: str | None = None,
        group: str | None = None,
        by: str | None = None,
    ) -> Any:
        """Disjoint random parts that keep their members in every epoch.

        `fractions` is a list, a dict by name, or one number for two parts. The column `stratify`
        keeps its proportions in each part, rows that share a `group` stay together, and with `by`
        each part is later in that column than the one before.
        """
        if isinstance(fractions, Mapping):
            shares = list(fractions.values())
        else:
            shares = (
                list(fractions) if isinstance(fractions, Iterable) else [fractions, 1 - fractions]
            )
        node = spelled_as(self._node, (stratify, group, by))
        parts = map(
            Dataset, stages.split.split(node, shares, seed, stratify=stratify, group=group, by=by)
        )
        return (
            dict(zip(fractions, parts, strict=True))
            if isinstance(fractions, Mapping)
            else tuple(parts)
        )

    # Columns

    def select(self, *columns: str | Iterable[str]) -> "Dataset":
        """These columns in this order, and any label. The source reads no others."""
        names = column_names(*columns)
        return Dataset(Select(spelled_as(self._node, names), names))

    def drop(self, *columns: str | Iterable[str]) -> "Dataset":
        """All columns but these."""
        names = column_names(*columns)
        return Dataset(Drop(spelled_as(self._node, names), names))

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> "Dataset":
        """Columns under new names, given as `{old: new}` or `old=new`."""
        new_names = {**(names or {}), **more}
        return Dataset(Rename(spelled_as(self._node, new_names), new_names))

    def stack(
        self,
        name: str,
        columns: Iterable[str],
        dtype: DTypeLike | None = None,
        shape: Sequence[int] | None = None,
    ) -> "Dataset":
        """Replace `columns` by one array `name`, with their values side by side or in `shape`."""
        names = column_names(columns)
        return Dataset(Stack(spelled_as(self._node, names), name, names, dtype, shape))

    def with_label(self, label: str | Iterable[str]) -> "Dataset":
        """Elements become `(features, label)`. With a list of names, the label is a dict too."""
        names = column_names(label)
        return Dataset(
            WithLabel(spelled_as(self._node, names), label if isinstance(label, str) else names)
        )

    def drop_missing(self, columns: Names = None) -> "Dataset":
        """Without the rows that have NaN, NaT or empty text in `columns`, or in any column."""
        names = None if columns is None else column_names(columns)
        return Dataset(stages.filter.drop_missing(spelled_as(self._node, names or ()), names))

    # Batches

    def batch(
        self, batch_size: int, drop_remainder: bool = False, *, pad_remainder: bool | str = False
    ) -> "Dataset":
        """Arrays of `batch_size` rows. Rows that differ in shape give a `Ragged`.

        `pad_remainder` fills short batches up with zeros, so that shapes never change. A column
        "mask", or of the name given in place of True, tells the real rows.
        """
        size = _count(batch_size, "batch_size", 1)
        batches = Batch(self._node, size, drop_remainder)
        return Dataset(
            stages.padding.PadRemainder(batches, size, pad_remainder) if pad_remainder else batches
        )

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Mapping[str, Any] | None = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        *,
        pad_remainder: bool | str = False,
    ) -> "Dataset":
        """As `batch`, with rows padded to the largest in their batch or to `padded_shapes[name]`.

        `padding_values` is one value or a dict by column; the default is zero, or empty text.
        """
        batches = self.batch(batch_size, drop_remainder, pad_remainder=pad_remainder)._node
        return Dataset(stages.padding.Pad(batches, padded_shapes, padding_values))

    def bucket_by_length(
        self,
        column: str,
        boundaries: Sequence[int],
        batch_size: int | Sequence[int],
        padded_shapes: Mapping[str, Any] | None = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Padded batches of rows whose lengths in `column` lie between the same `boundaries`.

        A length equal to a boundary belongs to the bucket above it.
        """
        given = (
            batch_size if isinstance(batch_size, Iterable) else [batch_size] * (len(boundaries) + 1)
        )
        sizes = [_count(size, "batch_size", 1) for size in given]
        batches = stages.padding.Bucket(self._node, column, boundaries, sizes, drop_remainder)
        return Dataset(stages.padding.Pad(batches, padded_shapes, padding_values))

    def unbatch(self) -> "Dataset":
        """Each element taken apart along its first dimension, as a stream."""
        return Dataset(Unbatch(self._node))

    # Several datasets

    def concat(self, *others: "Dataset | Iterable[Dataset]") -> "Dataset":
        """This dataset's elements, then those of the others, which have the same columns."""
        return Dataset(stages.chain.Concat(_nodes(self, *others)))

    def zip(self, *others: "Dataset | Iterable[Dataset]") -> "Dataset":
        """The columns of all the datasets side by side, as far as the shortest goes."""
        return Dataset(stages.several.Zip(_nodes(self, *others)))

    def mix(
        self,
        datasets: "Dataset | Iterable[Dataset] | Sequence[float] | None" = None,
        weights: Sequence[float] | None = None,
        *,
        seed: int = 0,
    ) -> "Dataset":
        """Draw each element from a dataset chosen by `weights`, until all have run out.

        Both `Dataset.mix([a, b], weights)` and `a.mix([b], weights)` mix `a` and `b`.
        """
        if isinstance(self, Dataset):
            return Dataset(stages.mix.Mix(_nodes(self, datasets or ()), weights, seed))
        return Dataset(
            stages.mix.Mix(_nodes(self), weights if datasets is None else datasets, seed)
        )

    # Running

    def cache(self, path: str | os.PathLike[str] | None = None) -> "Dataset":
        """A table of the elements so far, made on first use.

        It is held in memory up to 1 GiB, and in temporary files past that. With `path` it is kept
        in that folder for later runs, and made again when the data or the code has changed.
        """
        return Dataset(Cache(self._node, path))

    def prefetch(self, n: int = 2) -> "Dataset":
        """Run the whole pipeline, user code too, on a thread at least `n` elements ahead."""
        return Dataset(Prefetch(self._node, _count(n, "n")))

    def __iter__(self) -> DatasetIterator:
        return self.iterator()

    def iterator(
        self, epoch: int | None = None, state: Mapping[str, Any] | None = None
    ) -> DatasetIterator:
        """One pass: the next epoch, the given `epoch`, or the rest of a saved pass."""
        if epoch is not None and state is not None:
            raise ValueError("a state has its own epoch; pass epoch= or state=, not both")
        if epoch is not None:
            return DatasetIterator(self._node, Place(_count(epoch, "epoch")), advances=False)
        iterator = DatasetIterator(self._node, Place(self._node.traits.epoch), advances=True)
        if state is not None:
            iterator.load_state_dict(state)
        return iterator

    def create_dict_iterator(
        self, num_epochs: int = 1, output_numpy: bool = True
    ) -> DatasetIterator:
        """One pass whose elements are dicts. The arguments are MindSpore's, and change nothing."""
        return self._pass_in_form(self._node, Form("dict"))

    def create_tuple_iterator(
        self, columns: Names = None, num_epochs: int = 1, output_numpy: bool = True
    ) -> DatasetIterator:
        """One pass whose elements are tuples of `columns`, or of all columns."""
        return self._pass_in_form(
            (self if columns is None else self.select(columns))._node, Form("tuple")
        )

    def _pass_in_form(self, node: Node, form: Form) -> DatasetIterator:
        # MindSpore's contract has a dict pass find nothing left of a one-shot iterator that a
        # tuple pass has used up. Every other later pass replays the recording.
        last = self._last_tuple_pass
        used_up = (
            form.kind == "dict"
            and "one-shot" in node.traits.history
            and last
            and last.place().finished
        )
        if used_up:
            warnings.warn(
                "this pass is empty, as in MindSpore: create_tuple_iterator has used up the "
                "one-shot iterator. Pass the generator function without calling it.",
                stacklevel=3,
            )
        iterator = DatasetIterator(
            node, Place(node.traits.epoch, finished=bool(used_up)), True, form
        )
        self._last_tuple_pass = iterator.cursor if form.kind == "tuple" else None
        return iterator

    def loader(self) -> Loader:
        """What a trainer holds: iterable once per epoch, with a length, an epoch and a state."""
        return Loader(self)

    def to_keras(self, epoch: int = 0) -> Any:
        """A `keras.utils.PyDataset` of the batches, for `fit`, `evaluate` and `predict`."""
        from feedline.core._keras import KerasBatches

        return KerasBatches(self, _count(epoch, "epoch"))

    def blocks(self, columns: Names = None) -> Iterator[Block]:
        """All rows once, as plain dicts of columns of any length, for statistics and exports.

        The order is that of epoch 0, and the dataset's own epoch stays as it is.
        """
        names = None if columns is None else column_names(columns)
        return blocks(spelled_as(self._node, names or ()), names)

    def declared_features(self) -> Mapping[str, Feature]:
        """The features as the sources read them, as far as they are known without a pass."""
        return declared_features(self._node)

    def to_arrays(self) -> Any:
        """All rows of one pass as whole columns, in the form of an element."""
        return _looking.to_arrays(self._node)

    # Looking

    def __len__(self) -> int:
        return _looking.length(self._node)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        """The element at `index` in the order of the next pass."""
        if not hasattr(index, "__index__"):
            raise TypeError(
                f"a dataset is indexed by one position, not by {index!r}. Use select for columns, "
                "take, skip or sample for rows, and to_arrays for their values."
            )
        return _looking.element(self._node, operator.index(index))

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """How PyTorch's DataLoader asks for rows."""
        if self._node.traits.counters:
            raise PipelineError(
                "a DataLoader would repeat one epoch of this dataset's random stages for ever. "
                "Use feedline.torch.loader(ds) in its place."
            )
        return [self[index] for index in indices]

    @property
    def schema(self) -> Schema:
        """The features of a row. Undeclared results of user code are learnt from the first rows."""
        return Schema(self._node.schema())

    @property
    def element_spec(self) -> Any:
        """The `shape` and `dtype` of each column, in the form of an element."""
        return _looking.element_spec(self._node)

    @property
    def skipped(self) -> Skipped:
        """The bad rows that sources with `on_error="skip"` left out in their latest pass."""
        return _looking.skipped(self._node)

    def __repr__(self) -> str:
        return _looking.summary(self._node)

    def _repr_html_(self) -> str:
        return _looking.summary_html(self._node)


def _count(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return operator.index(value)


def _nodes(*given: Any) -> list[Node]:
    datasets = [d for item in given for d in ([item] if isinstance(item, Dataset) else item)]
    if not datasets or not all(isinstance(dataset, Dataset) for dataset in datasets):
        raise TypeError("expected datasets, one by one or in a list")
    return [dataset._node for dataset in datasets]
