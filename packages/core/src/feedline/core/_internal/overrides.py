"""The one hook through which a test can answer in the place of a reader."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from pkgutil import resolve_name
from typing import Any, ParamSpec, Protocol, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

VARIABLE = "FEEDLINE_OVERRIDE"
"""How other processes find the override. Its first line is `module:name` of a function that
returns the one in force, or `None`. The other lines are for that function."""

_provider: Callable[[], "Override | None"] | None = None


class Override(Protocol):
    """What stands between a program and its data while a test runs."""

    def read(
        self, reader: Callable[..., R], arguments: tuple[Any, ...], options: Mapping[str, Any]
    ) -> R:
        """Return the result of this call of `reader`, which it may also make itself.

        Args:
            reader: The function that the program has called.
            arguments: Its positional arguments.
            options: Its keyword arguments.
        """

    def cache_folder(self, path: str) -> str:
        """Return the folder that takes the place of a cache.

        Args:
            path: The folder that the program has named.
        """


def set_override_provider(provider: Callable[[], Override | None]) -> None:
    """Say where this process finds the override in force, whatever the environment says.

    Args:
        provider: A function that returns the override, or `None`.
    """
    global _provider
    _provider = provider


def current_override() -> Override | None:
    if _provider is not None:
        return _provider()
    if name := os.environ.get(VARIABLE, "").partition("\n")[0]:
        override: Override | None = resolve_name(name)()
        return override
    return None


def reader(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that opens data, so that `mock_data` can answer in its place.

    Args:
        function: Its first argument says where the data is.
    """

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> R:
        if (override := current_override()) is None:
            return function(*arguments, **options)
        return override.read(function, arguments, options)

    return call
