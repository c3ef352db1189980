"""The steps that move pixels and leave their values as they are."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import RowError
from feedline.image._arguments import (
    Size,
    Values,
    by_channel,
    height_and_width,
    integers,
    one_of,
    set_fields,
)
from feedline.image._plan import PADDING_MODES, Numbers, Plan
from feedline.image._step import Draw, Step


@dataclass(frozen=True, repr=False)
class CenterCrop(Step):
    """Cut out the middle of the image. One that is too small is padded with zeros.

    Args:
        size: `(height, width)`, or one number for a square.
    """

    size: Size

    _fixes_size = True

    def __post_init__(self) -> None:
        set_fields(self, size=height_and_width(self.size))

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        height, width = height_and_width(self.size)
        plan.pad("constant", (0,))
        plan.crop(_centred(plan.height - height), _centred(plan.width - width), height, width)


def _centred(spare: Numbers) -> Numbers:
    """As in torchvision, a crop's half pixel is rounded to even, and padding's goes at the end."""
    return np.where(spare < 0, -(-spare // 2), np.rint(spare / 2)).astype(np.int64)


@dataclass(frozen=True, repr=False)
class RandomCrop(Step):
    """Cut out a box at a random place, perhaps after padding the image.

    Args:
        size: `(height, width)`, or one number for a square.
        padding: The pixels to add: one number for all sides, `(left and right, top and bottom)`,
            or `(left, top, right, bottom)`.
        pad_if_needed: Whether an image that is too small gets more padding. Otherwise it raises.
        fill: The value of constant padding, or one for each channel.
        padding_mode: "constant"; "edge" repeats the last pixel; "reflect" mirrors the image
            around that pixel, and "symmetric" around its outer side.
    """

    size: Size
    padding: Size | None = None
    pad_if_needed: bool = False
    fill: Values = 0
    padding_mode: str = "constant"

    _is_random = True
    _fixes_size = True

    def __post_init__(self) -> None:
        set_fields(
            self,
            size=height_and_width(self.size),
            padding=None if self.padding is None else _sides(self.padding),
            pad_if_needed=bool(self.pad_if_needed),
            fill=by_channel(self.fill, "fill"),
            padding_mode=one_of(self.padding_mode, "padding_mode", PADDING_MODES),
        )

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        height, width = height_and_width(self.size)
        left, top, right, bottom = sides = _sides(self.padding or 0)
        spare_rows = plan.height + top + bottom - height
        spare_columns = plan.width + left + right - width
        if not self.pad_if_needed and (small := (spare_rows < 0) | (spare_columns < 0)).any():
            row = int(small.argmax())
            raise RowError(
                row,
                f"the image is {plan.height[row]} high and {plan.width[row]} wide, too small for a "
                f"RandomCrop of {self.size}. Resize it first, or pass pad_if_needed=True.",
            )
        if any(sides) or self.pad_if_needed:
            plan.pad(self.padding_mode, by_channel(self.fill, "fill"))
        down, across = draw(2)
        first_row, first_column = _start(spare_rows, down), _start(spare_columns, across)
        plan.crop(first_row - top, first_column - left, height, width)


def _sides(padding: Size) -> tuple[int, ...]:
    return (integers(padding, "padding", (1, 2, 4), 0) * 4)[:4]


def _start(spare: Numbers, drawn: NDArray[np.float64]) -> Numbers:
    """Return a number from 0 to `spare`, which is negative where the image is too small."""
    return (drawn * (abs(spare) + 1)).astype(np.int64) + np.minimum(spare, 0)


@dataclass(frozen=True, repr=False)
class RandomHorizontalFlip(Step):
    """Swap left and right in some images.

    Args:
        p: The probability that an image is flipped.
    """

    p: float = 0.5

    _is_random = True

    def __post_init__(self) -> None:
        if not 0 <= self.p <= 1:
            raise ValueError(f"p must be from 0 to 1, got {self.p!r}")
        set_fields(self, p=float(self.p))

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        plan.flip(draw(1)[0] < self.p)
