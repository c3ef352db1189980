"""A temporary folder that does not outlive its process, even one that is killed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# A shell waits for a line. If its input ends without one, the owner has died.
_WATCHER = 'read -r line || rm -rf -- "$0"'


@contextmanager
def temporary_folder() -> Iterator[str]:
    """Yield a new private folder. A forked child that leaves the block does not remove it."""
    folder, owner = tempfile.mkdtemp(prefix="feedline-mock-"), os.getpid()
    read_end, write_end = os.pipe()
    watcher = None
    try:
        with suppress(OSError):  # Without a shell, only a kill can leave the folder behind.
            # Not through `subprocess`, which the test that uses the mock may have patched.
            watcher = os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", _WATCHER, folder],
                {"PATH": os.defpath},
                file_actions=[(os.POSIX_SPAWN_DUP2, read_end, 0)],
                setpgroup=0,  # So that it survives a signal to the owner's whole group.
            )
        yield folder
    finally:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)
            os.write(write_end, b"\n")
            if watcher is not None:
                with suppress(ChildProcessError):
                    os.waitpid(watcher, 0)
        os.close(read_end)
        os.close(write_end)
