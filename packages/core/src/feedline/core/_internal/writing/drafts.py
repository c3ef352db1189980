"""Where an output is written until it is whole, and who may read it then."""

import os
import stat
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from feedline.core._internal.engine.threads import ThreadPool
from feedline.core._internal.plan.task import Future
from feedline.core.files import allowed_mode

_SECONDS_BETWEEN_LOOKS, _BYTES_BETWEEN_FLUSHES = 0.005, 16 << 20


class Draft:
    """A file or folder at `path` that becomes `target` in one step."""

    def __init__(self, path: Path, target: Path):
        self.path, self._target = path, target

    @contextmanager
    def being_written(self) -> Iterator[Callable[[], object]]:
        """Yield a function after whose first call the disk stores the file as it grows.

        `publish` then has little to wait for. A short file is not worth the thread.
        """
        is_written = threading.Event()

        def flush_often() -> None:
            flushed = 0
            while not is_written.wait(_SECONDS_BETWEEN_LOOKS):
                size = self.path.stat().st_size if self.path.is_file() else 0
                if size >= flushed + _BYTES_BETWEEN_FLUSHES:
                    _flush(self.path)
                    flushed = size

        with closing(ThreadPool(1)) as pool:
            flushing = Future(flush_often)
            try:
                yield cache(lambda: pool.submit(flushing.run))
            finally:
                is_written.set()
            flushing.result()  # The system reports a failed write only once.

    def publish(self) -> None:
        if self.path.is_file():
            _flush(self.path)
        self._move()

    def _move(self) -> None:
        self.path.replace(self._target)


def _flush(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        os.fsync(file.fileno())


class _UnnamedDraft(Draft):
    """A file without a name, which the system removes however the process ends."""

    def _move(self) -> None:
        # Python follows the link in /proc only if it is given a folder's descriptor.
        folder = os.open(self._target.parent, os.O_PATH)
        try:
            os.link(self.path, self._target.name, dst_dir_fd=folder)
        except FileExistsError:  # A link cannot replace a file, but renaming can.
            hidden = self._target.with_name(f".feedline-{os.urandom(8).hex()}")
            os.link(self.path, hidden.name, dst_dir_fd=folder)
            try:
                hidden.replace(self._target)
            finally:
                hidden.unlink(missing_ok=True)
        finally:
            os.close(folder)


@contextmanager
def open_draft(target: Path, suffix: str, is_one_file: bool) -> Iterator[Draft]:
    """Make a draft beside `target`. It is removed on leaving unless it has been published."""
    descriptor = _open_unnamed(target.parent) if is_one_file else None
    if descriptor is None:
        # Hidden, so that no reader of the folder takes it for data.
        with tempfile.TemporaryDirectory(prefix=".feedline-", dir=target.parent) as folder:
            yield Draft(Path(folder, f"draft.{suffix}"), target)
        return
    try:
        yield _UnnamedDraft(Path(f"/proc/self/fd/{descriptor}"), target)
    finally:
        os.close(descriptor)


def _open_unnamed(folder: Path) -> int | None:
    """Return None where the system or the file system, such as NFS, has no unnamed files."""
    if not hasattr(os, "O_TMPFILE") or not os.path.isdir("/proc/self/fd"):
        return None
    try:
        return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    except OSError:
        return None


def restrict_like(path: Path, inputs: list[Path], folder: Path) -> None:
    """Take all rights to `path` from its group, or from others, if they cannot read an input.

    `folder` is where it will lie.
    """
    files = [str(each) for top in inputs for each in (top, *top.rglob("*")) if each.is_file()]
    if not files:
        return
    if path.is_dir():
        allowed = allowed_mode(files, path)
    else:
        # A draft may have no name, so a new file in the same folder shows which group it has.
        with tempfile.NamedTemporaryFile(prefix=".feedline-", dir=folder) as probe:
            allowed = allowed_mode(files, probe.name)
    mode = stat.S_IMODE(path.stat().st_mode)
    if refused := mode & 0o777 & ~allowed:
        path.chmod(mode & ~refused)
