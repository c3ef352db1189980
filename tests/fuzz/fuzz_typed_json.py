"""Lists of objects that are split natively, against the same through Python's `json`."""

from unittest.mock import patch

import numpy as np
from fuzzing import attempt, exactly

from feedline.encoders import _typed_json, decode
from feedline.encoders.errors import ClientError
from feedline.schema import Hashed, Json, Sequence

FEATURES = [float, np.float32, np.int8, int, str, Hashed(10), Json(), Sequence(float)]
SEEDS = [
    b'\0[{"a": -0, "b": 1e3}, {"b": null, "a": 9007199254740993}]',
    b'\x1c{"instances": [{"a": "\\u00e9\\n", "b": 12, "c": [{}]}]}',
    b'\x3e[{"a": {"k": [NaN]},\n "b": [1.5, 2]}]',
]


def read(body, schema, short_body):
    with patch.object(_typed_json, "_SHORT_BODY", short_body):
        block = attempt(ClientError, decode, exactly(body), "application/json", schema)
    return block and [(column.dtype, repr(list(column))) for column in block.values()]


def check(data):
    options, body = sum(data[:1]), data[1:]
    schema = {"a": FEATURES[options % 8], "b": FEATURES[options // 8 % 8]}
    assert read(body, schema, 0) == read(body, schema, len(body))
