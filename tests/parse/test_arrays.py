"""Rectangles of numbers in CSV and JSON, against Python's own readers."""

import json
import random

import numpy as np
import pytest

from feedline.parse import simd
from feedline.parse.arrays import json_depth, read_csv_numbers, read_json_numbers


@pytest.fixture(params=simd.available())
def each_kernel_set(request):
    before = simd.current()
    simd.use(request.param)
    yield
    simd.use(before)


def same(found, expected):
    expected = np.array(expected, np.float64)
    return found.shape == expected.shape and found.tobytes() == expected.tobytes()


def numbers(shape):
    rng = np.random.default_rng(0)
    return rng.standard_normal(shape) * 10.0 ** rng.integers(-8, 8, shape)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 1), (700, 7)])
@pytest.mark.parametrize(("comma", "end"), [(",", "\n"), (", ", "\r\n"), (" ,\t", "\r")])
def test_csv_of_any_shape_and_spacing(shape, end, comma, each_kernel_set):
    rows = numbers(shape).tolist()
    text = end.join(comma.join(map(repr, row)) for row in rows)
    for body in (text, (text + end).encode(), bytearray(text.encode())):
        values, are_integers = read_csv_numbers(body)
        assert same(values, rows) and not are_integers


def test_csv_line_ends_at_every_place_in_a_tile():
    for lead in range(1, 8):
        values, are_integers = read_csv_numbers("1" * lead + "\r\n" + "25\r\n" * 5000)
        assert same(values, [[int("1" * lead)]] + [[25]] * 5000) and are_integers


@pytest.mark.parametrize("shape", [(1,), (5000,), (1, 1), (900, 3), (4, 5, 6, 7), (50, 1, 1)])
@pytest.mark.parametrize("style", [{}, {"separators": ",:"}, {"indent": 2}, {"indent": "\t"}])
def test_json_of_any_shape_and_spacing(shape, style):
    for values in (numbers(shape), np.random.default_rng(0).integers(-(2**53), 2**53, shape)):
        found, are_integers = read_json_numbers(json.dumps(values.tolist(), **style))
        assert same(found, values) and are_integers == (values.dtype.kind == "i")


def damaged(text, alphabet, rounds=15_000):
    rng = random.Random(0)
    for _ in range(rounds):
        pieces = list(text)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(pieces))
            pieces[at : at + rng.randint(0, 2)] = rng.choices(alphabet, k=rng.randint(0, 2))
        yield "".join(pieces)


def test_json_is_taken_only_if_python_reads_the_same(each_kernel_set):
    text, taken = "[[[1, -0], [2.5, 1e3]], [[0, NaN], [-Infinity, 0.12345678901234567]]]", 0
    for body in damaged(text, [*'[], \n-+.0019eE"N\0', "NaN", "],["]):
        if found := read_json_numbers(body):
            expected = np.array(json.loads(body))
            assert same(found[0], expected) and found[1] == (expected.dtype.kind == "i"), body
            taken += 1
    assert taken > 500


def test_csv_is_taken_only_if_python_reads_the_same(each_kernel_set):
    taken = 0
    for body in damaged("1,-0\n2.5,1e3\r\n0,nan\n-inf,.5\n", ',\n\r -+.019eE"_\0'):
        if found := read_csv_numbers(body):
            rows = [line.split(",") for line in body.splitlines() if line]
            assert same(found[0], [list(map(float, row)) for row in rows]), body
            taken += 1
    assert taken > 500


def test_other_csv_is_left_to_the_general_reader():
    for text in ["", "\n", "1\n\n2", "1,\n", "1,2\n3", '"1"', "9007199254740993", "1" * 9000, "é"]:
        assert read_csv_numbers(text) is None, text


def test_other_json_is_left_to_the_general_reader():
    texts = ["", "1", "[]", "[[]]", "[1],[2]", "[1,]", "[01]", "[1.]", "[1.e1]", "[true]", "[nan]"]
    texts += ["[[1],2]", "[1, [2]]", "[[1]", "[[1,2],[3]]", "[9007199254740993]", "[" * 9000]
    for text in [*texts, "[" * 40 + "1" + "]" * 40]:
        assert read_json_numbers(text) is None, text


def test_depth_ignores_brackets_in_strings():
    assert json_depth(json.dumps([{"a": ['[[\\"[[', "\\"]}, []]).encode()) == 3
    assert json_depth(b'"cut off\\') == 0
