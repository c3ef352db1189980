"""The `mocked_data` fixture and the `mock_data` marker. pytest loads them by itself."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from feedline import mocking


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "mock_data(...): run the test inside feedline's mock_data with these arguments"
    )


@pytest.fixture
def mocked_data(request: pytest.FixtureRequest) -> Iterator[Callable[..., None]]:
    """Runs the test inside `mock_data`. Call it with `mock_data`'s arguments to change them."""
    marker = request.node.get_closest_marker("mock_data")
    with ExitStack() as mocks:

        def enter(*arguments: Any, **options: Any) -> None:
            mocks.enter_context(mocking.mock_data(*arguments, **options))

        if marker is None:
            enter()
        else:
            enter(*marker.args, **marker.kwargs)
        yield enter


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if isinstance(item, pytest.Function) and item.get_closest_marker("mock_data"):
            # First, so that the test's other fixtures load fake rows too.
            item.fixturenames[:] = dict.fromkeys(["mocked_data", *item.fixturenames])
