"""The table of races, and what their entries and checks have in common.

An entry takes the data folder and the race's name, prepares, and returns the job to be timed.
The job returns a tally, on which all contenders must agree.
"""

from collections import defaultdict
from functools import partial

import numpy as np

RACES = defaultdict(dict)
CHECKS = {}


def enters(contender, *races):
    def register(prepare):
        for race in races:
            RACES[race][contender] = partial(prepare, workload=race)
        return prepare

    return register


def checks(*races):
    """Register the untimed check of all that feedline returns in these races."""

    def register(check):
        CHECKS.update(dict.fromkeys(races, check))
        return check

    return register


def tally(batches):
    """The number of rows and the sum of their labels."""
    rows = total = 0
    for batch in batches:
        labels = batch["label"]
        rows += len(labels)
        total += int(np.add.reduce(labels, axis=None))
    return [rows, total]


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def in_order(columns, size):
    for start in range(0, len(columns["label"]), size):
        yield {name: column[start : start + size] for name, column in columns.items()}


def shuffled(columns, size):
    order = np.random.default_rng(0).permutation(len(columns["label"]))
    for start in range(0, len(order), size):
        picks = order[start : start + size]
        yield {name: column.take(picks, axis=0) for name, column in columns.items()}


def positions(rows, source):
    """Where each row of a float32 matrix is in `source`, of which it must be a full shuffle."""
    weights = np.random.default_rng(0).integers(1, 2**63, source.shape[1], np.uint64)
    got, wanted = (np.nan_to_num(x, nan=-1).view(np.uint32) @ weights for x in (rows, source))
    found = np.empty(len(source), np.int64)
    found[np.argsort(got, kind="stable")] = np.argsort(wanted, kind="stable")
    np.testing.assert_array_equal(rows, source[found])
    assert_mixed(found)
    return found


def assert_hashed_alike(ours, theirs, buckets):
    """Two hashes differ, but they must group the rows alike."""
    pairs = len(np.unique(ours * (buckets + 1) + theirs))
    assert pairs < 1.02 * min(len(np.unique(ours)), len(np.unique(theirs))), "hashed wrongly"


def assert_mixed(order):
    """A uniform shuffle moves a row n/3 from its place, and from its neighbour, on average."""
    for distance in (order - np.arange(len(order)), np.diff(order)):
        assert abs(np.abs(distance).mean() / len(order) - 1 / 3) < 0.01, "not a full shuffle"
