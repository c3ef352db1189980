"""Masks that tell the items of padded rows from their padding."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.form import pick
from feedline.core._internal.stages.batching.lengths import require_axis, sizes_along
from feedline.core.errors import PipelineError
from feedline.schema import Schema, Tensor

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

    def of_batch(
        self, batch: dict[str, Any], padded: dict[str, Any], shaped: Container[str], is_left: bool
    ) -> dict[str, NDArray[np.bool_]]:
        """Return the masks of one batch, given before and after padding."""
        shapes = {name: getattr(column, "shape", ())[1:] for name, column in batch.items()}
        masks = {}
        for name in self.columns:
            first, *others = self._masked(name, shapes, shaped)
            masks[name] = self._mask(batch[first], padded[first], is_left)
            for other in others:
                if not np.array_equal(
                    masks[name], self._mask(batch[other], padded[other], is_left)
                ):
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

    def _mask(self, rows: Any, padded: NDArray[Any], is_left: bool) -> NDArray[np.bool_]:
        axis = self.axis % (padded.ndim - 1)
        places = np.arange(padded.shape[1 + axis])
        return (places[::-1] if is_left else places) < sizes_along(rows, axis)[:, None]
