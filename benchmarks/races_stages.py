"""Stages on data in memory, against the same steps in NumPy or SciPy. `label` numbers the rows."""

from itertools import accumulate

import numpy as np
from registry import checks, enters, joined, shuffled, tally

BATCH, PADDED_BATCH, TOKEN_ROWS, SPARSE_ROWS, STORED = 256, 32, 200_000, 300_000, 40
SIZES = {"concat": [10_000] * 100, "mix": [500_000, 300_000, 200_000], "block-shuffle": [1_000_000]}


def token_rows():
    """Return all tokens, and the offset of each row. Most rows are short, and a few are long."""
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(4.7, 0.8, TOKEN_ROWS).astype(np.int64).clip(1, 1024)
    offsets = np.concatenate([[0], lengths.cumsum()])
    return rng.integers(1, 50_000, offsets[-1], np.int32), offsets


def padded(tokens, offsets):
    from feedline.core import from_arrays
    from feedline.schema import Ragged

    rows = from_arrays({"ids": Ragged(tokens, offsets), "label": np.arange(TOKEN_ROWS)})
    return rows.shuffle().padded_batch(PADDED_BATCH)


@enters("feedline", "pad")
def _(data, workload):
    batches = padded(*token_rows())
    return lambda: tally(batches)


@enters("numpy", "pad")
def _(data, workload):
    def batches():
        for batch in shuffled({"label": np.arange(TOKEN_ROWS)}, PADDED_BATCH):
            chosen = [rows[number] for number in batch["label"].tolist()]
            ids = np.zeros((len(chosen), max(map(len, chosen))), np.int32)
            for place, row in enumerate(chosen):
                ids[place, : len(row)] = row
            yield batch | {"ids": ids}

    tokens, offsets = token_rows()
    rows = np.split(tokens, offsets[1:-1])
    return lambda: tally(batches())


@checks("pad")
def _(data, workload):
    tokens, offsets = token_rows()
    for batch in padded(tokens, offsets):
        for number, ids in zip(batch["label"], batch["ids"], strict=True):
            assert np.array_equal(ids[ids > 0], tokens[offsets[number] : offsets[number + 1]])


def sparse_matrix():
    from scipy.sparse import csr_array

    rng = np.random.default_rng(0)
    columns = rng.integers(1, 25_000, (SPARSE_ROWS, STORED), np.int32).cumsum(1, np.int32)
    offsets = np.arange(0, columns.size + 1, STORED, np.int32)
    values = rng.random(columns.size, np.float32)
    return csr_array((values, columns.ravel(), offsets), (SPARSE_ROWS, 1_000_000))


def sparse_batches(matrix):
    from feedline.core import from_arrays

    rows = from_arrays({"x": matrix, "label": np.arange(SPARSE_ROWS)})
    return (batch | {"x": batch["x"].to_scipy()} for batch in rows.shuffle().batch(BATCH))


@enters("feedline", "sparse")
def _(data, workload):
    from feedline.core import from_arrays  # noqa: F401  Its modules load on first use.

    matrix = sparse_matrix()
    return lambda: tally(sparse_batches(matrix))


@enters("scipy", "sparse")
def _(data, workload):
    def batches():
        for batch in shuffled({"label": np.arange(SPARSE_ROWS)}, BATCH):
            yield batch | {"x": matrix[batch["label"]]}

    matrix = sparse_matrix()
    return lambda: tally(batches())


@checks("sparse")
def _(data, workload):
    matrix = sparse_matrix()
    assert not any((b["x"] != matrix[b["label"]]).nnz for b in sparse_batches(matrix))


def tables(workload):
    rng, sizes = np.random.default_rng(0), SIZES[workload]
    return [
        {"x": rng.random((size, 28), np.float32), "label": np.arange(end - size, end)}
        for size, end in zip(sizes, accumulate(sizes), strict=True)
    ]


def combined(parts, workload):
    from feedline.core import Dataset, from_arrays

    first, *others = datasets = [from_arrays(part) for part in parts]
    if workload == "concat":
        rows = first.concat(others).shuffle()
    elif workload == "mix":
        rows = Dataset.mix([dataset.shuffle() for dataset in datasets], SIZES["mix"])
    else:
        rows = first.shuffle(block_rows=4096)
    return rows.batch(BATCH)


@enters("feedline", *SIZES)
def _(data, workload):
    from feedline.core import from_arrays  # noqa: F401  Its modules load on first use.

    parts = tables(workload)
    return lambda: tally(combined(parts, workload))


@enters("numpy", *SIZES)
def _(data, workload):
    # With weights that equal the sizes, one shuffle of all rows is the quickest mix.
    parts = tables(workload)
    return lambda: tally(shuffled(joined(parts) if len(parts) > 1 else parts[0], BATCH))


@checks(*SIZES)
def _(data, workload):
    parts = tables(workload)
    got, wanted = joined(combined(parts, workload)), joined(parts)
    assert np.array_equal(np.sort(got["label"]), wanted["label"])
    assert np.array_equal(got["x"], wanted["x"][got["label"]])
