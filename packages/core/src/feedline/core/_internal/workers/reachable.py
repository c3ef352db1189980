"""Guessing from what user code can reach whether it uses something up, or draws at random."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from gc import get_referents
from itertools import islice
from types import BuiltinMethodType, CodeType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any

from feedline.core._internal.workers.modules import (
    is_library_object,
    is_user_file,
    is_user_module,
    nested_code,
)
from feedline.core._internal.workers.randomness import global_generators, is_generator

# Of iterators and files, queues, sockets, database cursors, deques and consumers of messages.
_TAKING = ("__next__", "get_nowait", "recv", "fetchone", "popleft", "poll")
_RANDOM_NAME = re.compile(r"(^|_)(rand|rng)|Random")
_DEEPEST, _MOST_MEMBERS = 5, 64
_MOST_ITEMS_OF_A_LEVEL = 2048
"""Lists, tuples and dicts share these, since nested ones may hold millions of values."""
_CONTAINERS = dict, list, tuple
_TRANSPARENT = MethodType, BuiltinMethodType, partial, *_CONTAINERS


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


def generators_held_by(source: object) -> list[object]:
    """Return the random generators that a source of rows may draw from.

    The global ones are left out, and so is that of `secrets`, which makes tokens and not orders.
    """
    others = [*global_generators(), getattr(sys.modules.get("secrets"), "_sysrand", None)]
    found = filter(is_generator, _walk(source, _members_of_a_source, _DEEPEST + 2))
    return [each for each in found if each not in others]


def reachable(root: object, enters_libraries: bool = True) -> Iterator[object]:
    """Yield the variables, arguments and attributes that `root` holds, a few levels deep."""
    if enters_libraries:
        return _walk(root, _members, _DEEPEST)
    return _walk(root, lambda value: () if is_library_object(value) else _members(value), _DEEPEST)


def _walk(
    root: object, members_of: Callable[[object], Iterable[object]], depth: int
) -> Iterator[object]:
    level = {id(root): root}
    seen = dict(level)
    for _ in range(depth):
        containers = sum(type(value) in _CONTAINERS for value in level.values())
        most_items = min(_MOST_MEMBERS, _MOST_ITEMS_OF_A_LEVEL // max(containers, 1))
        members: list[object] = []
        for value in level.values():
            most = most_items if type(value) in _CONTAINERS else _MOST_MEMBERS
            members += islice(members_of(value), most)
        level = {id(member): member for member in members if id(member) not in seen}
        yield from level.values()
        seen |= level


def _members_of_a_source(value: object) -> Iterable[object]:
    """This also enters the user's classes and modules, and running generators.

    Of libraries it enters only iterables. Their other code draws for names or for retries.
    """
    if isinstance(value, GeneratorType):
        frame = value.gi_frame
        if frame is None:
            return ()
        is_users = is_user_file(frame.f_globals.get("__name__", ""), value.gi_code.co_filename)
        named = _named_by(value.gi_code, frame.f_globals.values(), frame.f_globals)
        return *frame.f_locals.values(), *(named if is_users else ())
    if isinstance(value, FunctionType):
        if not is_user_file(value.__module__ or "", value.__code__.co_filename):
            return getattr(value, "__dict__", {}).values()  # A decorator notes what it wraps.
        variables = list(_variables(value))
        return *variables, *_named_by(value.__code__, variables, {})
    if isinstance(value, type):
        own = (base for base in value.__mro__ if is_user_module(sys.modules.get(base.__module__)))
        return [member for base in own for member in vars(base).values()]
    if isinstance(value, _TRANSPARENT) or is_generator(value):
        return _members(value)
    kind = type(value)
    if is_user_module(sys.modules.get(kind.__module__)):
        return kind, *(vars(value).values() if hasattr(value, "__dict__") else get_referents(value))
    is_pythons_iterator = kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__")
    if is_pythons_iterator or isinstance(value, staticmethod | classmethod | property):
        return get_referents(value)
    is_namespace = kind.__name__ in ("Namespace", "SimpleNamespace")
    is_rows = is_library_object(value) and hasattr(kind, "__iter__")
    return getattr(value, "__dict__", {}).values() if is_namespace or is_rows else ()


def _named_by(code: CodeType, variables: Iterable[object], scope: dict[str, Any]) -> list[object]:
    """Return what it may name in `scope`, and in those of `variables` that are user's modules."""
    names = [name for inner in nested_code(code) for name in inner.co_names]
    modules = [each for each in variables if isinstance(each, ModuleType) and is_user_module(each)]
    return [own[name] for own in (scope, *map(vars, modules)) for name in names if name in own]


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
