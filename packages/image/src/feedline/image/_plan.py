"""What the steps do to each image of a block, as numbers. No pixel is touched here.

Steps are merged into passes. A pass cuts a box out of its input, resizes it, cuts a window out of
that, pads and flips it, and then jitters its colours. Most lists of steps make a single pass.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from math import isqrt
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.core.extend import RowError
from feedline.image._pixels import MOST_PIXELS
from feedline.schema.casting import cast

FILTERS = ("nearest", "bilinear", "bicubic", "lanczos", "box", "hamming")
PADDING_MODES = ("constant", "edge", "reflect", "symmetric")
LONGEST_SIDE = 1 << 18
"""A resize needs about 300 bytes for each pixel along a side, which for a thin image adds up."""
_SAFE_SIDE = isqrt(MOST_PIXELS)

Numbers: TypeAlias = NDArray[np.int64]
"""One for each row of the block."""

# A JPEG file is decoded at a smaller scale only if it must then still shrink by this factor, so
# that the resize's own filter decides how the result looks.
_LEAST_SHRINKING = {"bilinear": 4, "bicubic": 6, "lanczos": 6}


class Axis:
    """The rows or the columns of each image in one pass."""

    def __init__(self, size: Numbers):
        zeros = np.zeros(len(size), np.int64)
        # The box is the part of the input that becomes `resized` pixels.
        self.box_start, self.box_size, self.resized = zeros, size, size
        # Of those pixels, the inner ones are the image, and anything beyond them is padding.
        self.inner_start, self.inner_size = zeros, size
        # Output pixel i, of `size`, is the resized pixel `first + step * i`.
        self.first, self.step, self.size = zeros, zeros + 1, size

    def _lowest(self) -> Numbers:
        return np.minimum(self.first, self.first + self.step * (self.size - 1))

    def crop(self, start: Numbers, size: Numbers) -> None:
        self.first, self.size = self.first + self.step * start, size

    def pad(self) -> None:
        self.inner_start, self.inner_size = self._lowest(), self.size

    def flip(self, chosen: NDArray[np.bool_]) -> None:
        self.first = self.first + chosen * self.step * (self.size - 1)
        self.step = np.where(chosen, -self.step, self.step)

    def resize(self, size: Numbers) -> None:
        self.box_start, self.box_size = self._lowest(), self.size
        self.resized = self.inner_size = self.size = size
        self.first = (self.step < 0) * (size - 1)

    def numbers(self) -> list[Numbers]:
        box, inner = (self.box_start, self.box_size), (self.inner_start, self.inner_size)
        return [*box, self.resized, *inner, self.first, self.step, self.size]


class PackedPass(NamedTuple):
    """A pass as the native code reads it."""

    axes: NDArray[np.int64]
    filter: int
    antialias: bool
    padding_mode: int
    fill: NDArray[np.uint8]
    amounts: NDArray[np.float32] | None
    order: NDArray[np.int64] | None


@dataclass
class Pass:
    down: Axis
    across: Axis
    filter: str | None = None
    antialias: bool = False
    padding_mode: str | None = None
    fill: tuple[float, ...] = (0,)
    amounts: NDArray[np.float32] | None = field(default=None, repr=False)
    order: NDArray[np.int64] | None = field(default=None, repr=False)

    def packed(self, dtype: np.dtype[Any]) -> PackedPass:
        axes = np.array([self.down.numbers(), self.across.numbers()]).transpose(2, 0, 1)
        return PackedPass(
            np.ascontiguousarray(axes),
            FILTERS.index(self.filter or "nearest"),
            self.antialias,
            PADDING_MODES.index(self.padding_mode or "constant"),
            _fill_bytes(self.fill, dtype),
            self.amounts,
            self.order,
        )


@lru_cache(maxsize=64)
def _fill_bytes(fill: tuple[float, ...], dtype: np.dtype[Any]) -> NDArray[np.uint8]:
    pixel: NDArray[Any] = cast(np.array((fill * 4)[:4]), dtype)
    return pixel.view(np.uint8)


class Move(NamedTuple):
    """What a step does along one axis: a point at `p` goes to `p * scale + shift`, of `size`."""

    scale: Any
    shift: Any
    size: Numbers


class Plan:
    """The passes for a block of images with these `shapes`. Each step adds to it in turn."""

    def __init__(self, shapes: NDArray[np.int64]):
        self.channels: Numbers = shapes[:, 2]
        self.passes = [Pass(Axis(shapes[:, 0]), Axis(shapes[:, 1]))]
        self.moves: list[tuple[Move, Move]] = []
        """Down and across for each step, so that boxes can follow."""
        self.normalization: NDArray[np.float32] | None = None

    @property
    def height(self) -> Numbers:
        return self.passes[-1].down.size

    @property
    def width(self) -> Numbers:
        return self.passes[-1].across.size

    def for_each_row(self, value: Any) -> Numbers:
        return np.full(len(self.channels), value, np.int64)

    def _pass(self, is_new: bool) -> Pass:
        """Return the last pass, or a new one. Nothing but a flip can follow a pass's jitter."""
        if is_new or self.passes[-1].amounts is not None:
            self.passes.append(Pass(Axis(self.height), Axis(self.width)))
        return self.passes[-1]

    def pad(self, mode: str, fill: tuple[float, ...]) -> None:
        """Let the next crop reach beyond the image."""
        self.require_channels(len(fill), "fill")
        last = self._pass(self.passes[-1].padding_mode is not None)
        last.padding_mode, last.fill = mode, fill
        last.down.pad()
        last.across.pad()

    def crop(self, top: Numbers, left: Numbers, height: Any, width: Any) -> None:
        last = self._pass(False)
        last.down.crop(top, self.for_each_row(height))
        last.across.crop(left, self.for_each_row(width))
        self.moves.append((Move(1, -top, self.height), Move(1, -left, self.width)))

    def resize(self, height: Any, width: Any, filter: str, antialias: bool) -> None:
        height, width = self.for_each_row(height), self.for_each_row(width)
        self.moves.append(
            (Move(height / self.height, 0, height), Move(width / self.width, 0, width))
        )
        last = self._pass(bool(self.passes[-1].filter or self.passes[-1].padding_mode))
        last.filter, last.antialias = filter, antialias
        last.down.resize(height)
        last.across.resize(width)

    def flip(self, chosen: NDArray[np.bool_]) -> None:
        self.passes[-1].across.flip(chosen)
        across = Move(1 - 2 * chosen, chosen * self.width, self.width)
        self.moves.append((Move(1, 0, self.height), across))

    def jitter(self, amounts: NDArray[np.float32], order: NDArray[np.int64]) -> None:
        last = self._pass(False)
        last.amounts, last.order = amounts, order

    def require_channels(self, count: int, argument: str) -> None:
        if count > 1 and (wrong := self.channels != count).any():
            row = int(wrong.argmax())
            found = f"the image has {self.channels[row]}"
            raise RowError(row, f"{argument} has values for {count} channels, but {found}")

    def require_bounded_sizes(self) -> None:
        for each in self.passes:
            height, width = each.down.size, each.across.size
            if np.max([height, width, each.down.box_size, each.across.box_size]) <= _SAFE_SIDE:
                continue
            if (wrong := height > MOST_PIXELS // width).any():
                row = int(wrong.argmax())
                size = f"{height[row]} x {width[row]} pixels, more than {MOST_PIXELS:,}"
                raise RowError(row, f"the steps would make {size}. Give Resize a max_size.")
            for axis in (each.down, each.across) if each.filter else ():
                # Of the input, only the part that the output is made from counts.
                longest = np.maximum(
                    axis.size, axis.box_size * np.minimum(axis.size / axis.resized, 1)
                )
                if (wrong := longest > LONGEST_SIDE).any():
                    row = int(wrong.argmax())
                    size = f"{longest[row]:,.0f} pixels, more than {LONGEST_SIDE:,}"
                    raise RowError(row, f"a resize would read or make a side of {size}")

    def reductions(self, colour_stretches: Numbers) -> Numbers:
        """Return by what factor each JPEG file may be decoded smaller: 1, 2, 4 or 8."""
        first = self.passes[0]
        if first.filter not in _LEAST_SHRINKING or not first.antialias:
            return self.for_each_row(1)
        down, across = (axis.box_size // axis.resized for axis in (first.down, first.across))
        spare = np.minimum(down, across) // (_LEAST_SHRINKING[first.filter] * colour_stretches)
        reductions: Numbers = np.array([1, 1, 2, 2, 4, 4, 4, 4, 8])[np.minimum(spare, 8)]
        return reductions
