"""Where a mock takes the place of a reader. Readers ask here before they open anything.

Other processes find the mocks in folders, which an environment variable names. A folder is removed
when its mock ends, so the mock ends in every process at once.
"""

import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from feedline.samplers.keys import blake2b

if TYPE_CHECKING:
    from feedline.core._dataset import Dataset

StandIn = Callable[[Any, Mapping[str, Any]], "Dataset | None"]

_VARIABLE, _PICKLE = "FEEDLINE_MOCKS", "mock.pickle"
_lock = threading.Lock()
_known: dict[str, StandIn] = {}
"""Mocks by their entry in the variable, which is a digest, a space and a folder."""
_own: dict[str, int] = {}
"""The entries that were installed here, with the id of the process that did it."""


def stand_in(paths: Any, options: Mapping[str, Any]) -> "Dataset | None":
    """What the innermost mock that covers `paths` gives for a reader with these `options`."""
    for mock in active():
        if (dataset := mock(paths, options)) is not None:
            return dataset
    return None


def active() -> list[StandIn]:
    """The mocks in force, innermost first."""
    return [mock for entry in reversed(_entries()) if (mock := _mock_of(entry)) is not None]


def shadows(path: str | os.PathLike[str]) -> list[str]:
    """The folder that each mock, innermost first, keeps in the place of the cache at `path`."""
    folders = [entry.partition(" ")[2] for entry in reversed(_entries()) if _mock_of(entry)]
    return [
        os.path.join(folder, _digest(os.fsencode(os.path.realpath(os.path.expanduser(path)))))
        for folder in folders
    ]


@contextmanager
def installed(mock: StandIn, pickled: bytes) -> Iterator[None]:
    """Put `mock` in force in all threads, and `pickled` in the processes that this one starts."""
    import shutil
    import tempfile

    folder = tempfile.mkdtemp(prefix="feedline-mock-")
    with open(os.path.join(folder, _PICKLE), "wb") as file:
        file.write(pickled)
    entry, owner = f"{_digest(pickled)} {folder}", os.getpid()
    with _lock:
        _known[entry], _own[entry] = mock, owner
        adopt(shared())
    try:
        yield
    finally:
        with _lock:
            others = [other for other in _entries() if other != entry]
            del _known[entry], _own[entry]
            adopt("\n".join(others))
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)


def shared() -> str:
    """What a process that is already running passes to `adopt`, to have the same mocks."""
    return "\n".join(_entries())


def adopt(mocks: str) -> None:
    if mocks:
        os.environ[_VARIABLE] = mocks
    else:
        os.environ.pop(_VARIABLE, None)


def _entries() -> list[str]:
    # Tests replace the whole environment, which must not end this process's own mocks.
    inherited = [e for e in os.environ.get(_VARIABLE, "").splitlines() if e not in _own]
    return [*inherited, *_own]


def _mock_of(entry: str) -> StandIn | None:
    if _own.get(entry) == os.getpid():
        return _known.get(entry)
    digest, _, folder = entry.partition(" ")
    try:
        with open(os.path.join(folder, _PICKLE), "rb") as file:
            pickled = file.read()
    except OSError:
        return None
    if _digest(pickled) != digest:  # The mock has ended, and another file has taken its name.
        return None
    if entry not in _known:
        import pickle

        _known[entry] = pickle.loads(pickled)
    return _known[entry]


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()
