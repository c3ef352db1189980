"""The steps that change an image's scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline.image._arguments import Size, height_and_width, integers, interval, one_of, set_fields
from feedline.image._plan import FILTERS, Numbers, Plan
from feedline.image._step import Draw, Step

_ATTEMPTS = 10
_PILLOW_FILTERS = dict(enumerate(["nearest", "lanczos", "bilinear", "bicubic", "box", "hamming"]))


@dataclass(frozen=True, repr=False)
class Resize(Step):
    """Resize the image.

    Args:
        size: `(height, width)`; or one number for the shorter side, which keeps the proportions.
            With `None`, the longer side becomes `max_size`.
        interpolation: "nearest", "bilinear", "bicubic", "lanczos", "box" or "hamming"; or the
            constant that Pillow or torchvision has for it.
        max_size: With one number as `size`, the most that the longer side may have.
        antialias: Whether shrinking averages all the pixels that it merges, as Pillow does.
            Only "bilinear" and "bicubic" can do without.
    """

    size: Size | None
    interpolation: str | int = "bilinear"
    max_size: int | None = None
    antialias: bool = True

    def __post_init__(self) -> None:
        _set_filter(self)
        if self.size is None and self.max_size is None:
            raise ValueError("Resize needs a size or a max_size")
        sizes = (0,) if self.size is None else integers(self.size, "size", (1, 2), 1)
        set_fields(self, size=sizes if len(sizes) > 1 else sizes[0] or None)
        if self.max_size is not None:
            if len(sizes) > 1:
                raise ValueError(f"max_size goes with one number as size, not with {sizes}")
            set_fields(self, max_size=integers(self.max_size, "max_size", (1,), sizes[0] + 1)[0])

    @property
    def _fixes_size(self) -> bool:
        return isinstance(self.size, tuple)

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        height, width = self.size if isinstance(self.size, tuple) else self._scaled(plan)
        plan.resize(height, width, str(self.interpolation), self.antialias)

    def _scaled(self, plan: Plan) -> tuple[Any, Any]:
        short, long = np.sort([plan.height, plan.width], axis=0)
        if self.size is not None:
            short, long = plan.for_each_row(self.size), self.size * long // short
        if self.max_size is not None:
            is_capped = (long > self.max_size) | (self.size is None)
            short = np.where(is_capped, np.maximum(self.max_size * short // long, 1), short)
            long = np.where(is_capped, self.max_size, long)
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
    interpolation: str | int = "bilinear"
    antialias: bool = True

    _is_random = True
    _fixes_size = True

    def __post_init__(self) -> None:
        _set_filter(self)
        set_fields(
            self,
            size=height_and_width(self.size),
            scale=interval(self.scale, "scale", 0),
            ratio=interval(self.ratio, "ratio", 1e-9),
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
        plan.resize(*height_and_width(self.size), str(self.interpolation), self.antialias)

    def _central_size(self, plan: Plan) -> tuple[Any, Any]:
        height = np.clip(np.rint(plan.width / self.ratio[0]), 1, plan.height)
        return height, np.clip(np.rint(plan.height * self.ratio[1]), 1, plan.width)


def _set_filter(step: Resize | RandomResizedCrop) -> None:
    given = step.interpolation
    if isinstance(given, int):
        given = _PILLOW_FILTERS.get(given, given)
    elif str(given).lower().endswith(("nearest-exact", "nearest_exact")):
        given = "nearest"  # PyTorch's name for the one that Pillow has, and that is used here.
    name = one_of(given, "interpolation", FILTERS)
    can_alias = name in ("bilinear", "bicubic") and step.antialias is not None
    set_fields(step, interpolation=name, antialias=bool(step.antialias) or not can_alias)


def _start(spare: Numbers, drawn: Any, is_random: Any) -> Numbers:
    return np.where(is_random, drawn * (spare + 1), spare // 2).astype(np.int64)
