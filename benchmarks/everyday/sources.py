"""Reading files and taking Python objects. Each contender ends with NumPy arrays."""

import random

import numpy as np
import pandas as pd
import polars as pl
from jobs import BATCH, arrays_of, collated, in_order, job, permutation, python_job, shuffled
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from feedline.core import GeneratorDataset, from_arrays, read
from feedline.csv import make_csv_dataset


def whole_file(path, **peers):
    return {"feedline": lambda: read(path).to_arrays()} | {
        name: lambda reader=reader: arrays_of(reader(path)) for name, reader in peers.items()
    }


def polars_csv(path):
    return pl.read_csv(path, try_parse_dates=True)


def pandas_csv(path):
    return pd.read_csv(path, parse_dates=["placed"])


def polars_jsonl(path):
    return pl.read_ndjson(path).with_columns(pl.col("placed").str.to_datetime())


@job
def read_csv(orders):
    return whole_file(orders.file(".csv"), polars=polars_csv, pandas=pandas_csv)


@job
def read_csv_gz(orders):
    return whole_file(orders.file(".csv.gz"), polars=polars_csv, pandas=pandas_csv)


@job
def read_csv_of_exponents(orders):
    np.savetxt(path := orders.folder / "x.csv", orders.matrix["x"][:, :4], delimiter=",")
    return whole_file(path, polars=lambda path: pl.read_csv(path, has_header=False))


@job
def read_parquet(orders):
    return whole_file(orders.file(".parquet"), polars=pl.read_parquet, pandas=pd.read_parquet)


@job
def read_arrow(orders):
    return whole_file(orders.file(".arrow"), polars=pl.read_ipc)


@job
def read_jsonl(orders):
    return whole_file(orders.file(".jsonl"), polars=polars_jsonl)


@job
def read_small_csv_files(orders):
    return whole_file(orders.small_files(".csv"), polars=lambda path: polars_csv(path / "*"))


@job
def read_small_parquet_files(orders):
    return whole_file(orders.small_files(".parquet"), polars=pl.read_parquet)


@job
def read_small_jsonl_files(orders):
    return whole_file(orders.small_files(".jsonl"), polars=lambda path: polars_jsonl(path / "*"))


@job
def read_text(orders):
    path = orders.file(".txt")
    return {
        "feedline": lambda: read(path).to_arrays(),
        "python": lambda: {"text": path.read_text().splitlines()},
    }


@job
def read_npy(orders):
    np.save(path := orders.folder / "x.npy", orders.matrix["x"])
    return {
        "feedline": lambda: read(path).shuffle().batch(BATCH),
        "numpy": lambda: shuffled({"x": np.load(path)}),
    }


@job
def read_npz(orders):
    np.savez(path := orders.folder / "xy.npz", **orders.matrix)
    return {
        "feedline": lambda: read(path).shuffle().batch(BATCH),
        "numpy": lambda: shuffled(dict(np.load(path))),
    }


@job
def read_cache(orders):
    orders.dataset.write(path := orders.folder / "cache")
    feather = orders.file(".arrow")
    return {
        "feedline": lambda: read(path).shuffle().batch(BATCH),
        "polars": lambda: shuffled(arrays_of(pl.read_ipc(feather))),
    }


@python_job
def read_libsvm(orders):
    path = str(orders.folder / "xy.libsvm")
    dump_svmlight_file(orders.matrix["x"], orders.matrix["y"], path, zero_based=False)
    return {
        "feedline": lambda: read(path).to_arrays(),
        "scikit-learn": lambda: load_svmlight_file(path)[0],
    }


@job
def read_with_filters(orders):
    path, filters = orders.file(".parquet"), [("quantity", ">", 6)]
    return {
        "feedline": lambda: read(path, filters=filters).to_arrays(),
        "polars": lambda: arrays_of(pl.scan_parquet(path).filter(pl.col("quantity") > 6).collect()),
    }


@job
def first_batch_of_csv(orders):
    """feedline infers types that hold for the whole file, and the peers only for these rows."""
    path = orders.file(".csv")
    return {
        "feedline": lambda: next(iter(read(path).batch(32))),
        "polars": lambda: arrays_of(pl.read_csv(path, try_parse_dates=True, n_rows=32)),
        "pandas": lambda: arrays_of(pd.read_csv(path, parse_dates=["placed"], nrows=32)),
    }


@job
def first_batch_with_sure_types(orders):
    """The types must hold for the whole file. For the peers, reading it is the quickest way."""
    path = orders.file(".csv")
    return {
        "feedline": lambda: next(iter(read(path).batch(32))),
        "polars": lambda: arrays_of(polars_csv(path).head(32)),
        "pandas": lambda: arrays_of(pandas_csv(path).head(32)),
    }


@job
def first_batch_of_typed_csv(orders):
    path, schema = orders.file(".csv"), orders.polars.schema
    types = dict(read(path).schema)
    return {
        "feedline": lambda: next(iter(read(path, types=types).batch(32))),
        "polars": lambda: arrays_of(pl.read_csv(path, schema=schema, n_rows=32)),
        "pandas": lambda: arrays_of(pd.read_csv(path, parse_dates=["placed"], nrows=32)),
    }


@job
def infer_csv_types(orders):
    path = orders.file(".csv")
    from_all_rows = {"try_parse_dates": True, "infer_schema_length": None}
    return {
        "feedline": lambda: len(read(path).schema),
        "polars": lambda: len(pl.scan_csv(path, **from_all_rows).collect_schema()),
    }


@job
def count_csv_rows(orders):
    """feedline also infers the types and checks every row's fields, and Polars only counts."""
    path = orders.file(".csv")
    return {
        "feedline": lambda: len(read(path)),
        "polars": lambda: pl.scan_csv(path).select(pl.len()).collect().item(),
    }


@job
def count_untyped_csv_rows(orders):
    """Neither infers types. feedline also notes where each row begins."""
    path = orders.file(".csv")
    return {
        "feedline": lambda: len(read(path, types=str)),
        "polars": lambda: pl.scan_csv(path, infer_schema=False).select(pl.len()).collect().item(),
    }


@job
def tensorflow_style_csv(orders):
    path = orders.file(".csv")
    return {
        "feedline": lambda: make_csv_dataset(str(path), BATCH, num_epochs=1),
        "polars": lambda: shuffled(arrays_of(pl.read_csv(path))),
    }


def one_epoch_of(data, columns_of):
    return {
        "feedline": lambda: from_arrays(data).shuffle().batch(BATCH),
        "numpy": lambda: shuffled(columns_of(data)),
    }


@job
def from_numpy(orders):
    return one_epoch_of(orders.matrix, dict)


@job
def from_numpy_with_text(orders):
    return one_epoch_of(orders.columns, dict)


@job
def from_pandas(orders):
    return one_epoch_of(orders.pandas, arrays_of)


@job
def from_polars(orders):
    return one_epoch_of(orders.polars, arrays_of)


@job
def from_arrow(orders):
    return one_epoch_of(orders.arrow, lambda table: arrays_of(pl.from_arrow(table)))


@job
def from_lists(orders):
    lists = {name: orders.columns[name].tolist() for name in ("id", "customer", "price")}
    return one_epoch_of(lists, lambda lists: {name: np.array(v) for name, v in lists.items()})


@job
def from_scipy(orders):
    matrix = sparse.random_array((orders.rows, 10_000), density=0.002, format="csr", rng=0)
    batches = from_arrays({"x": matrix}).shuffle().batch(BATCH)
    return {
        "feedline": lambda: (batch["x"].to_scipy() for batch in batches),
        "scipy": lambda: (matrix[b["rows"]] for b in in_order({"rows": permutation(orders.rows)})),
    }


@python_job
def from_generator(orders):
    def rows():
        for row in orders.records:
            yield row | {"total": row["price"] * row["quantity"]}

    batches = GeneratorDataset(rows).batch(BATCH)
    return {"feedline": lambda: batches, "python": lambda: collated(rows())}


@python_job
def from_indexable(orders):
    records = orders.records
    batches = GeneratorDataset(records).batch(BATCH)
    return {
        "feedline": lambda: batches,
        "python": lambda: collated(records[i] for i in permutation(len(records)).tolist()),
    }


@python_job
def from_generator_of_arrays(orders):
    def rows():
        yield from zip(*orders.matrix.values(), strict=True)

    batches = GeneratorDataset(rows, ["x", "y"]).shuffle(buffer_size=1000).batch(BATCH)

    def python():
        buffer, rng = [], random.Random(0)
        for x, y in rows():
            buffer.append({"x": x, "y": y})
            if len(buffer) == 1000:
                slot = rng.randrange(1000)
                buffer[slot], buffer[-1] = buffer[-1], buffer[slot]
                yield buffer.pop()
        yield from buffer

    return {"feedline": lambda: (x for x, _ in batches), "python": lambda: collated(python())}
