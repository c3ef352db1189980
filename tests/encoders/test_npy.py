import io
import pickle
import random
from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest

from feedline.encoders import array_to_npy, npy_to_numpy
from feedline.encoders.errors import ClientError

PLAIN = [{"a": [1, 2.5, None], 3: {"b": (True, b"\xff")}}, [], "é", -(2**70), (), [0] * 2500]
CALLS = []


def header(descr, shape):
    buffer = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(buffer, fields)
    return buffer.getvalue()


def objects(*items):
    return np.fromiter(items, object, len(items))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "array",
    [
        np.arange(24.0).reshape(2, 3, 4).T,
        np.array(3, ">i2"),
        np.zeros((0, 3), bool),
        np.array([["é😀", ""]], ">U3"),
        np.array(["2020-01-01"], "M8[s]"),
        np.array([(1, ["a", "b"])], [("é", "u1"), ("pair", "U2", 2)]),
        np.array({"a": 1}),
        objects(),
        np.asfortranarray(objects(*PLAIN).reshape(2, 3)),
    ],
)
def test_what_numpy_writes_is_read(array, version):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    found = npy_to_numpy(buffer.getvalue())
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.writeable and found.flags.aligned


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_each_pickle_protocol_and_numpy_1(protocol):
    shared = ["x"]
    items = [*PLAIN, shared, shared]
    pickled = pickle.dumps(objects(*items), protocol)
    if protocol == 3:
        pickled = pickled.replace(b"numpy._core", b"numpy.core")
    assert npy_to_numpy(header("|O", (8,)) + pickled).tolist() == items


@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "f2", "f8", ">g", "c8"])
def test_numbers_in_any_layout_are_the_bytes_of_numpy_save(dtype):
    grid = np.arange(24).reshape(4, 6).astype(dtype)
    for array in (grid, grid.T, grid[:, ::2], grid[:0], grid[1, 2, ...]):
        np.save(file := io.BytesIO(), array)
        assert array_to_npy(array) == file.getvalue()


def test_text_columns_are_written_without_a_call():
    for texts in (["a", "é"], ["nul\0"]):
        assert npy_to_numpy(array_to_npy(np.array(texts, "T"))).tolist() == texts


def record_call(*arguments):
    CALLS.append(arguments)


class Reduces:
    def __init__(self, *recipe):
        self.recipe = recipe

    def __reduce__(self):
        return self.recipe


@pytest.mark.parametrize(
    "value",
    [
        Reduces(record_call, (1,)),
        Reduces(np.ndarray, ((1 << 40,), "f8")),
        Reduces(np.ndarray, ((1,), "O", b"\1" * 8)),
        Reduces(np.dtype, ("O8",)),
        np.ndarray,
        np.zeros(2),
        np.float64(1),
        Fraction(1, 2),
        {1, 2},
        {(1, 2): 3},
        {2**64: 1},
        {"k" * 20_000: 1},
    ],
)
def test_nothing_that_a_pickle_names_is_called(value, refused_cheaply):
    for pickled in (objects(value), objects({"a": [value]}), value):
        with refused_cheaply():
            npy_to_numpy(header("|O", (1,)) + pickle.dumps(pickled))
    assert not CALLS


def test_values_that_cannot_be_walked_are_refused():
    cycle, doubling, deep = [], [], []
    cycle.append(cycle)
    for _ in range(60):
        doubling = [doubling, doubling]
    steps = [deep := [deep] for _ in range(150)]
    for value, message in [
        (cycle, "itself"),
        (doubling, "repeats"),
        (["x" * 10**6] * 10**5, "repeats"),
        (deep, "deep"),
        (steps, "deep"),
    ]:
        with pytest.raises(ClientError, match=message):
            npy_to_numpy(array_to_npy(objects(value)))


@pytest.mark.parametrize(
    "body",
    [
        header("<f8", (10**12,)) + bytes(8),
        header("<f8", (2**62, 2**62, 0)),
        header("<f8", (-1,)) + bytes(8),
        header("<U0", (10**12,)),
        header("<U1", (1,)) + b"\xff" * 4,
        header("|V2000000000", (1,)),
        header("nonsense", (1,)),
        header([("a", "|O")], (1,)) + bytes(8),
        header(("<f8", (2,)), (1,)) + bytes(16),
        header("|O", (10**10,)) + pickle.dumps(objects(1)),
        header("|O", (1,)) + b"\x8e" + (1 << 40).to_bytes(8, "little"),
        header("|O", (1,)) + b"Nr\xff\xff\xff\x7f.",
        header("|O", (1,)) + b")" + b"\x85" * 20_000 + b".",
        array_to_npy([1]) * 2,
        array_to_npy(objects(1)) * 2,
        b"\x93NUMPY\2\0\xff\xff\xff\xff{",
        b"\x93NUMPY\1\0\x00\x40" + b"(" * 0x4000,
        pickle.dumps([1]),
        "text",
    ],
    ids=lambda body: str(len(body)),
)
def test_false_claims_are_refused(body, refused_cheaply):
    with refused_cheaply():
        npy_to_numpy(body)


@pytest.mark.filterwarnings("ignore:invalid escape", "ignore:Data type alias")
@pytest.mark.parametrize("array", [np.arange(3), objects(*PLAIN[:5])])
def test_a_cut_or_damaged_body_raises_only_client_errors(array):
    body, rng = array_to_npy(array), random.Random(0)
    for size in range(len(body)):
        with pytest.raises(ClientError):
            npy_to_numpy(body[:size])
    for _ in range(3000):
        damaged = bytearray(body)
        damaged[rng.randrange(len(body))] = rng.choice([rng.randrange(256), rng.choice(body)])
        with suppress(ClientError):
            assert isinstance(npy_to_numpy(damaged), np.ndarray)
