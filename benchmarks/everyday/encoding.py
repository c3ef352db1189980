"""Making and reading the bodies of requests."""

import io
import json

import numpy as np
import orjson
import polars as pl
from jobs import arrays_of, python_job
from sagemaker_training import encoders as sagemaker
from scipy import sparse

from feedline import encoders
from feedline.schema import Schema

SCHEMA = Schema({"id": np.int64, "customer": str, "price": np.float64, "quantity": np.int64})


def written(orders, encode, **peers):
    """Each contender makes a body of the matrix."""
    x = orders.matrix["x"]
    writers = {"feedline": encode, **peers}
    return {name: lambda write=write: write(x) and len(x) for name, write in writers.items()}


@python_job
def array_to_csv(orders):
    return written(orders, encoders.array_to_csv, polars=lambda x: pl.DataFrame(x).write_csv())


@python_job
def array_to_json(orders):
    def with_orjson(x):
        return orjson.dumps(x, option=orjson.OPT_SERIALIZE_NUMPY).decode()

    return written(orders, encoders.array_to_json, orjson=with_orjson)


@python_job
def array_to_npy(orders):
    def numpy(x):
        np.save(file := io.BytesIO(), x)
        return file.getvalue()

    return written(orders, encoders.array_to_npy, numpy=numpy)


def sparse_features(orders):
    shape = (orders.rows, 10_000)
    return sparse.csr_matrix(sparse.random_array(shape, density=0.002, dtype=np.float32, rng=0))


def as_records(x, labels):
    return {
        name: lambda module=module: module.array_to_recordio_protobuf(x, labels) and len(labels)
        for name, module in {"feedline": encoders, "sagemaker": sagemaker}.items()
    }


@python_job
def array_to_recordio(orders):
    return as_records(orders.matrix["x"], orders.matrix["y"].astype(np.float32))


@python_job
def sparse_to_recordio(orders):
    return as_records(sparse_features(orders), orders.matrix["y"].astype(np.float32))


@python_job
def csv_to_numpy(orders):
    body = encoders.array_to_csv(orders.matrix["x"]).encode()
    return {
        "feedline": lambda: encoders.csv_to_numpy(body),
        "numpy": lambda: np.loadtxt(io.BytesIO(body), delimiter=","),
        "polars": lambda: pl.read_csv(body, has_header=False).to_numpy(order="c"),
    }


@python_job
def json_to_numpy(orders):
    body = json.dumps(orders.matrix["x"].tolist())
    return {
        "feedline": lambda: encoders.json_to_numpy(body),
        "orjson": lambda: np.array(orjson.loads(body)),
    }


@python_job
def npy_to_numpy(orders):
    body = encoders.array_to_npy(orders.matrix["x"])
    return {
        "feedline": lambda: encoders.npy_to_numpy(body),
        "numpy": lambda: np.load(io.BytesIO(body)),
    }


@python_job
def decode_typed_csv(orders):
    frame = orders.polars.select(list(SCHEMA))
    body = frame.write_csv().encode()
    return {
        "feedline": lambda: encoders.decode(body, "text/csv", SCHEMA),
        "polars": lambda: arrays_of(pl.read_csv(body, schema=frame.schema)),
    }


@python_job
def decode_typed_json(orders):
    def with_orjson():
        rows = orjson.loads(body)
        return {name: np.array([row[name] for row in rows]) for name in SCHEMA}

    frame = orders.polars.select(list(SCHEMA))
    body, types = orjson.dumps(frame.to_dicts()), frame.schema
    return {
        "feedline": lambda: encoders.decode(body, "application/json", SCHEMA),
        "orjson": with_orjson,
        "polars": lambda: arrays_of(pl.read_json(body, schema=types)),
    }
