"""Packing user code for another process, and unpacking it there.

A pack is a run of pickles that share their objects: the code, then lists of the user's modules
that it imports, and after an empty list what the worker has to set up, and who sent it.
"""

import io
import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from feedline.core._internal import overrides
from feedline.core._internal.workers.calls import Calls, Outcome
from feedline.core._internal.workers.randomness import reseed, reseed_global_generators
from feedline.core._internal.workers.settings import apply_settings, settings_of
from feedline.core.errors import UserCodeError

_OWN_HASH_SEED = os.environ.get("PYTHONHASHSEED", "")
HASH_SEED = {"PYTHONHASHSEED": _OWN_HASH_SEED if _OWN_HASH_SEED.isdecimal() else "0"}
"""The environment in which all workers agree on `hash("text")`, on all ranks and in all runs."""


def pack_calls(calls: Calls) -> bytes:
    """Return what a worker needs to run user code as this process would."""
    try:
        return pickle_by_value(calls, for_worker=True)
    except Exception as error:
        raise UserCodeError(
            f"{calls.name} cannot be sent to worker processes: {error}. Open files, locks and "
            "connections on first use in the worker, or pass executor='thread'."
        ) from error


def pickle_by_value(value: object, for_worker: bool = False) -> bytes:
    """Return a pickle that holds the user's own modules, with their globals as they are now.

    Args:
        value: Usually a function. Locks, files and connections among those globals cannot travel,
            and are made by importing their module where the pickle is loaded.
        for_worker: Whether to add what `unpack_calls` needs.
    """
    from feedline.core._internal.workers import pickling  # It loads cloudpickle, which is slow.

    def dump(resources: dict[int, Any]) -> bytes:
        pickler = pickling.CodePickler(file := io.BytesIO(), resources)
        pickler.dump(value)
        if for_worker:
            sent = 0
            while unsent := pickler.modules[sent:]:
                sent += len(unsent)
                pickler.dump(unsent)
            pickler.dump([])
            # Asking for the override lets it put its variable back, if a test has replaced it.
            override = overrides.current_override() and os.environ.get(overrides.VARIABLE)
            pickler.dump((list(pickler.generators), settings_of(pickler.libraries), override))
            pickler.dump(_this_process())
        return file.getvalue()

    with pickling.users_by_value():
        with suppress(Exception):
            return dump({})
        return dump(pickling.find_resources())


def unpack_calls(packed: bytes) -> Calls:
    """Return the code of `pack_calls`, with this process set up to run it."""
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    calls: Calls = unpickler.load()
    modules = [module for listed in iter(unpickler.load, []) for module in listed]
    generators, settings, override = unpickler.load()
    if unpickler.load() == _this_process():
        return calls  # An executor runs it here after all, where nothing may be replaced.
    sys.modules.update({module.__name__: module for module in modules})
    apply_settings(settings)
    os.environ.pop(overrides.VARIABLE, None)
    if override:
        os.environ[overrides.VARIABLE] = override
    # Every worker has the same copies, and may have imported a module that seeds the global ones.
    for generator in generators:
        reseed(generator)
    reseed_global_generators()
    return calls


def _this_process() -> tuple[str, int]:
    return os.uname().nodename, os.getpid()


def cause_of(outcome: Outcome) -> object:
    """Return the exception behind a failure, if it can be rebuilt from its pickle."""
    if outcome.error is not None:
        with suppress(Exception):
            return pickle.loads(pickle.dumps(outcome.error.__cause__))
    return None
