import tracemalloc
from contextlib import contextmanager

import pytest

from feedline.encoders.errors import ClientError


@pytest.fixture
def refused_cheaply():
    """A block that must raise ClientError without a large allocation."""

    @contextmanager
    def check(match=None, most_bytes=20 << 20):
        tracemalloc.start()
        try:
            with pytest.raises(ClientError, match=match):
                yield
            assert tracemalloc.get_traced_memory()[1] < most_bytes
        finally:
            tracemalloc.stop()

    return check
