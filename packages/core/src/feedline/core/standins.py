"""Where a mock takes the place of a reader. Readers ask here before they open anything."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.core._dataset import Dataset

StandIn = Callable[[Any, Mapping[str, Any]], "Dataset | None"]

installed: list[StandIn] = []


def stand_in(paths: Any, options: Mapping[str, Any]) -> "Dataset | None":
    """What the innermost mock that covers `paths` gives for a reader with these `options`."""
    for mock in reversed(installed):
        if (dataset := mock(paths, options)) is not None:
            return dataset
    return None
