"""Rows into batches, and back."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from feedline.core._internal.methods.base import D, DatasetBase, checked_count
from feedline.core._internal.plan.node import Node
from feedline.core._internal.plan.rules import check_rules
from feedline.core._internal.stages.batching.batch import Batch
from feedline.core._internal.stages.batching.bucket_by_length import Bucket
from feedline.core._internal.stages.batching.pad_remainder import PadRemainder
from feedline.core._internal.stages.batching.padded_batch import Pad
from feedline.core._internal.stages.batching.padding_masks import MaskOption, Masks
from feedline.core._internal.stages.batching.unbatch import Unbatch
from feedline.core._internal.stages.columns.rearranging import column_names
from feedline.core._internal.stages.order.tables import as_table
from feedline.core._internal.stages.own_rows import own_rows
from feedline.core._internal.stages.user.collate import Collate
from feedline.samplers.keys import checked_seed
from feedline.schema.padding import Side, Sides


class BatchMethods(DatasetBase[D]):
    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        *,
        pad_remainder: bool | str = False,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> D:
        """Put consecutive rows into arrays. A column whose rows differ in shape gives a `Ragged`.

        Args:
            batch_size: The rows in a batch. After `shard`, it counts those of each rank.
            drop_remainder: Whether to leave out the last batch if it is short.
            pad_remainder: Whether to fill short batches up with zeros, so that shapes never
                change. A column "mask", or of the name given in place of True, tells the real rows.
            collate_fn: As in PyTorch, it gets the list of a batch's rows, and what it returns is
                the batch.

        Example:
            >>> from feedline.core import from_arrays
            >>> [batch["v"].tolist() for batch in from_arrays({"v": range(5)}).batch(2)]
            [[0, 1], [2, 3], [4]]
        """
        if collate_fn is None:
            return self._then(self._batches(batch_size, drop_remainder, pad_remainder, False))
        if pad_remainder:
            raise ValueError("batch takes pad_remainder or collate_fn, not both")
        size = checked_count(batch_size, "batch_size", 1)
        return self._then(
            Collate(Batch(self._node, size, drop_remainder, keeps_rows=True), collate_fn)
        )

    def _batches(
        self, batch_size: int, drop_remainder: bool, pad_remainder: bool | str, any_lengths: bool
    ) -> Node:
        size = checked_count(batch_size, "batch_size", 1)
        batches = Batch(self._node, size, drop_remainder, any_lengths)
        return PadRemainder(batches, size, pad_remainder) if pad_remainder else batches

    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Mapping[str, Any] | None = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        *,
        pad_remainder: bool | str = False,
        truncate: bool | Side = False,
        padding_side: Side = "right",
        mask: MaskOption = False,
        axis: int = 0,
    ) -> D:
        """Put consecutive rows into arrays, padded to the largest in their batch.

        Args:
            batch_size: As for `batch`.
            padded_shapes: Shapes by column, to pad to instead. A size of `None` is the largest.
            padding_values: One value, or a dict by column. The default is zero, or empty text.
            drop_remainder: As for `batch`.
            pad_remainder: As for `batch`.
            truncate: Whether to cut rows that are larger than `padded_shapes`, which otherwise
                raise. True or "right" drops their ends, and "left" their beginnings.
            padding_side: With "left", the padding comes before the items, as generation needs.
            mask: Whether to add a boolean column "mask", or of the name given in place of True,
                that is false on padding. A dict has a mask's name for each of several columns.
            axis: The dimension of a row along which the mask runs.

        Example:
            >>> from feedline.core import from_arrays
            >>> from_arrays({"ids": [[1, 2, 3], [4]]}).padded_batch(2)[0]["ids"].tolist()
            [[1, 2, 3], [4, 0, 0]]
        """
        sides, masks = _sides(padding_side, truncate), Masks(mask, operator.index(axis))
        batches = self._batches(batch_size, drop_remainder, pad_remainder, any_lengths=True)
        return self._then(Pad(batches, padded_shapes, padding_values, sides, masks))

    def bucket_by_length(
        self,
        column: str,
        boundaries: Sequence[int],
        batch_size: int | Sequence[int],
        padded_shapes: Mapping[str, Any] | None = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        *,
        axis: int = 0,
        padding_side: Side = "right",
        mask: MaskOption = False,
    ) -> D:
        """Make padded batches of rows of similar length.

        Args:
            column: The column whose lengths count.
            boundaries: Rising lengths that divide the buckets. A length equal to a boundary
                belongs to the bucket above it.
            batch_size: One for all buckets, or one for each.
            padded_shapes: As for `padded_batch`.
            padding_values: As for `padded_batch`.
            drop_remainder: Whether to leave out the short batches that are left at the end.
            axis: The dimension of a row that is its length, such as 1 for `[bands, frames]`.
            padding_side: As for `padded_batch`.
            mask: As for `padded_batch`. True or a name gives the mask of `column`.
        """
        is_list = isinstance(batch_size, Iterable)
        given: Any = batch_size if is_list else [batch_size] * (len(boundaries) + 1)
        sizes = [checked_count(size, "batch_size", 1) for size in given]
        sides, masks = _sides(padding_side), Masks(mask, operator.index(axis), column)
        batches = Bucket(self._node, column, boundaries, sizes, drop_remainder, masks.axis)
        return self._then(Pad(batches, padded_shapes, padding_values, sides, masks))

    def batch_by_length(
        self,
        column: str,
        max_tokens: int,
        *,
        axis: int = 0,
        seed: int = 0,
        padding_values: Any = None,
        padding_side: Side = "right",
        mask: MaskOption = False,
    ) -> D:
        """Make padded batches of rows of similar length, each as large as a budget allows.

        Each epoch has other batches in another order, so no `shuffle` is needed. After `shard`,
        all ranks get equally many. Batches of a table are a table.

        Args:
            column: The column whose lengths count.
            max_tokens: The most that a batch's rows, times the length of its longest, may come to.
            axis: As for `bucket_by_length`.
            seed: With the epoch, it decides the batches and their order.
            padding_values: As for `padded_batch`.
            padding_side: As for `padded_batch`.
            mask: As for `bucket_by_length`.

        Example:
            >>> from feedline.core import from_arrays
            >>> rows = from_arrays({"ids": [[1] * 6, [2], [3] * 5, [4, 4], [5]]})
            >>> sorted(batch["ids"].shape for batch in rows.batch_by_length("ids", 12))
            [(2, 6), (3, 2)]
        """
        from feedline.core._internal.stages.by_length.groups import Budget
        from feedline.core._internal.stages.by_length.planned import has_fixed_rows
        from feedline.core._internal.stages.by_length.stream import BatchStreamByLength
        from feedline.core._internal.stages.by_length.table import BatchByLength, ByLength

        sides, masks = _sides(padding_side), Masks(mask, operator.index(axis), column)
        budget = Budget(column, checked_count(max_tokens, "max_tokens", 1), masks.axis)
        rows, seed = self._node, checked_seed(seed)
        check_rules("batch_by_length", rows.traits)
        rows.traits.require([column], "batch_by_length")
        if has_fixed_rows(rows):
            batches: Node = BatchByLength(ByLength(as_table(rows, "batch_by_length"), budget, seed))
        else:
            batches = BatchStreamByLength(rows, budget, seed)
        return self._then(Pad(batches, None, padding_values, sides, masks))

    def pack(
        self,
        columns: str | Sequence[str],
        length: int,
        *,
        strategy: Literal["concat", "best_fit"] = "concat",
        too_long: Literal["error", "split", "truncate"] = "error",
        eos: Any = None,
        padding_values: Any = None,
    ) -> D:
        """Join rows of tokens into rows of one length, which are called packs.

        A segment is the part of a row that lies in one pack. Packs have the named columns and two
        more: `position_ids` count from 0 in each segment, and `segment_ids` from 1 in each pack.
        Both are 0 on padding. Packs of a table are a table.

        Args:
            columns: One or more columns of lists, which are equally long within each row.
            length: The number of items in a pack.
            strategy: "concat" lays the rows end to end, and cuts them where a pack is full.
                "best_fit" cuts no row, and chooses rows that fill each pack.
            too_long: What to do with a row that is longer than `length`: raise, go on in the next
                pack, or drop the end.
            eos: An item to end each row with, also a truncated one. A number goes to the first
                column and to `labels`, and a column with "mask" in its name gets 1. For other
                columns, give a dict by column.
            padding_values: One value, or a dict by column. The default is zero.

        Example:
            >>> from feedline.core import from_arrays
            >>> packs = from_arrays({"ids": [[1, 2, 3], [4, 5], [6]]}).pack("ids", 4).to_arrays()
            >>> packs["ids"].tolist(), packs["segment_ids"].tolist()
            ([[1, 2, 3, 4], [5, 6, 0, 0]], [[1, 1, 1, 2], [1, 2, 0, 0]])
        """
        from feedline.core._internal.stages.by_length.planned import has_fixed_rows
        from feedline.core._internal.stages.packing.pack import Pack
        from feedline.core._internal.stages.packing.packing import Packing
        from feedline.core._internal.stages.packing.stream import PackStream

        names, size = column_names(columns), checked_count(length, "length", 1)
        packing = Packing(names, size, strategy, too_long, eos, padding_values)
        check_rules("pack", self._node.traits)
        self._node.traits.require(names, "pack")
        rows = own_rows(self._node, "pack")
        if has_fixed_rows(rows):
            return self._then(Pack(as_table(rows, "pack", keeps_chunks=True), packing))
        return self._then(PackStream(rows, packing))

    def unbatch(self) -> D:
        """Take each element apart along its first dimension. The result is a stream."""
        return self._then(Unbatch(self._node))


def _sides(padding_side: Side, truncate: bool | Side = False) -> Sides:
    if padding_side not in ("left", "right"):
        raise ValueError(f"padding_side must be 'left' or 'right', got {padding_side!r}")
    if truncate not in (False, True, "left", "right"):
        raise ValueError(f"truncate must be True, False, 'left' or 'right', got {truncate!r}")
    if not truncate:
        return Sides(padding_side)
    return Sides(padding_side, "left" if truncate == "left" else "right")
