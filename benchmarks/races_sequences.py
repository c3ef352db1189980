"""Packs of tokens and windows of time series, from a Parquet file, for one shuffled epoch."""

from collections import Counter

import numpy as np
from races_stages import token_rows
from registry import checks, enters, joined, shuffled
from workloads import written

LENGTH, PACK_BATCH = 2048, 8
STRATEGIES = {"pack": "concat", "pack-best-fit": "best_fit"}
METERS, HOURS, PAST, AHEAD, WINDOW_BATCH = 400, 5000, 72, 12, 256
READINGS = ["load", *(f"sensor{number}" for number in range(5))]


def tokens_file(data):
    def write(path):
        import pyarrow as pa
        import pyarrow.parquet as pq

        tokens, offsets = token_rows()
        pq.write_table(pa.table({"ids": pa.ListArray.from_arrays(offsets, tokens)}), path, 10_000)

    return written(data / "tokens.parquet", write)


def count_tokens(batches):
    return sum(int(np.count_nonzero(batch["ids"])) for batch in batches)


def feedline_packs(path, workload):
    from feedline.arrow import read_parquet

    packs = read_parquet(path).pack("ids", LENGTH, strategy=STRATEGIES[workload])
    return packs.shuffle().batch(PACK_BATCH)


@enters("feedline", *STRATEGIES)
def _(data, workload):
    import feedline.arrow  # noqa: F401

    path = tokens_file(data)
    return lambda: count_tokens(feedline_packs(path, workload))


@enters("numpy", "pack")
def _(data, workload):
    """It gives each token's position in its row, but no segment ids."""
    import polars as pl

    def job():
        rows = pl.read_parquet(path)["ids"]
        lengths, tokens = rows.list.len().to_numpy(), rows.explode().to_numpy()
        ids, places = np.zeros((2, -(-len(tokens) // LENGTH), LENGTH), np.int32)
        ids.reshape(-1)[: len(tokens)] = tokens
        steps = places.reshape(-1)[: len(tokens)]
        steps[1:] = 1
        steps[lengths.cumsum()[:-1]] = 1 - lengths[:-1].astype(np.int32)
        steps.cumsum(out=steps)
        columns = {"ids": ids, "position_ids": places, "label": np.arange(len(ids))}
        return count_tokens(shuffled(columns, PACK_BATCH))

    path = tokens_file(data)
    return job


@enters("trl", "pack-best-fit")
def _(data, workload):
    """Its packs stay Arrow lists, without padding or positions."""
    import pyarrow.parquet as pq
    from datasets import Dataset
    from trl import pack_dataset

    def job():
        packs = pack_dataset(Dataset(pq.read_table(path)), LENGTH, strategy="bfd")
        tables = packs.shuffle(seed=0).with_format("arrow").iter(PACK_BATCH)
        return count_tokens({"ids": each["ids"].combine_chunks().flatten()} for each in tables)

    path = tokens_file(data)
    return job


@checks(*STRATEGIES)
def _(data, workload):
    got, (tokens, offsets) = joined(feedline_packs(tokens_file(data), workload)), token_rows()
    is_token, cuts = got["segment_ids"] > 0, offsets[:-1]
    assert is_token.mean() > 0.99, "over 1% is padding"
    if workload == "pack":
        cuts = np.union1d(cuts, np.arange(0, len(tokens), LENGTH))
    starts = np.flatnonzero(got["position_ids"][is_token] == 0)
    ours, theirs = np.split(got["ids"][is_token], starts[1:]), np.split(tokens, cuts[1:])
    assert Counter(map(np.ndarray.tobytes, ours)) == Counter(map(np.ndarray.tobytes, theirs))


def meters_file(data):
    """Hourly readings, of which one in 2,000 was lost. `row` numbers the rest."""

    def write(path):
        import pyarrow as pa
        import pyarrow.parquet as pq

        rng = np.random.default_rng(0)
        meters, hours = np.divmod(np.flatnonzero(rng.random(METERS * HOURS) > 0.0005), HOURS)
        columns = {
            "row": np.arange(len(hours)),
            "meter": np.char.add("meter ", meters.astype(str)),
            "time": np.datetime64("2025-01-01", "ms") + hours.astype("m8[h]"),
        }
        columns |= {name: rng.standard_normal(len(hours), np.float32) for name in READINGS}
        pq.write_table(pa.table(columns), path, 100_000)

    return written(data / "meters.parquet", write)


def feedline_windows(path):
    from feedline.arrow import read_parquet

    rows = read_parquet(path).stack("x", READINGS[1:])
    windows = rows.window(
        ["x", "load"], PAST, horizon=AHEAD, targets="load", group="meter", time="time", every="1h"
    )
    return windows.select("row", "x", "load", "load_future").shuffle().batch(WINDOW_BATCH)


def numpy_windows(path):
    """Return the rows at which windows begin, and a function that gives their batch."""
    import polars as pl
    from numpy.lib.stride_tricks import sliding_window_view

    frame, span = pl.read_parquet(path), PAST + AHEAD - 1
    meter, time = pl.col("meter"), pl.col("time")
    is_whole = (meter.shift(-span) == meter) & (time.shift(-span) - time == pl.duration(hours=span))
    starts = frame.select(is_whole.arg_true()).to_series().to_numpy()
    x = sliding_window_view(frame.select(READINGS[1:]).to_numpy(order="c"), PAST, 0).swapaxes(1, 2)
    load, row = frame["load"].to_numpy(), frame["row"].to_numpy()
    past, future = sliding_window_view(load, PAST), sliding_window_view(load, AHEAD)
    return starts, lambda at: {
        "row": row[at + PAST - 1],
        "x": x[at],
        "load": past[at],
        "load_future": future[at + PAST],
    }


def sum_of_rows(batches):
    return sum(int(batch["row"].sum()) for batch in batches)


@enters("feedline", "windows")
def _(data, workload):
    import feedline.arrow  # noqa: F401

    path = meters_file(data)
    return lambda: sum_of_rows(feedline_windows(path))


@enters("numpy", "windows")
def _(data, workload):
    import polars  # noqa: F401

    def job():
        starts, batch_at = numpy_windows(path)
        picks = shuffled({"label": starts}, WINDOW_BATCH)
        return sum_of_rows(batch_at(each["label"]) for each in picks)

    path = meters_file(data)
    return job


@checks("windows")
def _(data, workload):
    (starts, batch_at), seen = numpy_windows(meters_file(data)), []
    for batch in feedline_windows(meters_file(data)):
        seen.append(batch["row"] - PAST + 1)
        assert all(np.array_equal(batch[name], each) for name, each in batch_at(seen[-1]).items())
    assert np.array_equal(np.sort(np.concatenate(seen)), starts)
