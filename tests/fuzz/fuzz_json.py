"""JSON bodies against Python's `json`, and bodies that are read with a schema."""

import json

import numpy as np
from fuzzing import attempt, exactly, on_all_kernels, plain

from feedline import encoders
from feedline.encoders.errors import ClientError
from feedline.schema import ClassLabel, Hashed, Sequence, Sparse, Tensor, Timestamp

SCHEMAS = [
    {"a": np.float32, "b": str},
    {"a": Tensor((2,), np.int8), "b": bool},
    {"a": ClassLabel(["x", "y"]), "b": Timestamp()},
    {"a": Tensor((None,), np.float64), "b": Hashed(10)},
    {"a": Tensor((2, 2), np.float32), "b": {"c": Sequence(Tensor((None,), str), 2)}},
    {"a": Sparse(5), "b": Sequence({"c": bytes})},
]
DTYPES = [np.float32, np.int8, np.uint64, bool, str]
SEEDS = [
    b"\0[[1, -2.5e3], [0.30000000000000004, NaN]]",
    b"\0[[[1,2],\n[3,9007199254740993]]]",
    b"\x40[12345.678901234567, -7]",
    b'\0[["a", 1], [null, true]]',
    b'\0{"instances": [{"a": 1.5, "b": "x"}]}',
    b'\1[{"a": [1, 2], "b": true}]',
    b'\2{"a": ["x", 1], "b": ["2024-01-01", null]}',
    b'\3[[[1, 2], "k"], [[], ""]]',
    b'\4[[null, {"c": [["x", null], null]}], [[[1, 2], null], null]]',
    b'\5[{"a": {"1": 2.5}, "b": [{"c": "eA=="}]}]',
    b'\x80a,b\n1.5,"x"\n',
    b"\x811,2,true\n",
]


def read(body):
    return plain(attempt(ClientError, encoders.json_to_numpy, exactly(body)))


def check(data):
    options, body = sum(data[:1]), data[1:]
    schema = SCHEMAS[options % 64 % len(SCHEMAS)]
    content_type = "text/csv" if options & 128 else "application/json"
    attempt(ClientError, encoders.decode, exactly(body), content_type, schema)
    decoder = encoders.decoders_map[content_type]
    attempt(ClientError, decoder, exactly(body), DTYPES[options // 5 % 5])
    if options & 64 and 16 < len(body) < 200:  # enough copies to reach a second tile
        body = b"[%b]" % b",".join([body] * (9000 // (len(body) + 1)))
    if (found := on_all_kernels(read, body)) is None:
        return
    dtype, _, values = found
    loaded = json.loads(body.decode(json.detect_encoding(body)).removeprefix("\ufeff"))
    if dtype.kind in "biuf":
        assert repr(values) == repr(np.array(loaded, dtype).tolist())
        assert values == loaded or b"NaN" in body.replace(b"\0", b"")
