"""Batches as the one kind of Python object that Keras iterates afresh in each epoch."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import keras

from feedline.core._internal.compat.keras_shapes import is_asked_for_shapes, with_unknown_sizes
from feedline.core._internal.engine.iterator import DatasetIterator
from feedline.core._internal.engine.state import IteratorState
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.order.tables import with_counted_chunks
from feedline.core.errors import PipelineError


class KerasBatches(keras.utils.PyDataset):  # type: ignore[misc]
    """Within an epoch Keras gets the batches in the dataset's order, whichever index it asks for.

    So reading ahead and streams work, and `fit(shuffle=)` changes nothing.
    """

    def __init__(self, node: Node, epoch: int):
        super().__init__()
        if not node.traits.batch_levels:
            raise PipelineError("Keras needs batches; put batch() before to_keras()")
        self._node, self.epoch = node, epoch
        self._pass: DatasetIterator | None = None
        self._served = 0
        self._in_epoch = self._epoch_is_untouched = False

    @cached_property
    def _count(self) -> int | None:
        if self._node.traits.is_endless:
            return None
        length = with_counted_chunks(self._node).length()
        return (
            sum(1 for _ in self) if length is None else self._node.traits.share.count(int(length))
        )

    @property
    def num_batches(self) -> int | None:
        # Keras asks at an epoch's start only if it begins a new pass. It does after it has peeked
        # to build the model, but not when steps_per_epoch made it pause.
        if self._epoch_is_untouched:
            self._pass = None
        return self._count

    def __iter__(self) -> Iterator[Any]:
        return self._new_pass()

    def _new_pass(self) -> DatasetIterator:
        return DatasetIterator(self._node, IteratorState(self.epoch), advances=False)

    def on_epoch_begin(self) -> None:
        layout = keras.distribution.distribution()
        if getattr(layout, "auto_shard_dataset", 0) and getattr(layout, "num_data_shards", 1) > 1:
            raise PipelineError(
                "Keras would share out whole batches by index. Put shard() before batch(), and "
                "set auto_shard_dataset=False on the distribution."
            )
        self._in_epoch = self._epoch_is_untouched = True

    def on_epoch_end(self) -> None:
        self._in_epoch = self._epoch_is_untouched = False

    def __getitem__(self, index: int) -> Any:
        if not self._in_epoch:
            batch = self._look_at(index)
            return with_unknown_sizes(batch, self._node) if is_asked_for_shapes() else batch
        self._epoch_is_untouched = False
        if self._pass is None:
            self._pass, self._served = self._new_pass(), 0
        batch = next(self._pass, None)
        self._served += 1
        is_last = self._served == self._count
        if batch is None or (is_last and next(self._pass, None) is not None):
            raise PipelineError(
                f"Keras needs equally many batches in each epoch, but epoch {self.epoch} does "
                f"not have {self._count}. Put cache() after the stage that drops rows."
            )
        if is_last:
            self._pass, self.epoch = None, self.epoch + 1
        return batch

    def _look_at(self, index: int) -> Any:
        for number, batch in enumerate(self):
            if number == index:
                return batch
        raise IndexError(f"there is no batch {index}")
