"""Chunked sources, `shuffle(chunks=)` and mixes of it, against plain lists."""

import json
import pickle
import random
import threading
import weakref
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from feedline.core import PipelineError, StateError, from_arrays, from_source
from feedline.core._internal.sources import chunked_node
from feedline.core._internal.sources.chunk_reading import Chunks
from feedline.core._internal.sources.chunk_tables import CachedChunks
from feedline.core._internal.sources.foreign import as_source
from feedline.core._internal.store import memory
from feedline.core.extend import ChunkedTable
from feedline.schema import DataError, Feature, Schema, Tensor


class Numbers:
    """A source with no base class. It notes what is read."""

    def __init__(self, lengths, first=0, threads=2):
        self.schema = {"n": np.int64, "word": str}
        self.chunk_lengths, self.threads = list(lengths), threads
        self.starts, self.reads = first + np.cumsum([0, *lengths]), []

    def read_chunk(self, index, columns):
        self.reads.append((index, tuple(columns)))
        n = np.arange(*self.starts[index : index + 2])
        block = {"n": n, "word": np.array([f"w{i}" for i in n], np.dtypes.StringDType())}
        return {name: block[name] for name in columns}

    def chunks_read(self):
        return [index for index, _ in self.reads]


class Uncounted(ChunkedTable):
    """Like compressed files: counting takes a pass, and reading in order does not need it."""

    schema, threads = Schema({"n": np.int64}), 2

    def __init__(self, lengths):
        self.starts, self.was_counted, self.begun = np.cumsum([0, *lengths]), False, []

    @property
    def is_counted(self):
        return self.was_counted

    @property
    def chunk_lengths(self):
        self.was_counted = True
        return np.diff(self.starts)

    def read_chunk(self, index, columns):
        return {"n": np.arange(*self.starts[index : index + 2])}

    def blocks_from(self, first, columns):
        for index in range(first, len(self.starts) - 1):
            self.begun.append(index)
            for part in np.array_split(self.read_chunk(index, columns)["n"], 3):
                yield index, {"n": part}

    def fingerprint(self):
        return int(self.starts[-1])


def numbers(elements):
    return [n for element in elements for n in np.ravel(element["n"]).tolist()]


def after(iterator, count):
    """Return the first numbers, and the state that follows them as it comes back from a file."""
    given = numbers(next(iterator) for _ in range(count))
    return given, json.loads(json.dumps(iterator.state_dict()))


def random_lengths(draw):
    return [draw.choice([0, 1, 7, 40, 300]) for _ in range(draw.randint(1, 12))] + [20]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("seed", range(6))
def test_it_gives_what_the_same_rows_in_memory_give(seed, threads):
    lengths = random_lengths(random.Random(seed))
    chunked = from_source(Numbers(lengths, threads=threads))
    plain = from_arrays(chunked.to_arrays())
    assert numbers(chunked) == list(range(sum(lengths)))
    for stages in [
        lambda ds: ds.shuffle(seed=3),
        lambda ds: ds.skip(13).shuffle().shard(2, 1).batch(5),
        lambda ds: ds.split(0.5)[1],
        lambda ds: ds.filter(lambda n: n % 3, "n").shuffle(),
        lambda ds: ds.concat(ds).repeat(2).batch(16).shuffle(),
        lambda ds: ds.sample([19, 0, 19]),
    ]:
        assert numbers(stages(chunked)) == numbers(stages(plain))
    assert len(chunked) == len(plain)
    assert [chunked[i]["word"] for i in (-1, 0, 11)] == [plain[i]["word"] for i in (-1, 0, 11)]


@pytest.mark.parametrize("limit", [1 << 30, 100])
def test_an_exact_shuffle_decodes_the_used_columns_once(limit, monkeypatch):
    monkeypatch.setattr(memory, "MEMORY_LIMIT", limit)
    source = Numbers([50] * 4)
    shuffled = from_source(source).shuffle()
    for _ in range(2):
        assert sorted(numbers(shuffled.select("n"))) == list(range(200))
    assert sorted(source.reads) == [(index, ("n",)) for index in range(4)]
    assert all(row["word"] == f"w{row['n']}" for row in shuffled)
    assert sorted(source.reads[4:]) == [(index, ("word",)) for index in range(4)]


def test_lookups_share_their_chunks():
    source = Numbers([50] * 4)
    rows = from_source(source)
    assert [rows[i]["n"] for i in (60, 3, 61, 4)] == [60, 3, 61, 4]
    assert source.chunks_read() == [1, 0]


def test_reading_in_order_and_resuming_count_nothing():
    source = Uncounted([30] * 10)
    given, state = after(iter(from_source(source).batch(7)), 30)
    again = Uncounted([30] * 10)
    assert given + numbers(from_source(again).batch(7).iterator(state=state)) == list(range(300))
    assert min(again.begun) == 6
    assert not source.was_counted and not again.was_counted


def test_an_exact_shuffle_counts_as_it_decodes():
    source = Uncounted([30, 0, 5, 0])
    assert sorted(numbers(iter(from_source(source).shuffle()))) == list(range(35))
    assert not source.was_counted
    assert len(from_source(source).batch(10)) == 4


def test_skipping_reads_no_earlier_chunk():
    source = Numbers([30] * 10)
    assert numbers(from_source(source).skip(250)) == list(range(250, 300))
    assert sorted(source.chunks_read()) == [8, 9]


@pytest.mark.parametrize("change", [-1, 1])
@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize("options", [None, {}, {"chunks": 2}], ids=str)
def test_a_chunk_of_another_length_raises(options, index, change):
    source = Numbers([10, 10, 10])
    source.chunk_lengths[index] += change
    rows = from_source(source)
    with pytest.raises(DataError, match=f"chunk {index} of Numbers has .*10 rows, but"):
        numbers(rows if options is None else rows.shuffle(**options))


@pytest.mark.parametrize("seed", range(12))
def test_ranks_get_each_row_once_in_equal_steps_and_resume_on_other_ranks(seed):
    draw = random.Random(seed)
    lengths, lanes = random_lengths(draw), draw.choice([1, 2, 4, 6, 64, 5000])
    threads = draw.choice([1, 2])

    def batches(ranks, rank):
        rows = from_source(Numbers(lengths, threads=threads)).shuffle(seed=seed, chunks=lanes)
        return rows.shard(ranks, rank).batch(2)

    whole = numbers(batches(1, 0))
    assert sorted(whole) == list(range(sum(lengths)))
    for ranks in (3, 4):
        steps = [list(batches(ranks, rank)) for rank in range(ranks)]
        assert len(set(map(len, steps))) == 1
        assert [numbers(each) for each in steps] == [whole[r::ranks] for r in range(ranks)]
    _, state = after(iter(batches(4, 1)), 1)
    for rank in range(2):
        assert numbers(batches(2, rank).iterator(state=state)) == whole[8 + rank :: 2]
    rows = from_source(Numbers(lengths)).shuffle(seed=seed, chunks=lanes)
    assert [rows[i]["n"] for i in (0, 17)] == [whole[0], whole[17]]
    assert numbers(pickle.loads(pickle.dumps(rows))) == numbers(rows) == whole


def test_the_order_stays_the_same_in_every_release():
    rows = from_source(Numbers([3, 5, 0, 4, 2])).shuffle(seed=1, chunks=3)
    assert [numbers(rows.iterator(epoch)) for epoch in range(2)] == [
        [4, 0, 11, 6, 1, 10, 5, 2, 13, 3, 9, 12, 7, 8],
        [12, 11, 6, 13, 1, 5, 10, 2, 4, 8, 0, 7, 9, 3],
    ]
    assert numbers(from_arrays({"n": range(10_000)}).shuffle(chunks=2).take(6)) == [
        9221,
        7809,
        8783,
        7463,
        8382,
        7409,
    ]


def test_each_lane_gives_one_chunk_after_another():
    order = np.array(numbers(from_source(Numbers([100] * 12)).shuffle(chunks=4)))
    for lane in order.reshape(-1, 4).T:
        for rows in lane.reshape(3, 100):
            assert len(set(rows // 100)) == 1
            assert rows.tolist() != sorted(rows)


@pytest.mark.parametrize(
    "before",
    [
        lambda ds: ds,
        lambda ds: ds.select("n").map(lambda n: n, "n").prefetch(),
        lambda ds: ds.skip(10),
    ],
    ids=["bare", "map", "skip"],
)
def test_a_rank_reads_only_its_share(before):
    reads = Counter()
    for rank in range(4):
        source = Numbers([200 + i for i in range(40)])
        numbers(before(from_source(source)).shuffle(chunks=8).shard(4, rank).batch(16))
        assert len(source.reads) <= 14
        reads.update(source.chunks_read())
    # Seven chunks lie in two lanes, and each rank may look at one to learn what `map` returns.
    assert len(reads) == 40 and reads.total() <= 40 + 7 + 4


def test_a_filter_before_it_reads_only_its_own_column_of_the_other_shares():
    source = Numbers([200] * 16)
    rows = from_source(source).filter(lambda n: n % 2, "n").shuffle(chunks=4).shard(4, 0)
    assert len(numbers(rows)) == 400
    assert len({index for index, columns in source.reads if "word" in columns}) == 4


def test_one_huge_chunk_is_read_once_for_all_lanes():
    source = Numbers([5000])
    assert len(numbers(from_source(source).shuffle(chunks=16).batch(50))) == 5000
    assert source.chunks_read() == [0]


def test_the_chunks_that_are_held_do_not_grow_with_the_data():
    alive, most, lock = weakref.WeakValueDictionary(), [0], threading.Lock()

    class Wide(ChunkedTable):
        schema, threads, chunk_lengths = Schema({"n": np.int64}), 2, [40_000] * 60

        def read_chunk(self, index, columns):
            with lock:
                values = alive[index] = np.zeros(40_000, np.int64)
                most[0] = max(most[0], len(alive))
            return {"n": values}

    rows = from_source(Wide()).shuffle(chunks=8).repeat(2).shard(4, 1).batch(10_000)
    assert sum(len(batch["n"]) for batch in rows) == 1_200_000
    assert most[0] <= 8


def test_chunks_that_cannot_fit_are_refused_before_any_is_read(monkeypatch):
    monkeypatch.setattr(chunked_node, "available_memory", lambda: 10e9)
    source = Numbers([10] * 100)
    source.chunk_bytes = lambda columns: [1e9] * 100
    with pytest.raises(PipelineError, match=r"would hold 32 chunks .* 32.0 GB, and 10.0 GB"):
        numbers(from_source(source).shuffle(chunks=16))
    assert not source.reads
    assert len(numbers(from_source(source).shuffle(chunks=16).shard(4, 0))) == 250


def test_packs_that_cannot_fit_are_refused_though_their_rows_would(monkeypatch):
    class Tokens(ChunkedTable):
        schema = Schema({"ids": Tensor((None,), np.uint8)})
        chunk_lengths = [1000] * 100

        def chunk_items(self, column):
            return [10**8] * 100

    monkeypatch.setattr(chunked_node, "available_memory", lambda: 10e9)
    with pytest.raises(PipelineError, match=r"16 chunks of pack.* 19.2 GB"):
        next(iter(from_source(Tokens()).pack("ids", 1000).shuffle(chunks=8)))


def test_orders_that_would_read_everything_are_refused():
    rows = from_source(Numbers([10] * 4))
    with pytest.raises(PipelineError, match="must come before shard"):
        rows.shard(2, 0).shuffle(chunks=2)
    with pytest.raises(PipelineError, match=r"split\(key=\)"):
        numbers(rows.split(0.5)[0].shuffle(chunks=2))


def test_an_absurd_number_of_chunks_is_refused():
    with pytest.raises(ValueError, match="chunks must be at most 1,048,576"):
        from_source(Numbers([10])).shuffle(chunks=10**30)


def test_a_state_is_refused_for_other_chunks():
    _, state = after(iter(from_source(Numbers([10, 10])).shuffle(chunks=2)), 3)
    for lengths, lanes in [([10, 10], 4), ([5, 15], 2)]:
        with pytest.raises(StateError):
            from_source(Numbers(lengths)).shuffle(chunks=lanes).iterator(state=state)


def mixed(sources, lanes, **options):
    first, *others = [from_source(source).shuffle(chunks=lanes) for source in sources]
    return first.mix(others, **options)


@pytest.mark.parametrize("seed", range(6))
def test_a_mix_gives_each_row_once_and_resumes_on_other_ranks(seed):
    draw = random.Random(seed)
    lanes = draw.choice([2, 4, 12])
    lengths = [random_lengths(draw), [3], [900, 701]]

    def batches(ranks, rank):
        sources = [Numbers(own, 10_000 * n) for n, own in enumerate(lengths)]
        return mixed(sources, lanes, weights=[3, 1, 2], seed=seed).shard(ranks, rank).batch(10)

    whole = numbers(batches(1, 0))
    wanted = [10_000 * n + i for n, own in enumerate(lengths) for i in range(sum(own))]
    assert sorted(whole) == wanted
    steps = draw.randint(1, 35)
    given, state = after(iter(batches(4, 3)), steps)
    assert given == whole[3 : 40 * steps : 4]
    assert numbers(batches(2, 1).iterator(state=state)) == whole[40 * steps + 1 :: 2]


def test_the_order_of_a_mix_stays_the_same_in_every_release():
    order = numbers(mixed([Numbers([3, 4]), Numbers([5, 4], 100)], 2, seed=1))
    assert order == [2, 103, 105, 100, 106, 5, 0, 101, 1, 104, 107, 6, 108, 4, 3, 102]


def test_a_rank_reads_only_its_share_of_a_mix():
    for rank in range(4):
        sources = [Numbers([301] * 21), Numbers([250 + i for i in range(23)], 100_000)]
        numbers(mixed(sources, 4, weights=[1, 3]).shard(4, rank).batch(8))
        assert [len(source.reads) <= 7 for source in sources] == [True, True]


def test_a_mix_of_lanes_keeps_its_weights_within_a_batch_and_loses_no_row_of_a_finite_input():
    endless = from_source(Numbers([500] * 8)).shuffle(chunks=32).repeat()
    finite = from_source(Numbers([1001, 1000, 1000], 100_000)).shuffle(chunks=32)
    order = np.array(numbers(endless.mix(finite, weights=[3, 1]).take(30_000).batch(500)))
    assert sorted(order[order >= 100_000]) == list(range(100_000, 103_001))
    is_finite = order[:8192] >= 100_000
    assert abs(is_finite.mean() - 0.25) < 0.08
    changes = np.mean([a != b for a, b in pairwise(is_finite)])
    assert abs(changes - 2 * 0.25 * 0.75) < 0.1


@pytest.mark.parametrize("count", [0, 5, 290, 1000])
def test_the_length_of_a_short_take_counts_nothing(count):
    source = Uncounted([30] * 10)
    assert numbers(list(from_source(source).take(count))) == list(range(min(count, 300)))
    rank = from_source(source).skip(10).shard(2, 1).batch(4).take(count)
    assert len(rank) == sum(1 for _ in rank) == min(count, 37)
    assert not source.was_counted


def test_a_lookup_holds_only_a_block_of_a_chunk_that_is_too_large(monkeypatch):
    monkeypatch.setattr(memory, "MEMORY_LIMIT", 100)
    source = Uncounted([90, 0, 60])
    rows, wanted = from_source(source), [40, 41, 70, 89, 33, 149, 90]
    assert [rows[i]["n"] for i in wanted] == wanted
    assert source.begun == [0, 0, 2, 2]
    assert rows.batch(50)[1]["n"].tolist() == list(range(50, 100))
    assert rows.shuffle().batch(50)[1]["n"].tolist() == numbers(rows.shuffle())[50:100]


@pytest.mark.parametrize(
    "before",
    [
        lambda ds: ds,
        lambda ds: ds.filter(lambda n: n % 3, "n"),
        lambda ds: ds.rename({"picture": "a"}).rename({"a": "picture"}).skip(3),
        lambda ds: ds.concat(ds),
    ],
    ids=["bare", "filter", "rename", "concat"],
)
def test_lanes_hold_encoded_columns_as_they_are_stored(before):
    decoded = []

    class Picture(Feature):
        dtype, shape = np.dtype(np.int64), (1000,)

        def stored(self):
            return Tensor((), np.int64)

        def decode_example(self, value):
            if value == 19_999:
                raise DataError("it is damaged")
            decoded.append(value)
            return np.full(1000, value)

    class Pictures(ChunkedTable):
        schema, encoded_columns = Schema({"n": np.int64, "picture": Picture()}), ("picture",)
        chunk_lengths, threads = [5000] * 4, 2

        def read_chunk(self, index, columns):
            return {name: np.arange(5000) + 5000 * index for name in columns}

    rows = before(from_source(Pictures())).rename({"picture": "x"}).shuffle(chunks=4)
    batch = next(iter(rows.batch(8)))
    assert (batch["x"] == batch["n"][:, None]).all() and batch["x"].shape == (8, 1000)
    assert len(decoded) < 2000
    with pytest.raises(DataError, match=r"row 19999.*it is damaged"):
        list(before(from_source(Pictures()).skip(19_990)).shuffle(chunks=2))


@pytest.mark.parametrize(
    "stages",
    [
        lambda ds: ds,
        lambda ds: ds.skip(40).shard(3, 2).batch(2),
        lambda ds: ds.take(4).concat(ds).batch(3).skip(2),
        lambda ds: ds.take(7).repeat(9).map(lambda n: -n, "n"),
    ],
    ids=["bare", "shard", "concat", "repeat"],
)
def test_a_look_at_the_first_elements_counts_nothing(stages):
    source = Uncounted([30, 0, 5] * 10)
    rows, plain = stages(from_source(source)), stages(from_arrays({"n": range(350)}))
    assert numbers(rows[i] for i in (0, 31, 9)) == numbers(plain[i] for i in (0, 31, 9))
    assert not source.was_counted
    with pytest.raises(IndexError):
        from_source(Uncounted([3]))[3]


class Joined(Uncounted):
    """It gives all its chunks as one block, and counts `extra` rows too many in the last."""

    extra = 0

    def blocks_from(self, first, columns):
        counts = dict(enumerate(np.diff(self.starts[first:]).tolist(), first))
        counts[max(counts)] += self.extra
        yield counts, {"n": np.arange(self.starts[first], self.starts[-1])}


def test_a_block_of_several_chunks_gives_the_states_of_separate_ones():
    lengths = [0, 2, 0, 0, 3, 1, 0, 2]
    source = Joined(lengths)
    source.blocks_from = Uncounted(lengths).blocks_from
    joined, separate = from_source(Joined(lengths)), from_source(source)
    for count in range(sum(lengths)):
        given, state = after(joined.iterator(), count)
        assert given + numbers(joined.iterator(state=state)) == list(range(sum(lengths)))
        assert state == after(separate.iterator(), count)[1]


def test_a_block_whose_rows_by_chunk_do_not_add_up_is_refused():
    source = Joined([2, 3])
    source.extra = 1
    with pytest.raises(DataError, match=r"5 rows, but its rows by chunk are \{0: 2, 1: 4\}"):
        list(from_source(source))


@pytest.mark.parametrize(("start", "stop"), [(0, 3), (1, 2), (2, 9), (3, 8), (0, 12)])
def test_a_run_of_rows_is_a_copy_whichever_chunks_it_spans(start, stop):
    chunks = Chunks(as_source(Numbers([3, 0, 5, 0, 4])))
    table = CachedChunks(chunks, ["n", "word"], 1 << 20, None)
    for _ in range(2):
        block = table.gather(np.arange(start, stop), ["n", "word"])
        assert block["n"].tolist() == list(range(start, stop))
        assert block["word"].tolist() == [f"w{n}" for n in range(start, stop)]
        block["n"][:], block["word"][:] = -1, ""
