"""Ranks divide the rows of a source that holds a random generator from before its first pass."""

import copy
import hashlib
import random
import secrets
import sys
from itertools import chain
from types import ModuleType

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError
from feedline.core._internal.workers.reachable import generators_held_by, reachable

ROWS = list(range(300))
LONG_SEED = 0x8C3C010CB4754C905776BDAC5EE7501
UNSEEDED = {
    "Generator": np.random.default_rng,
    "RandomState": np.random.RandomState,
    "Random": random.Random,
    "Philox": lambda: np.random.Generator(np.random.Philox()),
    "spawned": lambda: np.random.default_rng().spawn(2)[1],
    "with a copy": lambda: with_a_copy(np.random.default_rng()),
}
COPIES = []
SEEDED = {
    "Generator": lambda: np.random.default_rng(7),
    "long seed": lambda: np.random.default_rng(LONG_SEED),
    "RandomState": lambda: np.random.RandomState(7),
    "copied": lambda: copy.deepcopy(np.random.RandomState(7)),
    "Random": lambda: random.Random(0),
    "long Random": lambda: random.Random(LONG_SEED),
    "text": lambda: random.Random("the third run"),
    "long text": lambda: random.Random("the third run, " * 100),
    "digest": lambda: np.random.default_rng(int(hashlib.sha256(b"run").hexdigest(), 16)),
    "child of a long seed": lambda: np.random.default_rng(LONG_SEED).spawn(2)[1],
    "jumped": lambda: np.random.Generator(np.random.PCG64(7).jumped()),
    "jumped Philox": lambda: np.random.Generator(np.random.Philox(7).jumped()),
    "restored": lambda: restored(np.random.default_rng(7).bit_generator.state),
}


def with_a_copy(rng):
    COPIES.append(copy.deepcopy(rng))
    return rng


def restored(state):
    rng = np.random.default_rng()
    rng.bit_generator.state = state
    return rng


class Shuffled:
    def __init__(self, rng, in_place=False):
        self.rng, self.rows, self.in_place = rng, list(ROWS), in_place

    def __iter__(self):
        rows = self.rows if self.in_place else list(self.rows)
        self.rng.shuffle(rows)
        yield from rows


def rank_of(source, rank):
    return GeneratorDataset(source, ["v"]).shard(2, rank).batch(8)


def values(batches):
    return [v for (batch,) in batches for v in batch.tolist()]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("make", [*UNSEEDED.values(), lambda: random], ids=[*UNSEEDED, "global"])
def test_each_row_goes_to_one_rank_in_a_new_order_each_epoch(make, in_place):
    ranks = [rank_of(Shuffled(make(), in_place), rank) for rank in range(2)]
    first, second = (values(ranks[0]) + values(ranks[1]) for _ in range(2))
    assert sorted(first) == sorted(second) == ROWS
    assert first != second


@pytest.mark.parametrize("kind", UNSEEDED)
def test_one_rank_may_peek_and_a_later_epoch_resumes(kind):
    ranks = [rank_of(Shuffled(UNSEEDED[kind]()), rank) for rank in range(2)]
    next(iter(ranks[0]))
    assert sorted(values(ranks[0]) + values(ranks[1])) == ROWS
    whole = iter(ranks[1])
    next(whole), next(whole)
    resumed = rank_of(Shuffled(UNSEEDED[kind]()), 1).iterator(state=whole.state_dict())
    assert values(resumed) == values(whole)


PROGRAM = """
import itertools, numpy as np, own_settings
RNG = np.random.default_rng()
def order(): return RNG.permutation(300)
def at_module_level(): yield from RNG.permutation(300)
def in_another_module(): yield from own_settings.rng.permutation(300)
def by_spawning(): yield from RNG.spawn(1)[0].permutation(300)
class ByAHelper:
    def _order(self): return order()
    def __iter__(self): return iter(self._order())
class InTheClass:
    rng = np.random.default_rng()
class Inherited(InTheClass):
    def __iter__(self): return iter(self.rng.permutation(300))
class InASlot:
    __slots__ = ("rng",)
    def __init__(self): self.rng = np.random.default_rng()
    def __iter__(self): return iter(self.rng.permutation(300))
"""


@pytest.mark.parametrize(
    "source",
    [
        "at_module_level",
        "at_module_level()",
        "itertools.chain(at_module_level())",
        "in_another_module",
        "by_spawning",
        "ByAHelper()",
        "Inherited()",
        "InASlot()",
    ],
)
def test_it_is_found_wherever_the_source_keeps_it(source, monkeypatch):
    found = []
    for rank in range(2):
        settings, program = ModuleType("own_settings"), ModuleType("own_program")
        for module in (settings, program):
            module.__file__ = f"{module.__name__}.py"
            monkeypatch.setitem(sys.modules, module.__name__, module)
        settings.rng = np.random.default_rng()
        exec(compile(PROGRAM, program.__file__, "exec"), vars(program))
        found += GeneratorDataset(eval(source, vars(program)), ["v"]).shard(2, rank)
    assert sorted(chain(*found)) == ROWS


@pytest.mark.parametrize("kind", UNSEEDED)
def test_other_code_still_draws_from_it_without_a_seed(kind):
    sources = [Shuffled(UNSEEDED[kind]()) for _ in range(2)]
    for rank, source in enumerate(sources):
        list(rank_of(source, rank))
    assert sources[0].rng.random() != sources[1].rng.random()


@pytest.mark.parametrize("make", [*UNSEEDED.values(), random.SystemRandom], ids=[*UNSEEDED, "os"])
def test_one_that_has_been_drawn_from_is_refused(make):
    source = Shuffled(make())
    source.rng.shuffle(source.rows)
    with pytest.raises(PipelineError, match="without a seed"):
        list(rank_of(source, 0))
    assert sorted(values(GeneratorDataset(source, ["v"]).shard(1, 0).batch(8))) == ROWS


@pytest.mark.parametrize(
    "pipeline", [lambda rows: rows.cache().shard(2, 0), lambda rows: rows.shard(2, 0).prefetch()]
)
def test_it_is_refused_where_it_cannot_be_seeded(pipeline):
    with pytest.raises(PipelineError, match="without a seed"):
        list(pipeline(GeneratorDataset(Shuffled(np.random.default_rng()), ["v"])))


@pytest.mark.parametrize("earlier_draws", [0, 312, 5000])
@pytest.mark.parametrize("kind", SEEDED)
def test_one_with_a_seed_keeps_its_order(kind, earlier_draws):
    source, twin = Shuffled(SEEDED[kind]()), Shuffled(SEEDED[kind]())
    for _ in range(earlier_draws):
        source.rng.random(), twin.rng.random()
    rank = GeneratorDataset(source, ["v"]).shard(2, 1)
    for _ in range(2):
        assert [v for (v,) in rank] == list(twin)[1::2]


class SeededForEachEpoch(Shuffled):
    epoch = 0

    def __iter__(self):
        self.rng.seed(self.epoch)
        return super().__iter__()


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState])
def test_a_source_may_seed_its_own_under_prefetch(make):
    source, twin = SeededForEachEpoch(make()), SeededForEachEpoch(make())
    rank = GeneratorDataset(source, ["v"]).shard(2, 1).prefetch()
    for source.epoch in range(2):
        twin.epoch = source.epoch
        assert [v for (v,) in rank] == list(twin)[1::2]


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState])
def test_a_seed_that_is_given_between_passes_decides_the_order(make):
    source = Shuffled(make())
    rank = rank_of(source, 1)
    list(rank)
    source.rng.seed(5)
    assert values(rank) == list(Shuffled(make(5)))[1::2]


@pytest.mark.parametrize("change", ["replaced", "drawn from"])
@pytest.mark.parametrize("kind", UNSEEDED)
def test_ranks_still_agree_after_a_change_between_passes(kind, change):
    found = []
    for number in range(2):
        source = Shuffled(UNSEEDED[kind]())
        rank = rank_of(source, number)
        list(rank)
        if change == "replaced":
            source.rng = UNSEEDED[kind]()
        else:
            source.rng.random()
        found += values(rank)
    assert sorted(found) == ROWS


def test_a_source_may_draw_tokens():
    choice = secrets.choice
    source = GeneratorDataset(lambda: ((v, choice("ab")) for v in ROWS), ["v", "token"])
    assert [v for v, _ in source.shard(2, 1)] == ROWS[1::2]


def test_the_search_leaves_most_of_a_large_nested_list_alone():
    source = Shuffled(np.random.default_rng())
    source.table = np.random.default_rng(0).random((64, 64, 64)).tolist()
    assert sum(1 for _ in reachable(source)) < 10_000
    assert generators_held_by(source) == [source.rng]
