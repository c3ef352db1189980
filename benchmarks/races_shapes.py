"""Awkward shapes of data and of use, and what resuming and sharding cost."""

from itertools import islice

import numpy as np
from races_csv import BATCH, FLOATS, feedline_batches
from registry import checks, enters, in_order, joined, shuffled, tally

SHAPES = {
    "csv-wide": ("wide.csv", BATCH, np.float32),
    "csv-small-files": ("parts/*.csv", BATCH, np.float32),
    "csv-small-mixed": ("parts/*.csv", BATCH, np.float32),
    "csv-batch-32": ("dense.csv", 32, np.float32),
    "csv-doubles": ("doubles.csv", BATCH, np.float64),
}
ORDERED = ("csv-wide", "csv-small-files")


def float_names(workload):
    return [f"f{j}" for j in range(1999)] if workload == "csv-wide" else FLOATS


def shape_batches(data, workload):
    from feedline.csv import read_csv

    pattern, size, dtype = SHAPES[workload]
    types = {"label": np.int64} | dict.fromkeys(float_names(workload), dtype)
    ds = read_csv(data / pattern, types=types)
    return (ds if workload in ORDERED else ds.stack("x", FLOATS).shuffle(seed=0)).batch(size)


def shape_scan(data, workload):
    import polars as pl

    pattern, _, dtype = SHAPES[workload]
    number = pl.Float32 if dtype is np.float32 else pl.Float64
    schema = {"label": pl.Int64} | dict.fromkeys(float_names(workload), number)
    return pl.scan_csv(data / pattern, schema=schema)


def frame_batches(frame, workload):
    size = SHAPES[workload][1]
    if workload in ORDERED:
        return in_order({column.name: column.to_numpy() for column in frame}, size)
    x = frame.select(FLOATS).to_numpy(order="c")
    return shuffled({"x": x, "label": frame["label"].to_numpy()}, size)


@enters("feedline", *SHAPES)
def _(data, workload):
    import feedline.csv  # noqa: F401

    return lambda: tally(shape_batches(data, workload))


@enters("polars", *SHAPES)
def _(data, workload):
    import polars  # noqa: F401

    return lambda: tally(frame_batches(shape_scan(data, workload).collect(), workload))


@enters("polars-stream", *SHAPES)
def _(data, workload):
    import polars  # noqa: F401

    def job():
        frames = shape_scan(data, workload).collect_batches(chunk_size=64 * BATCH)
        return tally(batch for frame in frames for batch in frame_batches(frame, workload))

    return job


@checks(*SHAPES)
def _(data, workload):
    got, frame = joined(shape_batches(data, workload)), shape_scan(data, workload).collect()
    if workload in ORDERED:
        assert all(np.array_equal(got[column.name], column.to_numpy()) for column in frame)
    else:
        wanted = frame.select(FLOATS).to_numpy()
        assert np.array_equal(np.sort(got["x"], axis=0), np.sort(wanted, axis=0))


@enters("feedline", "csv-tensorflow")
def _(data, workload):
    from feedline.csv import make_csv_dataset

    return lambda: tally(make_csv_dataset(data / "dense.csv", BATCH, num_epochs=1))


@enters("tensorflow", "csv-tensorflow")
def _(data, workload):
    import tensorflow as tf

    make = tf.data.experimental.make_csv_dataset
    return lambda: tally(make(str(data / "dense.csv"), BATCH, num_epochs=1).as_numpy_iterator())


@checks("csv-tensorflow")
def _(data, workload):
    from feedline.csv import make_csv_dataset

    got = joined(make_csv_dataset(data / "dense.csv", BATCH, num_epochs=1))
    for column in shape_scan(data, "csv-batch-32").collect():
        assert np.array_equal(np.sort(got[column.name]).astype(np.float32), column.sort()), column


def late_state(data):
    ds = feedline_batches(data, "csv-train")
    with iter(ds) as batches:
        for _ in islice(batches, len(ds) * 9 // 10):
            pass
        return batches.state_dict(), next(batches)


@enters("feedline", "resume")
def _(data, workload):
    state, _ = late_state(data)
    return lambda: len(next(feedline_batches(data, "csv-train").iterator(state=state))["label"])


@enters("limit-start", "resume")
def _(data, workload):
    late_state(data)
    return lambda: len(next(iter(feedline_batches(data, "csv-train")))["label"])


@checks("resume")
def _(data, workload):
    state, following = late_state(data)
    resumed = next(feedline_batches(data, "csv-train").iterator(state=state))
    assert np.array_equal(resumed["x"], following["x"])


def shard_batches(data, count, rank):
    from feedline.csv import read_csv

    ds = read_csv(data / "dense.csv", types={"label": np.int64} | dict.fromkeys(FLOATS, np.float32))
    return ds.stack("x", FLOATS).shuffle(seed=0).shard(count, rank).batch(BATCH)


@enters("feedline", "shard")
def _(data, workload):
    import feedline.csv  # noqa: F401

    return lambda: tally(shard_batches(data, 8, 3))


@enters("limit-whole-epoch", "shard")
def _(data, workload):
    import feedline.csv  # noqa: F401

    return lambda: tally(shard_batches(data, 1, 0))


@checks("shard")
def _(data, workload):
    whole = joined(shard_batches(data, 1, 0))["x"]
    assert np.array_equal(joined(shard_batches(data, 8, 3))["x"], whole[3::8])
