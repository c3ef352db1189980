"""Running a plan on a column of images or of masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import RowError
from feedline.image._inputs import Images
from feedline.image._plan import Pass, Plan
from feedline.image._render import render
from feedline.schema import Column, DataError, Ragged


def rendered_images(images: Images, plan: Plan, channels_first: bool, has_one_size: bool) -> Column:
    if any(each.amounts is not None for each in plan.passes):
        images.require_fractions()
    reductions = plan.reductions(images.colour_stretches)
    return _rendered(
        images, plan.passes, reductions, plan.normalization, channels_first, has_one_size
    )


def rendered_masks(
    masks: Images, images: Images, plan: Plan, fill: float, has_one_size: bool
) -> Column:
    """A mask holds class ids, so each of its pixels is a copy of the nearest one."""
    if (wrong := (masks.shapes[:, :2] != images.shapes[:, :2]).any(axis=1)).any():
        row = int(wrong.argmax())
        own, other = (" x ".join(map(str, each.shapes[row, :2])) for each in (masks, images))
        raise RowError(row, f"the mask has {own} pixels, but its image has {other}")
    passes = [replace(each, filter="nearest", fill=(fill,), amounts=None) for each in plan.passes]
    return _rendered(masks, passes, plan.for_each_row(1), None, False, has_one_size)


def _rendered(
    images: Images,
    passes: Sequence[Pass],
    reductions: NDArray[np.int64],
    normalization: NDArray[np.float32] | None,
    channels_first: bool,
    has_one_size: bool,
) -> Column:
    try:
        packed = [each.packed(images.dtype) for each in passes]
    except DataError as error:
        raise ValueError(f"the fill does not fit the pixels: {error}") from error
    sizes: list[Any] = [passes[-1].down.size, passes[-1].across.size]
    if channels_first or images.has_channel_axis:
        sizes.insert(0 if channels_first else 2, images.shapes[:, 2])
    shapes, offsets = np.array(sizes).T.copy(), np.zeros(len(images.shapes) + 1, np.int64)
    shapes.prod(axis=1).cumsum(out=offsets[1:])
    out = np.empty(offsets[-1], images.dtype if normalization is None else np.float32)
    render(images, packed, reductions, normalization, channels_first, out, offsets)
    if has_one_size and images.has_one_channel_count and (shapes == shapes[0]).all():
        return out.reshape(len(shapes), *shapes[0])
    return Ragged.unchecked(out, offsets, shapes)
