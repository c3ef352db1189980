"""NPY bodies and NPY and NPZ files, against `numpy.load` with pickles refused.

Damage rarely leaves a header valid, so an input that is no file describes one instead.
"""

import io
import math
import pickle
import zipfile

import numpy as np
from fuzzing import attempt, exactly, file_of

from feedline import encoders
from feedline.core._internal.readers.npy import read_npy, read_npz
from feedline.schema import DataError


def saved(save, *arrays):
    save(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


ARRAYS = [
    np.arange(6, dtype=">i2").reshape(2, 3).T,
    np.array([0.5, np.nan], np.float32),
    np.array(["a", "é😀"]),
    np.array([b"a", b"bc"]),
    np.array(["2024-01-01"], "M8[s]"),
    np.zeros(2, [("a", "u1", (2,)), ("é€", [("b", "?"), ("c", "U1")])]),
    np.array([{"a": [1, 2.5, None]}, ("x", b"y", True)], object),
]
SEEDS = [saved(np.save, array) for array in ARRAYS]
SEEDS += [saved(save, *ARRAYS[1:3]) for save in (np.savez, np.savez_compressed)]

DESCRS = [
    *("<f8", ">f2", "|b1", ">u8", "<c8", "<g", "<U1", ">U2", "<U0", "|S3", "|V2", "(2,)<i2", "T"),
    *("<M8[D]", ">m8[3s]", "<M8", [], [("a", "|O")], [("a", "<U1", (2,)), ("", "|V3")]),
    *([(("title", "a"), ">i2"), ("b", [("c", "|S1", (0,))])], [("a", "|u1", (0, 2**31 - 1))]),
]
SIZES = [0, 1, 2, 3, 7, -1, 2**31, 2**62, 2**63, True]
OBJECTS = 0xFF
SEEDS += [bytes([0, n, 2, 2, 3, 0]) + b"a\0\0\0" for n in range(len(DESCRS))]
SEEDS += [bytes([flags, 0, 1, 3, 0, 0, 1]) for flags in (1, 2, 4, 8, 16, 48)]
SEEDS += [
    bytes([0, OBJECTS, 1, 2, 0, 0]) + pickle.dumps(ARRAYS[-1], protocol) for protocol in (3, 4, 5)
]


def described(data):
    """Six bytes choose the version, order, archive, type and shape. The rest fill the array."""
    (flags, kind, rank, *sizes), rest = data[:6].ljust(6, b"\0"), data[6:]
    descr = "|O" if kind == OBJECTS else DESCRS[kind % len(DESCRS)]
    shape = tuple(SIZES[size % len(SIZES)] for size in sizes[: rank % 4])
    header = repr({"descr": descr, "fortran_order": bool(flags & 4), "shape": shape}).encode()
    version = flags % 4 or 1
    size = math.prod(shape) * np.lib.format.descr_to_dtype(descr).itemsize
    if kind != OBJECTS and 0 <= size < 10_000 and not flags & 8:
        rest = np.resize(np.frombuffer(rest, np.uint8), size).tobytes()
    length = len(header).to_bytes(2 if version == 1 else 4, "little")
    file = b"\x93NUMPY" + bytes([version, 0]) + length + header + rest
    if not flags & 16:
        return file
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", flags >> 2 & zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data.npy", file)
    return buffer.getvalue()


def rows(path):
    """The first rows only: a valid file can have any number of empty ones."""
    return (read_npz if path.suffix == ".npz" else read_npy)(path).take(50).to_arrays()


def check(data):
    if not data.startswith((b"PK", b"\x93")):
        data = described(data)
    if data.startswith(b"PK"):
        attempt(DataError, rows, file_of(data, "arrays.npz"))
        return
    array = attempt(encoders.errors.ClientError, encoders.npy_to_numpy, exactly(data))
    columns = attempt(DataError, rows, file_of(data, "array.npy"))
    if array is None and columns is None:
        return
    expected = attempt(Exception, np.load, io.BytesIO(data), allow_pickle=False)
    if expected is None or not expected.itemsize:
        return
    if array is not None:
        assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
        assert array.dtype.names or array.tobytes() == expected.tobytes()
    if columns is not None and expected.dtype.kind in "biuf" and expected.size:
        np.testing.assert_array_equal(columns["data"], expected[:50])
