"""NPY bodies and NPY and NPZ files, against `numpy.load` with pickles refused."""

import io

import numpy as np
from fuzzing import attempt, exactly, file_of

from feedline import encoders
from feedline.core import read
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


def rows(path):
    """The first rows only: a valid file can have any number of empty ones."""
    return read(path).take(50).to_arrays()


def check(data):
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
