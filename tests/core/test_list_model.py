"""Generated pipelines against plain lists: order, length, shards and resume at every step.

The model also predicts which stages are refused, so that a refusal cannot pass for a success.
"""

import json
import random
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import pytest

from feedline.core import GeneratorDataset, PipelineError, Stream, from_arrays, from_source
from feedline.core import Table as BaseTable
from feedline.core.extend import ChunkedTable, Transform
from feedline.samplers import RandomSampler
from feedline.schema import Schema, Tensor


class Table(BaseTable):
    """Hands out tiny chunks, on threads, so that every stage meets many seams."""

    schema = Schema({"v": np.int64})

    def __init__(self, values, grain, threads):
        self.values, self.grain, self.threads = np.array(values, np.int64), grain, threads

    def __len__(self):
        return len(self.values)

    def gather(self, indices, columns):
        return {"v": self.values[indices]}

    def rows_per_gather(self, columns):
        return self.grain


class Blocks(Stream):
    schema = Table.schema

    def __init__(self, values, grain):
        self.values, self.grain = np.array(values, np.int64), grain

    def blocks(self, columns):
        for start in range(0, len(self.values), self.grain):
            yield {"v": self.values[start : start + self.grain].copy()}


class Chunks(ChunkedTable):
    """Its chunks enter orders and states, so unlike other seams they are always the same."""

    schema = Table.schema

    def __init__(self, values, threads):
        self.chunks, self.threads = np.split(np.array(values, np.int64), [3, 3, 4, 11]), threads

    @property
    def chunk_lengths(self):
        return [len(chunk) for chunk in self.chunks]

    def read_chunk(self, index, columns):
        return {"v": self.chunks[index].copy()}


@dataclass(frozen=True)
class Negate(Transform):
    def apply(self, block):
        return {"v": -block["v"]}


@dataclass(frozen=True)
class Facts:
    """What the manual's rules go by."""

    is_stream: bool = False
    is_generated: bool = False
    is_random: bool = False
    is_shuffled: bool = False
    repeats_rows: bool = False
    has_user_results: bool = False
    regroups_user_results: bool = False
    before_user_code: "Facts | None" = None
    """An order stage moves ahead of the functions that end a pipeline."""
    before_skipping_code: "Facts | None" = None
    """A shuffle also moves ahead of those that skip rows."""

    def then(self, **changes):
        return replace(self, before_user_code=None, before_skipping_code=None, **changes)

    def mapped(self, **changes):
        return replace(
            self,
            has_user_results=True,
            before_user_code=self.before_user_code or self,
            before_skipping_code=self.before_skipping_code or self,
            **changes,
        )

    def skipping(self):
        regrouped = self.mapped(is_stream=True, regroups_user_results=True)
        return replace(regrouped, before_user_code=None)

    def regrouped(self):
        return self.then(is_stream=True, regroups_user_results=self.has_user_results)

    def cached(self):
        stored = {"is_generated": False, "has_user_results": False, "regroups_user_results": False}
        return None if self.is_random else self.then(is_stream=False, **stored)

    def reordered(self, base="before_user_code", **changes):
        """The facts after a stage that needs a table, or None if it is refused."""
        below = getattr(self, base) or self
        if below.is_stream and (
            below.is_generated or below.is_random or below.regroups_user_results
        ):
            return None
        return self.ahead_of_user_code(base, is_stream=False, **changes)

    def ahead_of_user_code(self, base, is_stream, **changes):
        moved = replace(self, is_stream=is_stream, **changes)
        below = getattr(self, base)
        if below is None:
            return moved.then()
        if base == "before_skipping_code" and self.before_user_code is not below:
            moved = replace(moved, is_stream=True)  # A function that skips rows follows.
        earlier = {
            name: replace(own, is_stream=is_stream or own is not below, **changes)
            for name in ("before_user_code", "before_skipping_code")
            if (own := getattr(self, name)) is not None
        }
        if base == "before_user_code" and self.before_skipping_code is not below:
            earlier["before_skipping_code"] = earlier[base]
        return replace(moved, **earlier)

    def joined(self, other, **changes):
        names = [name for name, value in vars(Facts()).items() if value is False]
        return self.then(**{n: getattr(self, n) or getattr(other, n) for n in names} | changes)


def source(rng, seams, first=0):
    values = list(range(first, first + rng.choice([0, 1, 2, 5, 9, 16, 23, 40])))
    grain, threads = seams.choice([1, 2, 3, 7, 100]), seams.choice([1, 2])
    rows = [{"v": v} for v in values]
    make, facts = rng.choice(
        [
            (lambda: from_arrays({"v": np.array(values, np.int64)}), Facts()),
            (lambda: from_source(Table(values, grain, threads)), Facts()),
            (lambda: from_source(Table(values, grain, threads)), Facts()),
            (lambda: from_source(Blocks(values, grain)), Facts(is_stream=True)),
            (lambda: from_source(Chunks(values, threads)), Facts(is_stream=True)),
            (
                lambda: GeneratorDataset(lambda: iter(rows), ["v"], [np.int64]),
                Facts(is_stream=True, is_generated=True, has_user_results=True),
            ),
            (lambda: GeneratorDataset(rows, ["v"], [np.int64], shuffle=False), Facts()),
        ]
    )
    return make(), values, facts


def same_rows(before):
    return lambda after: sorted(after) == sorted(before)


def stages_after(rng, seams, ds, rows, facts):
    """Each stage's call, its rows or a check of them, and its facts or None if it is refused."""
    n, seed = rng.randint(0, 12), rng.randint(0, 3)
    other, others, other_facts = source(rng, seams, 1000)
    picks = [rng.randrange(len(rows)) for _ in range(n * bool(rows))]
    shuffled = {"is_random": True, "is_shuffled": True}
    filtered, both = facts.then(is_stream=True), facts.joined(other_facts)
    # A random function that an order has moved ahead of draws for other positions.
    is_redrawn = "random_map" in repr(ds)
    all_rows = (lambda after: len(after) == len(rows)) if is_redrawn else same_rows(rows)
    if is_redrawn and facts.before_user_code is not facts.before_skipping_code:
        all_rows = lambda after: True  # noqa: E731
    half = int(len(rows) / 2 + 0.5)
    can_split = not (facts.is_shuffled or facts.repeats_rows)

    def is_a_half(after):
        return len(after) == half and (is_redrawn or not Counter(after) - Counter(rows))

    def ends_with_one(after):
        missing = [Counter(part) - Counter(after) for part in (rows, others)]
        return not Counter(after) - Counter(rows + others) and not all(missing)

    stages = {
        "take": (lambda: ds.take(n * 2), rows[: n * 2], facts.then()),
        "skip": (lambda: ds.skip(n), rows[n:], None if facts.is_shuffled else facts.then()),
        "map": (lambda: ds.map(lambda v: v + 1, "v"), [v + 1 for v in rows], facts.mapped()),
        "map_batches": (
            lambda: ds.map_batches(lambda v: v * 2, "v"),
            [v * 2 for v in rows],
            facts.mapped(),
        ),
        "map on a thread": (
            lambda: ds.map(lambda v: v + 3, "v", executor="thread"),
            [v + 3 for v in rows],
            facts.mapped(),
        ),
        "apply": (lambda: ds.apply(Negate()), [-v for v in rows], facts.mapped()),
        "random_map": (
            lambda: ds.random_map(lambda v, g: v * 10 + g.integers(10), "v"),
            lambda after: [v // 10 for v in after] == rows,
            facts.mapped(is_random=True),
        ),
        "random_map_batches": (
            lambda: ds.random_map_batches(lambda v, g: v * 10 + g.integers(10, size=len(v)), "v"),
            lambda after: [v // 10 for v in after] == rows,
            facts.mapped(is_random=True),
        ),
        "map that skips": (
            lambda: ds.map(lambda v: v + 0 // int(v % 5), "v", on_error="skip"),
            [v for v in rows if v % 5],
            facts.skipping(),
        ),
        "flat_map": (
            lambda: ds.flat_map(lambda v: [v] * (v % 3), "v"),
            [v for v in rows for _ in range(v % 3)],
            facts.mapped().regrouped(),
        ),
        "filter": (lambda: ds.filter(lambda v: v % 3, "v"), [v for v in rows if v % 3], filtered),
        "filter_batches": (
            lambda: ds.filter_batches(lambda v: v % 4 > 0, "v"),
            [v for v in rows if v % 4],
            filtered,
        ),
        "drop_missing": (lambda: ds.drop_missing(), rows, filtered),
        "unbatch": (lambda: ds.batch(n + 1).unbatch(), rows, facts.regrouped()),
        "drop_remainder": (
            lambda: ds.batch(n + 1, True).unbatch(),
            rows[: len(rows) // (n + 1) * (n + 1)],
            facts.regrouped(),
        ),
        "cache": (lambda: ds.cache(), rows, facts.cached()),
        "prefetch": (lambda: ds.prefetch(2), rows, facts.then()),
        "concat": (lambda: ds.concat(other), rows + others, both),
        "concat after": (lambda: other.concat(ds), others + rows, both),
        "zip": (lambda: ds.zip(other.rename(v="w")).select("v"), rows[: len(others)], both),
        "sample": (
            lambda: ds.sample(picks),
            (lambda after: len(after) == len(picks)) if is_redrawn else [rows[i] for i in picks],
            facts.reordered(repeats_rows=facts.repeats_rows or len(set(picks)) < len(picks)),
        ),
        "random sample": (
            lambda: ds.sample(RandomSampler(seed=seed)),
            all_rows,
            facts.reordered(**shuffled),
        ),
        "shuffle": (
            lambda: ds.shuffle(seed=seed),
            all_rows,
            facts.reordered("before_skipping_code", **shuffled),
        ),
        "block shuffle": (
            lambda: ds.shuffle(seed=seed, block_rows=n + 1),
            all_rows,
            facts.reordered("before_skipping_code", **shuffled),
        ),
        "buffer shuffle": (
            lambda: ds.shuffle(n + 1, seed=seed),
            all_rows,
            facts.ahead_of_user_code("before_user_code", is_stream=True, **shuffled),
        ),
        "mix": (
            lambda: ds.mix([other], [1, 2], seed=seed),
            same_rows(rows + others),
            facts.joined(other_facts, is_stream=True, **shuffled),
        ),
        "mix until one ends": (
            lambda: ds.mix([other], seed=seed, stop="first"),
            ends_with_one,
            facts.joined(other_facts, is_stream=True, **shuffled),
        ),
        "repeat": (
            lambda: ds.repeat(2),
            lambda after: after[: len(rows)] == rows and (facts.is_random or after == rows * 2),
            facts.then(repeats_rows=True),
        ),
        "no repeat": (lambda: ds.repeat(0), [], facts.then(repeats_rows=True)),
    }
    if len(rows) > 1:
        split = facts.reordered() if can_split else None
        stages["split"] = lambda: ds.split(0.5, seed=seed)[0], is_a_half, split
    return stages


def values(elements):
    return [np.asarray(element["v"]).tolist() for element in elements]


def pipeline(seed, seams_seed=0, outcomes=None):
    rng, seams = random.Random(seed), random.Random(seams_seed * 7919 + seed)
    ds, rows, facts = source(rng, seams)
    for _ in range(rng.randint(1, 5)):
        stages = stages_after(rng, seams, ds, rows, facts)
        name = rng.choice(list(stages))
        add, expected, later_facts = stages[name]
        if outcomes is not None and len(rows) > 1:
            outcomes[name, later_facts is not None] += 1
        if later_facts is None:
            with pytest.raises(PipelineError):
                add()
            continue
        ds, facts = add(), later_facts
        rows = values(ds.iterator(epoch=1))
        assert expected(rows) if callable(expected) else rows == expected, ds
        assert facts.is_stream or has_length(ds), ds
    return ds, rows, rng


def has_length(ds):
    try:
        len(ds)
    except TypeError:
        return False
    return True


def steps(rows, ranks, size, drop_remainder):
    """The batches of each rank, or None where equal steps are impossible."""
    edges = [*range(0, len(rows), ranks * size), len(rows)]
    tail = len(rows) % (ranks * size)
    if tail and drop_remainder:
        edges.pop()
    elif 0 < tail < ranks:
        if size == 1 or len(edges) == 2:
            return None
        edges[-2] = len(rows) - ranks
    spans = [range(a, b) for a, b in pairwise(edges)]
    return [[[rows[i] for i in span if i % ranks == r] for span in spans] for r in range(ranks)]


def states_of(iterator):
    states = [iterator.state_dict()]
    states += [iterator.state_dict() for _ in iterator]
    return json.loads(json.dumps(states))


SEEDS = range(160)


def test_every_stage_is_tried_and_every_rule_refuses():
    outcomes = Counter()
    for seed in SEEDS:
        pipeline(seed, outcomes=outcomes)
    rng = random.Random(0)
    names = stages_after(rng, rng, from_arrays({"v": [1, 2]}), [1, 2], Facts())
    assert [name for name in names if outcomes[name, True] < 2] == []
    refused = {name for name, is_allowed in outcomes if not is_allowed}
    assert refused >= {"skip", "cache", "sample", "shuffle", "split"}


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_and_length_do_not_depend_on_seams(seed):
    ds, rows, _ = pipeline(seed)
    assert pipeline(seed, seams_seed=1)[1] == rows
    assert not has_length(ds) or len(ds) == len(rows)


@pytest.mark.parametrize("seed", SEEDS)
def test_resume_at_every_row(seed):
    ds, rows, _ = pipeline(seed)
    rebuilt = pipeline(seed, seams_seed=1)[0]
    states = states_of(ds.iterator(epoch=1))
    assert states == states_of(rebuilt.iterator(epoch=1)), ds
    for count, state in enumerate(states):
        assert values(rebuilt.iterator(state=state)) == rows[count:], (ds, count)


@pytest.mark.parametrize("seed", SEEDS)
def test_shards_take_equal_steps_and_resume(seed):
    ds, rows, rng = pipeline(seed)
    ranks, size, drop = rng.randint(1, 4), rng.randint(1, 5), rng.random() < 0.3
    expected = steps(rows, ranks, size, drop)
    all_states = []
    for rank in range(ranks):
        assert values(ds.shard(ranks, rank).iterator(epoch=1)) == rows[rank::ranks]
        batches = ds.shard(ranks, rank).batch(size, drop)
        if expected is None:
            with pytest.raises(PipelineError, match="same number of batches"):
                list(batches.iterator(epoch=1))
            continue
        assert values(batches.iterator(epoch=1)) == expected[rank], batches
        all_states.append(states_of(batches.iterator(epoch=1)))
        for count, state in enumerate(all_states[0]):
            assert values(batches.iterator(state=state)) == expected[rank][count:], (batches, count)
    assert all(states == all_states[0] for states in all_states)


@pytest.mark.parametrize("seed", SEEDS)
def test_resume_with_other_ranks_and_batch_size(seed):
    ds, rows, rng = pipeline(seed)
    ranks, size = rng.randint(1, 3), rng.randint(2, 4)
    later_ranks, later_size = rng.randint(1, 3), rng.randint(2, 4)
    before = steps(rows, ranks, size, False)
    if before is None:
        ranks, before = 1, steps(rows, 1, size, False)
    for count, state in enumerate(states_of(ds.shard(ranks, 0).batch(size).iterator(epoch=1))):
        seen = [v for batches in before for batch in batches[:count] for v in batch]
        if not seen and len(rows) < later_ranks:
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            after = [
                values(ds.shard(later_ranks, rank).batch(later_size).iterator(state=state))
                for rank in range(later_ranks)
            ]
        assert len({len(batches) for batches in after}) == 1
        if 0 < len(rows) - len(seen) < later_ranks:
            assert "too few" in str(caught[0].message)
        else:
            rest = [v for batches in after for batch in batches for v in batch]
            assert sorted(seen + rest) == sorted(rows), (ds, count)


TOKENS, PADDING = Tensor((None,), np.int64), 10**15


def as_tokens(v):
    return [v] * (v % 5)


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_pack_after_any_stages(seed):
    def packs(seams_seed):
        ds, rows, rng = pipeline(seed, seams_seed)
        strategy = rng.choice(["concat", "best_fit"])
        options = {"strategy": strategy, "too_long": "split", "padding_values": PADDING}
        tokens = ds.map(as_tokens, "v", output_types=TOKENS)
        return tokens.pack("v", 3, **options), [*chain(*map(as_tokens, rows))], strategy

    (ds, tokens, strategy), rebuilt = packs(0), packs(1)[0]
    found = values(ds.iterator(epoch=1))
    items = [v for pack in found for v in pack if v != PADDING]
    assert items == tokens if strategy == "concat" else sorted(items) == sorted(tokens), ds
    assert not has_length(ds) or len(ds) == len(found)
    states = states_of(ds.iterator(epoch=1))
    for count in range(0, len(states), len(states) // 4 + 1):
        assert values(rebuilt.iterator(state=states[count])) == found[count:], (ds, count)


@pytest.mark.parametrize("seed", SEEDS[1::2])
def test_batch_by_length_after_any_stages(seed):
    ds, rows, rng = pipeline(seed)
    ranks = rng.randint(1, 3) if len(rows) > 5 else 1
    tokens = ds.map(lambda row: row | {"ids": as_tokens(row["v"])}, output_types={"ids": TOKENS})
    parts = [tokens.shard(ranks, rank).batch_by_length("ids", 12) for rank in range(ranks)]
    found = [values(part.iterator(epoch=1)) for part in parts]
    assert len({len(batches) for batches in found}) == 1
    assert sorted(chain(*chain(*found))) == sorted(rows), ds
    count = rng.randint(0, len(found[0]))
    state = states_of(parts[0].iterator(epoch=1))[count]
    assert values(parts[-1].iterator(state=state)) == found[-1][count:], (ds, count)
