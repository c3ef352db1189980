"""The list of jobs, and the NumPy loops that many peers share.

A job takes `Orders` and returns a function for each contender. What the job does before it
returns is not timed. A contender's function returns columns, or an iterable of batches.
"""

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from typing import NamedTuple

import numpy as np

BATCH = 256
LARGE_ROWS = 500_000
PYTHON_ROWS = 50_000
"""The large input of a job in which some contender runs Python code for each row."""


class Job(NamedTuple):
    name: str
    contenders: Callable
    large_rows: int


JOBS = []


def job(contenders, large_rows=LARGE_ROWS):
    JOBS.append(Job(contenders.__name__, contenders, large_rows))
    return contenders


def python_job(contenders):
    return job(contenders, PYTHON_ROWS)


def rows_in(result):
    """Use up a contender's result, and return its number of rows."""
    if isinstance(result, int):
        return result
    if isinstance(result, dict):
        return rows_in_column(next(iter(result.values())))
    if hasattr(result, "shape"):
        return rows_in_column(result)
    count = 0
    for batch in result:
        column = next(iter(batch.values())) if type(batch) is dict else None
        count += len(column) if type(column) is np.ndarray else rows_in(batch)
    return count


def rows_in_column(column):
    return column.shape[0] if hasattr(column, "tocsr") else len(column)


def arrays_of(frame):
    """Return the columns of a pandas or Polars frame as NumPy arrays."""
    return {name: frame[name].to_numpy() for name in frame.columns}


def in_order(columns, size=BATCH):
    for start in range(0, rows_in(columns), size):
        yield {name: column[start : start + size] for name, column in columns.items()}


def taken(columns, order, size=BATCH):
    for start in range(0, len(order), size):
        picks = order[start : start + size]
        yield {name: column.take(picks, axis=0) for name, column in columns.items()}


def permutation(count):
    return np.random.default_rng(0).permutation(count)


def shuffled(columns, size=BATCH):
    return taken(columns, permutation(rows_in(columns)), size)


def collated(rows, size=BATCH):
    """Yield batches of rows that are dicts."""
    rows = iter(rows)
    while batch := list(islice(rows, size)):
        types = {name: "M8[us]" for name, v in batch[0].items() if isinstance(v, datetime)}
        yield {name: np.array([row[name] for row in batch], types.get(name)) for name in batch[0]}


def padded(rows):
    matrix = np.zeros((len(rows), max(map(len, rows))), np.int32)
    for number, row in enumerate(rows):
        matrix[number, : len(row)] = row
    return matrix
