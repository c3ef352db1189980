"""Stages that run a user's function."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from jobs import BATCH, arrays_of, collated, in_order, job, padded, python_job, shuffled

from feedline.core import from_arrays
from feedline.core.extend import Transform

FIELDS = ["id", "customer", "price", "quantity"]


def row_by_row(orders, stage, loop):
    frame = orders.polars.select(FIELDS)
    batches = stage(from_arrays(frame)).batch(BATCH)
    return {
        "feedline": lambda: batches,
        "polars": lambda: collated(loop(frame.iter_rows(named=True))),
    }


def total(row):
    return {"total": row["price"] * row["quantity"], "is_early": row["customer"] < "c000005"}


def is_dear(row):
    return row["price"] > 20


def one_for_each_item(row):
    return [{"id": row["id"], "item": item} for item in range(row["quantity"])]


@python_job
def map_rows(orders):
    return row_by_row(orders, lambda ds: ds.map(total), lambda rows: map(total, rows))


@python_job
def map_one_column(orders):
    return row_by_row(
        orders,
        lambda ds: ds.map(str.upper, "customer"),
        lambda rows: (row | {"customer": row["customer"].upper()} for row in rows),
    )


@python_job
def map_with_all_columns(orders):
    def with_total(row):
        return row | {"total": row["price"] * row["quantity"]}

    frame = orders.polars.with_columns(
        pl.col(pl.String).fill_null(""), pl.col(float).fill_null(np.nan)
    )
    batches = from_arrays(frame).map(with_total).batch(BATCH)
    return {
        "feedline": lambda: batches,
        "polars": lambda: collated(map(with_total, frame.iter_rows(named=True))),
    }


@python_job
def map_text_to_tokens(orders):
    def tokens(note):
        return [len(word) for word in note.split()]

    notes = orders.polars.select("note").fill_null("none")
    batches = from_arrays(notes).map(tokens, "note").padded_batch(32)
    return {
        "feedline": lambda: batches,
        "polars": lambda: (
            padded(list(map(tokens, b["note"]))) for b in in_order(arrays_of(notes), 32)
        ),
    }


@python_job
def map_arrays(orders):
    def centred(x):
        return x - x[0]

    def numpy():
        return (np.stack([centred(x) for x in b["x"]]) for b in shuffled(orders.matrix))

    batches = from_arrays(orders.matrix).map(centred, "x").shuffle().batch(BATCH)
    return {"feedline": lambda: batches, "numpy": numpy}


@python_job
def random_map(orders):
    def noisy(row, rng):
        return {"price": row["price"] + rng.normal()}

    rng = np.random.default_rng(0)
    return row_by_row(
        orders, lambda ds: ds.random_map(noisy), lambda rows: (noisy(row, rng) for row in rows)
    )


@python_job
def filter_rows(orders):
    return row_by_row(orders, lambda ds: ds.filter(is_dear), lambda rows: filter(is_dear, rows))


@python_job
def flat_map(orders):
    return row_by_row(
        orders,
        lambda ds: ds.flat_map(one_for_each_item),
        lambda rows: (item for row in rows for item in one_for_each_item(row)),
    )


def scaled(block):
    return {"x": block["x"] * 2 - 1, "y": block["y"]}


@job
def map_batches(orders):
    batches = from_arrays(orders.matrix).map_batches(scaled).shuffle().batch(BATCH)
    return {"feedline": lambda: batches, "numpy": lambda: map(scaled, shuffled(orders.matrix))}


@job
def random_map_batches(orders):
    def noisy(block, rng):
        return block | {"x": block["x"] + rng.standard_normal(block["x"].shape, np.float32)}

    rng = np.random.default_rng(0)
    batches = from_arrays(orders.matrix).random_map_batches(noisy).shuffle().batch(BATCH)
    return {
        "feedline": lambda: batches,
        "numpy": lambda: (noisy(block, rng) for block in shuffled(orders.matrix)),
    }


@dataclass(frozen=True)
class Scaled(Transform):
    def apply(self, block):
        return scaled(block)


@job
def apply(orders):
    batches = from_arrays(orders.matrix).apply(Scaled()).shuffle().batch(BATCH)
    return {"feedline": lambda: batches, "numpy": lambda: map(scaled, shuffled(orders.matrix))}


@job
def map_after_batch(orders):
    batches = from_arrays(orders.matrix).shuffle().batch(BATCH).map(scaled)
    return {"feedline": lambda: batches, "numpy": lambda: map(scaled, shuffled(orders.matrix))}


@job
def filter_batches(orders):
    rows = from_arrays(orders.polars)
    return {
        "feedline": lambda: rows.filter_batches(is_dear).batch(BATCH),
        "polars": lambda: in_order(arrays_of(orders.polars.filter(pl.col("price") > 20))),
    }


@python_job
def collate_fn(orders):
    def prices(rows):
        return np.array([row["price"] for row in rows])

    frame = orders.polars.select(FIELDS)
    batches = from_arrays(frame).batch(BATCH, collate_fn=prices)
    return {
        "feedline": lambda: batches,
        "polars": lambda: (prices(part.to_dicts()) for part in frame.iter_slices(BATCH)),
    }


@job
def cache_in_memory(orders):
    return {
        "feedline": lambda: (
            from_arrays(orders.matrix).map_batches(scaled).cache().shuffle().batch(BATCH)
        ),
        "numpy": lambda: shuffled(scaled(orders.matrix)),
    }
