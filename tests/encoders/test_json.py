import json
import sys

import numpy as np
import pytest

from feedline.encoders import array_to_json, json_to_numpy
from feedline.encoders.errors import ClientError


@pytest.mark.parametrize(
    "text",
    [
        *["[1, 2]", "[[1.5, 2]]", "3", "[]", "[[], []]", "[true, false]", "[true, 2]", "null"],
        *["[1, null]", '["a", "bc"]', '{"a": [1]}', '[{"a": 1}, {}]'],
        *['"a"', '["a", null]', "[1e999, -Infinity]", "[9223372036854775807, 1]"],
    ],
)
def test_the_array_is_numpys(text):
    np.testing.assert_array_equal(json_to_numpy(text), np.array(json.loads(text)), strict=True)


@pytest.mark.parametrize("numbers", [[2**53 + 1, 0.5], [2**63 + 1, -1], [2**64 - 1, 1], [10**30]])
def test_large_integers_stay_exact(numbers):
    assert json_to_numpy(json.dumps(numbers)).tolist() == numbers


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("[1.0, 2]", np.int8, [1, 2]),
        ("[9007199254740993, 2.0]", int, [2**53 + 1, 2]),
        ('["1", "2"]', float, [1, 2]),
        ("[0.1, null]", np.float32, [0.1, np.nan]),
        ("[0, true]", bool, [False, True]),
        ("[1, 2.5]", str, ["1", "2.5"]),
        ("[[1], [2, 3]]", object, [[1], [2, 3]]),
    ],
)
def test_an_explicit_dtype(text, dtype, expected):
    np.testing.assert_array_equal(
        json_to_numpy(text, dtype), np.array(expected, dtype), strict=True
    )


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        *[(text, None) for text in ("", "[1,]", "[1] [2]", "[[1], [2, 3]]", "[[1], 2]", "[01]")],
        *[("9" * 5000, None), (b'["\xff"]', None), ("[" * 70 + "]" * 70, None), ("[{}]", float)],
        *[(text, int) for text in ("[1.5]", "[1.5, true]", "[NaN]", "[null]", '["a"]', "[1e30]")],
        *[("[300]", np.uint8), ("[-1]", np.uint8), ("[1e300]", "f4"), ("[1e300, null]", "f4")],
        *[("[2]", bool), ('["false"]', bool)],
    ],
)
def test_what_is_no_such_array_is_refused(text, dtype):
    with pytest.raises(ClientError):
        json_to_numpy(text, dtype)


@pytest.mark.parametrize("opening", ["[", '{"a":', '["]",'])
def test_deep_nesting_is_refused_whatever_the_recursion_limit(opening, refused_cheaply):
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(10**8)
    try:
        with refused_cheaply("nested more than 100"):
            json_to_numpy(opening * 300_000)
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32-le"])
def test_bytes_in_any_unicode_form(codec):
    assert json_to_numpy('["é"]'.encode(codec)).tolist() == ["é"]
    assert json_to_numpy(memoryview("[1, 2]".encode(codec))).tolist() == [1, 2]


def test_numbers_among_strings_become_strings():
    assert json_to_numpy('[1, "a", 2.5, true]').tolist() == ["1", "a", "2.5", "True"]


def test_one_long_string_does_not_widen_all_the_others():
    array = json_to_numpy(json.dumps([0] * 50_000 + ["b" * 100_000]))
    assert array.nbytes < 1 << 20 and array[-1] == "b" * 100_000


def test_arrays_within_other_values():
    value = {"scores": np.array([0.5], np.float32), "id": np.int64(3), "no": np.zeros((1, 0))}
    assert array_to_json(value) == '{"scores": [0.5], "id": 3, "no": [[]]}'
    assert array_to_json(np.ma.array([1, 2], mask=[0, 1])) == "[1, null]"
    with pytest.raises(TypeError):
        array_to_json({1})
