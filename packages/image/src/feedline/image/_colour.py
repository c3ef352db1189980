"""The steps that change the values of pixels."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from feedline.image._arguments import Values, by_channel, interval, set_fields
from feedline.image._plan import Plan
from feedline.image._step import Draw, Step


@dataclass(frozen=True, repr=False)
class ColorJitter(Step):
    """Change brightness, contrast, saturation and hue by random amounts, in a random order.

    Each argument is `(low, high)`, or one number `x`, which stands for `(1 - x, 1 + x)`.

    Args:
        brightness: The factor for each value. 0 gives black.
        contrast: The factor for each value's distance from the image's mean grey.
        saturation: The factor for each value's distance from its pixel's grey.
        hue: The part of the colour circle to turn by, from -0.5 to 0.5. Here one number `x`
            stands for `(-x, x)`.
    """

    brightness: Values | None = 0
    contrast: Values | None = 0
    saturation: Values | None = 0
    hue: Values | None = 0

    _is_random = True

    def __post_init__(self) -> None:
        set_fields(
            self,
            brightness=_around(1, self.brightness, "brightness", 0),
            contrast=_around(1, self.contrast, "contrast", 0),
            saturation=_around(1, self.saturation, "saturation", 0),
            hue=_around(0, self.hue, "hue", -0.5, 0.5),
        )

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        low, high = np.array([self.brightness, self.contrast, self.saturation, self.hue]).T
        amounts, ranks = np.split(draw(8).T, 2, axis=1)
        plan.jitter(
            np.ascontiguousarray(low + (high - low) * amounts, np.float32),
            np.ascontiguousarray(ranks.argsort(axis=1, kind="stable")),
        )


def _around(
    centre: float, value: Values | None, name: str, least: float, most: float = math.inf
) -> tuple[float, float]:
    if value is None:
        return centre, centre
    if isinstance(value, Real):
        if not 0 <= float(value) <= most:
            bounds = f"from 0 to {most}" if most < math.inf else "0 or more"
            raise ValueError(f"as one number, {name} must be {bounds}, got {value!r}")
        value = max(centre - float(value), least), centre + float(value)
    return interval(value, name, least, most)


@dataclass(frozen=True, repr=False)
class Normalize(Step):
    """Give `(value - mean) / std` as float32. It has to be the last step.

    Integer pixels are first scaled to lie from 0 to 1, as torchvision's `ToTensor` does.

    Args:
        mean: One number, or one for each channel.
        std: Likewise. `Normalize(0, 1)` only scales.
    """

    mean: Values
    std: Values

    def __post_init__(self) -> None:
        mean, std = by_channel(self.mean, "mean"), by_channel(self.std, "std")
        if not np.array(std, np.float32).all():
            raise ValueError(f"std must not be zero, got {self.std!r}")
        set_fields(self, mean=mean, std=std)

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        mean, std = by_channel(self.mean, "mean"), by_channel(self.std, "std")
        plan.require_channels(len(mean), "mean")
        plan.require_channels(len(std), "std")
        plan.normalization = np.array([(mean * 4)[:4], (std * 4)[:4]], np.float32)
