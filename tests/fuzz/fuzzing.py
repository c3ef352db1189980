"""What the harnesses share."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from feedline.parse import simd

_FOLDER = tempfile.TemporaryDirectory(prefix="feedline-fuzz-")
FOLDER = Path(_FOLDER.name)


def file_of(data, name):
    """A new file, since an earlier one of that name may still be mapped."""
    path = FOLDER / name
    path.unlink(missing_ok=True)
    path.write_bytes(data)
    return path


def exactly(data):
    """A buffer with no spare byte after it, so that a read past its end is reported."""
    return memoryview(np.frombuffer(data, np.uint8).copy())


def attempt(errors, function, *arguments, **options):
    """The result, or None where the function refuses with one of `errors`."""
    try:
        return function(*arguments, **options)
    except errors:
        return None


@contextmanager
def kernels(name):
    before = simd.current()
    simd.use(name)
    try:
        yield
    finally:
        simd.use(before)


def on_all_kernels(function, *arguments):
    """The function's result, which must not depend on the instruction set."""
    results = []
    for name in simd.available():
        with kernels(name):
            results.append(function(*arguments))
    assert len(set(map(repr, results))) == 1, results
    return results[0]


def plain(array):
    """An array in a form whose repr tells every value apart."""
    return None if array is None else (array.dtype, array.shape, array.tolist())


ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, 255, 2**31, 2**40, 2**62, 2**63, -(2**63), 10**30),
    *(0.5, 1.0, 1e300, float("nan"), float("inf"), [], [0], [-1], [None], [[]], [0, 2**40], {}),
    *("", ".", "..", "\0", "\ud800", "x" * 300, "O", "T", "V0", "U0", ">i8", "f8,f8", "(2,)i8"),
]


def edited(document, data):
    """A JSON document after an edit for each four bytes: bytewise damage rarely leaves it JSON."""
    root = [json.loads(json.dumps(document))]
    for at in range(0, min(len(data) - 3, 24), 4):
        places = list(_places(root))
        parent, key = places[int.from_bytes(data[at : at + 2], "little") % len(places)]
        how, which = data[at + 2] % 4, data[at + 3]
        if how == 0 and parent is not root:
            del parent[key]
        elif how == 1 and type(parent[key]) is int:
            parent[key] += which % 16 - 8
        else:
            donor, name = places[which % len(places)]
            value = donor[name] if how == 2 else ODD_VALUES[which % len(ODD_VALUES)]
            parent[key] = json.loads(json.dumps(value))
    return root[0]


def _places(parent):
    for key, child in parent.items() if isinstance(parent, dict) else enumerate(parent):
        yield parent, key
        if isinstance(child, dict | list):
            yield from _places(child)
