"""Training from Parquet and JSON Lines: one shuffled epoch, from opening the file.

In `parquet-rank`, the peers give each rank whole row groups, as people do by hand.
"""

import json
from collections import Counter
from functools import partial

import numpy as np
from races_arrow import parquet_file
from races_csv import BATCH, BUCKETS, CATEGORIES, COUNTS, FLOATS, polars_batches, polars_scan
from registry import assert_hashed_alike, checks, enters, joined, positions, shuffled, tally
from workloads import written

JSON_ROWS, CHATS, TEXT_BATCH, CHAT_BATCH = 300_000, 100_000, 256, 64
RANKS, GROUP_ROWS = 4, 31_250
# The CSV race that does the same job.
NUMERIC = {
    "parquet-train": "csv-train",
    "parquet-hashed": "csv-clicks",
    "jsonl-train": "csv-train",
}


def numeric_file(data, workload):
    def write_lines(path):
        polars_scan(data, "csv-train").head(JSON_ROWS).sink_ndjson(path)

    if workload == "jsonl-train":
        return written(data / "dense.jsonl", write_lines)
    return parquet_file(data, "parquet-clicks" if workload == "parquet-hashed" else "parquet-read")


def numeric_batches(path, workload):
    from feedline.core import read
    from feedline.schema import Hashed

    if workload == "parquet-hashed":
        rows = read(path, types=dict.fromkeys(CATEGORIES, Hashed(BUCKETS)))
        rows = rows.stack("x", COUNTS, np.float32).stack("ids", CATEGORIES)
    else:
        rows = read(path).stack("x", FLOATS, np.float32)
    return rows.shuffle().batch(BATCH)


def numeric_scan(path, workload):
    import polars as pl

    scan = pl.scan_ndjson(path) if workload == "jsonl-train" else pl.scan_parquet(path)
    if workload != "parquet-hashed":
        return scan.with_columns(pl.col(FLOATS).cast(pl.Float32))
    ids = (pl.col(CATEGORIES).hash() % BUCKETS).cast(pl.Int64)
    return scan.with_columns(pl.col(COUNTS).cast(pl.Float32), ids)


@enters("feedline", *NUMERIC)
def _(data, workload):
    import feedline.arrow  # noqa: F401

    path = numeric_file(data, workload)
    return lambda: tally(numeric_batches(path, workload))


@enters("polars", *NUMERIC)
def _(data, workload):
    import polars  # noqa: F401

    path = numeric_file(data, workload)
    return lambda: tally(polars_batches(numeric_scan(path, workload).collect(), NUMERIC[workload]))


@enters("polars-stream", *NUMERIC)
def _(data, workload):
    import polars  # noqa: F401

    def job():
        frames = numeric_scan(path, workload).collect_batches(chunk_size=64 * BATCH)
        return tally(each for frame in frames for each in polars_batches(frame, NUMERIC[workload]))

    path = numeric_file(data, workload)
    return job


@checks(*NUMERIC)
def _(data, workload):
    path, is_hashed = numeric_file(data, workload), workload == "parquet-hashed"
    got, frame = joined(numeric_batches(path, workload)), numeric_scan(path, workload).collect()
    found = positions(got["x"], frame.select(COUNTS if is_hashed else FLOATS).to_numpy(order="c"))
    assert np.array_equal(got["label"], frame["label"].to_numpy()[found])
    if is_hashed:
        assert_hashed_alike(got["ids"][:, 2], frame["c2"].to_numpy()[found], BUCKETS)


def reviews_file(data):
    return written(data / "reviews.jsonl", lambda to: polars_scan(data, "csv-text").sink_ndjson(to))


def chats_file(data):
    """Each chat has from two to five turns, whose texts are reviews."""

    def write(path):
        texts = iter(polars_scan(data, "csv-text").collect()["text"])
        with open(path, "w", encoding="utf-8") as file:
            for number in range(CHATS):
                roles = ["system", "user", "assistant", "user", "assistant"][number % 4 :]
                turns = [{"role": role, "content": next(texts)} for role in roles]
                print(json.dumps({"id": number, "messages": turns}, ensure_ascii=False), file=file)

    return written(data / "chats.jsonl", write)


def prompt_length(chat):
    prompt = "".join(f"<{turn['role']}>{turn['content']}" for turn in chat["messages"])
    return {"id": chat["id"], "label": len(prompt)}


def feedline_texts(data, workload):
    from feedline.arrow import read_jsonl

    if workload == "jsonl-chat":
        path = chats_file(data)
        return lambda: read_jsonl(path).shuffle().map(prompt_length).batch(CHAT_BATCH)
    path = reviews_file(data)
    return lambda: (
        batch | {"text": batch["text"].tolist()}
        for batch in read_jsonl(path).shuffle().batch(TEXT_BATCH)
    )


def orjson_texts(data, workload):
    from orjson import loads

    def batches():
        lines = path.read_bytes().splitlines()
        for picks in shuffled({"label": np.arange(len(lines))}, size):
            rows = [loads(lines[number]) for number in picks["label"].tolist()]
            rows = list(map(prompt_length, rows)) if is_chat else rows
            yield {name: [row[name] for row in rows] for name in rows[0]}

    is_chat = workload == "jsonl-chat"
    path, size = (chats_file(data), CHAT_BATCH) if is_chat else (reviews_file(data), TEXT_BATCH)
    return batches


def polars_texts(data, workload):
    import polars as pl

    def batches():
        rows = pl.read_ndjson(path).sample(fraction=1, shuffle=True, seed=0)
        for piece in rows.iter_slices(TEXT_BATCH):
            numbers = {name: piece[name].to_numpy() for name in ("id", "label")}
            yield numbers | {"text": piece["text"].to_list()}

    path = reviews_file(data)
    return batches


def tally_of(prepare, data, workload):
    batches = prepare(data, workload)
    return lambda: tally(batches())


enters("feedline", "jsonl-text", "jsonl-chat")(partial(tally_of, feedline_texts))
enters("orjson", "jsonl-text", "jsonl-chat")(partial(tally_of, orjson_texts))
enters("polars", "jsonl-text")(partial(tally_of, polars_texts))


@checks("jsonl-text", "jsonl-chat")
def _(data, workload):
    def rows(prepare):
        batches = prepare(data, workload)()
        return Counter(row for batch in batches for row in zip(*batch.values(), strict=True))

    assert rows(feedline_texts) == rows(orjson_texts)


def grouped_file(data):
    import pyarrow.parquet as pq

    def write(path):
        pq.write_table(pq.read_table(parquet_file(data, "parquet-read")), path, GROUP_ROWS)

    return written(data / "dense-groups.parquet", write)


def rank_batches(path, rank):
    from feedline.arrow import read_parquet

    rows = read_parquet(path).stack("x", FLOATS).shuffle(seed=0, chunks=RANKS)
    return rows.shard(RANKS, rank).batch(BATCH)


@enters("feedline", "parquet-rank")
def _(data, workload):
    import feedline.arrow  # noqa: F401

    path = grouped_file(data)
    return lambda: tally(rank_batches(path, 0))[0]


@enters("pyarrow", "parquet-rank")
def _(data, workload):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def batches():
        file = pq.ParquetFile(path)
        for group in np.random.default_rng(0).permutation(file.num_row_groups)[::RANKS].tolist():
            table = file.read_row_group(group)
            x = np.column_stack([column.to_numpy() for column in table.select(FLOATS).columns])
            yield from shuffled({"x": x, "label": table["label"].to_numpy()}, BATCH)

    pa.array([0]).to_numpy()  # Its first conversion imports pandas.
    path = grouped_file(data)
    return lambda: tally(batches())[0]


@enters("polars", "parquet-rank")
def _(data, workload):
    import polars as pl

    def batches():
        scan = pl.scan_parquet(path)
        starts = np.arange(0, scan.select(pl.len()).collect().item(), GROUP_ROWS)
        for start in np.random.default_rng(0).permutation(starts)[::RANKS].tolist():
            yield from polars_batches(scan.slice(start, GROUP_ROWS).collect(), "csv-train")

    path = grouped_file(data)
    return lambda: tally(batches())[0]


@checks("parquet-rank")
def _(data, workload):
    path = grouped_file(data)
    got = joined(batch for rank in range(RANKS) for batch in rank_batches(path, rank))
    wanted = numeric_scan(path, workload).collect()
    ours, theirs = (np.lexsort(x[:, :3].T) for x in (got["x"], wanted.select(FLOATS).to_numpy()))
    assert np.array_equal(got["x"][ours], wanted.select(FLOATS).to_numpy()[theirs])
    assert np.array_equal(got["label"][ours], wanted["label"].to_numpy()[theirs])
