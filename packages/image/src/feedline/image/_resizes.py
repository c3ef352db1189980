"""The steps that change an image's scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.image._arguments import Size, height_and_width, integers, interval, one_of, set_fields
from feedline.image._plan import FILTERS, Numbers, Plan
from feedline.image._step import Draw, Step

_ATTEMPTS = 10


@dataclass(frozen=True, repr=False)
class Resize(Step):
    """Resize the image.

    Args:
        size: `(height, width)`; or one number for the shorter side, which keeps the proportions.
        interpolation: "nearest", "bilinear", "bicubic" or "lanczos".
        max_size: With one number as `size`, the most that the longer side may have.
        antialias: Whether shrinking averages all the pixels that it merges, as Pillow does.
    """

    size: Size
    interpolation: str = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        sizes = integers(self.size, "size", (1, 2), 1)
        set_fields(
            self,
            size=sizes[0] if len(sizes) == 1 else sizes,
            interpolation=one_of(self.interpolation, "interpolation", FILTERS),
            antialias=self.antialias is None or bool(self.antialias),
        )
        if self.max_size is not None:
            if len(sizes) > 1:
                raise ValueError(f"max_size goes with one number as size, not with {sizes}")
            set_fields(self, max_size=integers(self.max_size, "max_size", (1,), sizes[0] + 1)[0])

    @property
    def _fixes_size(self) -> bool:
        return not isinstance(self.size, int)

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        height, width = self._scaled(plan, self.size) if isinstance(self.size, int) else self.size
        plan.resize(height, width, self.interpolation, self.antialias)

    def _scaled(self, plan: Plan, size: int) -> tuple[Any, Any]:
        short = plan.for_each_row(size)
        long = size * np.maximum(plan.height, plan.width) // np.minimum(plan.height, plan.width)
        if self.max_size is not None:
            short = np.clip(self.max_size * size // long, 1, size)
            long = np.minimum(long, self.max_size)
        is_tall = plan.height > plan.width
        return np.where(is_tall, long, short), np.where(is_tall, short, long)


@dataclass(frozen=True, repr=False)
class RandomResizedCrop(Step):
    """Cut out a box of random area and proportions, and resize it.

    If none of ten boxes fits, it takes the largest central box whose proportions are allowed.

    Args:
        size: `(height, width)` of the result, or one number for a square.
        scale: The least and the most of the image's area that the box covers.
        ratio: The least and the most that its width, divided by its height, may be.
        interpolation: As for `Resize`.
        antialias: As for `Resize`.
    """

    size: Size
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    interpolation: str = "bilinear"
    antialias: bool = True

    _is_random = True
    _fixes_size = True

    def __post_init__(self) -> None:
        set_fields(
            self,
            size=height_and_width(self.size),
            scale=interval(self.scale, "scale", 0),
            ratio=interval(self.ratio, "ratio", 1e-9),
            interpolation=one_of(self.interpolation, "interpolation", FILTERS),
            antialias=self.antialias is None or bool(self.antialias),
        )

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        areas, ratios, (down, across) = np.split(draw(2 * _ATTEMPTS + 2), [_ATTEMPTS, -2])
        areas = plan.height * plan.width * np.interp(areas, (0, 1), self.scale)
        ratios = np.exp(np.interp(ratios, (0, 1), np.log(self.ratio)))
        heights, widths = np.rint(np.sqrt([areas / ratios, areas * ratios]))
        fits = (heights > 0) & (heights <= plan.height) & (widths > 0) & (widths <= plan.width)
        found, first = fits.any(axis=0), (fits.argmax(axis=0), np.arange(len(down)))
        central_height, central_width = self._central_size(plan)
        height = np.where(found, heights[first], central_height).astype(np.int64)
        width = np.where(found, widths[first], central_width).astype(np.int64)
        top = _start(plan.height - height, down, found)
        plan.crop(top, _start(plan.width - width, across, found), height, width)
        plan.resize(*height_and_width(self.size), self.interpolation, self.antialias)

    def _central_size(self, plan: Plan) -> tuple[Any, Any]:
        height = np.clip(np.rint(plan.width / self.ratio[0]), 1, plan.height)
        return height, np.clip(np.rint(plan.height * self.ratio[1]), 1, plan.width)


def _start(spare: Numbers, drawn: Any, is_random: Any) -> Numbers:
    return np.where(is_random, drawn * (spare + 1), spare // 2).astype(np.int64)
