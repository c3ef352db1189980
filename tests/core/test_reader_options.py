"""The options that a plugin's reader is found to take."""

from dataclasses import dataclass, field

import pytest

from feedline.core._internal.plugins.installed import Plugin
from feedline.core.extend import check_options


def read_toy(path, colour=None):
    return path, colour


@dataclass(frozen=True)
class ToyReader:
    """It claims to have a hash, but its list has none."""

    suffixes: list[str] = field(default_factory=list)

    def __call__(self, path, colour=None):
        return path, colour


@pytest.mark.parametrize("reader", [read_toy, ToyReader()], ids=["function", "object"])
def test_any_callable_is_asked_for_its_options(monkeypatch, reader):
    monkeypatch.setattr(Plugin, "load", lambda _: reader)
    plugins = [Plugin("toy", "toy-reader", "1.0", "toy:read")]
    check_options(["colour"], plugins)
    with pytest.raises(TypeError, match="has no option 'size'"):
        check_options(["size"], plugins)
