"""One file for each stage. `stages.NAME` imports it on first use, to keep start-up short."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feedline.core.stages import (  # noqa: F401
        buffer,
        chain,
        filter,
        limit,
        map,
        mix,
        named,
        padding,
        several,
        split,
    )
else:

    def __getattr__(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
