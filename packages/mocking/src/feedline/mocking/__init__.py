"""Fake rows for tests, and checks of sources and stages against their contracts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feedline.mocking._check_source import check_source
    from feedline.mocking._check_stage import check_stage
    from feedline.mocking._checks import SourceCheckError, StageCheckError
    from feedline.mocking._fake import fake
    from feedline.mocking._mock_data import mock_data

__all__ = [
    "SourceCheckError",
    "StageCheckError",
    "check_source",
    "check_stage",
    "fake",
    "mock_data",
]

# pytest imports this package in every run, for its plugin, and should not wait for NumPy and core.
_MODULES = {
    "SourceCheckError": "_checks",
    "StageCheckError": "_checks",
    "check_source": "_check_source",
    "check_stage": "_check_stage",
    "fake": "_fake",
    "mock_data": "_mock_data",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
