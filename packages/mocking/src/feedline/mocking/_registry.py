"""Which mocks are in force, in this process and in those that it starts.

Each mock has a temporary folder with its pickle, and a line in an environment variable that names
the folder. The folder is removed when the mock ends, so the mock ends in every process at once.
"""

import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from feedline.core.extend import OVERRIDE_VARIABLE, set_override_provider
from feedline.mocking._mock import Mock
from feedline.mocking._override import ActiveMock, MockOverride
from feedline.mocking._temporary import temporary_folder

_PICKLE = "mock.pickle"


class _Entry(NamedTuple):
    """A mock's line in the environment variable."""

    digest: str
    """Of the pickle, so that a file which takes its name later on is never loaded."""
    folder: str


_lock = threading.RLock()
_loaded: dict[_Entry, Mock] = {}
_installed_by: dict[_Entry, int] = {}
"""The entries that were installed here or before a fork, with the id of that process."""


def current_override() -> MockOverride | None:
    """Return the mocks in force, if there are any. Core asks this at every call of a reader."""
    with _lock:
        entries = _entries()
        # Tests replace the whole environment, which must not hide the mocks from workers.
        if _installed_by and entries != _published():
            _publish(entries)
    mocks = [ActiveMock(mock, entry.folder) for entry in entries if (mock := _mock_of(entry))]
    return MockOverride(mocks[::-1]) if mocks else None


@contextmanager
def installed(mock: Mock) -> Iterator[None]:
    """Put `mock` in force in all threads, and in the processes that this one starts."""
    set_override_provider(current_override)
    pickled = mock.pickled()
    with temporary_folder() as folder:
        Path(folder, _PICKLE).write_bytes(pickled)
        entry = _Entry(_digest(pickled), folder)
        with _lock:
            _loaded[entry], _installed_by[entry] = mock, os.getpid()
            _publish(_entries())
        try:
            yield
        finally:
            with _lock:
                others = [other for other in _entries() if other != entry]
                del _loaded[entry], _installed_by[entry]
                _publish(others)


def _entries() -> list[_Entry]:
    """Return the inherited entries and then this process's own, so the outermost comes first."""
    inherited = [entry for entry in _published() if entry not in _installed_by]
    return [*inherited, *_installed_by]


def _published() -> list[_Entry]:
    lines = os.environ.get(OVERRIDE_VARIABLE, "").splitlines()[1:]
    return [_Entry(*line.split(" ", 1)) for line in lines if " " in line]


def _publish(entries: list[_Entry]) -> None:
    if entries:
        provider = f"{__name__}:{current_override.__name__}"
        os.environ[OVERRIDE_VARIABLE] = "\n".join([provider, *map(" ".join, entries)])
    else:
        os.environ.pop(OVERRIDE_VARIABLE, None)


def _mock_of(entry: _Entry) -> Mock | None:
    """Return the entry's mock, or `None` if it has ended."""
    if _installed_by.get(entry) == os.getpid():
        return _loaded.get(entry)
    try:
        pickled = Path(entry.folder, _PICKLE).read_bytes()
    except OSError:
        return None
    if _digest(pickled) != entry.digest:
        return None
    if entry not in _loaded:
        _loaded[entry] = pickle.loads(pickled)
    return _loaded[entry]


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16, usedforsecurity=False).hexdigest()


def _renew_lock() -> None:
    """Give a forked child a lock of its own, since another thread may have held the parent's."""
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_lock)
