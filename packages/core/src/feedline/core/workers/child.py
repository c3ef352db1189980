"""The program that a worker process runs."""

import mmap
import os
import pickle
import random
import socket
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import numpy as np

from feedline.core._internal.overrides import VARIABLE
from feedline.core.errors import UserCodeError
from feedline.core.workers.calls import Calls, Outcome, user_error
from feedline.core.workers.messages import receive, send


def serve(socket_descriptor: int, progress_descriptor: int, parent: int) -> None:
    threading.Thread(target=_leave_with, args=[parent], daemon=True).start()
    # Programs that user code starts must not keep the socket open after this one has died.
    os.set_inheritable(socket_descriptor, False)
    connection = socket.socket(fileno=socket_descriptor)
    progress = np.frombuffer(mmap.mmap(progress_descriptor, 8), np.int64)
    calls: Any = None
    with suppress(EOFError, ConnectionError):
        while True:
            code, request = receive(connection)
            try:
                if code is not None:
                    calls = load_calls(_enter(*pickle.loads(code)))
                outcome = calls(request, progress)
            except Exception as error:
                outcome = Outcome((), 0, user_error("a worker", "its start", error), 0)
            sys.stdout.flush()
            _reply(connection, outcome)


def _enter(environment: dict[str, str], folder: str, code: bytes) -> bytes:
    """Take on the trainer's surroundings, which may have changed since this worker started."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    return code


def load_calls(code: bytes) -> Calls:
    shipped: tuple[str, Calls] = pickle.loads(code)
    os.environ[VARIABLE], calls = shipped
    # Loading may have imported a module that seeds these, alike in every worker.
    random.seed()
    if "numpy.random" in sys.modules:
        np.random.seed()  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].seed()
    return calls


def cause_of(outcome: Outcome) -> object:
    """The exception behind a failure, if it can be rebuilt from its pickle."""
    with suppress(Exception):
        return outcome.error and pickle.loads(pickle.dumps(outcome.error.__cause__))
    return None


def _reply(connection: socket.socket, outcome: Outcome) -> None:
    try:
        send(connection, (outcome, cause_of(outcome)))
    except ConnectionError:
        raise
    except Exception as error:
        failure = UserCodeError(f"a result cannot be sent back from its worker: {error}")
        send(connection, (Outcome((), 0, failure, 0), None))


def _leave_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
