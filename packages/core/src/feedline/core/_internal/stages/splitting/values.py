"""The columns that a split or a window goes by."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core._internal.plan.chunk import Chunk, collated
from feedline.core._internal.plan.form import pick
from feedline.core._internal.plan.node import Node
from feedline.core._internal.stages.durations import ticks
from feedline.schema import DataError, TextColumn

Values: TypeAlias = NDArray[Any] | TextColumn

_NAT = np.iinfo(np.int64).min


def leaves_alone(stage: Node, names: Sequence[str]) -> bool:
    """Whether the stage is sure to neither write nor rename these columns."""
    lineage = stage.lineage
    return not any(lineage.may_write(name) or lineage.old_name(name) != name for name in names)


def single_values(chunk: Chunk, name: str, stage: str) -> Values:
    column = pick(chunk.block, [name], stage)[name]
    if isinstance(column, TextColumn):
        return column
    values = collated(column, name)
    if not isinstance(values, np.ndarray) or values.size != len(values):
        raise DataError(f"{stage}: column {name!r} must hold one value for each row")
    return values.reshape(-1)


def times_in(chunk: Chunk, name: str, stage: str) -> NDArray[Any]:
    values = single_values(chunk, name, stage)
    if isinstance(values, TextColumn) or values.dtype.kind not in "biufmM":
        raise DataError(
            f"{stage} needs numbers or timestamps: the order of text is not the order of time. "
            f"Read {name!r} as a Timestamp."
        )
    is_gap = ticks(values) == _NAT if values.dtype.kind in "mM" else values != values
    if is_gap.any():
        raise DataError(
            f"{stage}: row {chunk.rows[is_gap.argmax()]} has no value in {name!r}; put "
            "drop_missing before it"
        )
    return values
