"""What the steps of a `Compose` share."""

from collections.abc import Callable
from typing import ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from feedline.image._arguments import as_call
from feedline.image._plan import Plan

Draw: TypeAlias = Callable[[int], NDArray[np.float64]]
"""Returns that many arrays of random numbers from 0 up to 1, with one number for each row."""


class Step:
    """One operation of a `Compose`. Its members are for that class alone, and not for users."""

    _is_random: ClassVar[bool] = False

    @property
    def _fixes_size(self) -> bool:
        """Whether all images have one size afterwards."""
        return False

    def _add_to(self, plan: Plan, draw: Draw) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_call(self)
