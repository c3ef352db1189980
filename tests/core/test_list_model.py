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


TABLE = {"is_stream": False, "is_sequential": False}
SEQUENTIAL = {"is_stream": True, "is_sequential": True}
SHUFFLED = {"is_random": True, "is_shuffled": True}


@dataclass(frozen=True)
class Facts:
    """What the manual's rules go by."""

    is_stream: bool = False
    is_sequential: bool = False
    """Whether, if it is a stream, only a cache could give its rows in another order."""
    has_chunks: bool = False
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

    def regrouped(self, **changes):
        has_results = self.has_user_results
        return self.then(**SEQUENTIAL, regroups_user_results=has_results, **changes)

    @property
    def is_indexable(self):
        return not (self.is_stream and (self.is_sequential or self.regroups_user_results))

    def cached(self):
        stored = {"is_generated": False, "has_user_results": False, "regroups_user_results": False}
        return None if self.is_random else self.then(**TABLE, **stored)

    def reordered(self, base="before_user_code", **changes):
        """The facts after a stage that needs a table, or None if it is refused."""
        below = getattr(self, base) or self
        if below.is_stream and (
            below.is_generated or below.is_random or below.regroups_user_results
        ):
            return None
        return self.ahead_of_user_code(base, **TABLE, **changes)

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
            (lambda: from_source(Blocks(values, grain)), Facts(**SEQUENTIAL)),
            (lambda: from_source(Chunks(values, threads)), Facts(is_stream=True, has_chunks=True)),
            (
                lambda: GeneratorDataset(lambda: iter(rows), ["v"], [np.int64]),
                Facts(**SEQUENTIAL, is_generated=True, has_user_results=True),
            ),
            (lambda: GeneratorDataset(rows, ["v"], [np.int64], shuffle=False), Facts()),
        ]
    )
    return make(), values, facts


def same_rows(before):
    return lambda after: sorted(after) == sorted(before)


def all_rows_of(ds, rows, facts):
    """A random function that an order has moved ahead of draws for other positions."""
    if "random_map" not in repr(ds):
        return same_rows(rows)
    if facts.before_user_code is not facts.before_skipping_code:
        return lambda after: True
    return lambda after: len(after) == len(rows)


def stages_after(rng, seams, ds, rows, facts):
    """Each stage's call, its rows or a check of them, and its facts or None if it is refused."""
    n, seed = rng.randint(0, 12), rng.randint(0, 3)
    other, others, other_facts = source(rng, seams, 1000)
    picks = [rng.randrange(len(rows)) for _ in range(n * bool(rows))]
    filtered, both = facts.then(is_stream=True), facts.joined(other_facts)
    is_redrawn, all_rows = "random_map" in repr(ds), all_rows_of(ds, rows, facts)
    half = int(len(rows) / 2 + 0.5)
    can_split = not (facts.is_shuffled or facts.repeats_rows)

    def is_a_half(after):
        return len(after) == half and (is_redrawn or not Counter(after) - Counter(rows))

    def ends_with_one(after):
        missing = [Counter(part) - Counter(after) for part in (rows, others)]
        return not Counter(after) - Counter(rows + others) and not all(missing)

    stages = {
        "take": (lambda: ds.take(n * 2), rows[: n * 2], facts.then(is_sequential=facts.is_stream)),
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
            facts.reordered(**SHUFFLED),
        ),
        "shuffle": (
            lambda: ds.shuffle(seed=seed),
            all_rows,
            facts.reordered("before_skipping_code", **SHUFFLED),
        ),
        "block shuffle": (
            lambda: ds.shuffle(seed=seed, block_rows=n + 1),
            all_rows,
            facts.reordered("before_skipping_code", **SHUFFLED),
        ),
        "buffer shuffle": (
            lambda: ds.shuffle(n + 1, seed=seed),
            all_rows,
            facts.ahead_of_user_code("before_user_code", **SEQUENTIAL, **SHUFFLED),
        ),
        "mix": (
            lambda: ds.mix([other], [1, 2], seed=seed),
            same_rows(rows + others),
            facts.joined(other_facts, **SEQUENTIAL, **SHUFFLED),
        ),
        "mix until one ends": (
            lambda: ds.mix([other], seed=seed, stop="first"),
            ends_with_one,
            facts.joined(other_facts, **SEQUENTIAL, **SHUFFLED),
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


TOKENS, PADDING = Tensor((None,), np.int64), 10**15
CHANGE_ORDER = ("shuffle", "sample", "mix", "repeat", "zip", "split", "folds", "pack")


def as_tokens(v):
    return [v] * (v % 5)


def with_tokens(ds):
    return ds.map(lambda row: row | {"ids": as_tokens(row["v"])}, output_types={"ids": TOKENS})


def as_numbers(ds, width):
    """One number for each row of `width` items, which also tells their order."""
    return ds.select("v").map_batches(lambda v: v @ np.arange(1, width + 1), "v")


def as_number(items):
    return sum(place * v for place, v in enumerate(items, 1))


def has_had(earlier, *words):
    return any(word in name for name in earlier for word in words)


def planned_stages_after(rng, ds, rows, facts, earlier):
    """As `stages_after`, for the stages that plan from their input's chunks, lengths or values."""
    n, stride, seed = rng.randint(1, 4), rng.randint(1, 3), rng.randint(0, 3)
    windows = [as_number(rows[i : i + n]) for i in range(0, len(rows) - n + 1, stride)]
    has_gaps = has_had(earlier, "drop_missing", "repeat", "split", "folds")
    whole = facts.then().reordered() if not (facts.is_shuffled or has_gaps) else None
    stages = {
        "batch_by_length": (
            lambda: with_tokens(ds).batch_by_length("ids", 12, seed=seed).select("v").unbatch(),
            same_rows(rows),
            facts.mapped().regrouped(**SHUFFLED),
        )
    }
    # After a split in time, windows reach back before their part.
    if (windows or not rows) and not has_had(earlier, "in time"):
        stages["window"] = (
            lambda: as_numbers(ds.window("v", n, stride=stride), n),
            windows,
            whole and whole.mapped(),
        )
    if not (facts.has_chunks and has_had(earlier, *CHANGE_ORDER)):
        stages["chunk shuffle"] = (
            lambda: ds.shuffle(seed=seed, chunks=n),
            all_rows_of(ds, rows, facts),
            facts.reordered("before_skipping_code", **SHUFFLED),
        )
    if not facts.is_random:
        items, lists = [*chain(*map(as_tokens, rows))], facts.mapped()
        packs = (lists.then().reordered() if facts.is_indexable else lists.regrouped()).mapped()

        def pack(strategy):
            tokens = ds.map(as_tokens, "v", output_types=TOKENS)
            return tokens.pack("v", n, strategy=strategy, too_long="split")

        stages["pack"] = (
            lambda: as_numbers(pack("concat"), n),
            [as_number(items[i : i + n]) for i in range(0, len(items), n)],
            packs,
        )
        stages["best-fit pack"] = (
            lambda: pack("best_fit").select("v").map_batches(lambda v: v.sum(axis=1), "v"),
            lambda after: sum(after) == sum(items),
            packs,
        )
    if len(set(rows)) > 8 and not has_had(earlier, "random_map"):
        stages |= splits_after(rng, ds, rows, facts, earlier)
    return stages


def splits_after(rng, ds, rows, facts, earlier):
    """Which rows a part has must depend on their values alone, not on the stages before it."""
    seed, part, fold = rng.randint(0, 3), rng.randrange(2), rng.randrange(3)
    cut, plain = rng.choice(sorted(set(rows))[3:]), from_arrays({"v": rows})
    can_split = not (facts.is_shuffled or facts.repeats_rows or "window" in earlier)
    by_share = facts.reordered() if can_split else None
    is_table = (facts.before_user_code or facts).is_indexable
    by_value = by_share if is_table or not can_split else facts.then(is_stream=True)

    def like_a_plain_table(choose, later_facts):
        return lambda: choose(ds), values(choose(plain)), later_facts

    in_part = [v for v in rows if (v >= cut if part else v < cut - 1)]
    stages = {
        "split in time": (lambda: ds.split(by="v", at=cut, gap=1)[part], in_part, by_value),
        "split by group": like_a_plain_table(
            lambda d: d.split(0.5, group="v", seed=seed)[part], by_share
        ),
        "folds": like_a_plain_table(lambda d: d.folds(3, seed=seed)[fold][part], by_share),
        "folds in time": like_a_plain_table(lambda d: d.folds(2, by="v")[fold % 2][part], by_share),
    }
    if "split by key" not in earlier:  # A second one hashes anew.
        stages["split by key"] = like_a_plain_table(
            lambda d: d.split(0.5, key="v", seed=seed)[part], by_value
        )
    return stages


def values(elements):
    return [np.asarray(element["v"]).tolist() for element in elements]


def pipeline(seed, seams_seed=0, outcomes=None):
    rng, seams = random.Random(seed), random.Random(seams_seed * 7919 + seed)
    ds, rows, facts = source(rng, seams)
    if seed in PLANNED_SEEDS and len(rows) < 9:  # Splits need some rows.
        ds, rows, facts = source(rng, seams)
    earlier = []
    for _ in range(rng.randint(1, 5)):
        if seed in PLANNED_SEEDS and rng.random() < 0.5:
            stages = planned_stages_after(rng, ds, rows, facts, earlier)
        else:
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
        earlier.append(name)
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


SEEDS = range(260)
PLANNED_SEEDS = SEEDS[160:]


def test_every_stage_is_tried_and_every_rule_refuses():
    outcomes = Counter()
    for seed in SEEDS:
        pipeline(seed, outcomes=outcomes)
    rng = random.Random(0)
    names = stages_after(rng, rng, from_arrays({"v": [1, 2]}), [1, 2], Facts())
    rows = list(range(20))
    names |= planned_stages_after(rng, from_arrays({"v": rows}), rows, Facts(), [])
    assert [name for name in names if outcomes[name, True] < 2] == []
    refused = {name for name, is_allowed in outcomes if not is_allowed}
    assert refused >= {"skip", "cache", "sample", "shuffle", "split", "chunk shuffle", "window"}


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


def test_zip_with_a_generator_that_has_shown_no_columns():
    nothing = GeneratorDataset(lambda: iter([]), ["v"]).map(lambda row: row)
    assert list(nothing.zip(from_arrays({"w": [1]})).select("v").batch(2)) == []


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
    parts = [with_tokens(ds).shard(ranks, rank).batch_by_length("ids", 12) for rank in range(ranks)]
    found = [values(part.iterator(epoch=1)) for part in parts]
    assert len({len(batches) for batches in found}) == 1
    assert sorted(chain(*chain(*found))) == sorted(rows), ds
    count = rng.randint(0, len(found[0]))
    state = states_of(parts[0].iterator(epoch=1))[count]
    assert values(parts[-1].iterator(state=state)) == found[-1][count:], (ds, count)
