"""Where an output is written until it is whole, and who may read it then."""

import ctypes
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from feedline.core.files import allowed_mode

_BYTES_BETWEEN_FLUSHES = 2 << 20
_LIBC, _SYNC_FILE_RANGE_WRITE = ctypes.CDLL(None), 2


class EarlyFlush:
    """Has the disk store a file while it grows, so that the last flush has little to wait for."""

    def __init__(self, descriptor: int):
        self._descriptor, self._flushed = descriptor, 0

    def __call__(self) -> None:
        size = os.fstat(self._descriptor).st_size
        if size >= self._flushed + _BYTES_BETWEEN_FLUSHES and hasattr(_LIBC, "sync_file_range"):
            # Only Linux has this call. It does not wait, and leaves it to fsync to report failures.
            span = ctypes.c_int64(self._flushed), ctypes.c_int64(size - self._flushed)
            _LIBC.sync_file_range(self._descriptor, *span, _SYNC_FILE_RANGE_WRITE)
            self._flushed = size


class Draft:
    """A file or folder at `path` that becomes `target` in one step."""

    def __init__(self, path: Path, target: Path):
        self.path, self._target = path, target
        self.flush_early: Callable[[], None] = lambda: None

    def publish(self) -> None:
        if self.path.is_file():
            with self.path.open("rb", buffering=0) as file:
                os.fsync(file.fileno())
        self.path.replace(self._target)


class _UnnamedDraft(Draft):
    """A file without a name, which Linux removes however the process ends."""

    def __init__(self, descriptor: int, target: Path):
        super().__init__(Path(f"/proc/self/fd/{descriptor}"), target)
        self._descriptor, self.flush_early = descriptor, EarlyFlush(descriptor)

    def publish(self) -> None:
        os.fsync(self._descriptor)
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
        yield _UnnamedDraft(descriptor, target)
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
