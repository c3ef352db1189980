"""Built-in stages on a table in memory. A pipeline is built once, and one epoch of it is timed."""

from itertools import islice

import numpy as np
from jobs import (
    BATCH,
    arrays_of,
    in_order,
    job,
    padded,
    permutation,
    python_job,
    rows_in,
    shuffled,
    taken,
)
from numpy.lib.stride_tricks import sliding_window_view
from orders import NUMBERS
from sklearn.model_selection import KFold, train_test_split

from feedline.core import Dataset, from_arrays
from feedline.samplers import WeightedRandomSampler


def epoch(batches, numpy):
    return {"feedline": lambda: batches, "numpy": numpy}


@job
def batch(orders):
    """A slice would be the user's own array, which a step of training may overwrite."""

    def copies():
        for views in in_order(orders.matrix):
            yield {name: view.copy() for name, view in views.items()}

    return epoch(from_arrays(orders.matrix).batch(BATCH), copies)


@job
def shuffle(orders):
    return epoch(from_arrays(orders.matrix).shuffle().batch(BATCH), lambda: shuffled(orders.matrix))


@job
def shuffle_with_text(orders):
    return epoch(orders.dataset.shuffle().batch(BATCH), lambda: shuffled(orders.columns))


@job
def small_batches(orders):
    return epoch(from_arrays(orders.matrix).shuffle().batch(8), lambda: shuffled(orders.matrix, 8))


@job
def shuffle_in_blocks(orders):
    batches = from_arrays(orders.matrix).shuffle(block_rows=4096).batch(BATCH)
    return epoch(batches, lambda: shuffled(orders.matrix))


@job
def shuffle_in_a_buffer(orders):
    batches = from_arrays(orders.matrix).shuffle(buffer_size=10_000).batch(BATCH)
    return epoch(batches, lambda: shuffled(orders.matrix))


@job
def prefetch(orders):
    batches = orders.dataset.shuffle().batch(BATCH).prefetch()
    return epoch(batches, lambda: shuffled(orders.columns))


@job
def resume_halfway(orders):
    batches, half = from_arrays(orders.matrix).shuffle().batch(50), orders.rows // 100
    first = iter(batches)
    rows_in(islice(first, half))
    state = first.state_dict()
    return {
        "feedline": lambda: batches.iterator(state=state),
        "numpy": lambda: taken(orders.matrix, permutation(orders.rows)[half * 50 :], 50),
    }


@job
def shard(orders):
    batches = from_arrays(orders.matrix).shuffle().shard(2, 1).batch(BATCH)
    return epoch(batches, lambda: taken(orders.matrix, permutation(orders.rows)[1::2]))


@job
def repeat(orders):
    batches = from_arrays(orders.matrix).shuffle().repeat(3).batch(BATCH)
    return epoch(batches, lambda: (shuffled(orders.matrix) for _ in range(3)))


@job
def skip_and_take(orders):
    count = orders.rows // 2
    batches = from_arrays(orders.matrix).skip(20).shuffle().take(count).batch(BATCH)
    return epoch(batches, lambda: taken(orders.matrix, permutation(orders.rows - 20)[:count] + 20))


@job
def sample_by_weight(orders):
    weights, rng = orders.columns["price"], np.random.default_rng(0)
    batches = from_arrays(orders.matrix).sample(WeightedRandomSampler(weights)).batch(BATCH)
    shares = weights / weights.sum()
    return epoch(
        batches, lambda: taken(orders.matrix, rng.choice(orders.rows, orders.rows, p=shares))
    )


@job
def stack(orders):
    def numpy():
        x = np.stack([orders.columns[name] for name in NUMBERS], axis=1, dtype=np.float32)
        return shuffled({"x": x, "y": orders.columns["returned"]})

    rows = orders.dataset.stack("x", NUMBERS, np.float32).rename(returned="y").select("x", "y")
    return epoch(rows.shuffle().batch(BATCH), numpy)


@job
def drop_missing(orders):
    rows = from_arrays(orders.polars)
    return {
        "feedline": lambda: rows.drop_missing().batch(BATCH),
        "polars": lambda: in_order(arrays_of(orders.polars.drop_nulls())),
    }


@job
def concat(orders):
    def numpy():
        return shuffled({name: np.concatenate([v, v]) for name, v in orders.matrix.items()})

    rows = from_arrays(orders.matrix)
    return epoch(rows.concat(rows).shuffle().batch(BATCH), numpy)


@job
def mix(orders):
    def numpy():
        return shuffled({name: np.concatenate([v, v]) for name, v in orders.matrix.items()})

    parts = [from_arrays(orders.matrix).shuffle(seed=seed) for seed in range(2)]
    return epoch(Dataset.mix(parts).batch(BATCH), numpy)


@job
def zip_tables(orders):
    x, y = (from_arrays({name: column}) for name, column in orders.matrix.items())
    return epoch(x.zip(y).shuffle().batch(BATCH), lambda: shuffled(orders.matrix))


@job
def unbatch(orders):
    groups = {"x": orders.matrix["x"].reshape(-1, 10, 20)}
    batches = from_arrays(groups).shuffle().unbatch().batch(250)
    return epoch(batches, lambda: (b["x"].reshape(-1, 20) for b in shuffled(groups, 25)))


@python_job
def single_rows(orders):
    rows = from_arrays(orders.polars)
    return {
        "feedline": lambda: sum(1 for _ in rows),
        "polars": lambda: sum(1 for _ in orders.polars.iter_rows(named=True)),
    }


@job
def row_by_index(orders):
    rows, picks = from_arrays(orders.polars), permutation(orders.rows)[:100].tolist()
    return {
        "feedline": lambda: len([rows[i] for i in picks]),
        "pandas": lambda: len([orders.pandas.iloc[i] for i in picks]),
        "polars": lambda: len([orders.polars.row(i, named=True) for i in picks]),
    }


def parts_of(orders, split, scikit_learn):
    """`scikit_learn` returns the row numbers of each part."""
    rows = orders.dataset.select("id", "placed", "customer", "returned", *NUMBERS)
    numbers = {name: orders.columns[name] for name in NUMBERS}
    return {
        "feedline": lambda: (part.select(*NUMBERS).to_arrays() for part in split(rows)),
        "scikit-learn": lambda: (taken(numbers, part, orders.rows) for part in scikit_learn()),
    }


@job
def split(orders):
    ids = orders.columns["id"]
    return parts_of(orders, lambda ds: ds.split([0.8, 0.2]), lambda: train_test_split(ids))


@job
def split_stratified(orders):
    return parts_of(
        orders,
        lambda ds: ds.split([0.8, 0.2], stratify="returned"),
        lambda: train_test_split(orders.columns["id"], stratify=orders.columns["returned"]),
    )


@job
def split_by_key(orders):
    def polars():
        is_held = orders.polars["customer"].hash() % 5 == 0
        return (arrays_of(orders.polars.select(NUMBERS).filter(m)) for m in (~is_held, is_held))

    rows = from_arrays(orders.polars)
    return {
        "feedline": lambda: (
            part.select(*NUMBERS).to_arrays() for part in rows.split([0.8, 0.2], key="customer")
        ),
        "polars": polars,
    }


@job
def split_by_time(orders):
    def polars():
        is_early = orders.polars["placed"] < cut
        return (arrays_of(orders.polars.select(NUMBERS).filter(m)) for m in (is_early, ~is_early))

    rows, cut = from_arrays(orders.polars), orders.polars["placed"][orders.rows * 4 // 5]
    return {
        "feedline": lambda: (
            part.select(*NUMBERS).to_arrays() for part in rows.split(by="placed", at=[cut])
        ),
        "polars": polars,
    }


@job
def folds(orders):
    return parts_of(
        orders,
        lambda ds: [part for pair in ds.folds(5) for part in pair],
        lambda: [p for pair in KFold(5, shuffle=True).split(orders.columns["id"]) for p in pair],
    )


@job
def window(orders):
    def numpy():
        windows = sliding_window_view(orders.columns["price"], 24)
        return (windows[b["rows"]] for b in in_order({"rows": permutation(len(windows))}))

    return epoch(orders.dataset.select("price").window("price", 24).shuffle().batch(BATCH), numpy)


def padded_batches(tokens, order):
    return (padded([tokens[i] for i in b["rows"].tolist()]) for b in in_order({"rows": order}, 32))


def sorted_batches(tokens):
    return padded_batches(tokens, np.argsort([len(row) for row in tokens]))


@python_job
def padded_batch(orders):
    batches = from_arrays({"ids": orders.tokens}).shuffle().padded_batch(32)
    return epoch(batches, lambda: padded_batches(orders.tokens, permutation(orders.rows)))


@python_job
def bucket_by_length(orders):
    batches = from_arrays({"ids": orders.tokens}).shuffle().bucket_by_length("ids", [32, 64], 32)
    return epoch(batches, lambda: sorted_batches(orders.tokens))


@python_job
def batch_by_length(orders):
    batches = from_arrays({"ids": orders.tokens}).batch_by_length("ids", 1536)
    return epoch(batches, lambda: sorted_batches(orders.tokens))


@python_job
def pack(orders):
    def numpy():
        stream = np.concatenate(orders.tokens)
        return in_order({"ids": np.pad(stream, (0, -len(stream) % 512)).reshape(-1, 512)}, 8)

    packs = from_arrays({"ids": orders.tokens}).pack("ids", 512).select("ids")
    return epoch(packs.batch(8), numpy)
