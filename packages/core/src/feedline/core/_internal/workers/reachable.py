"""Guessing from what user code can reach whether it uses something up, or draws at random."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType

from feedline.core._internal.workers.modules import is_library_object, nested_code
from feedline.core._internal.workers.randomness import is_generator

# Of iterators and files, queues, sockets, database cursors, deques and consumers of messages.
_TAKING = ("__next__", "get_nowait", "recv", "fetchone", "popleft", "poll")
_RANDOM_NAME = re.compile(r"(^|_)(rand|rng)|Random")
_DEEPEST, _MOST_MEMBERS = 5, 64


def holds_a_consumable(code: object) -> bool:
    """Whether it can reach something that reading uses up."""
    kinds = set(map(type, reachable(code)))
    return any(hasattr(kind, name) for kind in kinds for name in _TAKING)


def may_draw_at_random(code: object) -> bool:
    """Whether it can reach a random generator, or names something like `random` or `rand`."""
    for value in (code, *reachable(code)):
        if is_generator(value):
            return True
        if isinstance(value, FunctionType):
            names = (name for inner in nested_code(value.__code__) for name in inner.co_names)
            if any(map(_RANDOM_NAME.search, names)):
                return True
    return False


def reachable(root: object, enters_libraries: bool = True) -> Iterator[object]:
    """Yield the variables, arguments and attributes that `root` holds, a few levels deep."""
    level = {id(root): root}
    seen = dict(level)
    for _ in range(_DEEPEST):
        holders = (v for v in level.values() if enters_libraries or not is_library_object(v))
        members = (m for value in holders for m in islice(_members(value), _MOST_MEMBERS))
        level = {id(member): member for member in members if id(member) not in seen}
        yield from level.values()
        seen |= level


def _members(value: object) -> Iterable[object]:
    if isinstance(value, FunctionType):
        return _variables(value)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, BuiltinMethodType):
        return (value.__self__,)
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, dict):
        return list(islice(value.values(), _MOST_MEMBERS))
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, ModuleType | type) or not hasattr(value, "__dict__"):
        return ()
    methods = (getattr(type(value), name, None) for name in ("__iter__", "__call__", "apply"))
    return *methods, *vars(value).values()


def _variables(function: FunctionType) -> Iterator[object]:
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that has not been assigned yet
            yield cell.cell_contents
    for code in nested_code(function.__code__):
        yield from (function.__globals__[n] for n in code.co_names if n in function.__globals__)
