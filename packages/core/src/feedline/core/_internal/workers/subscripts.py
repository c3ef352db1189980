"""Telling from its bytecode which keys of a dict a function can see."""

import dis
from functools import lru_cache
from types import CodeType, FunctionType

# With these, code can get at its variables without naming them.
_REFLECTIVE = frozenset(
    ("locals", "vars", "eval", "exec", "breakpoint", "set_trace", "f_locals", "query", "evaluate")
)


def keys_read_by(function: object) -> frozenset[str] | None:
    """Return the keys if it uses its first argument in no other way than as in `row["key"]`."""
    if type(function) is not FunctionType or not function.__code__.co_argcount:
        return None
    return _keys_of(function.__code__, function.__code__.co_varnames[0]) or None


@lru_cache(maxsize=256)
def _keys_of(code: CodeType, name: str) -> frozenset[str] | None:
    if not _REFLECTIVE.isdisjoint(code.co_names):
        return None
    is_cell = name in code.co_cellvars or name in code.co_freevars
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    keys = set()
    for number, step in enumerate(steps):
        # From Python 3.13 on, one instruction may load or store two variables.
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        is_variable = "FAST" in step.opname or "DEREF" in step.opname
        if not is_variable or name not in names:
            continue
        if is_cell and "DEREF" not in step.opname and "STORE" not in step.opname:
            continue  # It hands the variable to inner code, which is looked at below.
        if "LOAD" not in step.opname or name in names[:-1]:
            return None
        if (key := _key_looked_up(steps[number + 1 : number + 3])) is None:
            return None
        keys.add(key)
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and name in inner.co_freevars:
            if (inner_keys := _keys_of(inner, name)) is None:
                return None
            keys |= inner_keys
    return frozenset(keys)


def _key_looked_up(steps: list[dis.Instruction]) -> str | None:
    """Return the text with which these two steps index the value that was loaded before them."""
    if len(steps) < 2 or steps[0].opname != "LOAD_CONST" or type(steps[0].argval) is not str:
        return None
    operation = steps[1].argrepr if steps[1].opname == "BINARY_OP" else steps[1].opname
    return steps[0].argval if operation in ("BINARY_SUBSCR", "[]") else None
