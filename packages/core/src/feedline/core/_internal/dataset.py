"""The one class that users see."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from feedline.core._internal import display, reading
from feedline.core._internal.compat.mindspore import MindSporeMethods
from feedline.core._internal.compat.pytorch import refuse_dataloader_worker, refuse_random_stages
from feedline.core._internal.engine.iterator import DatasetIterator
from feedline.core._internal.engine.loader import Loader
from feedline.core._internal.engine.state import IteratorState
from feedline.core._internal.features import declared_features
from feedline.core._internal.indexing import Index, length
from feedline.core._internal.methods.base import checked_count
from feedline.core._internal.methods.batching import BatchMethods
from feedline.core._internal.methods.columns import ColumnMethods
from feedline.core._internal.methods.combine import CombineMethods
from feedline.core._internal.methods.order import OrderMethods
from feedline.core._internal.methods.splitting import SplitMethods
from feedline.core._internal.methods.user_code import UserCodeMethods
from feedline.core._internal.methods.windows import WindowMethods
from feedline.core._internal.plan.node import Node, make_room_for, walk
from feedline.core._internal.plan.source import Skipped
from feedline.core._internal.stages.cache import Cache
from feedline.core._internal.stages.columns.rearranging import Names, column_names
from feedline.core._internal.stages.columns.rename import spelled_as
from feedline.core._internal.stages.prefetch import Prefetch
from feedline.schema import Block, Feature, Schema


class Dataset(
    OrderMethods["Dataset"],
    SplitMethods["Dataset"],
    WindowMethods["Dataset"],
    ColumnMethods["Dataset"],
    UserCodeMethods["Dataset"],
    BatchMethods["Dataset"],
    CombineMethods["Dataset"],
    MindSporeMethods,
):
    """A source and the stages after it. Methods return new datasets, and iterating runs one epoch.

    It comes from `read`, `read_csv`, `from_arrays`, `from_source` or `GeneratorDataset`.
    """

    def __init__(self, _node: Node):
        if not isinstance(_node, Node):
            raise TypeError("a Dataset comes from read, read_csv, from_arrays or GeneratorDataset")
        make_room_for(_node)
        self._node = _node

    def _then(self, node: Node) -> "Dataset":
        return Dataset(node)

    def cache(
        self, path: str | os.PathLike[str] | None = None, *, key: str | None = None
    ) -> "Dataset":
        """Run the stages so far once, on first use, and read their elements as a table.

        Args:
            path: A folder in which to keep the table for later runs and other ranks. It is built
                again when the data or the code has changed. Processes that open it together share
                the work, and a build that was killed goes on where it stopped. Without a path,
                the table is held in memory up to 1 GiB, and in temporary files past that.
            key: Text that stands for your code, which is then neither inspected nor tried. The
                table is built again when the key, the stages or the source's data change.

        Example:
            >>> from feedline.core import from_arrays
            >>> squares = from_arrays({"v": range(4)}).map(lambda v: v * v, "v")
            >>> squares.cache("squares", key="version 1").to_arrays()["v"]
            array([0, 1, 4, 9])
        """
        if key is not None and path is None:
            raise ValueError("key= says when a stored cache is stale, so it needs a path")
        return Dataset(Cache(self._node, path, key))

    def prefetch(self, n: int = 2) -> "Dataset":
        """Run the whole pipeline, user code too, on a thread of its own.

        Args:
            n: How many elements to make ahead, at least.
        """
        return Dataset(Prefetch(self._node, checked_count(n, "n")))

    def __iter__(self) -> DatasetIterator:
        return self.iterator()

    def iterator(
        self, epoch: int | None = None, state: Mapping[str, Any] | None = None
    ) -> DatasetIterator:
        """Return one pass. By default it is the next epoch, as `iter(ds)` gives.

        Args:
            epoch: The epoch to give instead. The dataset's own count stays as it is.
            state: What an iterator's `state_dict` returned. The pass gives the rest of that one.

        Example:
            >>> from feedline.core import from_arrays
            >>> batches = from_arrays({"v": range(6)}).batch(2)
            >>> first = iter(batches)
            >>> _ = next(first)
            >>> [batch["v"].tolist() for batch in batches.iterator(state=first.state_dict())]
            [[2, 3], [4, 5]]
        """
        if epoch is not None and state is not None:
            raise ValueError("a state has its own epoch; pass epoch= or state=, not both")
        if epoch is not None:
            return self._iterator_at(IteratorState(checked_count(epoch, "epoch")), advances=False)
        iterator = self._iterator_at(IteratorState(self._node.traits.epochs().for_a_loop()), True)
        if state is not None:
            iterator.load_state_dict(state)
        return iterator

    def _iterator_at(self, state: IteratorState, advances: bool) -> DatasetIterator:
        refuse_dataloader_worker()
        return DatasetIterator(self._node, state, advances)

    def loader(self) -> Loader["Dataset"]:
        """Return what a trainer holds: an iterable of epochs, with a length and a state."""
        return Loader(self)

    def to_keras(self, epoch: int = 0) -> Any:
        """Return a `keras.utils.PyDataset` of the batches, for `fit`, `evaluate` and `predict`.

        Args:
            epoch: The epoch to begin with, as `initial_epoch` of `fit`.
        """
        from feedline.core._internal.compat.keras import KerasBatches  # It imports Keras.

        return KerasBatches(self._node, checked_count(epoch, "epoch"))

    def blocks(
        self, columns: Names = None, *, keeps_bytes: bool = False, read_only: bool = False
    ) -> Iterator[Block]:
        """Yield all rows once, as dicts of columns of any length, for statistics and exports.

        The order is that of epoch 0, and the dataset's own epoch stays as it is.

        Args:
            columns: The columns to give. By default it is all.
            keeps_bytes: Whether text and JSON that are still UTF-8 may come as a `TextColumn` or
                a `JsonColumn`, which is quicker than making arrays. Do not write to their buffers.
            read_only: Whether you will change nothing in the blocks. They may then be views of the
                arrays that `from_arrays` was given, which spares a copy.
        """
        names = None if columns is None else column_names(columns)
        node = spelled_as(self._node, names or ())
        return reading.Blocks(node, names, keeps_bytes, read_only=read_only)

    def write(
        self, path: str | os.PathLike[str], *, format: str | None = None, **options: Any
    ) -> int:
        """Write all rows, out of their batches. The output appears whole or not at all.

        Args:
            path: A local file whose suffix names the format, such as `.csv`, `.jsonl.gz`,
                `.parquet`, `.arrow` or `.npy`; without a suffix, the folder of a cache. After
                `shard`, each rank writes its own rows, and puts its number for `{rank}`.
            format: The name of the writer, where the suffix does not tell it.
            options: They are passed to the writer, such as `formulas=` for CSV.

        Returns:
            The number of rows written.

        Example:
            >>> from feedline.core import from_arrays, read
            >>> batches = from_arrays({"id": range(3)}).batch(2)
            >>> batches.map(lambda b: b | {"score": b["id"] / 2}).write("scores.npz")
            3
            >>> read("scores.npz").to_arrays()["score"]
            array([0. , 0.5, 1. ])
        """
        from feedline.core._internal.writing.output import Output, path_of_rank

        return Output(path_of_rank(os.fspath(path), self._node), format, options).write(self)

    def to_arrays(self) -> Any:
        """Return all rows of one pass as whole columns, in the form of an element."""
        return reading.to_arrays(self._node)

    def __len__(self) -> int:
        return length(self._node)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Any:
        """Return the element at `index` in the order of the next pass."""
        refuse_dataloader_worker()
        return self._index.element(_checked_index(index))

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """This is how PyTorch's DataLoader asks for rows."""
        indices = list(indices)
        if set(map(type, indices)) != {int}:
            indices = list(map(_checked_index, indices))
        if not indices:
            return []
        refuse_random_stages(self._node)
        refuse_dataloader_worker()
        return self._index.elements(indices)

    @cached_property
    def _index(self) -> Index:
        return Index(self._node)

    @property
    def schema(self) -> Schema:
        """The features of a row. Undeclared results of user code are learnt from the first rows."""
        return Schema(self._node.schema())

    def declared_features(self) -> Mapping[str, Feature]:
        """Return the features as the sources read them, as far as they are known without a pass."""
        return declared_features(self._node)

    @property
    def element_spec(self) -> Any:
        """The `shape` and `dtype` of each column, in the form of an element."""
        return reading.element_spec(self._node)

    @property
    def skipped(self) -> Skipped:
        """The bad rows that `on_error="skip"` left out in the latest pass."""
        return reading.skipped(self._node)

    def __repr__(self) -> str:
        return display.summary(self._node)

    def _repr_html_(self) -> str:
        return display.summary_html(self._node)

    def __getstate__(self) -> dict[str, Any]:
        # With each node after its parents, pickle need not recurse through a long pipeline.
        state = {"_nodes": list(walk(self._node))} | vars(self)
        state.pop("_index", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: value for name, value in state.items() if name != "_nodes"})
        make_room_for(self._node)


def _checked_index(index: Any) -> int:
    if not hasattr(index, "__index__"):
        raise TypeError(
            f"a dataset is indexed by one position, not by {index!r}. Use select for columns, "
            "take, skip or sample for rows, and to_arrays for their values."
        )
    return operator.index(index)
