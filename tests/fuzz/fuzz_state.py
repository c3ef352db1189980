"""A damaged iterator state is refused, or else resumes at the same place."""

import json
from functools import cache

import numpy as np
from fuzzing import attempt, edited

from feedline.core import GeneratorDataset, from_arrays
from feedline.core.errors import StateError


def table():
    return from_arrays({"v": np.arange(12)})


def stream():
    return GeneratorDataset(lambda: ({"v": v} for v in range(12)), ["v"])


PIPELINES = [
    table().shuffle(seed=1).shard(2, 1).batch(2),
    stream().filter(lambda v: v % 5, "v").shuffle(4).repeat(2).batch(5),
    table().concat(stream()).mix([table()], [1, 2]).take(20).batch(6),
]
SEEDS = [b"\0", b"\1\3\0\1\x09", b"\2\7\0\0\0", b"\3\0\0\3\x14", b'\4{"version": 1}']


@cache
def saved(number):
    iterator = PIPELINES[number].iterator(epoch=3)
    next(iterator)
    return iterator.state_dict(), values(iterator)


def values(batches):
    return [batch["v"].tolist() for batch in batches]


def resume(dataset, state, with_loader):
    batches = dataset.loader() if with_loader else dataset.iterator(epoch=0)
    batches.load_state_dict(state)
    return values(batches)


def check(data):
    options, edits = sum(data[:1]), data[1:]
    state, rest = saved(options % 3)
    state = attempt((ValueError, RecursionError), json.loads, edits) or edited(state, edits)
    assert attempt(StateError, resume, PIPELINES[options % 3], state, options & 4) in (rest, None)
