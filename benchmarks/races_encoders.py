"""Payloads of 50,000 rows (64 dense floats, or 50 of 100,000 sparse ones), and one-row requests."""

import io
import json
import zlib
from functools import partial

import numpy as np
from registry import checks, enters

ROWS, WIDTH = 50_000, 64
REQUESTS = 20_000
RECORDS = ("recordio-dense", "recordio-sparse")
TEXTS = ("csv-encode", "csv-decode", "json-encode", "json-decode")
ONE_ROW = {
    "request-csv": "text/csv",
    "request-words": "text/csv",
    "request-json": "application/json",
    "request-npy": "application/x-npy",
}


def matrix():
    return np.random.default_rng(0).standard_normal((ROWS, WIDTH))


def features(workload):
    if workload == "recordio-dense":
        return matrix().astype(np.float32)
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(0)
    columns = rng.integers(0, 2000, (ROWS, 50)) + np.arange(0, 100_000, 2000)
    ends = np.arange(0, columns.size + 1, 50)
    return csr_matrix(
        (rng.random(columns.size, np.float32), columns.ravel(), ends), (ROWS, 100_000)
    )


def text_of(workload):
    rows = matrix().tolist()
    if workload.startswith("json"):
        return json.dumps(rows)
    return "".join(f"{','.join(map(repr, row))}\n" for row in rows)


def request_row(workload):
    row = np.random.default_rng(0).uniform(0, 100, (1, 15)).round(3)
    return np.array([["JFK", "B6", *row[0, 2:]]]) if workload == "request-words" else row


def sampled(array):
    return [*array.shape, zlib.crc32(array[::97].tobytes())]


def job_of(encoders, workload):
    if workload in RECORDS:
        rows, labels = features(workload), np.arange(ROWS, dtype=np.float32)
        return lambda: len(encoders.array_to_recordio_protobuf(rows, labels))
    if workload in ONE_ROW:
        return partial(serve, encoders, request_row(workload), ONE_ROW[workload])
    kind, direction = workload.split("-")
    if direction == "decode":
        read, text = getattr(encoders, f"{kind}_to_numpy"), text_of(workload)
        return lambda: sampled(read(text, dtype=np.float64))
    write, rows = getattr(encoders, f"array_to_{kind}"), matrix()
    return lambda: len(write(rows)) > ROWS * WIDTH


def serve(encoders, row, content_type):
    """Decode a row and encode one score, for each request."""
    body, score = encoders.encode(row, content_type), np.array([0.8125])
    cells = 0
    for _ in range(REQUESTS):
        cells += encoders.decode(body, content_type).size
        encoders.encode(score, content_type)
    return cells


@enters("feedline", *RECORDS, *TEXTS, *ONE_ROW)
def _(data, workload):
    from feedline import encoders

    return job_of(encoders, workload)


@enters("sagemaker", *RECORDS, *TEXTS, *ONE_ROW)
def _(data, workload):
    from sagemaker_training import encoders

    return job_of(encoders, workload)


@enters("polars", "csv-encode", "csv-decode")
def _(data, workload):
    import polars as pl

    if workload == "csv-encode":
        rows = matrix()
        return lambda: len(pl.from_numpy(rows).write_csv(include_header=False)) > ROWS * WIDTH
    text = text_of(workload)
    read = partial(pl.read_csv, has_header=False)
    return lambda: sampled(read(io.BytesIO(text.encode())).to_numpy(order="c"))


@enters("orjson", "json-encode", "json-decode")
def _(data, workload):
    import orjson

    if workload == "json-encode":
        write = partial(orjson.dumps, matrix(), option=orjson.OPT_SERIALIZE_NUMPY)
        return lambda: len(write().decode()) > ROWS * WIDTH
    text = text_of(workload)
    return lambda: sampled(np.array(orjson.loads(text)))


@checks(*RECORDS)
def _(data, workload):
    from feedline import encoders

    rows, labels = features(workload), np.arange(ROWS, dtype=np.float32)
    body = encoders.array_to_recordio_protobuf(rows, labels)
    rows_back, labels_back = encoders.recordio_protobuf_to_array(body)
    assert not (rows_back != rows).sum() and np.array_equal(labels_back, labels)


@checks(*TEXTS)
def _(data, workload):
    from feedline import encoders

    content_type = "text/csv" if workload.startswith("csv") else "application/json"
    text = text_of(workload)
    assert encoders.encode(matrix(), content_type) == text
    assert np.array_equal(encoders.decode(text, content_type), matrix())


@checks(*ONE_ROW)
def _(data, workload):
    from feedline import encoders

    row, content_type = request_row(workload), ONE_ROW[workload]
    assert np.array_equal(encoders.decode(encoders.encode(row, content_type), content_type), row)
