"""Masks that tell the items of padded rows from their padding."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.form import pick
from feedline.core._internal.stages.batching.lengths import edges_of, require_axis, sizes_along
from feedline.core.errors import PipelineError
from feedline.schema import Block, Ragged, Schema, Tensor
from feedline.schema.columns import rows_of
from feedline.schema.padding import item_masks

MaskOption = bool | str | Mapping[str, str]


class Masks:
    """`columns` has the column of each mask, or `None` for whichever columns are padded."""

    def __init__(self, option: MaskOption, axis: int = 0, column: str | None = None):
        self.axis = axis
        self.columns: dict[str, str | None] = {}
        if isinstance(option, Mapping):
            self.columns = {name: masked for masked, name in option.items()}
            if len(self.columns) < len(option):
                raise ValueError(f"each mask needs a name of its own, got {dict(option)}")
        elif not isinstance(option, bool | str):
            raise TypeError(f"mask is True, a name, or a dict of names by column, got {option!r}")
        elif option:
            self.columns = {"mask" if option is True else option: column}

    def require_free_names(self, names: Container[str]) -> None:
        for name in self.columns:
            if name in names:
                raise PipelineError(
                    f"there is a column {name!r} already; give the mask another name, as in "
                    "mask='is_token'"
                )

    def features(self, rows: Schema, padded: Schema, shaped: Container[str]) -> dict[str, Tensor]:
        shapes = {name: feature.shape for name, feature in rows.items()}
        return {
            name: Tensor((padded[self._masked(name, shapes, shaped)[0]].shape[self.axis],), bool)
            for name in (self.columns if rows else ())
        }

    def of_batches(
        self, batches: Block, padded: Block, shaped: Container[str], is_left: bool
    ) -> dict[str, list[NDArray[np.bool_]]]:
        """Return the masks of some batches, which are given before and after padding."""
        before = {name: rows_of(column) for name, column in batches.items()}
        shapes = {name: _row_shape(column) for name, column in before.items()}
        masks = {}
        for name in self.columns:
            first, *others = self._masked(name, shapes, shaped)
            masks[name] = self._masks(before[first], rows_of(padded[first]), is_left)
            for other in others:
                own = self._masks(before[other], rows_of(padded[other]), is_left)
                if [each.tobytes() for each in own] != [each.tobytes() for each in masks[name]]:
                    raise PipelineError(
                        f"the columns {first!r} and {other!r} are padded differently, so one mask "
                        f"cannot serve both. Name the column, as in mask={{{first!r}: {name!r}}}."
                    )
        return masks

    def _masked(
        self, name: str, shapes: Mapping[str, tuple[int | None, ...]], shaped: Container[str]
    ) -> list[str]:
        """Return the columns that a mask stands for. Those in `shaped` have a padded shape."""
        if (column := self.columns[name]) is not None:
            found = list(pick(shapes, [column], "mask"))
        else:
            found = [each for each, shape in shapes.items() if None in shape or each in shaped]
            found = found or [each for each, shape in shapes.items() if shape][:1]
        if not found:
            raise PipelineError(
                f"no column holds sequences, so there is nothing for {name!r} to mask"
            )
        for each in found:
            require_axis(shapes[each], self.axis, each, "mask")
        return found

    def _masks(self, batches: list[Any], padded: list[Any], is_left: bool) -> list[Any]:
        axis = self.axis % (padded[0].ndim - 1)
        offsets = [
            rows.offsets
            if not axis and isinstance(rows, Ragged) and rows.shapes is None
            else edges_of(sizes_along(rows, axis))
            for rows in batches
        ]
        return item_masks(offsets, [rows.shape[1 + axis] for rows in padded], is_left)


def _row_shape(batches: list[Any]) -> tuple[int | None, ...]:
    """Return the shape of a column's rows. If they vary in any batch, that one tells."""
    batch = next((each for each in batches if isinstance(each, Ragged)), batches[0])
    shape: tuple[int | None, ...] = getattr(batch, "shape", ())[1:]
    return shape
