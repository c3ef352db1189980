"""The program that a worker process runs."""

import mmap
import os
import pickle
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.core._internal.workers.calls import Outcome, user_error
from feedline.core._internal.workers.messages import receive, send
from feedline.core._internal.workers.shipping import cause_of, unpack_calls
from feedline.core.errors import UserCodeError


def serve(socket_descriptor: int, progress_descriptor: int, parent: int) -> None:
    threading.Thread(target=_leave_with, args=[parent], daemon=True).start()
    # Programs that user code starts must not keep the socket open after this one has died.
    os.set_inheritable(socket_descriptor, False)
    connection = socket.socket(fileno=socket_descriptor)
    progress = np.frombuffer(mmap.mmap(progress_descriptor, 8), np.int64)
    calls: Any = None
    with suppress(EOFError, ConnectionError):
        while True:
            code, work = receive(connection)
            try:
                if code is not None:
                    environment, folder, packed = pickle.loads(code)
                    _take_on(environment, folder)
                    calls = unpack_calls(packed)
                outcome = calls.run(work, progress)
            except Exception as error:
                outcome = Outcome.failure(user_error("a worker", "its start", error))
            sys.stdout.flush()
            _reply(connection, outcome)


def _take_on(environment: dict[str, str], folder: str) -> None:
    """The trainer's surroundings may have changed since this worker started."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)


def _reply(connection: socket.socket, outcome: Outcome) -> None:
    try:
        send(connection, (outcome, cause_of(outcome)))
    except ConnectionError:
        raise
    except Exception as error:
        failure = UserCodeError(f"a result cannot be sent back from its worker: {error}")
        send(connection, (Outcome.failure(failure), None))


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
