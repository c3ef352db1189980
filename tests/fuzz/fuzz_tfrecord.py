"""TFRecord framing, and Examples against a plain reader of protobuf and through `read_tfds`."""

import json
import struct
import zlib

import numpy as np
from fuzzing import FOLDER, attempt, exactly, file_of, on_all_kernels

from feedline.catalog import read_tfds
from feedline.parse import tfrecord
from feedline.records import read_tfrecord
from feedline.schema import DataError
from feedline.schema.columns import to_byte_strings

KINDS = {"b": "bytes", "f": "float", "i": "int64"}


def tensor(dtype, *shape, **more):
    return {"tensor": {"dtype": dtype, "shape": {"dimensions": shape}, **more}}


def sequence(feature):
    return {"sequence": {"feature": feature, "length": -1}}


FEATURES = {
    "b": {"text": {}},
    "f": tensor("float32", -1, 2),
    "i": sequence(tensor("int8")),
    "n": sequence(sequence(tensor("uint64"))),
    "z": tensor("int16", -1, -1, encoding="zlib"),
}
TFDS_FILES = {
    "features.json": {"featuresDict": {"features": FEATURES}},
    "dataset_info.json": {"name": "d", "splits": [{"name": "s", "shardLengths": ["2"]}]},
}


def field(number, *parts):
    body = b"".join(parts)
    size = [len(body)] if len(body) < 128 else [len(body) & 127 | 128, len(body) >> 7]
    return bytes([number << 3 | 2, *size]) + body


def entry(key, kind, values):
    return field(1, field(1, key), field(2, field(kind, field(1, values))))


def frame(payload):
    def with_crc(data):
        crc = tfrecord.crc32c(data)
        return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    return with_crc(struct.pack("<Q", len(payload))) + with_crc(payload)


EXAMPLE = field(
    1,
    entry(b"b", 1, "é".encode()),
    entry(b"f", 2, struct.pack("<2f", 0.5, -2)),
    entry(b"i", 3, b"\1" + b"\xff" * 9 + b"\1"),
    entry(b"n/ragged_flat_values", 3, b"\1\2\3"),
    entry(b"n/ragged_row_lengths_0", 3, b"\1\0\2"),
    entry(b"z/value", 1, zlib.compress(bytes(4))),
    entry(b"z/shape", 3, b"\1\2"),
)
TENSOR = b"\x08\x05" + field(2, field(2, b"\x08\x01"), field(2, b"\x08\x02")) + field(4, b"abcd")
SEEDS = [
    EXAMPLE,
    frame(EXAMPLE) * 2,
    field(1, entry(b"i", 3, b"\7"), entry(b"b", 1, b"")),
    field(1, entry(b"t", 1, TENSOR)),
]


def varints(data, at=0):
    """Each varint and where it ends."""
    value = shift = 0
    for end in range(at, len(data)):
        value, shift = value | (data[end] & 127) << shift, shift + 7
        if data[end] < 128:
            yield value % 2**64, end + 1
            value = shift = 0


def fields(message, number):
    """The bytes of each field of that number. Groups raise KeyError."""
    at = 0
    while at < len(message):
        tag, start = next(varints(message, at))
        if tag & 7 in (0, 2):
            value, end = next(varints(message, start))
            start, at = (end, end + value) if tag & 7 else (start, end)
        else:
            at = start + {1: 8, 5: 4}[tag & 7]
        if tag >> 3 == number[0] and tag & 7 in number[1:]:
            yield message[start:at]


def expected(example):
    features = {}
    for item in fields(b"".join(fields(example, (1, 2))), (1, 2)):
        # The values of one entry are merged, and a later entry replaces an earlier one.
        features[[b"", *fields(item, (1, 2))][-1]] = b"".join(fields(item, (2, 2)))
    runs = [
        list(fields(b"".join(fields(features.get(key.encode(), b""), (kind, 2))), (1, 0, 2, 5)))
        for kind, key in enumerate(KINDS, 1)
    ]
    return [runs[0], b"".join(runs[1]), [value for value, _ in varints(b"".join(runs[2]))]]


def parsed(file):
    starts, _ = tfrecord.find_records(file)
    strings, floats, integers = (
        tfrecord.ExampleParser(KINDS).parse([file], starts * 0, starts).values()
    )
    return [
        to_byte_strings(strings.data, strings.offsets).tolist(),
        floats.data.tobytes(),
        integers.data.view(np.uint64).tolist(),
    ]


def read_folder(example, files=TFDS_FILES):
    (FOLDER / "d/1.0.0").mkdir(parents=True, exist_ok=True)
    for name, contents in files.items():
        file_of(json.dumps(contents).encode(), f"d/1.0.0/{name}")
    file_of(frame(example) * 2, "d/1.0.0/d-s.tfrecord-00000-of-00001")
    return read_tfds(FOLDER / "d/1.0.0").to_arrays()


def read_bare_file(example):
    return read_tfrecord(file_of(frame(example) * 2, "a.tfrecord"), threads=1).to_arrays()


def check(data):
    attempt(tfrecord.RecordError, parsed, exactly(data))
    found = on_all_kernels(attempt, tfrecord.RecordError, parsed, exactly(frame(data)))
    attempt(tfrecord.RecordError, tfrecord.list_keys, exactly(frame(data)), np.zeros(1, np.int64))
    attempt(DataError, read_bare_file, data)
    if found is not None:
        assert attempt(KeyError, expected, data) in (found, None)
        if b"z/" in data:
            attempt(DataError, read_folder, data)
