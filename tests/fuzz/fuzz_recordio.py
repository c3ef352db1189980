"""RecordIO-protobuf: whole and piecewise reads agree, and what is read survives being written."""

import io
import struct

import numpy as np
from fuzzing import attempt, exactly

from feedline import encoders
from feedline.encoders._recordio import read_piece
from feedline.encoders.errors import ClientError
from feedline.schema import SparseRows, Tensor

write = encoders.array_to_recordio_protobuf


def frame(payload, flag=0):
    padding = bytes(-len(payload) % 4)
    return struct.pack("<II", 0xCED7230A, flag << 29 | len(payload)) + payload + padding


RECORD = write(np.float32([1, 2, 3, 4]))[8:]
SEEDS = [
    write(np.float32([[1, 2], [3, 4]]), [0, 1]),
    write(np.float64([[0.5]]), [2.5]),
    write(np.int32([[-1, 300, 2**31 - 1]])),
    write(SparseRows(np.float32([1, 2]), np.int64([0, 200]), np.int64([0, 0, 2]), 300), [1, 2]),
    frame(RECORD[:8], 1) + frame(RECORD[8:12], 2) + frame(RECORD[12:], 3),
]
SEEDS += [seed[8:] for seed in SEEDS[1:3]]


def rows(features, labels):
    if isinstance(features, SparseRows):
        assert ((features.indices >= 0) & (features.indices < features.size)).all()
        values = [(row.indices.tolist(), row.data.tobytes()) for row in features]
    else:
        values = [row.tobytes() for row in features]
    tags = [None] * len(values) if labels is None else [label.tobytes() for label in labels]
    return list(zip(values, tags, strict=True))


def check(data):
    if not data.startswith(frame(b"")[:1]):
        data = frame(data)  # a bare message, whose length the fuzzer is then free to change
    whole = attempt(ClientError, read_piece, exactly(data))
    pieces = attempt(ClientError, list, encoders.read_recordio(io.BytesIO(data), 24))
    assert (whole is None) == (pieces is None)
    for schema in (None, {"x": Tensor((2,), np.float32), "label": np.int8}):
        attempt(ClientError, encoders.decode, data, "application/x-recordio-protobuf", schema)
    if whole is None:
        return
    features, labels = whole
    assert [row for piece in pieces for row in rows(*piece)] == rows(*whole)
    if len(features.shape) == 2 and (labels is None or labels.ndim == 1):
        assert rows(*read_piece(write(features, labels))) == rows(*whole)
