"""Decoding, cropping and resizing images, in one native step."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.image._colour import ColorJitter, Normalize
    from feedline.image._compose import Compose
    from feedline.image._crops import CenterCrop, RandomCrop, RandomHorizontalFlip
    from feedline.image._resizes import RandomResizedCrop, Resize
    from feedline.image._sheet import contact_sheet

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Normalize",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Resize",
    "contact_sheet",
]


def __getattr__(name: str) -> Any:
    """These names need feedline.core, which a model server that only decodes may not have."""
    if name in __all__:
        for module in ("_compose", "_resizes", "_crops", "_colour", "_sheet"):
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
