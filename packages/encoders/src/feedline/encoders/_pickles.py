"""The pickle in an NPY object array, read as data.

Python's unpickler is not used, even with a list of allowed names: NumPy's constructors take any
buffer for an array of pointers, and the unpickler allocates what a payload asks for. Here a name
or a call is only noted, and the notes must then spell out an array of plain values.
"""

import io
import math
import sys
from typing import Any

from feedline.encoders._values import MAX_DEPTH
from feedline.encoders.errors import ClientError
from feedline.schema.errors import excerpt

_NAMES = {
    "numpy.core.multiarray._reconstruct": "reconstruct",
    "numpy._core.multiarray._reconstruct": "reconstruct",
    "numpy.ndarray": "ndarray",
    "numpy.dtype": "dtype",
}
_LITERALS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "LONG4", "BINFLOAT", "NONE"),
    *("BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINBYTES", "SHORT_BINBYTES", "BINBYTES8"),
}
_TUPLES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_SCALARS = {type(None), bool, int, float, str, bytes}
_ADVICE = "An object array may hold only dicts, lists, tuples, strings, bytes, numbers and None."
# A value may occur many times, but not so often that using the array takes far longer than
# reading it did.
_FREE_SIZE, _MOST_GROWTH = 1 << 22, 256
_MOST_KEY_BYTES = 1 << 14


class _Note:
    """Stands for something that the pickle names, or for the result of calling that."""

    def __init__(self, name: str):
        self.name = name
        self.state: Any = None


def read_objects(data: memoryview, shape: tuple[int, ...]) -> list[Any]:
    """The items of the pickled array, in row order."""
    stream = io.BytesIO(data)
    try:
        array = _interpret(stream)
        _, pickled_shape, dtype, _, items = array.state
        fits = (array.name, dtype.name, pickled_shape) == ("reconstruct()", "dtype()", shape)
    except ClientError:
        raise
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ClientError(f"the NPY array's pickle is damaged: {str(error)[:200]}") from None
    if not fits or type(items) is not list or len(items) != math.prod(shape) or stream.read(1):
        raise ClientError(f"the NPY array's pickle is not an object array of shape {shape}")
    if _measure(items, {}, MAX_DEPTH)[0] > max(_FREE_SIZE, _MOST_GROWTH * len(data)):
        raise ClientError("the NPY array repeats its own values too often to be used")
    return items


def _interpret(stream: io.BytesIO) -> Any:
    import pickletools

    stack: list[Any] = []
    below: list[list[Any]] = []
    memo: dict[Any, Any] = {}
    for opcode, argument, _ in pickletools.genops(stream):
        name = opcode.name
        if name in _LITERALS:
            stack.append(argument)
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            memo[len(memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(memo[argument])
        elif name == "MARK":
            below.append(stack)
            stack = []
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append([] if name == "EMPTY_LIST" else {})
        elif name in ("NEWTRUE", "NEWFALSE"):
            stack.append(name == "NEWTRUE")
        elif name in ("TUPLE", "APPENDS", "SETITEMS"):
            items, stack = stack, below.pop()
            _collect(name, items, stack)
        elif name in ("APPEND", "SETITEM"):
            _collect(name + "S", _pop(stack, 1 if name == "APPEND" else 2), stack)
        elif name in _TUPLES:
            _collect("TUPLE", _pop(stack, _TUPLES[name]), stack)
        elif name in ("GLOBAL", "STACK_GLOBAL"):
            stack.append(_named(".".join(str(argument).split(" ") if argument else _pop(stack, 2))))
        elif name == "REDUCE":
            function, _ = _pop(stack, 2)
            stack.append(_Note(function.name[:16] + "()"))
        elif name == "BUILD":
            state = stack.pop()
            stack[-1].state = state
        elif name not in ("PROTO", "FRAME", "STOP"):
            raise ClientError(f"the NPY array's pickle uses {name}. {_ADVICE}")
    (result,) = stack
    return result


def _pop(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _collect(how: str, items: list[Any], stack: list[Any]) -> None:
    if how == "TUPLE":
        stack.append(tuple(items))
    elif how == "APPENDS":
        list.extend(stack[-1], items)
    else:
        # Hashing or comparing a tuple, or a long key, can be made to take any time.
        for key in items[::2]:
            too_long = abs(key) >> 64 if type(key) is int else sys.getsizeof(key) > _MOST_KEY_BYTES
            if type(key) not in _SCALARS or too_long:
                raise ClientError(
                    "the keys of a dict in an NPY array must be short strings or 64-bit numbers"
                )
        dict.update(stack[-1], zip(items[::2], items[1::2], strict=True))


def _named(name: str) -> _Note:
    if name not in _NAMES:
        raise ClientError(f"the NPY array's pickle names {excerpt(name)}. {_ADVICE}")
    return _Note(_NAMES[name])


def _measure(value: Any, known: dict[int, tuple[int, int]], levels: int) -> tuple[int, int]:
    """The size and the depth of a container as a tree, which may have `levels` more below it."""
    if type(value) is _Note:
        raise ClientError(f"the NPY array holds other NumPy objects. {_ADVICE}")
    if id(value) not in known and levels >= 0:
        size, depth = 1, 0
        for item in [*value, *value.values()] if type(value) is dict else value:
            if type(item) in _SCALARS:
                size += 1 + sys.getsizeof(item) // 64
            else:
                inner_size, inner_depth = _measure(item, known, levels - 1)
                size, depth = size + inner_size, max(depth, inner_depth + 1)
        known[id(value)] = size, depth
    if levels < 0 or known[id(value)][1] > levels:
        raise ClientError(f"the NPY array holds itself, or nests more than {MAX_DEPTH} levels deep")
    return known[id(value)]
