"""From a CSV file to NumPy batches, one epoch.

polars-stream and tensorflow shuffle only inside a window; the others shuffle the whole file.
"""

import numpy as np
from registry import (
    assert_hashed_alike,
    checks,
    enters,
    in_order,
    joined,
    positions,
    shuffled,
    tally,
)

BATCH, BUCKETS = 1024, 1_000_000
FLOATS = [f"f{j}" for j in range(28)]
COUNTS = [f"i{j}" for j in range(13)]
CATEGORIES = [f"c{j}" for j in range(26)]
FILES = {
    "csv-read": "dense.csv",
    "csv-gzip": "dense.csv.gz",
    "csv-text": "reviews.csv",
    "csv-train": "dense.csv",
    "csv-infer": "dense.csv",
    "csv-clicks": "clicks.csv",
}
ORDERED = ("csv-read", "csv-gzip", "csv-text")


def column_types(workload, integer, number, text):
    if workload == "csv-infer":
        return None
    if workload == "csv-text":
        return {"id": integer, "label": integer, "text": text}
    if workload == "csv-clicks":
        return {"label": integer} | dict.fromkeys(COUNTS, number) | dict.fromkeys(CATEGORIES, text)
    return {"label": integer} | dict.fromkeys(FLOATS, number)


def feedline_batches(data, workload):
    from feedline.csv import read_csv
    from feedline.schema import Hashed, Text

    text = Hashed(BUCKETS) if workload == "csv-clicks" else Text()
    path = data / FILES.get(workload, "dense.csv")
    ds = read_csv(path, types=column_types(workload, np.int64, np.float32, text))
    if workload in ORDERED:
        return ds.batch(BATCH)
    if workload == "csv-clicks":
        return ds.stack("x", COUNTS).stack("ids", CATEGORIES).shuffle(seed=0).batch(BATCH)
    ds = ds.stack("x", FLOATS, np.float32)
    if workload == "csv-epochs":
        return ds.cache().shuffle(seed=0).batch(BATCH).repeat(5)
    return ds.shuffle(seed=0).batch(BATCH)


@enters("feedline", *FILES, "csv-epochs")
def _(data, workload):
    import feedline.csv  # noqa: F401

    return lambda: tally(feedline_batches(data, workload))


@checks(*FILES, "csv-epochs")
def _(data, workload):
    got = joined(feedline_batches(data, workload))
    frame = polars_scan(data, "csv-train" if workload == "csv-epochs" else workload).collect()
    if workload in ORDERED:
        for column in frame:
            assert np.array_equal(
                got[column.name].astype(column.to_numpy().dtype), column.to_numpy()
            ), column.name
        return
    got = {name: column[-len(frame) :] for name, column in got.items()}
    source = frame.select(COUNTS if workload == "csv-clicks" else FLOATS).to_numpy(order="c")
    if workload == "csv-infer":  # through float64, the last bit may differ
        assert np.allclose(np.sort(got["x"], axis=0), np.sort(source, axis=0), rtol=2e-7, atol=0)
        return
    found = positions(got["x"], source)
    assert (got["label"] == frame["label"].to_numpy()[found]).all(), "labels left their rows"
    if workload == "csv-clicks":
        assert_hashed_alike(got["ids"][:, 2], frame["c2"].fill_null(-1).to_numpy()[found], BUCKETS)


def polars_scan(data, workload):
    import polars as pl

    frame = pl.scan_csv(
        data / FILES[workload],
        schema_overrides=column_types(workload, pl.Int64, pl.Float32, pl.String),
    )
    if workload == "csv-infer":
        frame = frame.with_columns(pl.col(FLOATS).cast(pl.Float32))
    if workload == "csv-clicks":
        frame = frame.with_columns((pl.col(CATEGORIES).hash() % BUCKETS).cast(pl.Int64))
    return frame


def polars_batches(frame, workload):
    if workload in ORDERED:
        return in_order({column.name: column.to_numpy() for column in frame}, BATCH)
    groups = {"x": COUNTS, "ids": CATEGORIES} if workload == "csv-clicks" else {"x": FLOATS}
    columns = {name: frame.select(group).to_numpy(order="c") for name, group in groups.items()}
    return shuffled(columns | {"label": frame["label"].to_numpy()}, BATCH)


@enters("polars", *FILES)
def _(data, workload):
    import polars  # noqa: F401

    return lambda: tally(polars_batches(polars_scan(data, workload).collect(), workload))


@enters("polars", "csv-epochs")
def _(data, workload):
    import polars  # noqa: F401

    def job():
        frame = polars_scan(data, "csv-train").collect()
        columns = {
            "x": frame.select(FLOATS).to_numpy(order="c"),
            "label": frame["label"].to_numpy(),
        }
        return tally(batch for _ in range(5) for batch in shuffled(columns, BATCH))

    return job


@enters("polars-stream", *FILES)
def _(data, workload):
    import polars  # noqa: F401

    def job():
        frames = polars_scan(data, workload).collect_batches(chunk_size=64 * BATCH)
        return tally(batch for frame in frames for batch in polars_batches(frame, workload))

    return job


def numpy_batches(columns, workload):
    if workload in ORDERED:
        return in_order(columns, BATCH)
    return shuffled(
        {"x": np.stack([columns[n] for n in FLOATS], 1), "label": columns["label"]}, BATCH
    )


@enters("pyarrow", *ORDERED, "csv-train")
def _(data, workload):
    import pandas  # noqa: F401  (pyarrow imports it on first use)
    import pyarrow as pa
    import pyarrow.csv

    def job():
        table = pa.csv.read_csv(
            data / FILES[workload],
            parse_options=pa.csv.ParseOptions(newlines_in_values=workload == "csv-text"),
            convert_options=pa.csv.ConvertOptions(
                column_types=column_types(workload, pa.int64(), pa.float32(), pa.string())
            ),
        )
        return tally(numpy_batches({n: table[n].to_numpy() for n in table.column_names}, workload))

    return job


@enters("duckdb", *ORDERED, "csv-train")
def _(data, workload):
    import duckdb

    def job():
        table = duckdb.read_csv(
            str(data / FILES[workload]), dtype=column_types(workload, "BIGINT", "FLOAT", "VARCHAR")
        )
        return tally(numpy_batches(table.fetchnumpy(), workload))

    return job


@enters("pandas", *ORDERED, "csv-train")
def _(data, workload):
    import pandas as pd

    def job():
        frame = pd.read_csv(
            data / FILES[workload], dtype=column_types(workload, np.int64, np.float32, object)
        )
        return tally(numpy_batches({n: frame[n].to_numpy() for n in frame}, workload))

    return job


@enters("tensorflow", *FILES)
def _(data, workload):
    import tensorflow as tf

    def pack(row):
        names = COUNTS if workload == "csv-clicks" else FLOATS
        out = {
            "label": row["label"],
            "x": tf.stack([tf.cast(row[n], tf.float32) for n in names], 1),
        }
        if workload == "csv-clicks":
            out["ids"] = tf.strings.to_hash_bucket_fast(
                tf.stack([row[n] for n in CATEGORIES], 1), BUCKETS
            )
        return out

    def job():
        ds = tf.data.experimental.make_csv_dataset(
            str(data / FILES[workload]),
            BATCH,
            num_epochs=1,
            shuffle=workload not in ORDERED,
            compression_type="GZIP" if workload == "csv-gzip" else None,
        )
        return tally((ds if workload in ORDERED else ds.map(pack)).as_numpy_iterator())

    return job


@enters("limit-read", "csv-read", "csv-text", "csv-train", "csv-clicks")
def _(data, workload):
    def job():
        with open(data / FILES[workload], "rb", buffering=0) as file:
            buffer = bytearray(1 << 18)
            return sum(iter(lambda: file.readinto(buffer), 0))

    return job


@enters("limit-inflate", "csv-gzip")
def _(data, workload):
    from isal import igzip

    def job():
        with igzip.open(data / FILES[workload]) as file:
            return sum(map(len, iter(lambda: file.read(1 << 20), b"")))

    return job
