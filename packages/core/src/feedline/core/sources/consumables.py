"""Whether a generator function draws on something that reading uses up."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType

# Of iterators and files, queues, sockets, database cursors, deques and consumers of messages.
_TAKING = ("__next__", "get_nowait", "recv", "fetchone", "popleft", "poll")
_DEEPEST, _MOST_MEMBERS = 5, 64


def holds_a_consumable(source: object) -> bool:
    """Looks through the variables, arguments and attributes that `source` can reach."""
    level = {id(source): source}
    seen = dict(level)
    for _ in range(_DEEPEST):
        members = (m for value in level.values() for m in islice(_members(value), _MOST_MEMBERS))
        level = {id(member): member for member in members if id(member) not in seen}
        if any(hasattr(kind, name) for kind in set(map(type, level.values())) for name in _TAKING):
            return True
        seen |= level
    return False


def _members(value: object) -> Iterable[object]:
    if isinstance(value, FunctionType):
        return _variables(value)
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, dict):
        return list(islice(value.values(), _MOST_MEMBERS))
    if type(value) in (list, tuple):
        return value  # type: ignore[return-value]
    if isinstance(value, ModuleType | type) or not hasattr(value, "__dict__"):
        return ()
    methods = (getattr(type(value), name, None) for name in ("__iter__", "__call__"))
    return *methods, *vars(value).values()


def _variables(function: FunctionType) -> Iterator[object]:
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a name that has not been assigned yet
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += (inner for inner in code.co_consts if isinstance(inner, CodeType))
        yield from (function.__globals__[n] for n in code.co_names if n in function.__globals__)
