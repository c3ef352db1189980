"""Numbers as text, against Python's repr and NumPy's str."""

import json

import numpy as np
import pytest

from feedline.parse.formatting import can_format, format_csv, format_json

INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def with_neighbours(values):
    around = [np.nextafter(values, side * np.inf, dtype=values.dtype) for side in (-1, 1)]
    return np.concatenate([values, -values, *around])


def hard_floats(dtype, rng):
    info, count = np.finfo(dtype), 20_000
    twos = np.arange(info.minexp - info.nmant, info.maxexp, dtype=np.int32)
    tens = range(int(np.log10(info.smallest_subnormal)), int(np.log10(info.max)))
    short = [f"{digits}e{ten}" for ten in tens for digits in (1, 2, 5, 9, 1.25)]
    return {
        "any bits": np.frombuffer(rng.bytes(info.bits // 8 * count), dtype),
        "powers of two": with_neighbours(np.ldexp(dtype(1), twos)),
        "short": with_neighbours(np.array(short, dtype)),
        "usual": rng.standard_normal(count) * 10.0 ** rng.integers(-6, 19, count),
        "rounded": rng.integers(-(10**6), 10**6, count) / 1000,
        "ties": rng.integers(1, 2 << info.nmant, count) / 2.0 ** rng.integers(-8, 9, count),
        "special": np.array([0, -0.0, np.nan, -np.nan, np.inf, -np.inf, info.max, info.tiny]),
    }


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_get_their_shortest_digits(dtype, rng):
    for name, wide in hard_floats(dtype, rng).items():
        values = wide.astype(dtype)
        assert format_csv(values).split() == list(map(str, values)), name
        assert format_json(values).split(", ") == json.dumps(values.tolist()).split(", "), name


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_of_every_length(dtype, rng):
    info = np.iinfo(dtype)
    edges = [sign * (10**n + step) for n in range(20) for step in (-1, 0) for sign in (1, -1)]
    numbers = [n for n in [*edges, info.min, info.max] if info.min <= n <= info.max]
    numbers += np.frombuffer(rng.bytes(4000), dtype).tolist()
    assert format_json(np.array(numbers, dtype)) == json.dumps(numbers)


@pytest.mark.parametrize("shape", [(), (1,), (3,), (3, 1), (2, 3, 4), (5, 1, 1, 1), (1,) * 64])
@pytest.mark.parametrize("dtype", [bool, "i1", ">i4", "f4", ">f8"])
def test_json_of_any_shape_and_layout(shape, dtype, rng):
    array = np.asarray(rng.integers(-100, 3, shape)).astype(dtype)
    for view in (array, array.T, array[::-1] if shape else array):
        assert format_json(view) == json.dumps(view.tolist())


@pytest.mark.parametrize(
    "value", [-2.2250738585072014e-308, -0.00012345678901234567, False, np.int8(-128), -(2**63)]
)
def test_the_longest_values_have_room(value):
    array = np.full((3000, 1, 1), value)
    assert format_json(array) == json.dumps(array.tolist())


def test_csv_has_a_line_for_each_row():
    assert format_csv(np.array([[1, 2], [3, 4]]).T) == "1,3\n2,4\n"
    assert format_csv(np.array([True, False])) == "True\nFalse\n"


@pytest.mark.parametrize("array", [np.zeros(0), np.zeros(1, "f2"), np.array(["a"]), np.array([1j])])
def test_other_arrays_are_refused(array):
    assert not can_format(array)
    with pytest.raises(TypeError):
        format_json(array)
