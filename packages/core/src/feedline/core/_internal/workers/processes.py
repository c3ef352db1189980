"""Worker processes.

Workers are new interpreters, not forks: they share no locks, threads or file offsets with the
trainer, and they never import its main module.
"""

import mmap
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref

from feedline.core._internal.workers.calls import Calls, Outcome, Work
from feedline.core._internal.workers.messages import receive, send
from feedline.core._internal.workers.shipping import HASH_SEED, pack_calls
from feedline.core.errors import UserCodeError

# Ctrl-C goes to the whole process group; the trainer hears it and ends its workers itself.
# Imports leave no garbage, and looking for some would delay the start.
_PROGRAM = """
import gc, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = sys.argv[4:]
gc.disable()
from feedline.core._internal.workers.child import serve
gc.freeze()
gc.enable()
serve(*map(int, sys.argv[1:4]))
"""
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_SOCKET_BYTES = 4 << 20


def _environment() -> dict[str, str]:
    return _ONE_THREAD | dict(os.environ) | HASH_SEED


class Process:
    def __init__(self) -> None:
        self._connection, theirs = socket.socketpair()
        for end in (self._connection, theirs):
            end.setblocking(True)
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        with theirs, tempfile.TemporaryFile(buffering=0) as file:
            file.write(bytes(8))
            self._progress = mmap.mmap(file.fileno(), 8)
            numbers = [theirs.fileno(), file.fileno(), os.getpid()]
            self._child = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, numbers + sys.path)],
                stdin=subprocess.DEVNULL,
                pass_fds=numbers[:2],
                env=_environment(),
            )
        self._code: bytes | None = None
        self.end = weakref.finalize(self, _end, self._child, self._connection, os.getpid())

    def is_alive(self) -> bool:
        return self._child.poll() is None

    def kill(self) -> None:
        self._child.kill()

    def call(self, code: bytes, work: Work, name: str) -> Outcome:
        self._progress[:] = bytes(8)
        try:
            send(self._connection, (None if code == self._code else code, work))
            self._wait_for_reply()
            outcome, cause = receive(self._connection)
        except (EOFError, ConnectionError):
            row = work.rows[int.from_bytes(self._progress[:], sys.byteorder)]
            raise UserCodeError(f"a worker of {name} {self._fate()} at row {row}") from None
        assert isinstance(outcome, Outcome)
        if outcome.error:
            outcome.error.__cause__ = cause
        self._code = None if outcome.error else code
        return outcome

    def _wait_for_reply(self) -> None:
        # A process that user code has forked keeps the socket open after the worker's death.
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        while not poller.poll(500):
            if not self.is_alive():
                raise EOFError

    def _fate(self) -> str:
        try:
            code = self._child.wait(2)
        except subprocess.TimeoutExpired:
            return "stopped answering"
        if code >= 0:
            return f"exited with code {code}"
        hint = ", perhaps for lack of memory," if code == -signal.SIGKILL else ""
        return f"was killed by signal {-code} ({signal.strsignal(-code)}){hint}"


def _end(child: "subprocess.Popen[bytes]", connection: socket.socket, owner: int) -> None:
    connection.close()
    if os.getpid() == owner:
        child.kill()
        child.wait()


class IdleProcesses:
    """The processes of one stage that no iterator is using. They end when it is dropped."""

    def __init__(self, most: int):
        self._most, self._pid = most, 0
        self._idle: list[Process] = []

    def start(self) -> None:
        """Start all of them the first time, since each needs a while before it can work."""
        if self._pid != os.getpid():
            self._pid, self._idle = os.getpid(), [Process() for _ in range(self._most)]

    def take(self) -> Process:
        try:
            while not (process := self._idle.pop()).is_alive():
                process.end()
        except IndexError:
            return Process()
        return process

    def give_back(self, process: Process) -> None:
        if len(self._idle) < self._most:
            self._idle.append(process)
        else:
            process.end()


class ProcessLink:
    """One iterator's use of a stage's processes."""

    def __init__(self, idle: IdleProcesses, calls: Calls):
        idle.start()
        # Packed for each iterator, so that workers see changes made between epochs.
        self._code = pickle.dumps((_environment(), os.getcwd(), pack_calls(calls)))
        self._idle, self._name = idle, calls.name
        self._busy: set[Process] = set()
        self._lock = threading.RLock()
        self._aborted = False

    def call(self, work: Work) -> Outcome:
        process = self._idle.take()
        with self._lock:
            self._busy.add(process)
            if self._aborted:
                process.kill()
        reusable = False
        try:
            outcome = process.call(self._code, work, self._name)
            reusable = True
            return outcome
        finally:
            with self._lock:
                self._busy.discard(process)
                reusable &= not self._aborted
            if reusable:
                self._idle.give_back(process)
            else:
                process.end()

    def abort(self) -> None:
        """Kill the processes that are in the middle of user code; idle ones stay."""
        with self._lock:
            self._aborted = True
            for process in self._busy:
                process.kill()
