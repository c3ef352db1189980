"""`pack` against plain lists."""

import json
import random
from collections import Counter
from itertools import chain, pairwise

import numpy as np
import pytest

from feedline.core import (
    GeneratorDataset,
    PipelineError,
    StateError,
    Stream,
    from_arrays,
    from_source,
)
from feedline.core._internal.stages.packing import pack as pack_module
from feedline.core.extend import ChunkedTable, Table
from feedline.schema import DataError, Ragged, Schema, Tensor

SCHEMA = Schema({"ids": Tensor((None,), np.int32), "labels": Tensor((None,), np.int64)})
STRATEGIES = ["concat", "best_fit"]
EOS = 1


def documents(lengths):
    """No token occurs twice, and none is padding or EOS."""
    edges = np.cumsum([2, *lengths]).tolist()
    return [list(range(start, stop)) for start, stop in pairwise(edges)]


def block(docs):
    tokens, lengths = np.array(list(chain(*docs)), np.int64), [len(doc) for doc in docs]
    columns = {"ids": tokens.astype(np.int32), "labels": -tokens}
    return {name: Ragged.from_lengths(values, lengths) for name, values in columns.items()}


class Rows(Table):
    schema = SCHEMA

    def __init__(self, docs, step, threads=1):
        self.docs, self.step, self.threads = docs, step, threads

    def __len__(self):
        return len(self.docs)

    def gather(self, indices, columns):
        return block([self.docs[index] for index in indices])

    def rows_per_gather(self, columns):
        return self.step


class Blocks(Stream):
    schema = SCHEMA

    def __init__(self, docs, step):
        self.docs, self.step = docs, step

    def blocks(self, columns):
        for start in range(0, len(self.docs), self.step):
            yield block(self.docs[start : start + self.step])


class Chunks(ChunkedTable):
    schema = SCHEMA

    def __init__(self, docs, size, threads=1):
        self.chunks = [docs[start : start + size] for start in range(0, len(docs), size)]
        self.threads, self.reads = threads, []

    @property
    def chunk_lengths(self):
        return [len(chunk) for chunk in self.chunks]

    def read_chunk(self, index, columns):
        self.reads.append(index)
        return block(self.chunks[index])


def as_lists(row):
    return {name: row[name].tolist() for name in SCHEMA}


def generated(docs):
    rows = [{"ids": doc, "labels": [-token for token in doc]} for doc in docs]
    return GeneratorDataset(lambda: iter(rows), schema=SCHEMA)


SOURCES = {
    "arrays": lambda docs, step: from_arrays(block(docs)),
    "table": lambda docs, step: from_source(Rows(docs, step, 1 + step % 2)),
    "chunks": lambda docs, step: from_source(Chunks(docs, 7, 1 + step % 2)),
    "map": lambda docs, step: from_source(Rows(docs, step)).map(as_lists),
    "cache": lambda docs, step: from_source(Blocks(docs, step)).map(as_lists).cache(),
    "filter": lambda docs, step: from_source(Chunks(docs, 7)).filter(lambda v: len(v) != 2, "ids"),
    "shuffle": lambda docs, step: from_source(Rows(docs, step)).shuffle(seed=3),
    "stream": lambda docs, step: from_source(Blocks(docs, step)),
    "generator": lambda docs, step: generated(docs),
    "buffer": lambda docs, step: from_source(Rows(docs, step)).shuffle(buffer_size=5),
    "mix": lambda docs, step: from_source(Rows(docs[::2], step)).mix(
        [from_source(Blocks(docs[1::2], step))]
    ),
}
TABLES = {"arrays", "table", "chunks", "map", "cache", "filter", "shuffle"}


def lists(elements):
    return [{name: column.tolist() for name, column in each.items()} for each in elements]


def segments(pack):
    """The pack's segments, once its other columns have been checked against them."""
    numbers = [number for number in pack["segment_ids"] if number]
    found = [
        [token for token, own in zip(pack["ids"], numbers, strict=False) if own == number]
        for number in range(1, max(numbers) + 1)
    ]
    padding = len(pack["ids"]) - len(numbers)
    assert all(found)
    assert pack["segment_ids"] == sorted(numbers) + [0] * padding
    assert pack["position_ids"] == [i for each in found for i in range(len(each))] + [0] * padding
    assert pack["ids"] == [*chain(*found)] + [0] * padding
    assert pack["labels"] == [-token for token in chain(*found)] + [-100] * padding
    return found


def end_to_end(docs, length):
    packs, room = [], 0
    for doc in docs:
        while doc:
            if not room:
                packs.append([])
                room = length
            packs[-1].append(doc[:room])
            doc, room = doc[room:], max(room - len(doc), 0)
    return packs


def best_fit(sizes, length):
    """How full each pack is."""
    packs = []
    for size in sorted(sizes, reverse=True):
        used = max((used for used in packs if used + size <= length), default=0)
        if used:
            packs.remove(used)
        packs.append(used + size)
    return sorted(packs)


class Case:
    def __init__(self, source, strategy, seed):
        rng = random.Random(f"{source} {strategy} {seed}")
        self.source, self.strategy, self.length = source, strategy, rng.choice([1, 3, 8, 13])
        self.too_long, self.has_eos = rng.choice(["split", "truncate"]), rng.random() < 0.5
        count, longest = rng.choice([1, 9, 40]), rng.choice([3, self.length, 30])
        self.docs = documents([1] + [rng.randint(0, longest) for _ in range(count)])

    def rows(self, step=3):
        return SOURCES[self.source](self.docs, step)

    def packs(self, step=3):
        return self.rows(step).pack(
            ["ids", "labels"],
            self.length,
            strategy=self.strategy,
            too_long=self.too_long,
            eos={"ids": EOS, "labels": -EOS} if self.has_eos else None,
            padding_values={"labels": -100},
        )

    def expected_documents(self, epoch):
        most = self.length - self.has_eos if self.too_long == "truncate" else None
        rows = self.rows().iterator(epoch=epoch)
        return [list(map(int, row["ids"]))[:most] + [EOS] * self.has_eos for row in rows]


@pytest.fixture(params=[(a, b, c) for a in SOURCES for b in STRATEGIES for c in range(3)], ids=str)
def case(request):
    return Case(*request.param)


def test_packs_hold_every_token_once_wherever_chunks_are_cut(case):
    ds, length = case.packs(), case.length
    for epoch in (0, 1):
        docs, packs = case.expected_documents(epoch), lists(ds.iterator(epoch=epoch))
        found = [segments(pack) for pack in packs]
        if case.strategy == "concat":
            assert found == end_to_end(docs, length)
        else:
            pieces = [doc[i : i + length] for doc in docs for i in range(0, len(doc), length)]
            assert sorted(chain(*found)) == sorted(pieces)
            if case.source in TABLES - {"chunks", "filter"}:
                used = sorted(sum(map(len, pack)) for pack in found)
                assert used == best_fit(map(len, pieces), length)
        assert lists(case.packs(step=100).iterator(epoch=epoch)) == packs
        assert case.source not in TABLES or len(ds) == len(packs)


def states_of(iterator):
    states = [iterator.state_dict(), *(iterator.state_dict() for _ in iterator)]
    return json.loads(json.dumps(states))


def test_resume_at_any_pack(case):
    packs, other = lists(case.packs().iterator(epoch=1)), case.packs(step=2)
    states = states_of(case.packs().iterator(epoch=1))
    assert states == states_of(other.iterator(epoch=1))
    for count in range(0, len(states), len(states) // 12 + 1):
        assert lists(other.iterator(state=states[count])) == packs[count:]
        assert case.source not in TABLES or states[count]["marks"] is None


def test_ranks_share_the_same_packs_in_equal_steps(case):
    packs = [pack["ids"] for pack in lists(case.packs().iterator(epoch=1))]
    ranks = min(len(packs), 3)
    parts = [case.packs().shard(ranks, rank).batch(2) for rank in range(ranks)]
    batches = [[batch["ids"] for batch in lists(part.iterator(epoch=1))] for part in parts]
    assert len({len(own) for own in batches}) == 1
    assert [[*chain(*own)] for own in batches] == [packs[rank::ranks] for rank in range(ranks)]


@pytest.mark.parametrize("source", sorted(TABLES))
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("options", [{}, {"block_rows": 3}, {"chunks": 2}], ids=str)
def test_any_shuffle_gives_the_same_packs(source, strategy, options):
    packs = Case(source, strategy, 3).packs()
    shuffled = lists(packs.shuffle(**options).iterator(epoch=0))
    assert sorted(shuffled, key=str) == sorted(lists(packs.iterator(epoch=0)), key=str)


def lognormal(count, most, seed=0):
    return np.clip(np.random.default_rng(seed).lognormal(0, 0.8, count) * most / 9, 1, most)


@pytest.mark.parametrize("source", ["arrays", "stream"])
def test_best_fit_leaves_little_padding(source):
    docs = documents(lognormal(8000, 128).astype(int))
    packs = SOURCES[source](docs, 500).pack("ids", 128, strategy="best_fit").to_arrays()["ids"]
    assert np.count_nonzero(packs) == sum(map(len, docs)) > 0.99 * packs.size


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_rank_reads_only_its_share_of_chunks(strategy):
    docs, tokens = documents(lognormal(1600, 32).astype(int)), []
    for rank in range(4):
        source = Chunks(docs, 50)
        packs = from_source(source).pack(["ids", "labels"], 32, strategy=strategy)
        len(packs)
        assert sorted(source.reads) == list(range(32))
        source.reads.clear()
        for batch in packs.shuffle(chunks=4).shard(4, rank).batch(4):
            tokens += batch["ids"][batch["segment_ids"] > 0].tolist()
            assert (batch["labels"] == -batch["ids"]).all()
        assert len(source.reads) <= 32 // 4 + 2
    assert sorted(tokens) == list(chain(*docs))


class CountedChunks(Chunks):
    """It knows its items, as Parquet does."""

    def __init__(self, docs, size, threads=1, unknown=()):
        super().__init__(docs, size, threads)
        self.items = [sum(map(len, chunk)) for chunk in self.chunks]
        self.unknown, self.head_rows = unknown, 0

    def chunk_items(self, column):
        return [None if i in self.unknown else count for i, count in enumerate(self.items)]

    def read_head(self, index, columns, rows):
        self.head_rows += len(self.chunks[index][:rows])
        return block(self.chunks[index][:rows])


@pytest.mark.parametrize("seed", range(20))
def test_counts_of_items_give_the_same_packs_as_a_pass(seed, monkeypatch):
    monkeypatch.setattr(pack_module, "_FEW_ITEMS", 3000 if seed % 2 else 1 << 26)
    draw = random.Random(seed)
    sizes = draw.choice([[0, 0, 0, 1], [0, 1, 5, 90], [1] * 60 + [200], [8, 16]])
    docs, size = documents(draw.choices(sizes, k=600)), draw.choice([1, 3, 150])
    options = {"length": draw.choice([16, 100]), "eos": draw.choice([None, 7]), "too_long": "split"}
    counted, passed = (
        from_source(source)
        .rename({"ids": "labels", "labels": "ids"})
        .pack(["ids", "labels"], **options)
        for source in (CountedChunks(docs, size, 1 + seed % 3, [1]), Chunks(docs, size))
    )
    assert len(counted) == len(passed)
    assert as_lists(counted[-1]) == as_lists(passed[-1])
    for stages in [
        lambda ds: ds,
        lambda ds: ds.shuffle(chunks=4).shard(2, 1),
        lambda ds: ds.shuffle(),
    ]:
        assert lists(stages(counted)) == lists(stages(passed))
    iterator = iter(passed.shuffle(chunks=2))
    next(iterator)
    resumed = counted.shuffle(chunks=2).iterator(state=iterator.state_dict())
    assert lists(resumed) == lists(iterator)


def test_with_counts_of_items_no_rank_reads_all_tokens():
    source = CountedChunks(documents(lognormal(6400, 32).astype(int)), 200)
    assert lists(from_source(source).pack("ids", 32).shuffle(chunks=4).shard(4, 1))
    assert len(source.reads) <= 32 // 4 + 2
    assert source.head_rows <= 25 * len(source.reads)


@pytest.mark.parametrize("options", [{}, {"chunks": 2}], ids=str)
@pytest.mark.parametrize("change", [-1, 1])
def test_a_wrong_count_of_items_raises(options, change):
    source = CountedChunks(documents([3] * 300), 100)
    source.items[1] += change
    with pytest.raises(DataError, match=f"chunk 1 .* 300 items .* but {300 + change} were"):
        lists(from_source(source).pack("ids", 8).shuffle(**options))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_an_index_keeps_the_plan_for_other_ranks(strategy):
    docs, facts = documents(lognormal(1600, 32).astype(int)), {}

    def keep_fact(name, find):
        key = json.dumps(name)
        facts[key] = facts.get(key) or find()
        return facts[key]

    def own_packs(source, **options):
        packs = from_source(source).pack(["ids", "labels"], 40, strategy=strategy, **options)
        return lists(packs.shuffle(chunks=4).shard(4, 1))

    for options in [{}, {"eos": 1}]:
        for _ in range(2):
            source = Chunks(docs, 50)
            source.keep_fact = keep_fact
            assert own_packs(source, **options) == own_packs(Chunks(docs, 50), **options)
        assert len(source.reads) <= 32 // 4 + 3  # The fingerprint reads one.


def test_a_state_is_refused_where_other_chunks_give_other_packs():
    docs = documents(lognormal(400, 32).astype(int))
    first, second = (
        from_source(Chunks(docs, size)).pack("ids", 32, strategy="best_fit") for size in (50, 80)
    )
    with pytest.raises(StateError):
        second.iterator(state=iter(first).state_dict())


def test_a_pass_in_order_reads_each_small_chunk_once():
    source = Chunks(documents([60] * 30_000), 100, threads=3)
    len(from_source(source).pack("ids", 64))
    assert sorted(source.reads) == list(range(300))


def test_tiny_chunks_are_fitted_together():
    packs = from_source(Chunks(documents([4] * 64), 1)).pack("ids", 16, strategy="best_fit")
    assert len(packs) == 16


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_stream_resumes_without_replay(strategy):
    def pipeline():
        rows = from_arrays(block(documents(lognormal(4000, 8).astype(int) + 1)))
        mixed = rows.repeat().mix([rows.repeat()])
        return mixed.pack("ids", 9, strategy=strategy).batch(50)

    first = iter(pipeline())
    for _ in range(60):
        next(first)
    state = json.loads(json.dumps(first.state_dict()))
    expected = lists(next(first) for _ in range(12))
    resumed = pipeline().iterator(state=state)
    assert lists(next(resumed) for _ in range(12)) == expected
    own_position, row = state["marks"][2][:2]
    assert 3000 - 256 * 2 < own_position <= 3000 < row


def test_best_fit_on_a_stream_resumes_across_buffers():
    def packs(step):
        docs = documents(random.Random(0).choices([0, 1, 2, 3], k=1800))
        return from_source(Blocks(docs, step)).pack("ids", 3, strategy="best_fit")

    expected, states = lists(packs(7)), states_of(iter(packs(7)))
    assert states == states_of(iter(packs(5000)))
    starts = [count for count, state in enumerate(states) if (state["marks"] or [0])[0] == count]
    assert len(starts) > 3
    for count in {max(start + step, 0) for start in starts[:-1] for step in (-1, 0, 1)}:
        assert lists(packs(100).iterator(state=states[count])) == expected[count:]


@pytest.mark.parametrize("source", ["arrays", "stream"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_row_that_is_too_long_raises(source, strategy):
    rows = SOURCES[source](documents([2, 4, 5]), 2)
    with pytest.raises(DataError, match=r"row 2 has 5 items in column 'ids'.*too_long='split'"):
        list(rows.pack("ids", 4, strategy=strategy))
    with pytest.raises(DataError, match="row 1 has 5 items with its eos"):
        list(rows.pack("ids", 4, strategy=strategy, eos=1))


@pytest.mark.parametrize("source", ["arrays", "stream"])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("lengths", [[], [0, 0]], ids=str)
def test_nothing_to_pack(source, strategy, lengths):
    packs = SOURCES[source](documents(lengths), 1).pack("ids", 4, strategy=strategy)
    assert list(packs) == []
    assert packs.to_arrays()["ids"].shape == (0, 4)


@pytest.mark.parametrize("change", [-1, 1])
def test_lengths_that_change_after_the_plan_raise(change):
    length = [3]
    packs = from_arrays({"n": range(9)}).map(lambda n: [n] * length[0], "n").pack("n", 4)
    assert len(packs) == 7
    length[0] += change
    with pytest.raises(PipelineError, match=r"a length of 3 in row 0, which now has.*random_map"):
        list(packs)


def test_lengths_from_random_map_are_packed_anew_in_each_epoch():
    rows = from_arrays({"n": range(1, 50)}).random_map(lambda n, rng: [n] * rng.integers(5), "n")
    for epoch in (0, 1):
        tokens = [token for row in rows.iterator(epoch=epoch) for token in row["n"]]
        packs = lists(rows.pack("n", 6).iterator(epoch=epoch))
        assert [token for pack in packs for token in pack["n"] if token] == tokens


def test_ranks_refuse_a_stream_whose_lengths_are_left_to_chance():
    rows = from_source(Blocks(documents([9] * 400), 50))
    packs = rows.map(lambda ids: ids[: random.randrange(9)], "ids").pack("ids", 9)
    with pytest.raises(PipelineError, match="ranks would disagree"):
        list(packs.shard(2, 0))


def test_a_state_is_refused_once_the_lengths_have_changed():
    def packs(times):
        return from_arrays({"n": range(9)}).map(lambda n: [n] * times, "n").cache().pack("n", 4)

    state = states_of(iter(packs(2)))[2]
    assert len(list(packs(2).iterator(state=state))) == 3
    with pytest.raises(StateError):
        packs(3).iterator(state=state)


def test_pack_after_shard_needs_uneven_ranks():
    rows = from_arrays(block(documents([1, 4] * 5)))
    with pytest.raises(PipelineError, match="Put pack before shard"):
        rows.shard(2, 0).pack("ids", 4).batch(2)
    parts = [rows.shard(2, rank, even=False).pack("ids", 4).batch(2) for rank in (0, 1)]
    assert [np.count_nonzero(part.to_arrays()["ids"]) for part in parts] == [5, 20]


def test_one_eos_ends_ids_labels_and_masks():
    rows = from_arrays(
        {"ids": [[5, 6], [7]], "labels": [[-100, 6], [7]], "loss_mask": [[False, True], [True]]}
    )
    (pack,) = lists(rows.pack(list(rows.schema), 6, eos=9, padding_values={"labels": -100}))
    assert pack["ids"] == [5, 6, 9, 7, 9, 0]
    assert pack["labels"] == [-100, 6, 9, 7, 9, -100]
    assert pack["loss_mask"] == [False, True, True, True, True, False]
    with pytest.raises(PipelineError, match=r"eos=\{'ids': 9, 'weights': \.\.\.\}"):
        rows.rename(labels="weights").pack(["ids", "weights"], 6, eos=9)


@pytest.mark.parametrize(
    "option", [{"eos": 70_000}, {"padding_values": -100}, {"eos": 1.5}], ids=str
)
def test_a_value_that_the_dtype_cannot_hold_raises(option):
    rows = from_arrays({"ids": np.ones((2, 3), np.uint16)})
    with pytest.raises(DataError, match=r"for column 'ids'.*uint16"):
        list(rows.pack("ids", 8, **option))


def test_items_may_be_arrays():
    frames = np.arange(10, dtype=np.float16).reshape(5, 2)
    packs = from_arrays({"x": Ragged(frames, [0, 3, 5])}).pack("x", 4, padding_values=-1)
    assert packs.schema["x"] == Tensor((4, 2), np.float16)
    assert packs.to_arrays()["x"].reshape(8, 2).tolist() == frames.tolist() + [[-1, -1]] * 3


@pytest.mark.parametrize("other", [["a", "b"], [1, 2], [["a"], ["b", "c"]], {"x": [1, 2]}], ids=str)
def test_columns_that_are_no_lists_of_numbers_are_refused(other):
    with pytest.raises(DataError, match=r"column 'other' holds .*lists of numbers"):
        list(from_arrays({"other": other}).pack("other", 4))


def test_columns_of_unequal_lengths_are_refused():
    rows = from_arrays({"ids": [[1], [2, 3]], "labels": [[1], [2]]})
    with pytest.raises(DataError, match="row 1 has 2 items in column 'ids', but 1 in 'labels'"):
        list(rows.pack(["ids", "labels"], 4))


@pytest.mark.parametrize(
    ("columns", "length", "options", "message"),
    [
        ([], 4, {}, "one or more"),
        (["ids", "ids"], 4, {}, "different columns"),
        ("idz", 4, {}, "idz"),
        ("position_ids", 4, {}, "itself"),
        ("ids", 0, {}, "at least 1"),
        ("ids", 1 << 40, {}, "at most"),
        ("ids", 4, {"strategy": "bfd"}, "best_fit"),
        ("ids", 4, {"too_long": "drop"}, "truncate"),
        ("ids", 4, {"eos": "</s>"}, "must be a number"),
        ("ids", 4, {"padding_values": {"labels": -100}}, "pack has only"),
    ],
    ids=str,
)
def test_arguments_are_checked_at_once(columns, length, options, message):
    with pytest.raises(Exception, match=message):
        from_arrays(block(documents([1]))).pack(columns, length, **options)


def test_pack_after_batch_is_refused():
    with pytest.raises(PipelineError, match="before batch"):
        from_arrays(block(documents([1]))).batch(2).pack("ids", 4)


def test_a_mix_of_packs_keeps_each_pack_whole():
    parts = [from_arrays({"ids": [[n] * 3] * 40}).pack("ids", 6).shuffle().repeat() for n in (1, 2)]
    packs = parts[0].mix([parts[1]], [3, 1]).take(400).to_arrays()["ids"]
    counts = Counter(map(tuple, packs.tolist()))
    assert counts.keys() == {(1,) * 6, (2,) * 6}
    assert 270 < counts[(1,) * 6] < 330


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_very_long_rows_are_read_once(strategy, is_shuffled):
    docs, read = documents([5, 19_999, 0, 17_000, 3, 20_000, 18_000, 7, 30_000]), Counter()

    class Counted(Rows):
        def gather(self, indices, columns):
            read.update(indices.tolist())
            return super().gather(indices, columns)

    options = {"eos": {"ids": EOS, "labels": -EOS}, "padding_values": {"labels": -100}}
    rows = from_source(Counted(docs, 1))
    ds = rows.pack(["ids", "labels"], 100, strategy=strategy, too_long="split", **options)
    len(ds)
    read.clear()
    found = [segments(pack) for pack in lists(ds.shuffle() if is_shuffled else ds)]
    ended = [[*doc, EOS] for doc in docs]
    groups = [ended] if strategy == "concat" else [[doc] for doc in ended]
    expected = [pack for group in groups for pack in end_to_end(group, 100)]
    assert sorted(chain(*found)) == sorted(chain(*expected))
    assert max(read[row] for row, doc in enumerate(docs) if len(doc) > 100) <= 2 - is_shuffled


def test_packs_and_states_stay_as_they_were_released():
    docs = documents([3, 1, 4, 0, 2, 6, 2])
    packs = from_arrays(block(docs)).pack("ids", 4, strategy="best_fit", too_long="split")
    expected = [[2, 3, 4, 5], [6, 7, 8, 9], [10, 11, 16, 17], [12, 13, 14, 15], [18, 19, 0, 0]]
    assert packs.to_arrays()["ids"].tolist() == expected
    stream = from_source(Blocks(docs, 2)).pack("ids", 5, too_long="split")
    assert states_of(iter(stream))[1]["marks"] == [1, 2, [], 1, None]


@pytest.mark.parametrize("names", [["ids"], ["segment_ids"], ["ids", "position_ids"]])
def test_some_columns_of_packs_equal_those_of_all(names):
    packs = from_arrays({"ids": documents([3, 0, 7, 2, 5])}).pack("ids", 8)
    whole, some = packs.to_arrays(), packs.select(names).to_arrays()
    assert list(some) == names and all(np.array_equal(some[n], whole[n]) for n in names)
