"""Boxes that follow their images through a plan."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image._plan import Numbers, Plan
from feedline.schema import DataError, Ragged

_LAYOUTS = ("XYXY", "XYWH", "CXCYWH", "YXYX")
BOX_FORMATS = (*_LAYOUTS, *(f"REL_{layout}" for layout in _LAYOUTS))


def moved_boxes(column: Any, format: str, plan: Plan, shapes: NDArray[np.int64]) -> Any:
    """Return a column of boxes in the same form, for images that had `shapes` before the plan."""

    def moved(values: Any, rows: Numbers) -> Any:
        if isinstance(values, Ragged):
            inner = moved(values.values, np.repeat(rows, np.diff(values.offsets)))
            return Ragged.unchecked(inner, values.offsets, values.shapes)
        _require_fours(values, rows)
        owners = np.repeat(rows, values[0].size)[::4] if len(values) else rows
        boxes = _moved(values.reshape(-1, 4).astype(np.float64), owners, format, plan, shapes)
        dtype = values.dtype if values.dtype.kind == "f" else np.float32
        return boxes.astype(dtype).reshape(values.shape)

    return moved(column, np.arange(len(shapes)))


def _require_fours(values: Any, rows: Numbers) -> None:
    """Flat values are those of a `Ragged`, in which `rows` has the image of each number."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "iuf":
        is_flat = values.ndim == 1 and not (np.bincount(rows) % 4).any()
        if is_flat or not values.size or (values.ndim > 1 and values.shape[-1] == 4):
            return
    raise DataError("each row has to hold a box of four numbers, or a list of such boxes")


def _moved(
    boxes: NDArray[np.float64], rows: Numbers, format: str, plan: Plan, shapes: NDArray[np.int64]
) -> NDArray[np.float64]:
    if format.endswith("CXCYWH"):
        boxes[:, :2] -= boxes[:, 2:] / 2
    if format.endswith("WH"):
        boxes[:, 2:] += boxes[:, :2]
    is_relative, sizes = format.startswith("REL"), (plan.height, plan.width)
    for axis, first in enumerate((0, 1) if format.endswith("YXYX") else (1, 0)):
        ends = boxes[:, first::2].T
        if is_relative:
            ends *= shapes[rows, axis]
        for move in plan.moves:
            scale, shift, size = (each[rows] if np.ndim(each) else each for each in move[axis])
            ends[:] = np.clip(np.where(scale < 0, ends[::-1], ends) * scale + shift, 0, size)
        if is_relative:
            ends /= sizes[axis][rows]
    if format.endswith("WH"):
        boxes[:, 2:] -= boxes[:, :2]
    if format.endswith("CXCYWH"):
        boxes[:, :2] += boxes[:, 2:] / 2
    return boxes
