"""A long list of objects is split natively, and must read as it does through Python's `json`."""

import json
import random

import numpy as np
import pytest

from feedline.encoders import _typed_json, decode
from feedline.encoders.errors import ClientError
from feedline.schema import Bytes, ClassLabel, Hashed, Json, Sequence, Tensor, Timestamp

FEATURES = [
    *(int, float, str, bool, np.float32, np.float16, np.uint8, np.uint64, "datetime64[s]"),
    *(Bytes(), ClassLabel(names=["a", "1"]), Hashed(9), Json(), Timestamp()),
    *(Sequence(int), Tensor((2,), float)),
]
VALUES = [
    ["0", "1", "7"],
    ["-0", "1"],
    ["-0", "-0.0", "1.5"],
    ["1.0", "2e1", "3"],
    ["0.1", "null", "16777217", "1e39"],
    ["NaN", "-Infinity", "1e999", "1e-999"],
    ["9007199254740993", "9223372036854775807", "1152921573326323713"],
    ["18446744073709551615", "1"],
    ["9007199254740993", "0.5"],
    ["null"],
    ["null", "1"],
    ["true", "false"],
    ['"a"', '"1"'],
    ['""', '"é\\n\\u00e9"', '"NA"', '"\\u0000"'],
    ['"a"', "null"],
    ['"\\ud800"', '"a"'],
    ['"2024-01-02T03:04:05"'],
    ["[1, 2]", "[3,\n4]"],
    ['{"a": [1]}', "[]"],
]


def outcome(body, schema):
    try:
        block = decode(body, "application/json", schema)
    except ClientError as error:
        return str(error)
    return [(type(column), column.dtype, repr(list(column))) for column in block.values()]


@pytest.fixture
def both_ways(monkeypatch):
    def compare(body, schema):
        monkeypatch.setattr(_typed_json, "_SHORT_BODY", 10**9)
        expected = outcome(body, schema)
        monkeypatch.setattr(_typed_json, "_SHORT_BODY", 0)
        assert outcome(body, schema) == expected, body
        return expected

    return compare


@pytest.mark.parametrize("feature", FEATURES, ids=str)
def test_each_kind_of_value(both_ways, feature):
    rng = random.Random(0)
    for values in VALUES:
        rows = ",\n".join(f'{{"n": 1, "x": {value}}}' for value in rng.sample(values, len(values)))
        both_ways(f"[{rows}]".encode(), {"x": feature})
        both_ways(f'{{"instances": [{rows}]}}', {"n": int, "x": feature})


@pytest.mark.parametrize(
    "body",
    [
        *(b"[]", b"{}", b" ", b"[{}]", b"[null]", b'[{"x": 1}, [2]]', b'{"x": [1, 2]}'),
        *(b'[{"x": 1, "x": 2}]', b'[{"x": 1},]', b'[{"x": 1}], "y": 2', b'[{"x": 1}]}'),
        *(b'[{"x": 1}], "": 2', b'[{"x": 1, "y": "\xff"}]', b'[{"x": 1, "y": "a\nb"}]'),
        *(b'\xef\xbb\xbf[{"x": 1}]', '[{"x": 1}]'.encode("utf-16-le"), b'[{"\\u0078": 1}]'),
        b'{"instances": [{"x": 1}], "instances": [{"x": 2}]}',
        b'[{"x": 1, "y": ' + b"[" * 150 + b"]" * 150 + b"}]",
    ],
    ids=lambda body: repr(body[:30]),
)
def test_odd_bodies(both_ways, body):
    both_ways(body, {"x": int})


def test_a_usual_body_makes_no_dicts(monkeypatch):
    body = json.dumps([{"n": n, "text": f"é{n}", "more": [n]} for n in range(999)], indent=1)
    monkeypatch.delattr("json.loads")
    block = decode(body, "application/json", {"text": str, "n": np.float32})
    assert block["n"].tolist() == list(range(999)) and block["text"][998] == "é998"
