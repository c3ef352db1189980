"""Guessing from its bytecode whether a function's results may depend on its earlier calls."""

import dis
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from inspect import getattr_static
from itertools import groupby, pairwise, product
from types import BuiltinMethodType, CodeType, FunctionType
from typing import Any

from feedline.core._internal.workers.modules import is_user_file, nested_code
from feedline.core._internal.workers.reachable import holds_a_consumable, reachable

_LOADS = frozenset(("LOAD_DEREF", "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"))
_STORES = frozenset(("STORE_DEREF", "STORE_GLOBAL", "STORE_ATTR"))
_ADDING = frozenset(("add", "append", "extend", "insert", "update", "remove", "discard", "clear"))
_ADDING_AND_READING = frozenset(("setdefault", "pop", "popitem"))


def may_keep_state(code: object) -> bool:
    """Whether it changes something that it also reads, as a filter of duplicates does.

    What it only adds to, such as a log or a count of calls, is no state in this sense.
    """
    values = [code, *reachable(code)]
    loads: Counter[str] = Counter()
    changes: Counter[str] = Counter()
    changes_something_unnamed = False
    for function in _functions_among(values):
        for line in _lines(function.__code__):
            outer = [step for step in line if _is_outer(step, function.__code__)]
            loads.update(step.argval for step in outer if step.opname in _LOADS)
            for name, loads_it in _changed_in(line, outer):
                changes[name] += loads_it
            changes_something_unnamed |= _changes_something_unnamed(line, outer)
    # Every tokenizer holds some empty list, and the lists that a function fills are not those.
    own_values = reachable(code, enters_libraries=False)
    return (
        any(loads[name] > own_loads for name, own_loads in changes.items())
        or (changes_something_unnamed and any(map(_is_a_memory, own_values)))
        or any(map(_adds_to_a_set, values))
        or ("next" in loads and holds_a_consumable(code))
    )


def _functions_among(values: list[object]) -> list[FunctionType]:
    """Return the user's own functions, with the methods of these objects that they name."""
    functions: list[Any] = list(dict.fromkeys(filter(_is_users_function, values)))
    kinds = set(map(type, values))
    for function in functions:  # The list grows on the way.
        names = {name for inner in nested_code(function.__code__) for name in inner.co_names}
        for kind, name in product(kinds, names - {"__init__"}):
            method = getattr_static(kind, name, None)
            if _is_users_function(method) and method not in functions:
                functions.append(method)
    return functions


def _is_a_memory(value: object) -> bool:
    is_empty = type(value) in (dict, list) and not value
    return is_empty or isinstance(value, set | Counter | defaultdict | deque)


def _adds_to_a_set(value: object) -> bool:
    return isinstance(value, BuiltinMethodType) and value.__qualname__ == "set.add"


def _changes_something_unnamed(line: list[dis.Instruction], outer: list[dis.Instruction]) -> bool:
    """An argument or a local name may stand for something that outlasts the call."""
    if not outer and any(step.opname == "STORE_SUBSCR" for step in line):
        return True
    return any(_is_a_change(step) and before not in outer for before, step in pairwise(line))


def _is_a_change(step: dis.Instruction) -> bool:
    is_method = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return is_method and step.argval in _ADDING | _ADDING_AND_READING


def _is_users_function(value: object) -> bool:
    if not isinstance(value, FunctionType):
        return False
    file = value.__code__.co_filename
    return is_user_file(value.__module__ or "", file)


def _lines(code: CodeType) -> Iterator[list[dis.Instruction]]:
    for inner in nested_code(code):
        steps = dis.get_instructions(inner)
        for _, line in groupby(steps, lambda step: step.positions and step.positions.lineno):
            yield list(line)


def _is_outer(step: dis.Instruction, code: CodeType) -> bool:
    """Whether it loads or stores something that outlasts the call."""
    is_own = step.opname.endswith("_DEREF") and step.argval in code.co_cellvars
    return step.opname in _LOADS | _STORES and not is_own


def _changed_in(
    line: list[dis.Instruction], outer: list[dis.Instruction]
) -> Iterator[tuple[str, bool]]:
    """Yield each name that the line changes, and whether the change alone makes it load that."""
    for before, step in pairwise(line):
        if _is_a_change(step) and before in outer:
            yield before.argval, step.argval in _ADDING
    is_in_place = any(step.opname == "BINARY_OP" and step.argrepr.endswith("=") for step in line)
    yield from ((step.argval, is_in_place) for step in outer if step.opname in _STORES)
    if any(step.opname == "STORE_SUBSCR" for step in line):
        yield from ((step.argval, True) for step in outer if step.opname in _LOADS)
